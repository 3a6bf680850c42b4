# Starts from torchvision's ImageNet weights.
_base_ = "resnet50_ipe.py"
model = dict(
    backbone=dict(
        resnet=dict(depth=152),
        init_cfg=dict(
            type="Pretrained",
            checkpoint="https://download.pytorch.org/models/resnet152-394f9c45.pth",
        ),
    )
)
