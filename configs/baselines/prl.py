# The hypernetwork with a loss that ignores r, and no prior added.
_base_ = "../ipe/resnet32_cifar100lt_quick.py"
model = dict(
    backbone=dict(num_experts=3),
    head=dict(_delete_=True, type="HyperExpertHead", conditioned=False, prior_bias=False),
)
# As published: no bias by class is fitted on held-out images.
calibration = dict(class_bias=False)
