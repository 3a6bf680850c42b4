# Starts from torchvision's ImageNet weights.
_base_ = "resnet50_cue.py"
model = dict(
    backbone=dict(
        depth=152,
        init_cfg=dict(
            type="Pretrained",
            checkpoint="https://download.pytorch.org/models/resnet152-394f9c45.pth",
        ),
    )
)
