# A linear classifier with logit adjustment.
_base_ = "cue.py"
model = dict(
    backbone=dict(type="ResNet", depth=50),
    head=dict(type="LinearClsHead", loss=dict(type="LogitAdjustedLoss")),
)
