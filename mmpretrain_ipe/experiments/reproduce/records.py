"""The results file: one record for each config and seed."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from mmpretrain_ipe.errors import UserError, first_line
from mmpretrain_ipe.fileio.files import replacing


@dataclass(frozen=True)
class Record:
    """A finished run.

    Attributes:
        config: The config's shipped name or path, then any options that changed it.
        data: The size of the training set, which tells runs on other images apart.
        seconds: Wall time from reading the config to the end of the test.
        resumed: Whether ``seconds`` leaves out the epochs of an earlier start.
        jobs: How many runs shared the hardware.
        metrics: The numbers in the run's ``metrics.json``, but for those of single classes.
        fingerprint: Of the settings, custom code and data. Release 0.1.0 kept none.
    """

    config: str
    seed: int
    data: str
    hardware: str
    torch: str
    seconds: float
    resumed: bool
    jobs: int
    metrics: dict[str, float]
    fingerprint: str | None = None

    def contradicts(self, config: str, fingerprint: str | None) -> bool:
        """Whether this is a run of that config with other settings, code or data."""
        known = self.fingerprint and fingerprint
        return bool(known) and self.config == config and self.fingerprint != fingerprint


def read_records(path: Path) -> list[Record]:
    """Read a results file."""
    try:
        return [Record(**entry) for entry in json.loads(path.read_bytes())]
    except (OSError, ValueError, TypeError) as error:
        raise UserError(
            f"cannot read results from {path}: {first_line(error)}. Give a results.json that "
            "reproduce wrote."
        ) from error


def write_records(records: Iterable[Record], path: Path) -> None:
    """Write a results file, with one line for each run."""
    lines = ",".join(f"\n{json.dumps(asdict(record))}" for record in records)
    write_text(f"[{lines}\n]\n", path)


def write_text(text: str, path: Path) -> None:
    """Replace a file atomically."""
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def merge(records: Iterable[Record]) -> list[Record]:
    """Keep the last record of each config and seed, in order of both."""
    latest = {(record.config, record.seed): record for record in records}
    for config, (first, *others) in by_config(latest.values()).items():
        if other := next((run for run in others if run.data != first.data), None):
            raise UserError(
                f"{config} has runs on {first.data} and on {other.data}. Keep each data set's "
                "results in a file of its own, with --results."
            )
        if len({run.fingerprint for run in (first, *others)} - {None}) > 1:
            raise UserError(
                f"{config} has runs with different settings, code or images. Keep them in files "
                "of their own, with --results."
            )
    return [latest[key] for key in sorted(latest)]


def by_config(records: Iterable[Record]) -> dict[str, list[Record]]:
    """Group the runs of each config."""
    groups: dict[str, list[Record]] = {}
    for record in records:
        groups.setdefault(record.config, []).append(record)
    return groups
