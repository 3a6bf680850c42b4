"""The training loop: seeded epochs of steps that never wait for the device."""

from functools import cached_property
from typing import Any

import numpy as np
from mmengine.dist import broadcast
from mmengine.runner import EpochBasedTrainLoop, set_random_seed
from mmpretrain.registry import LOOPS

from mmpretrain_ipe.datasets.batch import Batch
from mmpretrain_ipe.engine.step import EagerStep, build_step
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.models.heads.expert_head import ExpertHead


@LOOPS.register_module()
class BatchTrainLoop(EpochBasedTrainLoop):
    """MMEngine's epoch loop, with the step captured as a CUDA graph where possible.

    Args:
        val_interval: Epochs between validations. None or 0 leaves the held-out images to
            calibration.
        cuda_graph: Whether to try capturing the step.
    """

    def __init__(
        self,
        runner: Any,
        dataloader: Any,
        max_epochs: int,
        val_interval: int | None = None,
        val_begin: int = 1,
        cuda_graph: bool = True,
    ) -> None:
        if not isinstance(max_epochs, int) or max_epochs < 1:
            raise UserError(f"max_epochs is {max_epochs}. Give a whole number from 1.")
        if not val_interval:
            val_begin = max_epochs + 1
        super().__init__(runner, dataloader, max_epochs, val_begin, val_interval or max_epochs)
        self.cuda_graph = cuda_graph

    @cached_property
    def step(self) -> EagerStep:
        """Built at first use, when the optimizer is in place and has been resumed."""
        return build_step(self.runner.model, self.runner.optim_wrapper, self.cuda_graph)

    def run_epoch(self) -> None:
        # Checkpoints hold no random state: an epoch's draws follow from the run's seed alone.
        entropy = [self.runner.seed, self.epoch, self.runner.rank]
        set_random_seed(int(np.random.SeedSequence(entropy).generate_state(1)[0]))
        for module in self.runner.model.modules():
            if isinstance(module, ExpertHead):
                module.set_progress(self.epoch / self.max_epochs)
        super().run_epoch()
        # Each process gathers its own batch-norm statistics; all go on with those that are saved.
        if self.runner.distributed:
            for buffer in self.runner.model.buffers():
                broadcast(buffer)

    def run_iter(self, idx: int, data_batch: Batch) -> None:
        self.runner.call_hook("before_train_iter", batch_idx=idx, data_batch=data_batch)
        losses = self.step(data_batch)
        self.runner.call_hook(
            "after_train_iter", batch_idx=idx, data_batch=data_batch, outputs=losses
        )
        self._iter += 1
