import json
import os
import re
import shutil
from pathlib import Path

import pytest
import torch
from filelock import FileLock

from mmpretrain_ipe import read_preference
from mmpretrain_ipe.engine import work_dir as work_dir_module
from tests.engine import mishaps

EVERY_EPOCH = ["default_hooks.checkpoint.interval=1", "default_hooks.checkpoint.max_keep_ckpts=1"]
RESULTS = ("model.pth", "metrics.json", "resnet20_digitslt.py", "epoch_15.pth", "epoch_20.pth")
DIVERGING = "optim_wrapper.optimizer.lr=1e30"


def results(folder):
    return {name: (folder / name).read_bytes() for name in RESULTS if (folder / name).exists()}


def only_error(output):
    (line,) = (line for line in output.splitlines() if line.startswith("error: "))
    assert "Traceback" not in output, output
    return line


@pytest.fixture
def used(digits, tmp_path):
    """A work directory that holds a finished run."""
    folder = shutil.copytree(digits.work_dir, tmp_path / "used")
    assert len(results(folder)) == len(RESULTS)
    return folder


def test_a_full_disk_leaves_the_last_checkpoint(digits_config, tiny, tmp_path):
    run = digits_config, tmp_path, "--resume", *tiny.flags, *EVERY_EPOCH
    full = mishaps.train(*run, mishap=("disk_fills_in_epoch", 2))
    assert full.code == 1 and "epoch_2.pth: File too large. Free some" in only_error(full.output)
    assert [path.name for path in tmp_path.glob("*epoch*")] == ["epoch_1.pth"]
    # Here not even the log can be written.
    fuller = mishaps.train(*run, mishap=("files_limited_to", 3000))
    assert fuller.code == 1 and "Free some space" in only_error(fuller.output)
    freed = mishaps.train(*run)
    assert freed.code == 0 and "epoch_1.pth" in freed.output, freed.output


def test_a_second_run_sets_the_first_aside_and_can_start_from_it(
    cli, digits, digits_config, used, read_metrics
):
    options = ["train_cfg.max_epochs=1", "custom_hooks=[]", f"load_from={used / 'model.pth'}"]
    options += ["optim_wrapper.optimizer.lr=1e-4", "optim_wrapper.optimizer.muon_lr=1e-4"]
    result = cli("train", digits_config, "--work-dir", used, "--cfg-options", *options)
    (before,) = used.glob("before_*")
    assert result.code == 0 and str(before) in result.out, result.err
    assert results(before) == results(digits.work_dir)
    assert [path.name for path in used.glob("epoch_*")] == ["epoch_1.pth"]
    assert read_metrics(used)["lt/top1"] == pytest.approx(digits.metrics["lt/top1"], abs=5)


def test_a_second_run_that_fails_early_changes_nothing(refused, digits, digits_config, tiny, used):
    line = refused("train", digits_config, "--work-dir", used, *tiny.flags, DIVERGING)
    assert "NaN" in line and "Lower optim_wrapper.optimizer.lr" in line
    full = mishaps.train(digits_config, used, *tiny.flags, mishap=("disk_fills_in_epoch", 1))
    assert full.code == 1 and "Free some space" in only_error(full.output)
    assert results(used) == results(digits.work_dir) and not list(used.glob("before_*"))


def test_weights_that_the_last_step_ruins_are_not_saved(refused, digits_config, tiny, tmp_path):
    one_step = ["train_cfg.max_epochs=1", "train_dataloader.batch_size=287", DIVERGING]
    line = refused("train", digits_config, "--work-dir", tmp_path, *tiny.flags, *one_step)
    assert "weights became NaN or infinite" in line and not list(tmp_path.glob("*.pth"))


def test_two_runs_cannot_train_into_one_folder(refused, digits_config, tmp_path, monkeypatch):
    monkeypatch.setattr(work_dir_module, "_LOCK_SECONDS", 0)
    with FileLock(tmp_path / ".training.lock"):
        assert "another run is training" in refused("train", digits_config, "--work-dir", tmp_path)


def test_a_config_in_the_work_directory_is_left_alone(cli, digits_config, tiny, tmp_path):
    text = f"# My notes.\n_base_ = {str(digits_config)!r}\n"
    (tmp_path / "mine.py").write_text(text)
    assert cli("train", tmp_path / "mine.py", "--work-dir", tmp_path, *tiny.flags).code == 0
    assert (tmp_path / "mine.py").read_text() == text


def test_testing_in_the_work_directory_changes_only_the_metrics(
    cli, digits, digits_config, used, read_metrics
):
    (logged,) = used.glob("*/[0-9]*.json")
    for config in (digits_config, used / digits_config.name):
        result = cli(
            "test", config, used / "model.pth", "--work-dir", used, "--preference", "1,5,25"
        )
        assert result.code == 0, result.err
    first = results(digits.work_dir)
    assert [name for name, now in results(used).items() if now != first[name]] == ["metrics.json"]
    assert json.loads(logged.read_text()).items() <= digits.metrics.items()
    assert "lt/top1" in logged.read_text() and digits.metrics != read_metrics(used)


def cut_off(path):
    path.write_bytes(path.read_bytes()[:-1000])


def flip_bits(path):
    content = bytearray(path.read_bytes())
    start = content.index(torch.load(path)["state_dict"]["head.weight"].numpy().tobytes())
    content[start] ^= 0xFF
    path.write_bytes(content)


def replace(**entries):
    return lambda path: torch.save(torch.load(path) | entries, path)


def in_old_format(path):
    torch.save({"meta": Trap()}, path, _use_new_zipfile_serialization=False)


class Trap:
    """Makes a folder when it is unpickled."""

    def __reduce__(self):
        return os.mkdir, ("sprung",)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (cut_off, "cut off"),
        (lambda path: path.write_bytes(b""), "cut off"),
        (flip_bits, "checksum"),
        (lambda path: torch.save({"state_dict": {}}, path), "not saved by mmpretrain_ipe"),
        (replace(format_version=99), "Upgrade mmpretrain_ipe"),
        (replace(state_dict=[]), "has no state_dict"),
        (replace(classes=list("abcdefghij")), "classes|training class"),
        (replace(meta=Trap()), "more than plain data"),
        (in_old_format, "old format"),
    ],
    ids=["cut", "empty", "bits", "foreign", "newer", "malformed", "classes", "pickle", "old"],
)
def test_a_bad_checkpoint_is_refused(refused, digits_config, used, monkeypatch, damage, cause):
    monkeypatch.chdir(used)
    damage(used / "epoch_20.pth")
    before = results(used)
    assert re.search(cause, refused("train", digits_config, "--work-dir", used, "--resume"))
    assert re.search(cause, refused("test", digits_config, "epoch_20.pth", "--work-dir", used))
    assert results(used) == before and not (used / "sprung").exists()


def test_an_unreadable_checkpoint_is_refused_with_the_cause(
    refused, digits_config, used, monkeypatch
):
    def deny(path, *args, **options):
        if path.suffix == ".pth":
            raise PermissionError(13, "Permission denied")
        return allowed(path, *args, **options)

    allowed = Path.open
    monkeypatch.setattr(Path, "open", deny)  # File modes do not stop root.
    assert "model.pth: Permission denied" in refused("test", digits_config, used / "model.pth")


def test_starting_weights_in_the_old_format_are_refused(
    refused, digits_config, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    in_old_format("old.pth")
    start = [
        f"model.backbone.init_cfg.{entry}" for entry in ("type=Pretrained", "checkpoint=old.pth")
    ]
    assert "re-save" in refused("train", digits_config, "--cfg-options", *start)
    assert not (tmp_path / "sprung").exists()


def test_resuming_builds_nothing_from_the_stored_config(
    cli, refused, digits_config, used, monkeypatch
):
    monkeypatch.chdir(used)
    command = (
        "train",
        digits_config,
        "--work-dir",
        used,
        "--resume",
        "--cfg-options",
        "custom_hooks=[]",
    )
    saved, trap = torch.load(used / "epoch_20.pth"), dict(type="os.mkdir", path="sprung")
    saved["meta"]["cfg"] = saved["meta"]["config"] = "import os; os.mkdir('sprung')"
    saved["config"] |= dict(custom_hooks=[trap], data_source=trap)
    torch.save(saved, used / "epoch_20.pth")
    assert cli(*command).code == 0
    saved["config"]["model"]["backbone"] |= trap
    torch.save(saved, used / "epoch_20.pth")
    assert "model.backbone" in refused(*command)
    assert not (used / "sprung").exists()


OFFLINE = """
import sys
from mmpretrain_ipe.cli import main
config, *flags = sys.argv[1:]
try:
    main(["train", config, "--work-dir", "trained", *flags])
except SystemExit as stop:
    print("training ended with", stop.code)
main(["test", config, "trained/model.pth", "--work-dir", "tested", "--preference", "1,2,5", *flags])
"""


def test_without_network_or_encoder_nothing_is_lost_and_vectors_work(
    script, digits_config, tmp_path, read_metrics
):
    caches = dict.fromkeys(("HF_HOME", "HF_HUB_CACHE"), str(tmp_path / "empty"))
    flags = "--cfg-options", "model.backbone.depth=8", "train_cfg.max_epochs=2"
    env = os.environ | caches | {"HF_HUB_OFFLINE": "1"}
    result = script("-c", OFFLINE, digits_config, *flags, cwd=tmp_path, env=env)
    assert result.returncode == 0 and "training ended with 1" in result.stdout, result.stderr
    assert "cannot download the sentence encoder" in only_error(result.stderr)
    trained, tested = read_metrics(tmp_path / "trained"), read_metrics(tmp_path / "tested")
    assert trained["steered/mean"] == tested["steered/mean"] and trained != tested


def test_without_network_a_cached_encoder_reads_sentences(script, digits, digits_config, tmp_path):
    sentence = "favour the rare classes"
    expected = read_preference(sentence).describe()
    command = "test", digits_config, digits.checkpoint, "--preference", sentence
    program = "from mmpretrain_ipe.cli import main; main()"
    result = script("-c", program, *command, cwd=tmp_path, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    assert result.returncode == 0 and expected in result.stdout, result.stderr
