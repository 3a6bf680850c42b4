"""Predictions as a CSV that scripts and spreadsheets both read correctly."""

import codecs
import csv
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from io import StringIO, TextIOWrapper
from pathlib import Path
from typing import Any, TextIO

from mmpretrain_ipe.fileio.outputs import growing
from mmpretrain_ipe.fileio.rows import as_text


def write_rows(
    batches: Iterable[Iterable[Mapping[str, Any]]], file: TextIO, top_k: int
) -> Counter[str]:
    """Write each batch of results as it comes.

    Returns:
        The numbers of ``rows``, ``review``, ``unfamiliar`` and ``errors``.
    """
    others = [f"{name}_{rank}" for rank in range(2, top_k + 1) for name in ("label", "score")]
    header = [
        "path",
        "label",
        "score",
        "needs_review",
        "error",
        "probability",
        "unfamiliar",
        *others,
    ]
    writer, tally = csv.writer(file), Counter[str]()
    for batch in batches:
        if not tally:
            writer.writerow(header)
        for result in batch:
            ranked, probability = [""] * 2 * top_k, ""
            if result["error"] is None:
                best = result.get("top_k") or [(result["pred_class"], result["pred_score"])]
                ranked = [cell for name, score in best for cell in (as_text(name), f"{score:.6f}")]
                probability = f"{result['probability']:.6f}"
            review, error = result["needs_review"], as_text(result["error"] or "")
            flag, unfamiliar = ("yes" if x else "no" for x in (review, result["unfamiliar"]))
            path = as_text(result["path"])
            writer.writerow([path, *ranked[:2], flag, error, probability, unfamiliar, *ranked[2:]])
            tally["rows"] += 1
            tally["errors" if error else "review"] += review
            tally["unfamiliar"] += result["unfamiliar"]
        file.flush()
    return tally


class _Rows(StringIO):
    """Collects text, and passes it on as bytes at each flush."""

    def __init__(self, append: Callable[[bytes], None], encoding: str) -> None:
        super().__init__(newline="")
        self._append = append
        self._encoder = codecs.getincrementalencoder(encoding)("backslashreplace")

    def flush(self) -> None:
        if text := self.getvalue():
            self.seek(0)
            self.truncate()
            self._append(self._encoder.encode(text))


@contextmanager
def open_table(path: Path | None, ascii_only: bool) -> Iterator[TextIO]:
    """Open a CSV whose flushed rows can be read while it grows, and outlive an interruption.

    Args:
        path: None stands for standard output.
        ascii_only: Whether to leave out the byte order mark. Excel needs it for other letters, but
            it trips up scripts that do not expect it.
    """
    if path is None:
        if isinstance(sys.stdout, TextIOWrapper):
            sys.stdout.reconfigure(newline="")  # Windows would add a second \r to the CSV's \r\n.
        yield sys.stdout
        return
    with growing(path) as append:
        rows = _Rows(append, "utf-8" if ascii_only else "utf-8-sig")
        yield rows
        rows.flush()
