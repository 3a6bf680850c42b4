import os
import threading

import numpy as np
import pytest
import torch
from PIL import Image

from mmpretrain_ipe import IPEInferencer, Preference, PreferenceError, UserError
from mmpretrain_ipe.apis.prediction import inputs
from mmpretrain_ipe.datasets.sources.digits import DigitsSource
from mmpretrain_ipe.engine.assembly import load_model
from mmpretrain_ipe.engine.encoding import encoder
from mmpretrain_ipe.engine.encoding.reading import one_ahead
from tests.apis.checkpoints import CLASSES, noise, scores, write_model

STOCK = [
    dict(type="LoadImageFromFile"),
    dict(type="ResizeEdge", scale=20),
    dict(type="CenterCrop", crop_size=16),
    dict(type="PackInputs"),
]


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model") / "model.pth")


@pytest.fixture
def inferencer(checkpoint):
    return IPEInferencer(checkpoint)


@pytest.fixture(scope="module")
def digit_images():
    """The digits' test split as BGR arrays, and its labels."""
    split = DigitsSource(root=None, imbalance=50, seed=0).load().test
    return np.asarray(split.images)[..., ::-1], split.labels


def save(folder, images, suffix=".png"):
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{number:03}{suffix}" for number in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        Image.fromarray(image).save(path)
    return paths


def watch(inferencer):
    """The sizes of the batches that reach the backbone from now on."""
    sizes = []
    inferencer.model.backbone.register_forward_pre_hook(lambda _, args: sizes.append(len(args[0])))
    return sizes


def test_results_are_like_mmpretrains(inferencer):
    (result,) = inferencer(noise(1)[0], top_k=99)
    assert result["pred_scores"].sum() == pytest.approx(1)
    assert type(result["pred_label"]) is int and type(result["pred_score"]) is float
    assert result["pred_label"] == result["pred_scores"].argmax()
    assert result["pred_class"] == CLASSES[result["pred_label"]]
    expected = sorted(zip(CLASSES, result["pred_scores"], strict=True), key=lambda pair: -pair[1])
    assert result["top_k"] == expected and expected[0][1] == result["pred_score"]


@pytest.mark.parametrize("pipeline", [None, STOCK])
def test_every_form_of_an_image_scores_alike(tmp_path, pipeline):
    inferencer = IPEInferencer(write_model(tmp_path / "model.pth", pipeline=pipeline))
    rgb = noise(3, 21, 34)
    paths, bgr = save(tmp_path / "снимки 1", rgb), rgb[..., ::-1]

    def camera():
        frame = np.empty_like(bgr[0])
        for image in bgr:
            frame[:] = image
            yield frame

    results = inferencer(tmp_path / "снимки 1")
    assert [result["path"] for result in results] == list(map(str, paths))
    mixed = [str(paths[0]), Image.fromarray(rgb[1]), bgr[2]]
    for form in (paths, np.array(list(map(str, paths))), bgr, bgr / 255, mixed, camera()):
        np.testing.assert_allclose(scores(inferencer(form)), scores(results), atol=1e-5)
    assert np.abs(scores(inferencer(rgb)) - scores(results)).max() > 1e-3
    assert inferencer([]) == []


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("pipeline", [None, STOCK])
def test_unreadable_images_keep_their_place(tmp_path, pipeline):
    inferencer = IPEInferencer(write_model(tmp_path / "model.pth", pipeline=pipeline))
    good = save(tmp_path, noise(2))
    (tmp_path / "notes.jpg").write_text("no image")
    (tmp_path / "huge.ppm").write_bytes(b"P6 13000 13000 255 ")
    images = [tmp_path / "notes.jpg", good[0], np.zeros((9, 9, 7)), tmp_path / "huge.ppm", good[1]]
    results = inferencer(images, batch_size=1)
    errors = [result["error"] for result in results]
    assert "not an image" in errors[0] and "shape" in errors[2] and "megapixels" in errors[3]
    assert results[0]["pred_class"] is None and results[0]["needs_review"]
    np.testing.assert_allclose(scores([results[1], results[4]]), scores(inferencer(good)), 1e-5)


def test_large_images_keep_their_order_on_threads(checkpoint, tmp_path, monkeypatch):
    paths = save(tmp_path, noise(9, 90, 120))
    expected = scores(IPEInferencer(checkpoint)(paths, batch_size=1))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    inferencer = IPEInferencer(checkpoint)
    inferencer.encoder.on_cpu = False
    np.testing.assert_allclose(scores(inferencer(paths, batch_size=4)), expected, atol=1e-5)


def test_batches_on_cores_of_their_own_keep_their_order_and_scores(tmp_path, monkeypatch):
    checkpoint = write_model(tmp_path / "model.pth", size=96)
    images = [*save(tmp_path, noise(8, 30, 40)), np.zeros((9, 9, 7)), *noise(2, seed=1)]
    expected = IPEInferencer(checkpoint)(images)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)
    monkeypatch.setattr(encoder, "threads_sharing", encoder.threads_sharing.__wrapped__)
    inferencer, threads = IPEInferencer(checkpoint), set()
    inferencer.model.backbone.register_forward_pre_hook(
        lambda *_: threads.add(threading.get_ident())
    )
    found = inferencer(images, batch_size=2)
    assert len(threads - {threading.get_ident()}) == 2
    assert found.pop(8)["error"] == expected.pop(8)["error"]
    np.testing.assert_allclose(scores(found), scores(expected), atol=1e-5)


def test_a_moved_or_copied_file_is_not_encoded_again(inferencer, tmp_path):
    paths = save(tmp_path / "old", noise(2))
    before, sizes = scores(inferencer(paths)), watch(inferencer)
    (tmp_path / "copy.png").write_bytes(paths[0].read_bytes())
    after = scores(inferencer([tmp_path / "copy.png", paths[1].rename(tmp_path / "moved.png")]))
    assert not sizes and np.array_equal(before, after)


def test_a_file_that_changes_while_it_is_read_spoils_no_entry(inferencer, tmp_path, monkeypatch):
    (path, other), read = save(tmp_path, noise(2)), inferencer.encoder.read
    original = path.read_bytes()

    def read_after_an_edit(sources):
        path.write_bytes(other.read_bytes())
        return read(sources)

    monkeypatch.setattr(inferencer.encoder, "read", read_after_an_edit)
    edited = scores(inferencer(path))
    monkeypatch.undo()
    path.write_bytes(original)
    assert not np.allclose(scores(inferencer(path)), edited)


def test_one_ahead_prepares_while_the_caller_works():
    prepared = threading.Event()

    def items():
        yield 1
        prepared.set()
        yield 2

    ahead = one_ahead(items())
    assert next(ahead) == 1 and prepared.wait(30) and list(ahead) == [2]


def test_a_second_preference_runs_only_new_images(inferencer, tmp_path, monkeypatch):
    monkeypatch.setattr(encoder, "_WINDOW", 4)
    monkeypatch.setattr(inputs, "_KEPT", 3)
    save(tmp_path, noise(6))
    images, sizes = [tmp_path, *noise(3, seed=1)], watch(inferencer)
    before = scores(inferencer(images, (5, 1, 1)))
    after = scores(inferencer(images, (1, 1, 5)))
    assert sum(sizes) == 9 and (after[:, -1] > before[:, -1]).all()
    more = inferencer([*noise(2, seed=2), *images], (1, 1, 5))
    assert sum(sizes) == 11
    np.testing.assert_allclose(scores(more[2:]), after, atol=1e-6)


def test_threads_keep_their_own_preference(inferencer):
    inferencer(noise(1), (5, 1, 1))
    other = threading.Thread(target=inferencer, args=(noise(1), (1, 1, 5)))
    other.start()
    other.join()
    assert inferencer.steering.vector.argmax() == 0


def test_a_changed_image_is_seen_anew(inferencer, tmp_path):
    first, second = noise(2)
    (path,) = save(tmp_path, [first], ".bmp")
    before, times = scores(inferencer(path)), path.stat()
    Image.fromarray(second).save(path)
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    after = scores(inferencer(path))
    assert not np.allclose(before, after)
    pixels = first[..., ::-1].copy()
    np.testing.assert_allclose(scores(inferencer(pixels)), before)
    pixels[:] = second[..., ::-1]
    np.testing.assert_allclose(scores(inferencer(pixels)), after)


@pytest.mark.parametrize(
    "change, passes",
    [
        (dict(head=dict(type="ExpertHead")), 0),
        (dict(seed=1), 1),
        (dict(pipeline=[dict(type="LoadImage", size=16, crop_ratio=0.8)]), 1),
        (dict(data_preprocessor=dict(mean=[0, 0, 0])), 1),
    ],
)
def test_models_share_a_cache_only_with_the_same_features(tmp_path, change, passes):
    def write(**change):
        path = write_model(tmp_path / "model.pth", **change)
        stored = torch.load(path)
        if "seed" not in change:
            stored["state_dict"] |= backbone
        torch.save(stored, path)
        return IPEInferencer(path, cache_dir=tmp_path / "cache")

    weights = torch.load(write_model(tmp_path / "model.pth"))["state_dict"]
    backbone = {name: value for name, value in weights.items() if name.startswith("backbone")}
    write()(noise(2))
    other = write(**change)
    sizes = watch(other)
    other(noise(2))
    assert len(sizes) == passes


def test_a_stream_reads_no_further_than_it_must(inferencer):
    sizes = watch(inferencer)
    assert len(next(inferencer.stream(noise(20), batch_size=4))) == 4 and sizes == [4]


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (dict(preference="1,2"), "three numbers"),
        (dict(preference=Preference(class_weights={"bus": 2})), "no class bus"),
        (dict(images=[noise(1)[0], "gone.jpg"]), "cannot open gone.jpg"),
        (dict(images=torch.zeros(3, 16, 16)), "Tensor is not an image"),
        (dict(top_k=0), "top k"),
        (dict(batch_size=0), "batch size"),
        (dict(review_below=80), "0 to 1"),
    ],
)
def test_mistakes_stop_before_the_backbone(inferencer, arguments, cause):
    sizes = watch(inferencer)
    with pytest.raises(UserError, match=cause):
        inferencer(**{"images": noise(2), **arguments})
    assert not sizes


def test_scores_agree_with_the_test_command(digits, digit_images):
    images, labels = digit_images
    results = IPEInferencer(digits.checkpoint)(images)
    right = np.array([result["pred_label"] for result in results]) == labels
    assert 100 * right.mean() == pytest.approx(digits.metrics["lt/top1"], abs=0.01)
    review = np.array([result["needs_review"] for result in results])
    assert right[~review].mean() > right[review].mean() + 0.1
    assert list(review) == [r["probability"] < 0.8 or r["unfamiliar"] for r in results]


def test_scores_are_those_of_the_stored_model(digits, digit_images):
    (model, _, stored), images = load_model(digits.checkpoint), digit_images[0][::20].copy()
    logits = model(model.encode(torch.from_numpy(images).permute(0, 3, 1, 2))).detach()
    expected = (logits / stored["temperature"] + stored["class_bias"]).softmax(1)
    found = scores(IPEInferencer(digits.checkpoint)(images))
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_label_that_only_the_wish_supports_needs_review(inferencer):
    (plain,) = inferencer(noise(1))
    wished = CLASSES[plain["pred_scores"].argmin()]
    (result,) = inferencer(noise(1), Preference(class_weights={wished: 1e6}))
    assert result["pred_class"] == wished and result["pred_score"] > 0.9 and result["needs_review"]


def test_auto_follows_the_images_and_explains_itself(digits, digit_images, capsys):
    images, labels = digit_images
    inferencer = IPEInferencer(digits.checkpoint)
    frequent = inferencer.model.class_counts.argsort(descending=True)[:3].numpy()
    chosen, sizes = images[np.isin(labels, frequent)], watch(inferencer)
    assert len(inferencer(iter(chosen), "auto")) == sum(sizes) == len(chosen)
    shown = capsys.readouterr().err
    assert (
        inferencer.steering.mix[frequent].sum() > 0.8 and f"from {len(chosen)} unlabelled" in shown
    )
    assert "Expected recall" in shown
    with pytest.raises(PreferenceError, match="estimated from images"):
        inferencer.steer("auto")
