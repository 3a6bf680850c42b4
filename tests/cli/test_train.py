import math
import re
from pathlib import Path

import mmpretrain
import pytest
import torch

import mmpretrain_ipe
from mmpretrain_ipe.engine.assembly import load_model
from mmpretrain_ipe.preference.scenarios import SCENARIOS

UPSTREAM = Path(mmpretrain.__file__).parent / ".mim" / "tools"
RESNET = "dict(_delete_=True, type='ResNet_CIFAR', depth=18, base_channels=8, stem_channels=8)"


def inherit(tmp_path, base, text):
    path = tmp_path / "mine.py"
    path.write_text(f"_base_ = {str(base)!r}\n{text}\n")
    return path


def test_the_first_command_ends_with_sentences_that_move_accuracy(
    script, root, digits_config, tmp_path, read_metrics
):
    result = script(root / "tools/train.py", digits_config, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    rows = [line.split()[-3:] for line in result.stdout.splitlines() if line.startswith('"')]
    (common_many, _, common_few), _, (rare_many, _, rare_few) = ([*map(float, r)] for r in rows)
    assert rare_few > common_few + 3 and common_many > rare_many
    metrics = read_metrics(tmp_path / "work_dirs/resnet20_digitslt")
    summary = ["top1", "balanced", "many", "medium", "few", "worst_class", "ece"]
    names = [*(scenario.name for scenario in SCENARIOS), "mean"]
    wanted = {f"{kind}/{name}" for kind in ("lt", "vector", "steered") for name in names}
    sizes = {"lt/images", "lt/groups"}
    wanted |= {f"lt/{name}{end}" for name in summary for end in ("", "_low", "_high")}
    assert {key for key in metrics if not key.startswith("class/")} == wanted | sizes
    assert all(0 <= metrics[key] <= 100 for key in wanted) and metrics["lt/balanced"] > 80


def test_the_model_file_is_plain_data(digits):
    saved = torch.load(digits.checkpoint, weights_only=True)
    assert saved["format_version"] == 2 and saved["classes"] == list("0123456789")
    assert saved["class_counts"][0] >= 50 * saved["class_counts"][9]
    assert len(saved["anchors"]) == 11 and saved["config"]["model"]["backbone"]["depth"] == 20


@pytest.mark.parametrize("conditioned", [True, False])
def test_the_hypernetwork_alone_steers_if_the_loss_gives_r_a_meaning(
    digits_config, tiny, tmp_path, conditioned
):
    options = tiny.options | {
        "model.head": dict(prior_bias=False, conditioned=conditioned),
        "train_cfg.max_epochs": 40,
        # This run has 320 steps where the paper's has 16,800, so the bias must learn faster.
        "optim_wrapper.paramwise_cfg.custom_keys": {
            "head.hypernetwork.to_bias": dict(lr_mult=5.0, decay_mult=0.0)
        },
    }
    result = mmpretrain_ipe.train(digits_config, work_dir=tmp_path, cfg_options=options)
    model, _, stored = saved = load_model(result.checkpoint)
    features, labels = stored["held_out_features"], stored["held_out_labels"]
    vectors = torch.eye(3)[[0, 2]] + 0.02
    for_head, for_tail = (
        saved.steerer().scoring.labels(model.scorer(features), vectors) == labels
    ).float()
    tail_gain = (for_tail - for_head)[labels >= 7].mean()
    assert model.head.prior_weight == 0
    if conditioned:
        assert tail_gain > 0.1 and (for_head - for_tail)[labels <= 2].mean() > 0
    else:
        assert tail_gain < 0.05


def test_mmpretrains_own_scripts_run_our_config(
    script, digits_config, tiny, tmp_path, read_metrics
):
    trained = script(UPSTREAM / "train.py", digits_config, "--work-dir", tmp_path, *tiny.flags)
    assert trained.returncode == 0, trained.stderr
    arguments = (digits_config, tmp_path / "model.pth", "--work-dir", tmp_path / "again")
    tested = script(UPSTREAM / "test.py", *arguments, *tiny.flags)
    assert tested.returncode == 0, tested.stderr
    assert read_metrics(tmp_path / "again") == read_metrics(tmp_path)


@pytest.mark.parametrize(
    "model",
    [
        f"backbone={RESNET}, neck=dict(type='GlobalAveragePooling')",
        "backbone=dict(_delete_=True, type='MobileNetV2', widen_factor=0.25)",
        "backbone=dict(_delete_=True, type='VisionTransformer', img_size=8, patch_size=4, "
        "arch=dict(embed_dims=16, num_layers=1, num_heads=2, feedforward_channels=16))",
        "backbone=dict(depth=8), "
        "head=dict(_delete_=True, type='LinearClsHead', loss=dict(type='LogitAdjustedLoss'))",
    ],
    ids=["ResNet_CIFAR", "MobileNetV2", "VisionTransformer", "LinearClsHead"],
)
def test_stock_parts_plug_in(cli, digits_config, tmp_path, read_metrics, model):
    text = f"model = dict({model})\ntrain_cfg = dict(max_epochs=2)\ncustom_hooks = []"
    result = cli("train", inherit(tmp_path, digits_config, text), "--work-dir", tmp_path)
    assert result.code == 0, result.err
    lines = [line for line in result.out.splitlines() if "Epoch(train)" in line]
    first, last = (float(line.split("loss: ")[1].split()[0]) for line in lines)
    assert last < first and math.isfinite(read_metrics(tmp_path)["steered/mean"])
    assert load_model(tmp_path / "model.pth")[0].classes == tuple("0123456789")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("model = dict(backbone=dict(type='ResNet_CIFAR', depth=18))", "_delete_=True"),
        ("model = dict(backbone=dict(_delete_=True, type='LeNet5'))", "images of (8, 8) px"),
        ("model = dict(head=dict(type='ClsHead'))", "64 values for 10 classes"),
        ("model = dict(head=dict(type='LinearClsHead', cal_acc=True))", "mixing=None"),
        (
            "model = dict(head=dict(type='LinearClsHead', cal_acc=True, topk=(1, 20)))\n"
            "data_preprocessor = dict(mixing=None)",
            "topk is 20",
        ),
    ],
)
def test_stock_parts_that_do_not_fit_are_refused(refused, digits_config, tmp_path, text, cause):
    assert cause in refused("train", inherit(tmp_path, digits_config, text), "--work-dir", tmp_path)


def test_save_best_knows_which_way_each_score_improves(cli, refused, digits_config, tiny, tmp_path):
    command = ["train", digits_config, "--work-dir", tmp_path, *tiny.flags]
    command += ["train_cfg.val_interval=1"]
    result = cli(*command, "default_hooks.checkpoint.save_best=[lt/balanced,lt/ece]")
    assert result.code == 0, result.err
    for name, best in (("balanced", max), ("ece", min)):
        lines = [line for line in result.out.splitlines() if "Epoch(val)" in line]
        scores = [float(re.search(rf"lt/{name}: (\S+)", line)[1]) for line in lines]
        assert len(set(scores)) == 2
        assert (tmp_path / f"best_lt_{name}_epoch_{scores.index(best(scores)) + 1}.pth").exists()
    assert "lt/balanced" in refused(*command, "default_hooks.checkpoint.save_best=balanced")


def test_equal_counts_leave_no_rare_class_to_favour(
    cli, digits_config, tiny, make_photos, tmp_path
):
    photos = make_photos(tmp_path / "photos", {"cat": 3, "dog": 3})
    options = [*tiny.flags, "data_source.imbalance=1", "default_hooks.preference.preference=1,2,5"]
    result = cli("train", digits_config, "--data", photos, "--work-dir", tmp_path, *options)
    assert "2 classes with 2 images" in result.out and "No class is frequent or rare" in result.out


def test_mmpretrains_datasets_and_schedules_work(cli, root, make_photos, tmp_path, read_metrics):
    photos = make_photos(tmp_path / "photos", {"a": 20, "b": 8})
    bases = [root / "configs/_base_" / n for n in ("models/resnet32_ipe.py", "default_runtime.py")]
    (tmp_path / "stock.py").write_text(
        f"_base_ = {[*map(str, bases), 'mmpretrain::_base_/schedules/cifar10_bs128.py']}\n"
        "steps = [dict(type='LoadImageFromFile'), dict(type='PackInputs')]\n"
        f"images = dict(type='CustomDataset', data_prefix={str(photos)!r}, pipeline=steps)\n"
        "train_dataloader = test_dataloader = val_dataloader = dict(batch_size=8, dataset=images)\n"
        "test_evaluator = [dict(type='ReverseLTEvaluator'), dict(type='Accuracy')]\n"
        "val_evaluator = test_evaluator\n"
        "train_cfg = dict(max_epochs=1)\nmodel = dict(backbone=dict(depth=8))\n"
    )
    result = cli("train", tmp_path / "stock.py", "--work-dir", tmp_path)
    assert result.code == 0, result.err
    metrics = read_metrics(tmp_path)
    assert metrics["accuracy/top1"] == pytest.approx(metrics["lt/top1"], abs=1e-3)


def test_a_folder_and_mmpretrains_flags(cli, digits_config, tiny, make_photos, tmp_path):
    photos = make_photos(tmp_path / "my photos", {"cat": 40, "lynx": 12, "волк": 10})
    flags = [
        "--amp",
        "--auto-scale-lr",
        "--no-validate",
        "--no-pin-memory",
        "--no-persistent-workers",
    ]
    options = [*tiny.flags, "train_dataloader.batch_size=8", "train_cfg.val_interval=1"]
    result = cli("train", digits_config, "--data", photos, "--work-dir", tmp_path, *flags, *options)
    assert result.code == 0, result.err
    assert "scale the original LR by 0.25" in result.out.replace("Scaling", "scale")
    assert "Epoch(val)" not in result.out and "Calibrating" in result.out
    saved = torch.load(tmp_path / "model.pth", weights_only=True)
    assert saved["classes"] == ["cat", "lynx", "волк"]
    assert saved["config"]["model"]["precision"] == "bf16"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--data", "nowhere"], "nowhere does not exist"),
        (["--cfg-options", "default_hooks.preference.preference=0,0,0"], "not all zero"),
        (["--cfg-options", "model.head.rnak=4"], "rnak"),
        (["--cfg-options", "model.backbone.type=ResNett"], "ResNett is not in the"),
        (["--cfg-options", "model.backbone.num_experts=2"], "3 experts"),
        (["--cfg-options", "train_cfg.max_epochs=0"], "max_epochs"),
        (["--cfg-options", "train_dataloader.batch_size=0"], "batch_size is 0"),
        (["--cfg-options", "optim_wrapper.optimizer.lr=-1"], "lr above 0"),
        (["--cfg-options", "epochs"], "KEY=VALUE"),
        (["--cfg-options", "max_epochs=1"], "such as train_cfg.max_epochs"),
        (["--cfg-options", "modle.backbone.depth=8"], "such as model.backbone.depth"),
        (["--cfg-options", "train_cfg.max_epoch=1"], "'max_epoch'"),
        (["--cfg-options", "train_dataloader.sampler.type=Shufle"], "Shufle is not in the"),
        (["--cfg-options", "val_evaluator.type=Acuracy"], "Acuracy is not in the"),
        (["--cfg-options", "param_scheduler.warmpu=0"], "warmpu"),
        (["--cfg-options", "calibration.ancors=False"], "ancors"),
        (["--cfg-options", "default_hooks.logger.type=Loger"], "Loger is not in the"),
        (["--cfg-options", "default_hooks.checkpoint.intervall=1"], "intervall"),
        (["--no-validate", "--cfg-options", "default_hooks.checkpoint.save_best=auto"], "validat"),
        (["--resume", "gone.pth"], "no checkpoint at gone.pth"),
    ],
)
def test_mistakes_stop_the_run_before_training(refused, digits_config, tmp_path, arguments, cause):
    assert cause in refused("train", digits_config, "--work-dir", tmp_path, *arguments)
    assert not list(tmp_path.glob("*.pth"))


def test_help_needs_no_torch(script):
    program = (
        "import sys; from mmpretrain_ipe import cli\n"
        "for name in cli.COMMANDS:\n"
        "    try: cli.main([name, '--help'])\n"
        "    except SystemExit as stop: assert stop.code == 0\n"
        "assert 'torch' not in sys.modules"
    )
    result = script("-c", program)
    assert result.returncode == 0 and "--preference" in result.stdout, result.stderr
