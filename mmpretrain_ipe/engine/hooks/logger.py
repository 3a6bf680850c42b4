"""A log in which results appear once, as a table."""

from pathlib import Path
from typing import Any

from mmengine import dump
from mmengine.evaluator import DumpResults
from mmengine.hooks import LoggerHook
from mmpretrain.registry import HOOKS


@HOOKS.register_module()
class BriefLoggerHook(LoggerHook):
    """MMEngine's logger, without the lines that repeat the run's name or the evaluator's table."""

    def after_train_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        last = self.end_of_epoch(runner.train_dataloader, batch_idx)
        if last or self.every_n_inner_iters(batch_idx, self.interval):
            scalars, line = runner.log_processor.get_log_after_iter(runner, batch_idx, "train")
            runner.logger.info(line)
            runner.visualizer.add_scalars(scalars, runner.iter + 1, self.json_log_path)

    def after_test_iter(
        self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        """The backbone's pass has a progress bar, and these steps are only its tail end."""

    after_val_iter = after_test_iter

    def after_test_epoch(self, runner: Any, metrics: dict[str, Any] | None = None) -> None:
        scorers = [m for m in runner.test_evaluator.metrics if not isinstance(m, DumpResults)]
        if scorers == [runner.test_loop.metric]:
            dump(metrics, Path(runner.log_dir, self.json_log_path))
        else:
            super().after_test_epoch(runner, metrics)
