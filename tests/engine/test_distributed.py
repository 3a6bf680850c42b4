import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.cues.tiny_clip import write_tiny_clip

# 33 test images, which two processes cannot share evenly.
COUNTS = {"train": (30, 12, 6), "val": (9, 8, 8), "test": (11, 11, 11)}
CLASSES = ("cat", "lynx", "wolf")
SENTENCE = "Please, favour the rare classes."
CONFIG = """
_base_ = "mmpretrain_ipe::ipe/resnet20_digitslt.py"
custom_imports = dict(imports=["mmpretrain_ipe", "witness"])
data_source = dict(imbalance=None)
model = dict(backbone=dict(depth=8), cue_losses=dict(vlm=dict(type="BinaryLogitAdjustedLoss")))
cues = dict(type="ExpandLabelsVLM", top_k=1, model={clip!r}, cache_dir="cues")
train_dataloader = dict(batch_size=8, dataset=dict(pipeline=[dict(type="LoadImage", size=8), cues]))
test_dataloader = dict(batch_size=4)
train_cfg = dict(max_epochs=2)
custom_hooks = [dict(type="Witness")]
"""


@pytest.fixture
def shell(root, tmp_path):
    """Run one of the shell scripts in the test's folder."""

    def run(name, *arguments, **variables):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        path = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
        env = dict(PYTHON=sys.executable, PORT=str(port), PYTHONPATH=os.pathsep.join(path))
        return subprocess.run(
            [root / "tools" / name, *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | env | variables,
            capture_output=True,
            text=True,
            timeout=600,
        )

    return run


@pytest.fixture
def two_cpus(shell):
    return lambda *arguments: shell(*arguments, CUDA_VISIBLE_DEVICES="")


def test_two_processes_train_and_test_as_one(
    two_cpus, cli, digits_config, make_photos, tmp_path, read_metrics
):
    for seed, (split, counts) in enumerate(COUNTS.items()):
        make_photos(
            tmp_path / "my photos" / split, dict(zip(CLASSES, counts, strict=True)), seed=seed
        )
    (tmp_path / "mine.py").write_text(CONFIG.format(clip=write_tiny_clip(tmp_path / "clip")))
    data, run = ("--data", tmp_path / "my photos"), tmp_path / "run"
    trained = two_cpus("dist_train.sh", "mine.py", 2, *data, "--work-dir", run)
    assert trained.returncode == 0, trained.stderr

    first, second = (json.loads((run / f"rank_{rank}.json").read_text()) for rank in range(2))
    for one, other in zip(first["epochs"], second["epochs"], strict=True):
        assert len(one) == len(other) and sorted(one + other) == list(range(48))
    assert set(first["epochs"][0]) != set(first["epochs"][1])
    assert first["counts"] == second["counts"] == list(COUNTS["train"])
    assert (first["clip_images"], second["clip_images"]) == (48, 0)
    assert (first["calibrations"], second["calibrations"]) == (1, 0)
    saved = torch.load(run / "model.pth", map_location="cpu")
    assert first["temperature"] == second["temperature"] == saved["temperature"] != 1
    assert len(saved["held_out_labels"]) == 25
    for rank in range(2):
        weights = torch.load(run / f"rank_{rank}.pt")
        torch.testing.assert_close(weights, saved["state_dict"], rtol=0, atol=0)

    plain = ("--cfg-options", "model.backbone.depth=8", "test_dataloader.batch_size=4")
    plain += ("data_source.imbalance=None", "model.cue_losses.vlm.type=BinaryLogitAdjustedLoss")
    command = digits_config, run / "model.pth"
    alone = cli("test", *command, *data, *plain, "--work-dir", tmp_path / "alone")
    assert alone.code == 0 and "on 33 images" in alone.out, alone.err
    assert read_metrics(run) == pytest.approx(read_metrics(tmp_path / "alone"), abs=1e-3)

    options = *data, *plain, "--preference", SENTENCE
    tested = two_cpus("dist_test.sh", *command, 2, *options, "--work-dir", "two")
    assert tested.returncode == 0, tested.stderr
    assert tested.stdout.count(f'"{SENTENCE}" read as') == tested.stdout.count("on 33 images") == 1
    assert cli("test", *command, *options, "--work-dir", tmp_path / "one").code == 0
    assert read_metrics(tmp_path / "two") == pytest.approx(read_metrics(tmp_path / "one"), abs=1e-3)
    assert not (tmp_path / ".dist_test").exists()


def test_a_mistake_of_many_processes_is_one_line(two_cpus, digits_config):
    result = two_cpus("dist_train.sh", digits_config, 2, "--data", "nowhere")
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1 and line.startswith("error: ") and "nowhere" in line


@pytest.mark.parametrize(
    ("launcher", "cause"), [("pytorch", "needs torchrun"), ("slurm", "needs GPUs")]
)
def test_a_launcher_that_cannot_work_is_refused(
    refused, digits_config, tmp_path, monkeypatch, launcher, cause
):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert cause in refused("train", digits_config, "--work-dir", tmp_path, "--launcher", launcher)


def test_the_slurm_scripts_pass_every_argument_whole(shell, root, tmp_path):
    (tmp_path / "srun").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (tmp_path / "srun").chmod(0o755)
    env = dict(PATH=f"{tmp_path}{os.pathsep}{os.environ['PATH']}", GPUS="2", SRUN_ARGS="-t 5")
    job = ["--partition=gpu", "--job-name=my job", "--ntasks=2", "--gres=gpu:2"]
    job += ["--ntasks-per-node=2", "--cpus-per-task=5", "--kill-on-bad-exit=1", "-t", "5"]
    for name, given, passed in [
        ("train", ["my dir", "--resume"], ["--work-dir", "my dir", "--resume"]),
        ("test", ["a b.pth", "--preference", SENTENCE], ["a b.pth", "--preference", SENTENCE]),
    ]:
        result = shell(f"slurm_{name}.sh", "gpu", "my job", "my config.py", *given, **env)
        program = [sys.executable, "-u", str(root / f"tools/{name}.py"), "my config.py"]
        assert result.stdout.splitlines() == [*job, *program, *passed, "--launcher", "slurm"]


@pytest.mark.parametrize("name", ["dist_train", "dist_test", "slurm_train", "slurm_test"])
def test_a_script_without_arguments_shows_its_usage(shell, name):
    result = shell(f"{name}.sh")
    assert result.returncode and "usage:" in result.stderr


def test_two_processes_fine_tune_and_close_with_one_summary(two_cpus, make_photos, tmp_path):
    make_photos(tmp_path / "photos/train", dict(zip(CLASSES, COUNTS["train"], strict=True)))
    make_photos(tmp_path / "photos/test", dict.fromkeys(CLASSES, 3), seed=1)
    backbone = "arch=test_resnet", "img_size=32", "pretrained=False"
    options = [f"model.backbone.{option}" for option in backbone]
    options += ["train_cfg.max_epochs=1", "train_dataloader.sampler.at_least=64"]
    place = "--data", "photos", "--work-dir", "run"
    run = two_cpus("dist_train.sh", "ipe/own_data_finetune", 2, *place, "--cfg-options", *options)
    assert run.returncode == 0, run.stderr
    assert run.stdout.count("Expect on new images") == 1
