"""The runner that takes a config from data to a calibrated, evaluated ``model.pth``."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from inspect import signature
from itertools import count
from pathlib import Path
from types import MappingProxyType
from typing import Any

import torch
from mmengine.hooks import CheckpointHook, EarlyStoppingHook, EMAHook
from mmengine.model import MMDistributedDataParallel, is_model_wrapper
from mmengine.runner import Runner
from mmpretrain.registry import RUNNERS
from torch import nn

from mmpretrain_ipe._compat import adjust_logger, join_cpu_group
from mmpretrain_ipe.datasets.dataset import group_numbers
from mmpretrain_ipe.datasets.loaders import Loader, build_loader
from mmpretrain_ipe.datasets.pipelines import decoding_in, with_decoding
from mmpretrain_ipe.datasets.wrappers import WrapperSampler
from mmpretrain_ipe.engine import checkpoint as files
from mmpretrain_ipe.engine.assembly import build_classifier, without_facts, without_starting_weights
from mmpretrain_ipe.engine.backbone_inputs import with_backbone_inputs
from mmpretrain_ipe.engine.calibration import calibrate, held_out, new_steerer
from mmpretrain_ipe.engine.config_errors import config_errors
from mmpretrain_ipe.engine.cross_validation import calibration_data, stands_in_for_held_out
from mmpretrain_ipe.engine.cues import without_idle_cues
from mmpretrain_ipe.engine.data import RunData, training_facts
from mmpretrain_ipe.engine.features import FeatureStore, extract, feature_batches, gather
from mmpretrain_ipe.engine.fine_tuning_offer import fine_tuning_offer
from mmpretrain_ipe.engine.hooks.preference import TextPreferenceHook
from mmpretrain_ipe.engine.hooks.probe import ProbeHook
from mmpretrain_ipe.engine.resuming import AUTO, restore_training, training_state
from mmpretrain_ipe.engine.saving import Saver
from mmpretrain_ipe.engine.second_stage import check_second_stage, run_second_stage
from mmpretrain_ipe.engine.upstream import saved_config
from mmpretrain_ipe.engine.watching import validates, validation_interval, with_score_rules
from mmpretrain_ipe.engine.work_dir import EPOCH_FILE, latest_checkpoint, reserved
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.evaluation.closing import closing_lines
from mmpretrain_ipe.evaluation.metrics_file import METRICS_FILE, write_metrics
from mmpretrain_ipe.evaluation.suspects import SUSPECTS_FILE, Suspect, write_suspects
from mmpretrain_ipe.fileio.files import user_cache
from mmpretrain_ipe.models.classifier import IPEClassifier
from mmpretrain_ipe.preference.scenarios import SCENARIOS
from mmpretrain_ipe.steering.state import steerer_state, with_state
from mmpretrain_ipe.steering.steerer import Steerer
from mmpretrain_ipe.utils.hardware import device_name
from mmpretrain_ipe.utils.processes import on_first

_STARTS: dict[str, Iterator[int]] = defaultdict(count)


def _with_default_type(loop: Any, default: str) -> Any:
    return {"type": default, **loop} if isinstance(loop, dict) else loop


@RUNNERS.register_module()
class IPERunner(Runner):
    """Reads the classes before it builds the model, and calibrates and tests after training.

    It takes more keys from a config: ``data_source``, ``feature_cache``, and ``calibration``, whose
    entries are the options of :func:`~mmpretrain_ipe.engine.calibration.calibrate`.

    Attributes:
        metrics: The results of the last test.
        cross_validates: Whether out-of-fold scores can calibrate the model.
        cross_validated: The ``cv/`` figures of the training images, if there are any.
    """

    metrics: dict[str, Any] | None = None
    cross_validated: Mapping[str, float] = MappingProxyType({})
    model: Any
    _load_from: Any
    _resume: Any
    _timestamp: str
    _hooks: list[Any]
    _start: str | None = None

    @classmethod
    def from_cfg(cls, cfg: Any) -> Any:
        """Build the runner, with the image size and normalisation that the backbone takes."""
        return super().from_cfg(with_backbone_inputs(cfg))

    @property
    def classifier(self) -> IPEClassifier:
        """The model, without the wrapper of distributed training (DDP)."""
        return self.model.module if is_model_wrapper(self.model) else self.model

    @property
    def has_held_out(self) -> bool:
        """Whether there are validation images."""
        return self.val_loop is not None and len(self.val_dataloader.dataset) > 0

    @cached_property
    def steerer(self) -> Steerer:
        """What validation and testing go through. Training's end or a checkpoint calibrates it."""
        return self._new_steerer()

    @property
    def feature_store(self) -> FeatureStore | None:
        """Prediction's encoder, if the config has ``feature_cache``. False keeps nothing."""
        if (wanted := self.cfg.get("feature_cache")) is None:
            return None
        if not isinstance(wanted, bool):
            raise UserError(
                f"feature_cache is {wanted}. Give True or False; XDG_CACHE_HOME sets its place."
            )
        return FeatureStore(self._model_config, user_cache() if wanted else None)

    def _new_steerer(self) -> Steerer:
        hook = TextPreferenceHook.among(self.hooks)
        steerer = new_steerer(self.classifier, hook.reader, hook.names)
        steerer.keep_prior = not self.cfg.get("calibration", {}).get("class_bias", True)
        return steerer

    def setup_env(self, env_cfg: dict[str, Any]) -> None:
        if self.launcher == "pytorch" and "RANK" not in os.environ:
            raise UserError("--launcher pytorch needs torchrun. Use tools/dist_train.sh.")
        if self.distributed and not torch.cuda.is_available():
            join_cpu_group(self.launcher, env_cfg.get("dist_cfg", {}).get("timeout"))
        super().setup_env(env_cfg)
        # MMEngine keeps loggers by the time, so runs in one second would share the first's log.
        if earlier := next(_STARTS[self._timestamp]):
            self._timestamp += f"_{earlier}"

    def set_randomness(
        self, seed: Any, diff_rank_seed: bool = False, deterministic: bool = False
    ) -> None:
        """Give all processes one seed for their shards. The loop derives each one's own draws."""
        super().set_randomness(seed, deterministic=deterministic)

    def dump_config(self) -> None:
        """Left to the first save, so that a test or a failing run overwrites no earlier config."""

    def _log_env(self, env_cfg: dict[str, Any]) -> None:
        adjust_logger(self.logger)
        # The base class prints hundreds of lines. The whole config is saved in the work directory.
        self.logger.info(
            f"torch {torch.__version__} on {self.world_size} x {device_name()}, seed {self.seed}, "
            f"work directory {self.work_dir}"
        )

    def get_hooks_info(self) -> str:
        return ", ".join(type(hook).__name__ for hook in self.hooks)

    def build_model(self, model: Any) -> nn.Module:
        """Take the classes from the checkpoint to be tested, or else from the training set."""
        self.cross_validates = stands_in_for_held_out(self.cfg)
        needs_val = validates(self.cfg) or not self.cross_validates
        loaded = [Path(self._load_from).parent] if self._load_from else []
        self.data = RunData(self.cfg.get("data_source"), [*loaded, Path(self.work_dir)], needs_val)
        self._model_config = without_facts(model)
        if self._load_from is None or self._resume:
            return self._model_for_training()
        checkpoint = files.read_checkpoint(self._load_from)
        self.data.trained_on = checkpoint["classes"], files.seen_images(checkpoint)
        self.data.decoding = decoding_in(checkpoint["config"])
        return build_classifier(without_starting_weights(model), checkpoint)

    def _model_for_training(self) -> IPEClassifier:
        if self._train_dataloader is None:
            raise UserError("the config has no train_dataloader, and no checkpoint is given.")
        dataset = without_idle_cues(self._train_dataloader["dataset"], self._model_config)
        self._train_dataset = self.data.training_set(dataset)
        return build_classifier(
            self._model_config, training_facts(self._train_dataset, self.data.drawn)
        )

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
        if training and self.data.drawn is not None:
            own = dataloader.get("sampler") or dict(type="DefaultSampler")
            sampler = dict(type=WrapperSampler, indices=self.data.drawn, sampler=own)
            dataloader = {**dataloader, "sampler": sampler}
        once = training and model.frozen and not len(model.data_preprocessor.augments)
        encode = partial(feature_batches, model, store=self.feature_store) if once else None
        return build_loader(dataset, dataloader, seed, model.device, training, encode)

    def build_train_loop(self, loop: Any) -> Any:
        """Build ``train_cfg``. MMPretrain's schedules name no loop, and get ours."""
        if isinstance(loop, dict) and loop.get("by_epoch"):
            loop = {"type": "BatchTrainLoop", **{k: v for k, v in loop.items() if k != "by_epoch"}}
        if isinstance(loop, dict) and (
            every := validation_interval(self, loop.get("val_interval"))
        ):
            loop = {**loop, "val_interval": every}
        with config_errors("train_cfg or train_dataloader"):
            return super().build_train_loop(loop)

    def build_val_loop(self, loop: Any) -> Any:
        with config_errors("val_cfg, val_dataloader or val_evaluator"):
            return super().build_val_loop(_with_default_type(loop, "SteeredValLoop"))

    def build_test_loop(self, loop: Any) -> Any:
        with config_errors("test_cfg, test_dataloader or test_evaluator"):
            return super().build_test_loop(_with_default_type(loop, "SteeredTestLoop"))

    def build_param_scheduler(self, scheduler: Any) -> Any:
        with config_errors("param_scheduler"):
            return super().build_param_scheduler(with_score_rules(scheduler))

    def register_hook(self, hook: Any, priority: Any = None) -> None:
        with config_errors("hooks"):
            super().register_hook(with_score_rules(hook), priority)

    def build_optim_wrapper(self, optim_wrapper: Any) -> Any:
        # MMEngine logs a line for each parameter that a rule of paramwise_cfg touches.
        was_disabled, self.logger.disabled = self.logger.disabled, True
        try:
            with config_errors("optim_wrapper"):
                return super().build_optim_wrapper(optim_wrapper)
        finally:
            self.logger.disabled = was_disabled

    def train(self) -> nn.Module:
        """Train, calibrate, save, and test."""
        with reserved(Path(self.work_dir)):
            self._prepare_training()
            test_loop = self.test_loop
            check_second_stage(self)
            super().train()
            self._has_loaded = True
            with self._weights_kept_safe():
                self._adopt_saved_weights()
                run_second_stage(self)
                metric = test_loop and test_loop.metric
                suspects = self._calibrate(metric.scenarios if metric else SCENARIOS)
                self._save(files.MODEL_FILE)
            self.logger.info(f"The model is saved as {Path(self.work_dir, files.MODEL_FILE)}")
            if suspects is not None:
                on_first(partial(write_suspects, suspects, Path(self.work_dir, SUSPECTS_FILE)))
            if test_loop is not None and len(test_loop.dataloader.dataset):
                self.test()
            elif self.cross_validated:
                self.metrics = dict(self.cross_validated)
                on_first(partial(write_metrics, self.metrics, Path(self.work_dir, METRICS_FILE)))
            else:
                self.logger.info("There are no test images, so there are no scores.")
            if metric and metric.brief and self.rank == 0:
                self._sum_up(len(suspects or ()))
        return self.model

    def _sum_up(self, suspects: int) -> None:
        model, classes = Path(self.work_dir, files.MODEL_FILE), self.classifier.classes
        lines = closing_lines(self.metrics or {}, classes, self.data.splits, model, suspects)
        lines += fine_tuning_offer(self.cfg, self.classifier)
        self.logger.info("\n".join(["Finished.", "", *lines]))

    @contextmanager
    def _weights_kept_safe(self) -> Iterator[None]:
        """``model.pth`` is always calibrated, so until then ``--resume`` needs the last epoch."""
        last = Path(self.work_dir, EPOCH_FILE.format(self.epoch))
        if temporary := not on_first(lambda: self._saver.has(last)):
            self._save(last.name, self.epoch)
        try:
            yield
        except KeyboardInterrupt:
            self.logger.info("Training is finished, but not calibration. Go on with --resume.")
            raise
        if temporary:
            on_first(last.unlink)

    def _prepare_training(self) -> None:
        with config_errors("calibration"):
            signature(calibrate).bind_partial(**self.cfg.get("calibration", {}))
        if self.data.trained_on is not None:
            self.data.trained_on = None
            self.model = self.wrap_model(
                self.cfg.get("model_wrapper_cfg"), self._model_for_training()
            )
            self.steerer = self._new_steerer()
        for hook in self.hooks:
            if isinstance(hook, CheckpointHook):
                self._saver.take_over(hook)
        automatic = self._resume == AUTO or (self._resume and self._load_from is None)
        if self._load_from is not None and (automatic or not self._resume):
            self._start = str(self._load_from)
        if automatic:
            latest = on_first(lambda: latest_checkpoint(Path(self.work_dir)))
            self.logger.info(f"Resuming from {latest or 'the start: no checkpoint yet'}.")
            self._resume, self._load_from = latest is not None, latest or self._load_from
        # The saved config describes the whole run, not how its last part was started.
        self.cfg.merge_from_dict(dict(resume=False, load_from=self._start))

    def _adopt_saved_weights(self) -> None:
        """Calibrate and test the weights that a hook, such as ``EMAHook``, has checkpoints keep."""
        checkpoint = self._pack()
        self.call_hook("before_save_checkpoint", checkpoint=checkpoint)
        self.classifier.load_state_dict(checkpoint["state_dict"])

    def test(self) -> dict[str, Any]:
        """Score the test split, and write ``metrics.json``."""
        if self.test_loop is not None and not len(self.test_dataloader.dataset):
            raise UserError(
                "there is nothing to test on: the model has seen every image of this data. "
                "Give --data with other labelled images."
            )
        # The first would build the training loop. A checkpoint holds the second's average already.
        self._hooks = [h for h in self._hooks if not isinstance(h, EarlyStoppingHook | EMAHook)]
        self.metrics = super().test()
        return self.metrics

    def _calibrate(self, scenarios: Any) -> list[Suspect] | None:
        """Fit the Steerer, and give the suspect labels if there was a cross-validation."""
        model, options = self.classifier.eval(), self.cfg.get("calibration", {})
        hook, val = ProbeHook.among(self.hooks), None
        folds, final = hook.folds, hook.final or (hook.folds if self.cross_validates else None)
        datasets = [self.train_dataloader.dataset]
        if hook.final:
            datasets.append(self.val_dataloader.dataset)
        if self.has_held_out and not hook.final:
            images = gather(extract(model, self.val_dataloader, store=self.feature_store))
            groups = torch.from_numpy(group_numbers(self.val_dataloader.dataset))
            val = held_out(model, images["inputs"], images["labels"], groups[images["index"]])
            self.logger.info(f"Calibrating on {len(val)} held-out images.")
        elif final:
            self.logger.info(f"Calibrating on {int(final.scored.sum()):,} images, out of fold.")

        def fit() -> tuple[dict[str, Any], dict[str, float], list[Suspect] | None]:
            steerer = self._new_steerer()
            calibrate(steerer, *calibration_data(model, val, final), scenarios, **options)
            if folds is None:
                return steerer_state(steerer), {}, None
            return steerer_state(steerer), *folds.assess(model, *datasets)

        state, figures, suspects = on_first(fit)
        self.steerer = with_state(self._new_steerer(), state)
        # For a backbone that has been trained since, they describe only the start.
        self.cross_validated = figures if final is folds else {}
        return suspects

    @cached_property
    def _saver(self) -> Saver:
        text = partial(saved_config, self.cfg, self.classifier, self.data.decoding)
        return Saver(Path(self.work_dir), self.timestamp, self.cfg, text)

    def _pack(self, epoch: int | None = None, calibrated: bool = False) -> files.Checkpoint:
        config = with_decoding(self.cfg.to_dict(), self.data.decoding)
        config["model"] = self._model_config
        state = {} if epoch is None else training_state(self, epoch, self._start)
        steerer = self.steerer if calibrated else self._new_steerer()
        figures = self.cross_validated if calibrated else {}
        return files.pack(self.classifier, steerer, config, self.data.seen, figures) | state

    def _save(self, name: str, epoch: int | None = None) -> None:
        def save() -> None:
            checkpoint = self._pack(epoch, calibrated=name == files.MODEL_FILE)
            if name != files.MODEL_FILE:
                self.call_hook("before_save_checkpoint", checkpoint=checkpoint)
            self._saver.save(checkpoint, name)

        on_first(save)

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
        """Save the model as in ``model.pth``, and what resuming needs, in the work directory."""
        resumable = save_optimizer and save_param_scheduler and by_epoch
        self._save(filename, (meta or {}).get("epoch", self.epoch + 1) if resumable else None)

    def load_checkpoint(self, filename: str) -> files.Checkpoint:
        """Load weights and calibration strictly, running nothing from the file."""
        checkpoint = files.read_checkpoint(filename)
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        files.restore(self.classifier, checkpoint, filename)
        self.steerer = with_state(self._new_steerer(), checkpoint)
        self.cross_validated = checkpoint["cross_validated"]
        self._has_loaded = True
        return checkpoint

    def resume(self, filename: str) -> None:
        """Go on from the end of a checkpoint's epoch, exactly as an unbroken run would."""
        checkpoint = self.load_checkpoint(filename)
        restore_training(self, checkpoint, self._pack(self.epoch), filename)
        self._start, self._saver.resumed = checkpoint["meta"]["load_from"], Path(filename)
