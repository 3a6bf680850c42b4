import json
import pickle
import shutil
import sys

import numpy as np
import open_clip
import pytest
import torch
from mmpretrain.registry import TRANSFORMS
from PIL import Image

from mmpretrain_ipe.cues import clip
from mmpretrain_ipe.datasets.transforms.expand_labels import ExpandLabelsVLM
from mmpretrain_ipe.errors import UserError
from tests.cues.tiny_clip import write_tiny_clip

CLASSES = ["ant", "bee", "cat", "dog", "elk", "fox", "gnu", "hen", "oak_tree", "pig", "rat", "yak"]
BLOCKS = np.random.default_rng(0).integers(256, size=(20, 2, 2, 3), dtype=np.uint8)
IMAGES = BLOCKS.repeat(16, axis=1).repeat(16, axis=2)
LABELS = np.arange(20) % 12


@pytest.fixture(scope="module")
def clip_name(tmp_path_factory):
    return write_tiny_clip(tmp_path_factory.mktemp("clip"))


@pytest.fixture
def embedded(monkeypatch):
    """The number of images in each part that goes through CLIP."""
    sizes, embed = [], clip.ClipPass._embed
    monkeypatch.setattr(clip, "IMAGES_PER_PART", 8)
    monkeypatch.setattr(
        clip.ClipPass, "_embed", lambda self, part: sizes.append(len(part)) or embed(self, part)
    )
    return sizes


@pytest.fixture
def cues(clip_name, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def compute(images=IMAGES, classes=CLASSES, **settings):
        labels = LABELS % len(classes)
        transform = TRANSFORMS.build({"type": "ExpandLabelsVLM", "model": clip_name, **settings})
        transform.prepare(images, labels, classes)
        transform = pickle.loads(pickle.dumps(transform))
        samples = [transform(dict(sample_idx=i, gt_label=int(y))) for i, y in enumerate(labels)]
        return {key: np.stack([s["cues"][key] for s in samples]) for key in samples[0]["cues"]}

    return compute


def test_cues_are_the_label_and_the_best_other_classes(cues, clip_name, monkeypatch):
    monkeypatch.setattr(clip, "native_bf16", lambda device: False)
    model, preprocess = open_clip.create_model_from_pretrained(clip_name)
    prompts = [f"a photo of a {name.replace('_', ' ')}." for name in CLASSES]
    with torch.no_grad():
        pixels = torch.stack([preprocess(Image.fromarray(image)) for image in IMAGES])
        images = model.encode_image(pixels, normalize=True).numpy()
        texts = model.encode_text(open_clip.tokenize(prompts, 16), normalize=True).numpy()
    scores = images @ texts.T
    scores[np.arange(20), LABELS] = 2

    result = cues(embedding=True)
    assert (result["vlm"].dtype, result["embedding"].dtype) == (np.int64, np.float16)
    # Scores are compared instead of indices, since float16 may swap a near tie.
    chosen = np.take_along_axis(scores, result["vlm"], axis=1)
    np.testing.assert_allclose(chosen, -np.sort(-scores)[:, :6], atol=1e-3)
    np.testing.assert_allclose(result["embedding"], images - images.mean(axis=0), atol=1e-3)


@pytest.mark.parametrize("count, others", [(1, 0), (2, 0), (3, 1), (5, 2), (10, 5)])
def test_a_small_set_keeps_classes_that_are_no_cue(cues, count, others):
    rows = cues(classes=CLASSES[:count])["vlm"]
    assert rows[:, 0].tolist() == (LABELS % count).tolist()
    assert {len(set(row)) for row in rows} == {rows.shape[1]} == {others + 1}


def test_a_copied_cache_serves_moved_files_without_open_clip(cues, tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    for number, image in enumerate(IMAGES):
        Image.fromarray(image).save(tmp_path / f"here/{number}.png")
    first = cues([str(tmp_path / f"here/{number}.png") for number in range(20)], embedding=True)
    assert np.array_equal(first["vlm"], cues()["vlm"])

    shutil.copytree(tmp_path / "here", tmp_path / "there", copy_function=shutil.copy)
    shutil.move(tmp_path / "cache/mmpretrain_ipe/cues", tmp_path / "copy")
    monkeypatch.setitem(sys.modules, "open_clip", None)
    moved = [str(tmp_path / f"there/{number}.png") for number in range(20)]
    np.testing.assert_equal(cues(moved, embedding=True, cache_dir=tmp_path / "copy"), first)


def test_other_texts_reuse_the_embeddings(cues, embedded):
    first = cues()["vlm"]
    assert not np.array_equal(cues(prompt="{} at night")["vlm"], first)
    assert not np.array_equal(cues(classes=CLASSES[::-1])["vlm"], first)
    assert np.array_equal(cues(top_k=2)["vlm"], first[:, :3])
    assert sum(embedded) == 20


def test_other_images_or_weights_are_embedded_anew(cues, embedded, tmp_path):
    edited = IMAGES.copy()
    edited[7, 0, 0, 0] ^= 1
    for images in (IMAGES, IMAGES[::-1], edited):
        cues(images)
    for seed in (1, 2):
        cues(model=write_tiny_clip(tmp_path / "clip", seed))
    assert sum(embedded) == 5 * 20


def test_a_weights_file_counts_by_its_content(cues, embedded, tmp_path):
    config = open_clip.get_model_config(write_tiny_clip(tmp_path))
    (tmp_path / "Tiny.json").write_text(json.dumps(config))
    open_clip.add_model_config(tmp_path / "Tiny.json")
    weights = tmp_path / "open_clip_model.safetensors"
    cues(model="Tiny", weights=str(weights))
    cues(model="Tiny", weights=str(shutil.copy(weights, tmp_path / "copy.safetensors")))
    assert sum(embedded) == 20
    write_tiny_clip(tmp_path, seed=1)
    cues(model="Tiny", weights=str(weights))
    assert sum(embedded) == 40


def test_an_interrupted_pass_goes_on(cues, embedded, tmp_path, monkeypatch):
    def interrupt_third_part(self, part, embed=clip.ClipPass._embed):
        if len(embedded) == 2:
            raise KeyboardInterrupt
        return embed(self, part)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(clip.ClipPass, "_embed", interrupt_third_part)
        cues()
    resumed = cues(embedding=True)
    assert embedded == [8, 8, 4]
    assert not list(tmp_path.rglob("*.parts"))
    np.testing.assert_equal(resumed, cues(embedding=True, cache_dir=tmp_path / "at once"))


def test_a_cache_that_was_cut_short_is_rebuilt(cues, tmp_path):
    first = cues(embedding=True)
    for file in tmp_path.rglob("*.npy"):
        file.write_bytes(file.read_bytes()[:-10])
    np.testing.assert_equal(cues(embedding=True), first)


def test_building_cues_leaves_the_random_state_alone(cues):
    state = torch.get_rng_state()
    cues()
    assert torch.equal(torch.get_rng_state(), state)


def test_mistakes_are_named(cues, tmp_path):
    (tmp_path / "file").touch()
    for settings, message in [
        (dict(top_k=-1), "top_k must be"),
        (dict(prompt="a photo"), "class name"),
        (dict(classes=["class_1", "class_2", "class_3"]), "Name the classes in words"),
        (dict(weights=str(tmp_path / "gone.pt"), model="ViT-B-16"), "gone.pt"),
        (dict(cache_dir=tmp_path / "file"), "another cache_dir"),
    ]:
        with pytest.raises(UserError, match=message):
            cues(**settings)
    with pytest.raises(UserError, match="prepare"):
        ExpandLabelsVLM()(dict(sample_idx=0, gt_label=0))


def test_cached_images_are_not_matched_with_another_models_texts(cues, tmp_path, monkeypatch):
    monkeypatch.setattr(clip.ClipSource, "identity", lambda _: "one name on the hub")
    cues()
    cues(classes=CLASSES[:8])
    with pytest.raises(UserError, match="other weights"):
        cues(classes=CLASSES[:9], model=write_tiny_clip(tmp_path / "updated", seed=1))
