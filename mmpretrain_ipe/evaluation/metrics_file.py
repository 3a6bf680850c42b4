"""Writing ``metrics.json``."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor

from mmpretrain_ipe.fileio.outputs import writing

METRICS_FILE = "metrics.json"


def write_metrics(figures: Mapping[str, Any], path: Path, reading: Sequence[str] = ()) -> None:
    """Write the figures, and the lines of a preference's reading if there are any."""
    content = {**figures, "preference": "\n".join(reading)} if reading else figures
    with writing(path) as partial:
        text = json.dumps(content, indent=2, default=Tensor.tolist)
        partial.write_text(text + "\n", encoding="utf-8")
