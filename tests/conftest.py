import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from huggingface_hub.constants import HF_HOME
from PIL import Image

import mmpretrain_ipe
from mmpretrain_ipe.cli import main

ROOT = Path(__file__).parents[1]
DIGITS = ROOT / "configs/ipe/resnet20_digitslt.py"
#: Makes the digits config train in about a second.
TINY = {"model.backbone.depth": 8, "train_cfg.max_epochs": 2, "custom_hooks": []}

if "PYTEST_XDIST_WORKER" in os.environ:
    # The workers already fill the cores, and torch's threads spin while they wait for each other.
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Keep the tests' features out of the user's cache, but use the models downloaded there."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", HF_HOME)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def digits_config():
    return DIGITS


@pytest.fixture(scope="session")
def tiny():
    """The same overrides as ``.options`` for train() and as ``.flags`` for a command."""
    flags = ["--cfg-options", *(f"{key}={value}" for key, value in TINY.items())]
    return SimpleNamespace(options=dict(TINY), flags=flags)


@pytest.fixture(scope="session")
def digits(tmp_path_factory):
    """The digits config, trained once: ``.checkpoint``, ``.metrics``, ``.work_dir``."""
    work_dir = tmp_path_factory.mktemp("digits")
    result = mmpretrain_ipe.train(DIGITS, work_dir=work_dir, cfg_options={"custom_hooks": []})
    return SimpleNamespace(checkpoint=result.checkpoint, metrics=result.metrics, work_dir=work_dir)


@pytest.fixture
def cli(capfd):
    """Run a command in this process, giving ``.code``, ``.out`` and ``.err``."""

    def run(*arguments):
        capfd.readouterr()
        try:
            main([str(argument) for argument in arguments])
            code = 0
        except SystemExit as stop:
            code = stop.code
        return SimpleNamespace(code=code, **capfd.readouterr()._asdict())

    return run


@pytest.fixture
def refused(cli):
    """Run a command that must fail with one line, and return that line."""

    def run(*arguments):
        result = cli(*arguments)
        errors = [line for line in result.err.splitlines() if line.startswith("error: ")]
        assert result.code == 1 and len(errors) == 1, result
        assert result.err.strip().endswith(errors[0]) and "Traceback" not in result.err
        return errors[0]

    return run


@pytest.fixture(scope="session")
def script():
    """Run a Python script in a process of its own."""

    def run(*arguments, **options):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)

    return run


@pytest.fixture(scope="session")
def read_metrics():
    return lambda work_dir: json.loads((Path(work_dir) / "metrics.json").read_text())


@pytest.fixture(scope="session")
def make_photos():
    """Write class folders of noisy images in which each class has a colour of its own."""

    def make(folder, counts, size=16, suffix=".png", seed=0):
        random = np.random.default_rng(seed)
        colours = np.random.default_rng(0).integers(40, 216, (len(counts), 3))
        for (name, count), colour in zip(counts.items(), colours, strict=True):
            (folder / name).mkdir(parents=True, exist_ok=True)
            for number in range(count):
                pixels = colour + random.integers(-40, 40, (size, size, 3))
                Image.fromarray(pixels.astype(np.uint8)).save(folder / name / f"{number}{suffix}")
        return folder

    return make
