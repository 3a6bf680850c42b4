"""Keeping the results file, its page and the model index in step."""

from collections.abc import Sequence
from pathlib import Path

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.experiments.reproduce.model_index import HEADING, render_index
from mmpretrain_ipe.experiments.reproduce.page import blank_page, render_page
from mmpretrain_ipe.experiments.reproduce.records import (
    Record,
    merge,
    read_records,
    write_records,
    write_text,
)


def publish(new: Sequence[Record], results: Path, replacing: bool = False) -> list[Record]:
    """Merge runs into a results file, render what follows from it, and return all of its runs.

    The page has the file's name with ``.md``, and only its marked tables change. For
    ``docs/results.json``, a ``model-index.yml`` that we wrote beside ``docs`` is rewritten too.

    Args:
        replacing: Take out earlier runs of the same configs with other settings, code or images.
    """
    old = read_records(results) if results.exists() else []
    for run in new if replacing else ():
        for outdated in [each for each in old if each.contradicts(run.config, run.fingerprint)]:
            old.remove(outdated)
            print(f"{run.config} has changed: its earlier seed {outdated.seed} leaves the results.")
    records = merge([*old, *new])
    page = results.with_suffix(".md")
    if page.exists() and b"<!-- table:" not in page.read_bytes():
        raise UserError(
            f"{page} marks no place for a table and may be yours, so it is not replaced. Choose "
            "another name for --results."
        )
    text = render_page(page.read_text(encoding="utf-8") if page.exists() else blank_page(), records)
    write_records(records, results)
    write_text(text, page)
    index = results.absolute().parent.parent / "model-index.yml"
    in_docs = results.absolute().match("docs/results.json") and index.exists()
    if in_docs and index.read_bytes().startswith(HEADING.rstrip().encode()):
        write_text(render_index(records), index)
    return records
