# RIDE without routing. Its authors' own recipe has narrower experts, channels=(16, 24, 48).
_base_ = "../ipe/resnet32_cifar100lt_quick.py"
model = dict(backbone=dict(num_experts=3), head=dict(_delete_=True, type="RIDEHead"))
# As published: no bias by class is fitted on held-out images.
calibration = dict(class_bias=False)
