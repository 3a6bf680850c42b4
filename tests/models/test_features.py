import pytest
import timm
import torch

from mmpretrain_ipe.engine.assembly import build_classifier

SWIN = dict(
    model_name="swin_tiny_patch4_window7_224",
    img_size=32,
    embed_dim=6,
    depths=(1, 1),
    num_heads=(1, 1),
    window_size=4,
)
VIT = dict(model_name="vit_tiny_patch16_224", img_size=32, embed_dim=12, depth=1)
MIXER = dict(model_name="mixer_s16_224", img_size=32)
IMAGES = torch.randn(2, 3, 32, 32, generator=torch.Generator().manual_seed(0))


def classifier(backbone, neck=None):
    return build_classifier(
        dict(backbone=backbone, neck=neck, head=dict(type="ExpertHead")),
        dict(classes=["a", "b"], class_counts=[2, 1], input_size=(32, 32)),
    ).eval()


@pytest.mark.parametrize("neck", [None, dict(type="GlobalAveragePooling")])
@pytest.mark.parametrize("options", [SWIN, VIT, MIXER], ids=["nhwc", "class token", "mean token"])
def test_a_timm_backbone_gives_the_feature_that_timm_pools(options, neck):
    model = classifier(dict(type="TIMMBackbone", **options), neck)
    pooled = timm.create_model(**options, num_classes=0).eval()
    pooled.load_state_dict(model.backbone.timm_model.state_dict())
    torch.testing.assert_close(model.features(IMAGES), pooled(IMAGES))


def test_a_channels_last_pyramid_is_pooled_over_its_pixels():
    model = classifier(dict(type="TIMMBackbone", **SWIN, features_only=True))
    torch.testing.assert_close(model.features(IMAGES), model.backbone(IMAGES)[-1].mean((1, 2)))


def test_raw_tokens_of_mmpretrain_are_not_taken_for_experts():
    arch = dict(embed_dims=8, num_layers=1, num_heads=1, feedforward_channels=8)
    model = classifier(dict(type="VisionTransformer", arch=arch, img_size=32, out_type="raw"))
    torch.testing.assert_close(model.features(IMAGES), model.backbone(IMAGES)[-1][:, 0])
