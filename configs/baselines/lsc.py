# NCL's experts, and a prior estimated from the test images, which gives the adapted/* scores.
# Its authors' three networks share no stage.
_base_ = "../ipe/resnet32_cifar100lt_quick.py"
model = dict(backbone=dict(num_experts=3), head=dict(_delete_=True, type="LSCHead"))
test_cfg = dict(type="LSCTestLoop")
# As published: no bias by class is fitted on held-out images.
calibration = dict(class_bias=False)
