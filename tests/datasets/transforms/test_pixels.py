import pytest
import torch

from mmpretrain_ipe.datasets.transforms.pixels import mirror, normalize, unit_floats


@pytest.fixture(params=[(8, True), (70, True), (70, False)], ids=["small", "large", "planar"])
def pixels(request):
    width, channels_last = request.param
    generator = torch.Generator().manual_seed(0)
    values = torch.randint(256, (3, 5, width, 3), dtype=torch.uint8, generator=generator)
    values = values.permute(0, 3, 1, 2)
    return values if channels_last else values.contiguous()


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32, torch.float64])
@pytest.mark.parametrize("order", [[0, 1, 2], [2, 1, 0]])
def test_normalised_values_and_an_untouched_source(pixels, dtype, order):
    source = pixels.to(dtype, copy=True)
    mean, std = torch.tensor([[0.5, 0.25, 0.0], [0.5, 1.0, 2.0]]).view(2, 3, 1, 1)
    images = normalize(unit_floats(source, reverse=order[0] == 2), mean, std)
    first, second, third = pixels[:, order].double().unbind(1)
    wanted = torch.stack([first / 127.5 - 1, second / 255 - 0.25, third / 510], dim=1)
    torch.testing.assert_close(images, wanted.float())
    assert torch.equal(source, pixels.to(dtype))


def test_only_the_chosen_images_are_mirrored(pixels):
    images = mirror(pixels.float(), torch.tensor([True, False, True]))
    wanted = torch.stack([pixels[0].flip(-1), pixels[1], pixels[2].flip(-1)])
    assert torch.equal(images, wanted.float())
