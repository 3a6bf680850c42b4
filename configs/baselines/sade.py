# SADE, whose test-time weighting gives the adapted/* scores. Its authors' own recipe has narrower
# experts, channels=(16, 24, 48), and no mixup.
_base_ = "../ipe/resnet32_cifar100lt_quick.py"
model = dict(backbone=dict(num_experts=3), head=dict(_delete_=True, type="SADEHead"))
test_cfg = dict(type="SADETestLoop")
# As published: no bias by class is fitted on held-out images.
calibration = dict(class_bias=False)
