_base_ = "resnet50_ipe.py"
model = dict(backbone=dict(resnet=dict(type="ResNeXt", groups=32, width_per_group=4)))
