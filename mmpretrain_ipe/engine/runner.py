"""The runner that takes a config from data to a calibrated, evaluated ``model.pth``."""

from pathlib import Path
from typing import Any

import torch
from mmengine.dist import barrier, broadcast_object_list, master_only
from mmengine.model import MMDistributedDataParallel, is_model_wrapper
from mmengine.runner import Runner
from mmpretrain.registry import RUNNERS
from torch import nn

from mmpretrain_ipe._compat import concerns_user, join_cpu_group
from mmpretrain_ipe.datasets.loaders import Loader, build_loader
from mmpretrain_ipe.engine import checkpoint as files
from mmpretrain_ipe.engine.assembly import build_classifier, config_errors, without_starting_weights
from mmpretrain_ipe.engine.calibration import calibrate
from mmpretrain_ipe.engine.data import RunData, training_facts
from mmpretrain_ipe.engine.features import extract, gather
from mmpretrain_ipe.engine.work_dir import latest_checkpoint, set_aside
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.hardware import device_name
from mmpretrain_ipe.models.calibration import Calibration
from mmpretrain_ipe.models.classifier import IPEClassifier
from mmpretrain_ipe.preference.reading import Request
from mmpretrain_ipe.preference.scenarios import SCENARIOS


def _typed(loop: Any, default: str) -> Any:
    return {"type": default, **loop} if isinstance(loop, dict) else loop


@RUNNERS.register_module()
class IPERunner(Runner):
    """Reads the classes before it builds the model, and calibrates and tests after training.

    It takes two more keys from a config: ``data_source``, and ``calibration``, whose entries are
    the options of :func:`~mmpretrain_ipe.engine.calibration.calibrate`.

    Attributes:
        preference: What validation and testing are steered by. ``TextPreferenceHook`` sets it.
        reader: The sentence reader's file, if it is not the shipped one.
        metrics: The results of the last test.
    """

    preference: Request | None = None
    reader: str | None = None
    metrics: dict[str, Any] | None = None
    model: Any
    _load_from: Any
    _resume: bool
    _training = False

    @property
    def classifier(self) -> IPEClassifier:
        """The model, without the wrapper that many processes need."""
        return self.model.module if is_model_wrapper(self.model) else self.model

    def setup_env(self, env_cfg: dict[str, Any]) -> None:
        if self.distributed and not torch.cuda.is_available():
            join_cpu_group(self.launcher)
        super().setup_env(env_cfg)

    def _log_env(self, env_cfg: dict[str, Any]) -> None:
        self.logger.addFilter(concerns_user)
        # The base class prints hundreds of lines. The whole config is saved in the work directory.
        self.logger.info(
            f"torch {torch.__version__} on {self.world_size} x {device_name()}, seed {self.seed}, "
            f"work directory {self.work_dir}"
        )

    def get_hooks_info(self) -> str:
        return ", ".join(type(hook).__name__ for hook in self.hooks)

    def build_model(self, model: Any) -> nn.Module:
        """Take the classes from the checkpoint to be tested, or else from the training set."""
        self.data = RunData(self.cfg.get("data_source"))
        self._model_config = model
        if self._load_from is None or self._resume:
            return self._model_for_training()
        checkpoint = files.read_checkpoint(self._load_from)
        self.data.trained_on = checkpoint["classes"], files.seen_images(checkpoint)
        return build_classifier(without_starting_weights(model), checkpoint)

    def _model_for_training(self) -> IPEClassifier:
        if self._train_dataloader is None:
            raise UserError("the config has no train_dataloader, and no checkpoint is given.")
        self._train_dataset = self.data.dataset(self._train_dataloader["dataset"])
        return build_classifier(self._model_config, training_facts(self._train_dataset))

    def wrap_model(self, model_wrapper_cfg: Any, model: nn.Module) -> nn.Module:
        if not self.distributed:
            return model.to("cuda" if torch.cuda.is_available() else "cpu")
        if torch.cuda.is_available():
            return super().wrap_model(model_wrapper_cfg, model)
        unused = self.cfg.get("find_unused_parameters", False)
        return MMDistributedDataParallel(
            model, broadcast_buffers=False, find_unused_parameters=unused
        )

    def build_dataloader(
        self, dataloader: Any, seed: int | None = None, diff_rank_seed: bool = False
    ) -> Loader:
        """Build a cached or a streaming loader. A frozen backbone's features are cached."""
        model, training = self.classifier, dataloader is self._train_dataloader
        dataset = self._train_dataset if training else self.data.dataset(dataloader["dataset"])
        once = training and model.frozen and not len(model.data_preprocessor.augments)
        device = model.positions.device
        return build_loader(
            dataset, dataloader, seed, device, training, model.encode if once else None
        )

    def build_train_loop(self, loop: Any) -> Any:
        """Build ``train_cfg``. MMPretrain's schedules name no loop, and get ours."""
        if isinstance(loop, dict) and loop.get("by_epoch"):
            loop = {"type": "BatchTrainLoop", **{k: v for k, v in loop.items() if k != "by_epoch"}}
        return super().build_train_loop(loop)

    def build_val_loop(self, loop: Any) -> Any:
        return super().build_val_loop(_typed(loop, "SteeredValLoop"))

    def build_test_loop(self, loop: Any) -> Any:
        return super().build_test_loop(_typed(loop, "SteeredTestLoop"))

    def build_optim_wrapper(self, optim_wrapper: Any) -> Any:
        # MMEngine logs a line for each parameter that a rule of paramwise_cfg touches.
        was_disabled, self.logger.disabled = self.logger.disabled, True
        try:
            with config_errors("optim_wrapper"):
                return super().build_optim_wrapper(optim_wrapper)
        finally:
            self.logger.disabled = was_disabled

    def train(self) -> nn.Module:
        """Train, save, calibrate on the held-out images, save again, and test."""
        if self.data.trained_on is not None:
            self.data.trained_on = None
            self.model = self.wrap_model(
                self.cfg.get("model_wrapper_cfg"), self._model_for_training()
            )
        if self._resume and self._load_from is None:
            self._load_from = latest_checkpoint(Path(self.work_dir))
            self.logger.info(f"Resuming from {self._load_from or 'the start: no checkpoint yet'}.")
            self._resume = self._load_from is not None
        with config_errors("test_cfg"):
            test_loop = self.test_loop
        self._training = True
        super().train()
        self._training, self._has_loaded = False, True
        self.classifier.calibration = Calibration()
        self._save_model()
        if self.val_loop is not None and len(self.val_dataloader.dataset):
            self._calibrate(
                test_loop.metric.scenarios if test_loop and test_loop.metric else SCENARIOS
            )
            self._save_model()
        self.logger.info(f"The model is saved as {Path(self.work_dir, files.MODEL_FILE)}")
        if test_loop is not None:
            self.test()
        return self.model

    def test(self) -> dict[str, Any]:
        """Score the test split, and write ``metrics.json``."""
        self.metrics = super().test()
        return self.metrics

    def _calibrate(self, scenarios: Any) -> None:
        held_out = gather(extract(self.classifier.eval(), self.val_dataloader))
        self.logger.info(f"Calibrating on {len(held_out['labels'])} held-out images.")
        if self.rank == 0:
            options = self.cfg.get("calibration", {})
            calibrate(self.classifier, held_out["inputs"], held_out["labels"], scenarios, **options)
        found = [self.classifier.calibration]
        broadcast_object_list(found)
        self.classifier.calibration = found[0]

    def _pack(self) -> files.Checkpoint:
        config = self.cfg.to_dict() | {"model": self._model_config}
        return files.pack(self.classifier, config, self.data.seen)

    @master_only
    def _save_model(self) -> None:
        files.write_checkpoint(self._pack(), Path(self.work_dir, files.MODEL_FILE))

    @master_only
    def save_checkpoint(
        self,
        out_dir: str,
        filename: str,
        file_client_args: Any = None,
        save_optimizer: bool = True,
        save_param_scheduler: bool = True,
        meta: dict[str, Any] | None = None,
        by_epoch: bool = True,
        backend_args: Any = None,
    ) -> None:
        """Save the model as in ``model.pth``, and what resuming needs."""
        checkpoint = self._pack()
        checkpoint["meta"] = {"epoch": self.epoch + 1, "iter": self.iter, **(meta or {})}
        checkpoint["meta"] |= {
            "seed": self.seed,
            "kept": self.message_hub.get_info("keep_ckpt_ids"),
        }
        if save_optimizer and save_param_scheduler and by_epoch:
            checkpoint["optimizer"] = self.optim_wrapper.state_dict()
            checkpoint["param_schedulers"] = [s.state_dict() for s in self.param_schedulers or ()]
        self.call_hook("before_save_checkpoint", checkpoint=checkpoint)
        files.write_checkpoint(checkpoint, Path(out_dir, filename))

    def load_or_resume(self) -> None:
        """Load what the config names. Once that has worked, make room for this run's results."""
        super().load_or_resume()
        if self._training:
            if self.rank == 0 and (
                folder := set_aside(Path(self.work_dir), self.timestamp, not self._resume)
            ):
                self.logger.info(f"The results of an earlier run are now in {folder}")
            barrier()

    def load_checkpoint(self, filename: str) -> files.Checkpoint:
        """Load weights and calibration strictly, running nothing from the file."""
        checkpoint = files.read_checkpoint(filename)
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        files.restore(self.classifier, checkpoint, filename)
        self._has_loaded = True
        return checkpoint

    def resume(self, filename: str) -> None:
        """Go on from the end of a checkpoint's epoch, exactly as an unbroken run would."""
        checkpoint = self.load_checkpoint(filename)
        if "optimizer" not in checkpoint:
            raise UserError(f"{filename} has no training state. Resume from an epoch_N.pth.")
        meta, loop = checkpoint["meta"], self.train_loop
        if checkpoint["class_counts"] != self.classifier.class_counts.tolist() or meta[
            "iter"
        ] != meta["epoch"] * len(loop.dataloader):
            raise UserError(
                f"{filename} was trained with other images, another batch size or another number "
                "of processes. Restore those, or start from its weights with load_from."
            )
        loop._epoch, loop._iter = meta["epoch"], meta["iter"]
        self._seed = loop.dataloader.sampler.seed = meta["seed"]
        self.message_hub.update_info("keep_ckpt_ids", [int(epoch) for epoch in meta["kept"] or ()])
        try:
            self.optim_wrapper.load_state_dict(checkpoint["optimizer"])
            for scheduler, state in zip(
                self.param_schedulers or (), checkpoint["param_schedulers"], strict=True
            ):
                scheduler.load_state_dict(state)
        except ValueError as error:
            raise UserError(
                f"{filename} was trained with another optimizer or schedule. Use its config."
            ) from error
