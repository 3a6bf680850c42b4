"""Predictions as a CSV that scripts and spreadsheets both read correctly."""

import csv
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from mmpretrain_ipe.errors import UserError

# A spreadsheet runs a cell that starts like this as a formula. A negative integer is harmless.
_FORMULA = re.compile(r"[\t\r\n]|\s*(?:[=+@＝＋＠－]|-(?![1-9][0-9]*\Z))")


def as_text(cell: str) -> str:
    """Put an apostrophe before what a spreadsheet would take for a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def write_rows(
    batches: Iterable[Iterable[Mapping[str, Any]]], file: TextIO, top_k: int
) -> Counter[str]:
    """Write each batch of results as it comes, and count ``rows``, ``review`` and ``errors``."""
    others = [f"{name}_{rank}" for rank in range(2, top_k + 1) for name in ("label", "score")]
    header = ["path", "label", "score", "needs_review", "error", *others]
    writer, tally = csv.writer(file), Counter[str]()
    for batch in batches:
        if not tally:
            writer.writerow(header)
        for result in batch:
            ranked = [""] * 2 * top_k
            if result["error"] is None:
                best = result.get("top_k") or [(result["pred_class"], result["pred_score"])]
                ranked = [cell for name, score in best for cell in (as_text(name), f"{score:.6f}")]
            review, error = result["needs_review"], as_text(result["error"] or "")
            flag = "yes" if review else "no"
            writer.writerow([as_text(result["path"]), *ranked[:2], flag, error, *ranked[2:]])
            tally["rows"] += 1
            tally["errors" if error else "review"] += review
        file.flush()
    return tally


@contextmanager
def open_table(path: Path, ascii_only: bool) -> Iterator[TextIO]:
    """Open a CSV whose rows can be read while it grows, and outlive an interruption.

    While an earlier file stands at ``path``, the rows go to ``NAME.partial.csv``, which takes its
    place only once the block has succeeded.

    Args:
        ascii_only: Whether to leave out the byte order mark. Excel needs it for other letters, but
            it trips up scripts that do not expect it.
    """
    path = path.resolve()
    growing = path.with_suffix(f".partial{path.suffix}") if path.is_file() else path
    encoding = "utf-8" if ascii_only else "utf-8-sig"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with growing.open("w", encoding=encoding, errors="backslashreplace", newline="") as file:
            yield file
        os.replace(growing, path)
    except BaseException as error:
        if growing.is_file() and growing.stat().st_size:
            print(f"The rows so far are in {growing}.", file=sys.stderr)
        elif growing.is_file():
            growing.unlink()
        if isinstance(error, OSError):
            raise UserError(
                f"cannot write {path}: {error.strerror}. Choose another place or free some space."
            ) from error
        raise
