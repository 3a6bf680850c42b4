"""The training step, run eagerly or replayed as one CUDA graph."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.logging import print_log
from mmengine.model import is_model_wrapper
from mmengine.optim import OptimWrapper
from torch import Tensor

from mmpretrain_ipe.datasets.batch import Batch
from mmpretrain_ipe.engine.optimizers.muon import MuonSGD
from mmpretrain_ipe.utils.hardware import keep_freed_memory

_WARM_UP_STEPS = 3
# What makes each optimizer read its learning rate from a tensor without waiting for the GPU.
_CAPTURABLE: dict[type, dict[str, bool]] = {
    MuonSGD: {},
    torch.optim.SGD: dict(fused=True, foreach=False),
    torch.optim.Adam: dict(fused=True, foreach=False, capturable=True),
    torch.optim.AdamW: dict(fused=True, foreach=False, capturable=True),
}


class EagerStep:
    """Augmentation, forward, loss, backward and update for one batch."""

    def __init__(self, model: Any, optim_wrapper: Any) -> None:
        self.model, self.optim_wrapper = model, optim_wrapper
        self.names: list[str] = []

    def __call__(self, batch: Batch) -> dict[str, Tensor]:
        """Train on the batch, and return its losses without waiting for the device."""
        values = self.run(batch)
        return dict(zip(self.names, values, strict=True))

    def run(self, batch: Batch) -> Tensor:
        """The losses, in the order of :attr:`names`."""
        losses = self.model.train_step(batch, optim_wrapper=self.optim_wrapper)
        self.names = list(losses)
        return torch.stack([value.detach() for value in losses.values()])


class GraphStep(EagerStep):
    """Runs a few steps eagerly, records the next one, and replays it from then on.

    The warm-up steps are real ones, so the result is that of an eager run.
    """

    def __init__(self, model: Any, optim_wrapper: OptimWrapper) -> None:
        super().__init__(model, optim_wrapper)
        self.optimizer = optim_wrapper.optimizer
        self.rates = [torch.zeros((), device="cuda") for _ in self.optimizer.param_groups]
        self.stream = torch.cuda.Stream()
        self.graph: torch.cuda.CUDAGraph | None = None
        self.batch: Batch = {}
        self.losses = torch.empty(0)
        self.settings = self._fixed_settings()
        self.steps = 0
        self.eager = False

    def run(self, batch: Batch) -> Tensor:
        if not self.eager and (obstacle := self._obstacle(batch)):
            self._give_up(obstacle)
        if self.eager:
            return super().run(batch)
        self.batch = self.batch or {k: torch.empty_like(v, device="cuda") for k, v in batch.items()}
        for key, values in batch.items():
            self.batch[key].copy_(values, non_blocking=True)
        for rate, group in zip(self.rates, self.optimizer.param_groups, strict=True):
            rate.fill_(group["lr"])
        self.steps += 1
        if self.steps <= _WARM_UP_STEPS:
            return self._warm_up()
        if self.graph is None:
            self.graph = torch.cuda.CUDAGraph()
            # Capture checks this thread only, as a dataloader's thread may pin memory meanwhile.
            capture = torch.cuda.graph(
                self.graph, stream=self.stream, capture_error_mode="thread_local"
            )
            with self._tensor_rates(), capture:
                self.losses = super().run(self.batch)
            print_log("The training step runs as a CUDA graph.", logger="current")
        self.graph.replay()
        return self.losses.clone()

    def _warm_up(self) -> Tensor:
        """Take an eager step on the capturing stream, watching the last one for host syncs."""
        self.stream.wait_stream(torch.cuda.current_stream())
        with warnings.catch_warnings(record=True) as seen:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn" if self.steps == _WARM_UP_STEPS else "default")
            try:
                with self._tensor_rates(), torch.cuda.stream(self.stream):
                    losses = super().run(self.batch)
            finally:
                torch.cuda.set_sync_debug_mode("default")
        torch.cuda.synchronize()
        for warning in seen:
            if "called a synchronizing" in str(warning.message) and not self.eager:
                self._give_up(f"{warning.filename}:{warning.lineno} waits for the GPU")
        return losses

    @contextmanager
    def _tensor_rates(self) -> Iterator[None]:
        """Lend the optimizer static tensors. Schedulers and checkpoints keep plain numbers."""
        groups = self.optimizer.param_groups
        originals = [dict(group) for group in groups]
        for group, rate in zip(groups, self.rates, strict=True):
            group.update(_CAPTURABLE[type(self.optimizer)], lr=rate)
        for state in self.optimizer.state.values():
            if "step" in state:
                state["step"] = state["step"].cuda()
        try:
            yield
        finally:
            for group, original in zip(groups, originals, strict=True):
                group.update(original)

    def _fixed_settings(self) -> list[dict[str, Any]]:
        groups = self.optimizer.param_groups
        return [{k: v for k, v in group.items() if k not in ("lr", "params")} for group in groups]

    def _obstacle(self, batch: Batch) -> str | None:
        if any(batch[key].shape != values.shape for key, values in self.batch.items()):
            return "the batches differ in shape"
        if self._fixed_settings() != self.settings:
            return "a schedule changes more than the learning rate"
        return None

    def _give_up(self, obstacle: str) -> None:
        self.eager, self.graph = True, None
        _report_eager(obstacle)


def _report_eager(obstacle: str) -> None:
    print_log(f"The training step runs eagerly, not as a CUDA graph: {obstacle}.", logger="current")


def build_step(model: Any, optim_wrapper: Any, cuda_graph: bool) -> EagerStep:
    """Choose the graph where it is wanted and possible, and say once if it is not possible."""
    on_gpu = next(model.parameters()).is_cuda
    if not on_gpu:
        keep_freed_memory()
    if not (cuda_graph and on_gpu):
        return EagerStep(model, optim_wrapper)
    if is_model_wrapper(model):
        obstacle = "it is distributed (DDP)"
    elif type(optim_wrapper) is not OptimWrapper or optim_wrapper._accumulative_counts > 1:
        obstacle = "its optim_wrapper scales or accumulates gradients"
    elif type(optim_wrapper.optimizer) not in _CAPTURABLE:
        obstacle = f"{type(optim_wrapper.optimizer).__name__} is not known to be capturable"
    else:
        return GraphStep(model, optim_wrapper)
    _report_eager(obstacle)
    return EagerStep(model, optim_wrapper)
