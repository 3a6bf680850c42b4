"""Telling a missing label from a class that is spelled like one, such as the region ``NA``."""

from collections.abc import Sequence
from pathlib import Path

from mmpretrain_ipe.errors import UserError

# How R, pandas, spreadsheets and databases write a missing value.
MARKERS = frozenset({"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "<NA>"})
_SPREADSHEET_ERRORS = frozenset({"#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!"})
_REGIONS = frozenset({"EU", "SA", "EMEA", "APAC", "LATAM"})


def missing_markers(labels: Sequence[str], paths: Sequence[str], file: Path) -> set[str]:
    """Give the texts that stand for "no label" in this table."""
    markers = {"", *MARKERS, *_SPREADSHEET_ERRORS}
    others = set(labels) - markers
    if not markers.isdisjoint(set(labels) - {""}):
        # Where the images lie in folders that are named for their labels, a folder makes a class.
        pairs = list(zip(labels, paths, strict=True))
        filed = {label for label, path in pairs if label in path.split("/")[:-1]}
        if others and others <= filed:
            return markers - (filed & MARKERS)
    codes = {label for label in others if label.isupper() and 2 <= len(label) <= 5}
    if "NA" in labels and len(codes) > len(others) / 2:
        if codes.isdisjoint(_REGIONS) and any(len(code) != 2 for code in codes):
            raise UserError(
                f'the label "NA" in {file} could be a class like "{min(codes)}", or mean that '
                "there is none. Empty those cells, or give the class another name."
            )
        markers.remove("NA")
    return markers
