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
        metrics: The run's ``metrics.json``.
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
    latest: dict[tuple[str, int], Record] = {}
    data: dict[str, str] = {}
    for record in records:
        latest[record.config, record.seed] = record
        if data.setdefault(record.config, record.data) != record.data:
            raise UserError(
                f"{record.config} has runs on {data[record.config]} and on {record.data}. Keep "
                "each data set's results in a file of its own, with --results."
            )
    return [latest[key] for key in sorted(latest)]


def by_config(records: Iterable[Record]) -> dict[str, list[Record]]:
    """Group the runs of each config."""
    groups: dict[str, list[Record]] = {}
    for record in records:
        groups.setdefault(record.config, []).append(record)
    return groups
