"""Keeping the results file, its page and the model index in step."""

from collections.abc import Iterable
from pathlib import Path

from mmpretrain_ipe.experiments.reproduce.model_index import render_index
from mmpretrain_ipe.experiments.reproduce.page import blank_page, render_page
from mmpretrain_ipe.experiments.reproduce.records import (
    Record,
    merge,
    read_records,
    write_records,
    write_text,
)


def publish(new: Iterable[Record], results: Path) -> list[Record]:
    """Merge runs into a results file, render what follows from it, and return all of its runs.

    The page has the file's name with ``.md``. For ``docs/results.json``, a ``model-index.yml``
    beside ``docs`` is rewritten too.
    """
    records = merge([*(read_records(results) if results.exists() else ()), *new])
    write_records(records, results)
    page = results.with_suffix(".md")
    text = page.read_text(encoding="utf-8") if page.exists() else blank_page()
    write_text(render_page(text, records), page)
    index = results.absolute().parent.parent / "model-index.yml"
    if results.absolute().match("docs/results.json") and index.exists():
        write_text(render_index(records), index)
    return records
