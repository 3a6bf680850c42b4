"""What a training run writes into its work directory, and in which order."""

from collections.abc import Callable
from pathlib import Path

from mmengine.config import Config
from mmengine.hooks import CheckpointHook
from mmengine.logging import print_log

from mmpretrain_ipe.engine.checkpoint import Checkpoint, serialize
from mmpretrain_ipe.engine.work_dir import EPOCH_FILE, earlier_results, epoch_checkpoints, set_aside
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.files import replacing


class Saver:
    """Touches older files only once a new one is whole, so that a failing run changes nothing.

    Attributes:
        config: The run's config.
        text: Gives the copy of it that is left with the run's first file.
        resumed: The checkpoint that the run goes on from.
        keep: How many checkpoints stay. Zero or less keeps all.
    """

    def __init__(
        self, work_dir: Path, timestamp: str, config: Config, text: Callable[[], str]
    ) -> None:
        self.work_dir, self.timestamp, self.config = work_dir, timestamp, config
        self.text = text
        self.resumed: Path | None = None
        self.keep = -1
        self._moved_in = False

    def take_over(self, hook: CheckpointHook) -> None:
        """Relieve the hook of removing old checkpoints, which it does before it saves the new."""
        if hook.out_dir or hook.filename_tmpl != EPOCH_FILE or not hook.by_epoch:
            raise UserError(
                "--resume looks for epoch_N.pth in the work directory. Remove out_dir, "
                "filename_tmpl and by_epoch from default_hooks.checkpoint."
            )
        if hook.args:
            raise UserError(f"default_hooks.checkpoint has no option {min(hook.args)}. Correct it.")
        self.keep, hook.max_keep_ckpts = hook.max_keep_ckpts, -1

    def has(self, checkpoint: Path) -> bool:
        """Whether a checkpoint is this run's, and not left from an earlier one."""
        resumed = self.resumed is not None and self.resumed.resolve() == checkpoint.resolve()
        return checkpoint.exists() and (self._moved_in or resumed)

    def save(self, checkpoint: Checkpoint, name: str) -> None:
        """Write a checkpoint or the model."""
        with replacing(self.work_dir / name) as partial:
            partial.write_bytes(serialize(checkpoint))
            if not self._moved_in:
                self._move_in()
        if self.keep > 0:
            for path in epoch_checkpoints(self.work_dir)[: -self.keep]:
                path.unlink()

    def _move_in(self) -> None:
        earlier = earlier_results(self.work_dir, self.resumed)
        source = Path(self.config.filename or "config.py")
        copy, text = self.work_dir / f"{source.stem}.py", self.text()
        is_source = self.config.filename and copy.resolve() == source.resolve()
        is_users = is_source or (copy.exists() and not _is_dumped_config(copy))
        if not is_users and copy.exists() and copy.read_bytes() != text.encode():
            earlier.append(copy)
        if earlier:
            folder = set_aside(earlier, self.work_dir, self.timestamp)
            print_log(f"The files of an earlier run are now in {folder}", logger="current")
        if not is_users:
            with replacing(copy) as partial:
                partial.write_bytes(text.encode())
        self._moved_in = True


def _is_dumped_config(path: Path) -> bool:
    """Whether a file is a run's whole config, and not a user's script or config of that name."""
    text = path.read_bytes()
    return b"\nrunner_type = " in text and b"\nwork_dir = " in text and b"_base_ = " not in text
