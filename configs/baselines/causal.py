# De-confounded training and total direct effect. Its authors' network has a 128-wide feature.
_base_ = "../ipe/resnet32_cifar100lt_quick.py"
model = dict(backbone=dict(num_experts=1), head=dict(_delete_=True, type="CausalHead"))
# As published: no bias by class is fitted on held-out images.
calibration = dict(class_bias=False)
