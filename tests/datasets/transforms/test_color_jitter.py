import torch
from torchvision.transforms import functional as reference

from mmpretrain_ipe.datasets.transforms.color_jitter import BatchColorJitter, adjust_colors


def test_each_image_changes_as_in_torchvision():
    torch.manual_seed(0)
    images, factors = torch.rand(4, 3, 6, 5), 0.6 + 0.8 * torch.rand(3, 4)
    results = adjust_colors(images, factors)
    for image, (brightness, contrast, saturation), result in zip(
        images, factors.T.tolist(), results, strict=True
    ):
        image = reference.adjust_contrast(reference.adjust_brightness(image, brightness), contrast)
        torch.testing.assert_close(result, reference.adjust_saturation(image, saturation))


def test_each_image_draws_its_own_factors_within_the_strength():
    torch.manual_seed(0)
    grey = BatchColorJitter(0.4)(torch.full((500, 3, 1, 1), 0.5))
    assert 0.299 < grey.min() < 0.31 and 0.69 < grey.max() < 0.701
