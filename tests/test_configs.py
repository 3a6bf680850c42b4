import pytest
from mmpretrain.registry import HOOKS, METRICS

from mmpretrain_ipe.apis.configs import CONFIGS, load_config
from mmpretrain_ipe.datasets.dataset import build_pipeline
from mmpretrain_ipe.datasets.sources import SOURCES

NAMES = sorted(
    str(path.relative_to(CONFIGS).with_suffix(""))
    for path in CONFIGS.rglob("*.py")
    if "_base_" not in path.parts and path.stem != "__init__"
)


@pytest.mark.parametrize("name", NAMES)
def test_every_shipped_config_loads_by_name_and_its_parts_build(name):
    config = load_config(name)
    assert config.work_dir.endswith(name.rsplit("/")[-1])
    SOURCES.build(config.data_source)
    METRICS.build(config.test_evaluator)
    for hook in [*config.default_hooks.values(), *config.get("custom_hooks", [])]:
        assert hook["type"] in HOOKS
    for split in ("train", "test"):
        dataset = config[f"{split}_dataloader"].dataset
        assert dataset.split == split and build_pipeline(dataset.pipeline).transforms
