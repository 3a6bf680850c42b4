"""What a work directory holds from earlier runs."""

import re
from pathlib import Path
from tempfile import mkdtemp

from mmpretrain_ipe.engine.checkpoint import MODEL_FILE
from mmpretrain_ipe.engine.test_loop import METRICS_FILE


def latest_checkpoint(work_dir: Path) -> Path | None:
    """The last whole checkpoint. MMEngine's pointer to it is not written atomically."""
    numbered = {
        int(match[1]): path
        for path in work_dir.glob("epoch_*.pth")
        if (match := re.fullmatch(r"epoch_(\d+)", path.stem))
    }
    return numbered[max(numbered)] if numbered else None


def set_aside(work_dir: Path, timestamp: str, checkpoints: bool) -> Path | None:
    """Move an earlier run's results into a new folder, and return it if there were any.

    Args:
        checkpoints: Move its checkpoints too, so that a later resume cannot pick them up.
    """
    earlier = [work_dir / MODEL_FILE, work_dir / METRICS_FILE]
    if checkpoints:
        earlier += [*work_dir.glob("epoch_*.pth"), *work_dir.glob("best_*.pth")]
    earlier = [path for path in earlier if path.exists()]
    if not earlier:
        return None
    folder = Path(mkdtemp(prefix=f"before_{timestamp}_", dir=work_dir))
    folder.chmod(work_dir.stat().st_mode)
    for path in earlier:
        path.rename(folder / path.name)
    return folder
