import pytest
import torch
import torchvision
from mmpretrain.registry import MODELS

from mmpretrain_ipe import UserError

SMALL = dict(stem_channels=8, base_channels=8)
RESNET = dict(type="ResNet", depth=18, **SMALL)


def wrapped(resnet=RESNET, **options):
    backbone = MODELS.build(dict(type="ExpertResNet", resnet=resnet, **options))
    backbone.init_weights()
    return backbone


def pretrained(path, **options):
    return dict(type="Pretrained", checkpoint=str(path), **options)


@pytest.mark.parametrize(
    ("resnet", "shared"),
    [
        (RESNET, 1),
        (dict(RESNET, type="ResNetV1d"), 3),
        (dict(type="ResNeXt", depth=50, groups=2, width_per_group=2, **SMALL), 2),
    ],
)
def test_pretrained_weights_reach_every_expert(resnet, shared, tmp_path):
    stock, images = MODELS.build(resnet), torch.randn(2, 3, 32, 32)
    stock(images)  # Moves the batch-norm statistics, which have to arrive too.
    torch.save({f"backbone.{k}": v for k, v in stock.state_dict().items()}, tmp_path / "w.pth")
    start = pretrained(tmp_path / "w.pth", prefix="backbone")
    (features,) = wrapped(resnet, shared_stages=shared, init_cfg=start).eval()(images)
    stock.eval()
    expected = stock(images)[-1].mean((2, 3))
    torch.testing.assert_close(features, expected[:, None].expand(-1, 3, -1))


def test_torchvision_weights_fit(tmp_path):
    theirs, images = torchvision.models.resnet18().eval(), torch.randn(2, 3, 32, 32)
    torch.save(theirs.state_dict(), tmp_path / "w.pth")
    theirs.fc = torch.nn.Identity()
    ours = wrapped(
        dict(type="ResNet", depth=18), num_experts=1, init_cfg=pretrained(tmp_path / "w.pth")
    )
    torch.testing.assert_close(ours.eval()(images)[0], theirs(images))


def test_from_scratch_each_expert_has_its_own_draw_of_the_stock_initialisation():
    backbone = wrapped()
    blocks = [expert[0][0] for expert in backbone.experts]
    assert len({float(block.conv1.weight.detach().sum()) for block in blocks}) == 3
    assert not any(block.norm2.weight.any() for block in blocks)
    backbone(torch.randn(2, 3, 32, 32))[0].sum().backward()
    assert all(parameter.grad is not None for parameter in backbone.parameters())


def test_frozen_stages_and_norm_eval_keep_their_meaning():
    backbone = wrapped(dict(RESNET, frozen_stages=2, norm_eval=True)).train()
    assert not any(parameter.requires_grad for parameter in backbone.trunk.parameters())
    assert all(parameter.requires_grad for parameter in backbone.experts.parameters())
    assert not any(m.training for m in backbone.modules() if isinstance(m, torch.nn.BatchNorm2d))


def test_weights_that_do_not_arrive_are_an_error(tmp_path):
    state = MODELS.build(RESNET).state_dict()
    torch.save({f"backbone.{k}": v for k, v in state.items()}, tmp_path / "w.pth")
    with pytest.raises(UserError, match=r"no fitting conv1\.weight"):
        wrapped(init_cfg=pretrained(tmp_path / "w.pth"))
    with pytest.raises(UserError, match=r"cannot load .*typo\.pth"):
        wrapped(init_cfg=pretrained(tmp_path / "typo.pth"))


def test_what_cannot_be_cut_is_refused():
    with pytest.raises(UserError, match="Share 1 to 3"):
        wrapped(shared_stages=4)
    with pytest.raises(UserError, match="frozen"):
        wrapped(dict(RESNET, frozen_stages=3))
    with pytest.raises(UserError, match="ResNet family"):
        wrapped(dict(type="LeNet5"))
