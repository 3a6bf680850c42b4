"""CIFAR-100 in miniature: its classes and archive format, with 10 and 1 images of each class."""

import hashlib
import io
import pickle
import shutil
import tarfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import numpy as np
import pytest
from mmpretrain.datasets import CIFAR10, CIFAR100

from mmpretrain_ipe.datasets.sources import CIFAR10Source, CIFAR100Source, benchmark
from mmpretrain_ipe.errors import UserError

CLASSES = CIFAR100.METAINFO["classes"]


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def served(tmp_path, monkeypatch):
    """Point the download at a local folder, and give the path of the archive in it."""
    (tmp_path / "served").mkdir()
    handler = partial(QuietHandler, directory=tmp_path / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(CIFAR100, "url", f"http://127.0.0.1:{server.server_port}/cifar.tgz")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(benchmark, "_TEST_IMAGES", 100)
        monkeypatch.chdir(tmp_path)
        yield tmp_path / "served/cifar.tgz"
        server.shutdown()


@pytest.fixture
def archive(served, monkeypatch):
    """Serve an archive whose red plane holds the label."""
    random = np.random.default_rng(0)
    with tarfile.open(served, "w:gz", compresslevel=1) as tar:
        for name, size in (("train", 10), ("test", 1)):
            labels = random.permutation(np.arange(100).repeat(size))
            data = random.integers(0, 256, (len(labels), 3072), dtype=np.uint8)
            data[:, :1024] = labels[:, None]
            content = pickle.dumps({"data": data, "fine_labels": labels.tolist()})
            member = tarfile.TarInfo(f"cifar-100-python/{name}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
            checksum = hashlib.md5(content).hexdigest()
            monkeypatch.setattr(CIFAR100, f"{name}_list", [[name, checksum]])
    monkeypatch.setattr(CIFAR100, "tgz_md5", hashlib.md5(served.read_bytes()).hexdigest())
    return served


@pytest.fixture
def folders(photos):
    return photos(
        {f"{part}/{name}": n for part, n in (("train", 10), ("test", 1)) for name in CLASSES}
    )


def test_the_default_root_is_downloaded_once(archive, load):
    splits = load(CIFAR100Source(imbalance=10, held_out=2))
    assert splits.classes == CLASSES
    assert np.bincount(splits.train.labels)[[0, 50, 99]].tolist() == [10, 3, 1]
    for part in (splits.train, splits.val, splits.test):
        assert part.images.shape[1:] == (32, 32, 3)
        assert np.all(part.images[..., 0] == part.labels[:, None, None])
    archive.unlink()
    Path("data/cifar100/cifar-100-python/train").unlink()
    assert len(CIFAR100Source().load_test(splits.classes, splits.seen)[0]) == 100


def test_a_saved_archive_is_unpacked_and_checked(archive, tmp_path):
    root = tmp_path / "elsewhere"
    root.mkdir()
    archive.rename(root / "cifar-100-python.tar.gz")
    assert len(CIFAR100Source(root).load().train) == 900
    (root / "cifar-100-python/test").write_bytes(pickle.dumps({}))
    with pytest.raises(UserError, match="test is damaged"):
        CIFAR100Source(root).load()


def test_a_failed_download_is_one_line_and_nothing_else(capfd):
    with pytest.raises(
        UserError, match=r"^cannot download CIFAR-100 \(.*404.*\)\. Save .*--data\.$"
    ):
        CIFAR100Source().load()
    assert capfd.readouterr() == ("", "")


def test_a_damaged_download_is_not_kept(archive):
    archive.write_bytes(b"<html>Sign in to this network</html>")
    with pytest.raises(UserError, match="damaged"):
        CIFAR100Source().load()
    assert not list(Path("data/cifar100").glob("cifar*"))


def test_another_root_is_never_downloaded_to(archive):
    with pytest.raises(UserError, match="does not exist"):
        CIFAR100Source("data/cifar10").load()
    assert not Path("data").exists()


def test_a_cut_folder_gives_the_full_folders_splits_at_its_own_ratio_only(folders, load):
    full = load(CIFAR100Source(folders, imbalance=10, held_out=2))
    for name in ("train", "val", "test"):
        for path in map(Path, getattr(full, name).images):
            Path("cut", name, path.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, Path("cut", name, path.parent.name))
    cut = load(CIFAR100Source("cut", imbalance=10))
    for name in ("train", "val", "test"):
        files = [[Path(path).name for path in getattr(each, name).images] for each in (full, cut)]
        assert files[0] == files[1]
    with pytest.raises(UserError, match="cut to imbalance 10, but the config asks for 5"):
        CIFAR100Source("cut", imbalance=5).load()
    with pytest.raises(UserError, match="another profile than step"):
        CIFAR100Source("cut", imbalance=10, profile="step").load()


def test_cifar_10_joins_its_training_batches(monkeypatch, load):
    folder, random, files = Path("data/cifar10/cifar-10-batches-py"), np.random.default_rng(0), []
    folder.mkdir(parents=True)
    for name in ("data_batch_1", "data_batch_2", "test_batch"):
        labels = random.permutation(np.arange(10).repeat(10))
        data = random.integers(0, 256, (100, 3072), dtype=np.uint8)
        data[:, :1024] = labels[:, None]
        (folder / name).write_bytes(pickle.dumps({"data": data, "labels": labels.tolist()}))
        files.append([name, hashlib.md5((folder / name).read_bytes()).hexdigest()])
    monkeypatch.setattr(CIFAR10, "train_list", files[:2])
    monkeypatch.setattr(CIFAR10, "test_list", files[2:])
    splits = load(CIFAR10Source(imbalance=10, profile="step"))
    assert splits.classes[::9] == ("airplane", "truck") and len(splits.test) == 100
    assert np.bincount(splits.train.labels).tolist() == [20] * 5 + [2] * 5
    assert np.all(splits.train.images[..., 0] == splits.train.labels[:, None, None])


@pytest.mark.parametrize(("copies", "left", "note"), [(2, 100, "Kept 2"), (30, 70, "Left out 30")])
def test_a_few_duplicates_stay_in_the_benchmark_but_a_leak_does_not(
    folders, load, copies, left, note
):
    for name in CLASSES[:copies]:
        shutil.copy(min((folders / "train" / name).iterdir()), *(folders / "test" / name).iterdir())
    splits = load(CIFAR100Source(folders, imbalance=1))
    assert (len(splits.train), len(splits.test)) == (1000, left)
    assert splits.notes[0].startswith(f"{note} test image(s)")
