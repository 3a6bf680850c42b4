import shutil
import signal

import pytest
import torch
from mmengine.registry import RUNNERS

import mmpretrain_ipe
from mmpretrain_ipe.apis.configs import load_config
from tests.engine import mishaps

THREE_EPOCHS = [
    "train_cfg.max_epochs=3",
    "default_hooks.checkpoint.interval=1",
    "default_hooks.checkpoint.max_keep_ckpts=1",
]
# Draws come from torch on the cached path, and from numpy in the workers on the streaming one.
CACHED = "data_preprocessor = dict(augments=[dict(type='BatchCrop', padding=1)])"
STREAMED = (
    "steps = [dict(type='LoadImage', size=8), dict(type='RandomCrop', crop_size=8, padding=1)]\n"
    "train_dataloader = dict(num_workers=2, dataset=dict(pipeline=steps))"
)
SGD = (
    "optim_wrapper = dict(optimizer=dict(_delete_=True, type='SGD', lr=0.05, momentum=0.9))\n"
    "param_scheduler = dict(_delete_=True, type='MultiStepLR', milestones=[1, 2])"
)
EMA = "default_hooks = dict(ema=dict(type='EMAHook', momentum=0.2))"


def load(path):
    return torch.load(path, weights_only=True)


def assert_same_model(first, second):
    for key in ("state_dict", "temperature", "correction", "held_out_features"):
        one, other = (load(folder / "model.pth")[key] for folder in (first, second))
        torch.testing.assert_close(one, other, rtol=0, atol=0)
    assert (first / "metrics.json").read_text() == (second / "metrics.json").read_text()


@pytest.mark.parametrize(
    ("settings", "kills"),
    [
        (
            CACHED,
            [
                ("killed_in_epoch", 1),
                ("killed_while_writing", "epoch_2.pth"),
                ("killed_in_epoch", 3),
                ("killed_while_writing", "model.pth"),
                ("killed_before", "calibration"),
                ("killed_before", "metrics"),
            ],
        ),
        (f"{CACHED}\n{SGD}\n{EMA}", [("killed_in_epoch", 2)]),
        (STREAMED, [("killed_in_epoch", 3)]),
        (f"{STREAMED}\n{SGD}", [("killed_in_epoch", 2)]),
    ],
    ids=["cached-Muon", "cached-SGD-EMA", "streamed-Muon", "streamed-SGD"],
)
def test_a_killed_run_ends_as_an_unbroken_one(digits_config, tiny, tmp_path, settings, kills):
    config, flags = tmp_path / "mine.py", [*tiny.flags, *THREE_EPOCHS]
    config.write_text(f"_base_ = {str(digits_config)!r}\n{settings}\n")
    unbroken, broken = tmp_path / "unbroken", tmp_path / "broken"
    result = mishaps.train(config, unbroken, *flags)
    assert result.code == 0, result.output
    for kill in kills:
        result = mishaps.train(config, broken, "--resume", *flags, mishap=kill)
        assert result.code == -signal.SIGKILL, result.output
        assert kill == ("killed_in_epoch", 1) or len(list(broken.glob("epoch_*.pth"))) == 1
    result = mishaps.train(config, broken, "--resume", *flags)
    assert result.code == 0 and "Epoch(train) [1]" not in result.output, result.output
    assert_same_model(broken, unbroken)
    assert [path.name for path in broken.glob("epoch_*")] == ["epoch_3.pth"]
    assert not list(broken.glob(".*.partial"))
    last, model = (load(broken / name)["state_dict"] for name in ("epoch_3.pth", "model.pth"))
    torch.testing.assert_close(model, last, rtol=0, atol=0)


@pytest.fixture
def train(cli, digits_config, tiny):
    def train(work_dir, *arguments):
        options = [*tiny.flags, "default_hooks.checkpoint.interval=1"]
        result = cli("train", digits_config, "--work-dir", work_dir, *options, *arguments)
        assert result.code == 0, result.err
        return result.out

    return train


def test_a_finished_run_resumes_to_itself_or_to_more_epochs(train, tmp_path):
    work_dir, first = tmp_path / "run", tmp_path / "first"
    train(work_dir, "randomness.seed=None")
    shutil.copytree(work_dir, first)
    assert "Epoch(train)" not in train(work_dir, "randomness.seed=None", "--resume")
    assert_same_model(work_dir, first)

    out = train(work_dir, "randomness.seed=None", "train_cfg.max_epochs=4", "--resume")
    rates = [
        float(line.split(" lr: ")[1].split()[0]) for line in out.splitlines() if " lr: " in line
    ]
    # Each epoch has 8 steps, and logs its last. The rate falls from 0.1 over the last 90% of 32.
    assert rates == pytest.approx([0.1 * 9 / 32 / 0.9, 0.1 * 1 / 32 / 0.9], rel=1e-3)
    assert sorted(path.name for path in work_dir.glob("epoch_*")) == ["epoch_3.pth", "epoch_4.pth"]

    # Going back to an earlier checkpoint, the run must not later be mistaken for the longer one.
    train(work_dir, "randomness.seed=None", "--resume", first / "epoch_1.pth")
    assert [path.name for path in work_dir.glob("epoch_*")] == ["epoch_2.pth"]
    assert len(list(work_dir.glob("before_*/epoch_4.pth"))) == 1
    assert_same_model(work_dir, first)


def test_resume_without_a_checkpoint_starts_from_load_from(train, tmp_path):
    train(tmp_path / "first")
    start = f"load_from={tmp_path / 'first/model.pth'}"
    train(tmp_path / "unbroken", start)
    train(tmp_path / "resumed", start, "--resume")
    assert_same_model(tmp_path / "resumed", tmp_path / "unbroken")
    assert "Epoch(train)" not in train(tmp_path / "resumed", start, "--resume")


def test_the_best_score_survives_a_resume(train, tmp_path):
    best = ["train_cfg.val_interval=1", "default_hooks.checkpoint.save_best=lt/balanced"]
    best += ["default_hooks.checkpoint.rule=less"]
    train(tmp_path, *best)
    before = list(tmp_path.glob("best_*"))
    train(tmp_path, *best, "train_cfg.max_epochs=3", "--resume")
    assert len(before) == 1 and list(tmp_path.glob("best_*")) == before


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("optim_wrapper.optimizer.lr=0.2", "optim_wrapper.optimizer.lr=0.1, not 0.2"),
        ("randomness.seed=1", "randomness.seed=0, not 1"),
        ("train_dataloader.batch_size=33", "batch_size=32, not 33"),
        ("data_source.seed=1", "another set of images"),
        ("load_from=other.pth", "load_from=None, not other.pth"),
        ("train_cfg.max_epochs=19", "more than train_cfg.max_epochs=19"),
        ("default_hooks.checkpoint.out_dir=elsewhere", "Remove out_dir"),
    ],
)
def test_another_runs_checkpoint_is_refused(
    refused, digits, digits_config, tmp_path, change, cause
):
    shutil.copy(digits.work_dir / "epoch_20.pth", tmp_path)
    command = "train", digits_config, "--work-dir", tmp_path, "--resume"
    assert cause in refused(*command, "--cfg-options", change)


def test_the_model_file_has_nothing_to_resume(refused, digits, digits_config, tmp_path):
    command = "train", digits_config, "--work-dir", tmp_path, "--resume", digits.checkpoint
    assert "no training state" in refused(*command)


def test_momentum_from_another_device_takes_the_layout_of_the_weights(
    digits_config, tiny, tmp_path
):
    mmpretrain_ipe.train(digits_config, work_dir=tmp_path, cfg_options=tiny.options)
    stored = load(tmp_path / "epoch_2.pth")
    for state in stored["optimizer"]["state"].values():
        state["momentum_buffer"] = (
            state["momentum_buffer"].transpose(0, -1).contiguous().transpose(0, -1)
        )
    torch.save(stored, tmp_path / "epoch_2.pth")
    config = load_config(digits_config, None, tmp_path, tiny.options | {"resume": True})
    runner = RUNNERS.build(config)
    runner.train()
    kernels = {k: v for k, v in runner.optim_wrapper.optimizer.state.items() if k.ndim == 4}
    assert kernels and all(k.stride() == v["momentum_buffer"].stride() for k, v in kernels.items())
