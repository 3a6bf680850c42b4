import json
import os
import shutil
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


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("no chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Open a file or a server's page, which must raise no error and load nothing from elsewhere."""
    problems, contexts = [], []

    def open_page(address, phone=False, **options):
        url = address.as_uri() if isinstance(address, Path) else address
        own = url.partition("?")[0], "data:", "blob:"
        if phone:
            options |= dict(viewport={"width": 360, "height": 740}, has_touch=True, is_mobile=True)
        clipboard = ["clipboard-read", "clipboard-write"]
        contexts.append(browser.new_context(permissions=clipboard, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda r: r.url.startswith(own) or problems.append(r.url))
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not problems


@pytest.fixture(scope="session")
def swipe():
    """Draw a finger by (x, y) pixels from a share of an element's width; give the scroll."""

    def draw(page, selector, along, x, y):
        page.locator(selector).evaluate("node => node.scrollIntoView({block: 'center'})")
        box, top = page.locator(selector).bounding_box(), page.evaluate("scrollY")
        left, middle = box["x"] + along * box["width"], box["y"] + box["height"] / 2
        touch = page.context.new_cdp_session(page)
        # The finger rests at its end, so that the page is not flung on.
        for step, share in enumerate([0, 0.02, 0.1, 0.3, 0.6, 1, 1]):
            point = {"x": left + x * share, "y": middle + y * share}
            event = dict(type="touchMove" if step else "touchStart", touchPoints=[point])
            touch.send("Input.dispatchTouchEvent", event)
        page.wait_for_timeout(100)
        touch.send("Input.dispatchTouchEvent", dict(type="touchEnd", touchPoints=[]))
        return page.evaluate("scrollY") - top

    return draw
