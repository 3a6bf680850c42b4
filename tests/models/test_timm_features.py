import pytest
import torch

from mmpretrain_ipe.models.backbones.timm_features import TimmFeatures


def test_a_transformer_gives_three_class_tokens_and_the_last_maximum():
    backbone, images = TimmFeatures("test_vit", 32).eval(), torch.randn(2, 3, 32, 32)
    vit, tokens = backbone.network, []
    for block in vit.blocks:
        block.register_forward_hook(lambda _, __, output: tokens.append(vit.norm(output)))
    (feature,) = backbone(images)
    assert len(tokens) == 6
    parts = tokens[1][:, 0], tokens[3][:, 0], tokens[5][:, 0], tokens[5][:, 1:].amax(1)
    torch.testing.assert_close(feature, torch.cat(parts, 1))


@pytest.mark.parametrize(
    ("arch", "size", "width"),
    [("test_resnet", 64, 96), ("test_vit2", 32, 64), ("test_mambaout", 64, 64)],
)
def test_maps_and_tokens_give_their_summary_and_each_channels_maximum(arch, size, width):
    backbone, images = TimmFeatures(arch, size).eval(), torch.randn(2, 3, size, size)
    summary, last = backbone.network(images), backbone.network.forward_features(images)
    channels = last.shape.index(width)
    peaks = last.amax([axis for axis in range(1, last.ndim) if axis != channels])
    torch.testing.assert_close(backbone(images)[0], torch.cat([summary, peaks], 1))


def test_fine_tuning_leaves_the_first_third_alone():
    vit = TimmFeatures("test_vit").network
    trained = [all(weight.requires_grad for weight in block.parameters()) for block in vit.blocks]
    assert trained == [False, False, True, True, True, True]
    assert not vit.pos_embed.requires_grad and vit.norm.weight.requires_grad
