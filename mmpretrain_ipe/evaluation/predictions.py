"""The pickled predictions of ``test --out``."""

from typing import Any

from mmengine import dump
from mmengine.evaluator import DumpResults
from mmengine.logging import print_log

from mmpretrain_ipe.fileio.outputs import writing


class GuardedDumpResults(DumpResults):
    """MMEngine's ``DumpResults``, which replaces no file of the user's."""

    default_prefix = "dump"

    def compute_metrics(self, results: list[Any]) -> dict[str, float]:
        with writing(self.out_file_path) as partial:
            dump(results, partial, file_format="pkl")
        print_log(f"The predictions are saved to {self.out_file_path}", logger="current")
        return {}
