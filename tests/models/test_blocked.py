import copy
import threading

import pytest
import torch

import mmpretrain_ipe
from mmpretrain_ipe.models.backbones import blocked as layout
from mmpretrain_ipe.models.backbones.blocked import in_best_layout
from mmpretrain_ipe.models.backbones.expert_resnet_cifar import ExpertResNetCIFAR
from mmpretrain_ipe.utils.hardware import has_onednn, native_bf16

pytestmark = pytest.mark.skipif(not has_onednn(torch.device("cpu")), reason="needs oneDNN on x86")
needs_bf16 = pytest.mark.skipif(not native_bf16("cpu"), reason="needs bf16")


@pytest.fixture(autouse=True)
def small_images_too(monkeypatch):
    monkeypatch.setattr(layout, "LEAST_PIXELS", 0)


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
    torch.testing.assert_close(step(backbone, images.to_mkldnn()), wanted, atol=1e-4, rtol=1e-3)


@needs_bf16
@pytest.mark.parametrize("channels", [(16, 32, 64), (16, 24, 48)])
def test_bf16_gradients_point_the_same_way(cores, channels):
    torch.manual_seed(0)
    backbone, images = ExpertResNetCIFAR(8, channels=channels), torch.randn(16, 3, 16, 16)
    _, wanted, _ = step(copy.deepcopy(backbone).double(), images.double())
    blocked = in_best_layout(images, backbone, bf16=True)
    assert blocked.is_mkldnn
    with torch.autocast("cpu", torch.bfloat16):
        _, found, _ = step(backbone, blocked)
    for name, gradient in wanted.items():
        assert (found[name] - gradient).norm() < 0.35 * gradient.norm(), name


@needs_bf16
def test_a_frozen_batch_norm_still_trains():
    backbone = ExpertResNetCIFAR(8)
    backbone.trunk[1].eval()
    images = in_best_layout(torch.randn(4, 3, 8, 8), backbone, bf16=True)
    with torch.autocast("cpu", torch.bfloat16):
        _, gradients, buffers = step(backbone, images)
    assert gradients["trunk.0.weight"].any() and not buffers["trunk.1.running_mean"].any()


def test_other_threads_keep_all_cores(cores):
    backbone, seen = ExpertResNetCIFAR(8, num_experts=4), []
    step(backbone, torch.randn(4, 3, 8, 8).to_mkldnn())
    later = threading.Thread(target=lambda: seen.append(torch.get_num_threads()))
    later.start()
    later.join()
    assert [torch.get_num_threads(), *seen] == [cores, cores]


@needs_bf16
@pytest.mark.parametrize("cores", [2], indirect=True)
def test_training_on_threads_learns_and_repeats_bit_for_bit(cores, digits_config, tiny, tmp_path):
    options = tiny.options | {"train_cfg.max_epochs": 5, "calibration.anchors": False}
    runs = [
        mmpretrain_ipe.train(digits_config, work_dir=tmp_path / name, cfg_options=options)
        for name in ("first", "second")
    ]
    first, second = (torch.load(run.checkpoint, weights_only=True)["state_dict"] for run in runs)
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert runs[0].metrics["lt/many"] > 50
