import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

from mmpretrain_ipe.cli import reproduce
from mmpretrain_ipe.engine.train_loop import BatchTrainLoop
from mmpretrain_ipe.experiments.reproduce.fingerprint import data_fingerprint
from mmpretrain_ipe.experiments.reproduce.model_index import HEADING
from mmpretrain_ipe.experiments.reproduce.runs import plan
from mmpretrain_ipe.utils.cores import usable_cores


@pytest.fixture(autouse=True)
def project(digits_config, tmp_path, monkeypatch):
    """An empty folder to work in, with a config that trains in a second."""
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(
        f"_base_ = {str(digits_config)!r}\n"
        "model = dict(backbone=dict(depth=8))\n"
        "train_cfg = dict(max_epochs=2)\n"
        "default_hooks = dict(checkpoint=dict(interval=1))\n"
        "calibration = dict(anchors=False)\n"
        "custom_hooks = []\n"
    )


@pytest.fixture
def epochs(monkeypatch):
    """The (seed, epoch) of each epoch trained. Reaching one of ``.stops`` is a Ctrl-C."""

    class Epochs(list):
        stops = ()

    trained, run_epoch = Epochs(), BatchTrainLoop.run_epoch

    def watched(loop):
        if (loop.runner.seed, loop.epoch) in trained.stops:
            raise KeyboardInterrupt
        trained.append((loop.runner.seed, loop.epoch))
        run_epoch(loop)

    monkeypatch.setattr(BatchTrainLoop, "run_epoch", watched)
    return trained


def recorded(path="work_dirs/reproduce/results.json"):
    return json.loads(Path(path).read_text())


def test_a_second_call_skips_what_finished_and_resumes_the_rest(cli, epochs, read_metrics):
    epochs.stops = [(1, 1)]
    assert cli("reproduce", "mine.py", "--seeds", 0, 1).code == 130
    assert [run["seed"] for run in recorded()] == [0]
    epochs.stops = []
    result = cli("reproduce", "mine.py", "--seeds", 0, 1, "--cfg-options", "log_level=ERROR")
    assert result.code == 0 and "seed 0: skipped" in result.out and "seed 1: done" in result.out
    assert epochs == [(0, 0), (0, 1), (1, 0), (1, 1)]
    first, second = recorded()
    assert (first["resumed"], second["resumed"]) == (False, True)
    assert first["hardware"] and first["seconds"] > 0 and first["metrics"] != second["metrics"]
    (folder,) = Path("work_dirs/reproduce").glob("mine_*/seed1")
    assert second["metrics"]["lt/mean"] == pytest.approx(read_metrics(folder)["lt/mean"], abs=1e-3)
    assert "| `mine.py` |" in Path("work_dirs/reproduce/results.md").read_text(encoding="utf-8")


def test_a_changed_config_is_run_anew_and_options_get_a_name_of_their_own(cli, epochs):
    cli("reproduce", "mine.py", "--seeds", 0)
    Path("mine.py").write_text(Path("mine.py").read_text().replace("epochs=2", "epochs=1"))
    cli("reproduce", "mine.py", "--seeds", 0)
    cli("reproduce", "mine.py", "--seeds", 0, "--cfg-options", "model.head.rank=2")
    assert epochs == [(0, 0), (0, 1), (0, 0), (0, 0)]
    assert [run["config"] for run in recorded()] == ["mine.py", "mine.py model.head.rank=2"]


def test_a_change_in_the_users_code_replaces_the_old_runs(cli, epochs, monkeypatch):
    monkeypatch.syspath_prepend(".")
    Path("my_parts.py").write_text("from my_settings import RATE\n")
    Path("my_settings.py").write_text("RATE = 1\n")
    command = ["reproduce", "mine.py", "--import", "my_parts.py", "--missing", "--seeds"]
    cli(*command, 0)
    Path("my_settings.py").write_text("RATE = 1  # a comment\n")
    assert "seed 0: skipped" in cli(*command, 0).out and len(epochs) == 2
    Path("my_settings.py").write_text("RATE = 2\n")
    assert "earlier seed 0 leaves the results" in cli(*command, 1).out
    assert [run["seed"] for run in recorded()] == [1]


def test_a_folders_fingerprint_follows_its_images_and_not_its_place(make_photos):
    before = data_fingerprint(str(make_photos(Path("a"), {"cat": 2, "dog": 1})))
    assert data_fingerprint(str(Path("a").rename("b"))) == before
    Path("b/cat/1.png").rename("b/dog/1.png")
    assert data_fingerprint("b") != before


def test_methods_are_compared_over_folds(cli):
    options = ["--cfg-options", "train_cfg.max_epochs=1"]
    result = cli("reproduce", "mine.py", "--methods", "ldam_drw", "--folds", 2, *options)
    rows = [line.split("|") for line in result.out.splitlines() if line.startswith("| `mine.py")]
    assert [len(row) - 2 for row in rows] == [8] * 2 + [15] * 6 and "--method ldam_drw" in rows[1][
        1
    ]
    mean = sum(run["metrics"]["lt/few"] for run in recorded() if "ldam" in run["config"]) / 2
    assert float(rows[1][7]) == pytest.approx(mean, abs=0.051)
    saved = [torch.load(path)["config"] for path in Path("work_dirs").rglob("seed1/model.pth")]
    assert [config["data_source"]["fold"] for config in saved] == [1, 1]


def test_the_subset_can_follow_the_seed():
    args = SimpleNamespace(cfg_options=[], vary_subset=True, folds=None)
    runs = plan(["mine.py"], [3, 4], None, Path("runs"), reproduce._options(args))
    assert [run.config.data_source.seed for run in runs] == [3, 4]


def test_another_machines_results_are_merged_and_the_prose_stays(cli, epochs):
    cli("reproduce", "mine.py", "--seeds", 3, "--results", "fetched.json")
    shutil.rmtree("work_dirs")
    Path("docs").mkdir()
    Path("docs/results.json").write_text(json.dumps([recorded("fetched.json")[0] | {"seed": 7}]))
    Path("docs/results.md").write_text("Before.\n<!-- table: runs -->\n<!-- end -->\nAfter.\n")
    Path("model-index.yml").write_text(HEADING)
    result = cli("reproduce", "mine.py", "--seeds", 3, 7, "--merge", "fetched.json", "--missing")
    assert result.code == 0 and len(epochs) == 2
    page = Path("docs/results.md").read_text(encoding="utf-8")
    assert page.startswith("Before.\n") and page.endswith("After.\n") and "| 3, 7 |" in page
    assert "Models:" in Path("model-index.yml").read_text()


def test_jobs_run_in_processes_of_their_own_and_one_failure_spares_the_rest(refused, epochs):
    Path("broken.py").write_text("_base_ = 'mine.py'\nmodel = dict(backbone=dict(depth=9))\n")
    error = refused("reproduce", "broken.py", "mine.py", "--seeds", 0, "--jobs", 2)
    assert "1 of 2 runs failed, first broken.py, seed 0: a CIFAR ResNet has no depth 9" in error
    assert [(run["config"], run["jobs"]) for run in recorded()] == [("mine.py", 2)] and not epochs


@pytest.mark.skipif(torch.cuda.is_available(), reason="a GPU's runs do not record their threads")
def test_jobs_share_the_cores(cli, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.delenv("MKL_NUM_THREADS", raising=False)
    assert cli("reproduce", "mine.py", "--seeds", 0, 1, "--jobs", 2).code == 0
    threads = [int(re.findall(r"(\d+) thread", run["hardware"])[0]) for run in recorded()]
    assert len(threads) == 2 and sum(threads) <= max(2, usable_cores())


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["mine.py", "baseline"], "The tables are scenarios"),
        (["mine.py", "--merge", "mine.py"], "cannot read results"),
        (["mine.py", "--results", "results.md"], "ends in .json"),
        (["mine.py", "--jobs", 0], "--jobs"),
    ],
)
def test_mistakes_are_refused_before_any_training(refused, epochs, arguments, cause):
    assert cause in refused("reproduce", *arguments) and not epochs
