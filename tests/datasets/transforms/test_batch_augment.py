import pytest
import torch
from torch.nn import functional as F

from mmpretrain_ipe.datasets.transforms.batch_augment import (
    OPERATIONS,
    BatchCrop,
    BatchFlip,
    apply_operations,
)
from mmpretrain_ipe.datasets.transforms.mixing import BatchMix


@pytest.fixture
def images():
    torch.manual_seed(0)
    return torch.randint(40, 200, (64, 3, 8, 8)) / 255


def only(operation, strength, images):
    strengths = torch.zeros(len(OPERATIONS), len(images))
    strengths[OPERATIONS.index(operation)] = strength
    return apply_operations(images, strengths)


def test_a_crop_is_a_window_of_the_padded_image(images):
    windows = F.pad(images, (1, 1, 1, 1)).unfold(2, 8, 1).unfold(3, 8, 1).flatten(2, 3)
    matches = (windows == BatchCrop(1)(images)[:, :, None]).all(4).all(3).all(1)
    assert (matches.sum(1) == 1).all() and matches.any(0).all()


def test_some_images_are_mirrored_and_the_rest_kept(images):
    result = BatchFlip()(images)
    kept, mirrored = ((result == other).flatten(1).all(1) for other in (images, images.flip(3)))
    assert (kept ^ mirrored).all() and 16 < kept.sum() < 48


def test_vertical_flips_give_all_four_mirror_images(images):
    result = BatchFlip(vertical=True)(images)
    mirrors = (images.flip(axes) for axes in ([], [2], [3], [2, 3]))
    matches = torch.stack([(result == mirror).flatten(1).all(1) for mirror in mirrors])
    assert (matches.sum(0) == 1).all() and (matches.sum(1) > 6).all()


@pytest.mark.parametrize("operation", OPERATIONS)
def test_each_operation_changes_the_image_and_stays_in_range(images, operation):
    result = only(operation, 0.9, images)
    assert torch.allclose(result, images, atol=1e-5) == (operation == "none")
    assert result.min() >= 0 and result.max() <= 1


def test_operations_by_their_definitions(images):
    close = torch.testing.assert_close
    close(only("brightness", -0.5, images), 0.55 * images)
    close(only("shift_x", 1, images), F.pad(images[..., 2:], (0, 2)))
    close(only("solarize", 0.5, images), torch.where(images > 0.5, 1 - images, images))
    close(only("posterize", 0.5, images), ((images * 255).round().long() & 0b11111000) / 255)


@pytest.mark.parametrize("cutmix", [0.0, 1.0])
def test_targets_are_mixed_in_the_proportion_of_the_pixels(cutmix):
    torch.manual_seed(0)
    images = torch.tensor([0.0, 1.0]).view(2, 1, 1, 1).expand(2, 3, 8, 8)
    for _ in range(10):
        mixed, targets = BatchMix(1.0, cutmix)(
            images, {"label": torch.eye(2), "vlm": 2 * torch.eye(2)}
        )
        torch.testing.assert_close(targets["label"][:, 1], mixed.mean((1, 2, 3)))
        torch.testing.assert_close(targets["vlm"], 2 * targets["label"])
        assert bool(((mixed == 0) | (mixed == 1)).all()) == bool(cutmix)


def test_large_images_are_flipped_as_small_ones_are():
    small = torch.rand(20, 3, 2, 4)
    torch.manual_seed(0)
    expected = BatchFlip()(small).repeat_interleave(20, -1)
    torch.manual_seed(0)
    assert torch.equal(BatchFlip()(small.repeat_interleave(20, -1)), expected)
