"""The tables' configs and their measured accuracy, as OpenMMLab's ``model-index.yml``."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

import yaml

from mmpretrain_ipe.experiments.reproduce.page import scores
from mmpretrain_ipe.experiments.reproduce.records import Record, by_config
from mmpretrain_ipe.experiments.reproduce.tables import TABLES

HEADING = "# Written by tools/reproduce.py from docs/results.json. Figures are means over seeds.\n"
_COLLECTIONS = {"ipe": "IPE", "cue": "CUE", "baselines": "Long-tail baselines"}
_IN_NO_TABLE = {"ipe/own_data", "ipe/resnet20_digitslt"}
# By the end of a config's name.
_DATA_SETS = {
    "imagenetlt": "ImageNet-LT",
    "inaturalist2018": "iNaturalist 2018",
    "placeslt": "Places-LT",
    "data": "Your own images",
    "digitslt": "Long-tailed digits",
    "cifar10lt_quick": "CIFAR-10-LT (IR 100)",
    "cifar10lt_quick_step": "CIFAR-10 (step, IR 100)",
    "cifar100lt_quick_step": "CIFAR-100 (step, IR 100)",
    "ir10": "CIFAR-100-LT (IR 10)",
    "ir50": "CIFAR-100-LT (IR 50)",
}
_METRICS = {
    "lt/top1": "Top 1 Accuracy",
    "lt/many": "Many-shot Accuracy",
    "lt/medium": "Medium-shot Accuracy",
    "lt/few": "Few-shot Accuracy",
}


def render_index(records: Iterable[Record]) -> str:
    """List each config of the tables. One that was not run has no ``Results``."""
    runs = by_config(records)
    configs = sorted(
        {config for table in TABLES.values() for config in table.configs} | _IN_NO_TABLE
    )
    index = {
        "Collections": [{"Name": name, "README": "README.md"} for name in _COLLECTIONS.values()],
        "Models": [_model(config, runs.get(config, ())) for config in configs],
    }
    return HEADING + yaml.safe_dump(index, sort_keys=False)


def _model(config: str, runs: Sequence[Record]) -> dict[str, Any]:
    known = (name for end, name in _DATA_SETS.items() if config.endswith(end))
    data_set = next(known, "CIFAR-100-LT (IR 100)")
    model: dict[str, Any] = {
        "Name": config.replace("/", "_"),
        "In Collection": _COLLECTIONS[config.partition("/")[0]],
        "Config": f"configs/{config}.py",
        "Metadata": {"Training Data": data_set},
    }
    if runs:
        hardware = ", ".join(sorted({run.hardware for run in runs}))
        model["Metadata"] |= {"Training Resources": hardware, "Seeds": len(runs)}
        values = {name: scores(runs, key) for key, name in _METRICS.items()}
        means = {name: round(fmean(found), 2) for name, found in values.items() if found}
        model["Results"] = [{"Task": "Image Classification", "Dataset": data_set, "Metrics": means}]
    return model
