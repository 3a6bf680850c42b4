import copy
import threading

import pytest
import torch

from mmpretrain_ipe.hardware import native_bf16
from mmpretrain_ipe.models.backbones.blocked import in_best_layout, suits_blocks
from mmpretrain_ipe.models.backbones.expert_resnet_cifar import ExpertResNetCIFAR

pytestmark = pytest.mark.skipif(
    not suits_blocks(ExpertResNetCIFAR(8), torch.device("cpu")), reason="needs oneDNN on x86"
)


@pytest.fixture(params=[1, 2, 6])
def cores(request):
    before = torch.get_num_threads()
    torch.set_num_threads(request.param)
    yield request.param
    torch.set_num_threads(before)


def step(backbone, images):
    (features,) = backbone(images)
    (features.double() - torch.linspace(-1, 1, features.shape[-1])).square().mean().backward()
    gradients = {k: v.grad.double() for k, v in backbone.named_parameters() if v.requires_grad}
    return features.double(), gradients, {k: v.double() for k, v in backbone.named_buffers()}


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((16, 16), {}),
        ((9, 13), dict(channels=(16, 24, 48))),
        ((8, 8), dict(channels=(5, 8, 11), num_experts=2)),
        ((3, 3), dict(num_experts=1)),
    ],
)
def test_a_blocked_step_equals_an_ordinary_one_in_double_precision(cores, shape, options):
    torch.manual_seed(0)
    backbone, images = ExpertResNetCIFAR(8, **options), torch.randn(6, 3, *shape)
    backbone.experts[0][0].body[0].requires_grad_(False)
    wanted = step(copy.deepcopy(backbone).double(), images.double())
    blocked = in_best_layout(images, backbone, bf16=False)
    assert blocked.is_mkldnn
    torch.testing.assert_close(step(backbone, blocked), wanted, atol=1e-4, rtol=1e-3)


@pytest.mark.skipif(not native_bf16("cpu"), reason="needs bf16")
@pytest.mark.parametrize("channels", [(16, 32, 64), (16, 24, 48)])
def test_bf16_gradients_point_the_same_way(cores, channels):
    torch.manual_seed(0)
    backbone, images = ExpertResNetCIFAR(8, channels=channels), torch.randn(16, 3, 16, 16)
    _, wanted, _ = step(copy.deepcopy(backbone).double(), images.double())
    with torch.autocast("cpu", torch.bfloat16):
        _, found, _ = step(backbone, in_best_layout(images, backbone, bf16=True))
    for name, gradient in wanted.items():
        assert (found[name] - gradient).norm() < 0.35 * gradient.norm(), name


def test_a_frozen_batch_norm_still_trains():
    backbone = ExpertResNetCIFAR(8)
    backbone.trunk[1].eval()
    _, gradients, buffers = step(backbone, in_best_layout(torch.randn(4, 3, 8, 8), backbone, False))
    assert gradients["trunk.0.weight"].any() and not buffers["trunk.1.running_mean"].any()


def test_other_threads_keep_all_cores(cores):
    backbone, seen = ExpertResNetCIFAR(8, num_experts=4), []
    step(backbone, in_best_layout(torch.randn(4, 3, 8, 8), backbone, bf16=False))
    later = threading.Thread(target=lambda: seen.append(torch.get_num_threads()))
    later.start()
    later.join()
    assert [torch.get_num_threads(), *seen] == [cores, cores]
