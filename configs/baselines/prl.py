# The hypernetwork with a loss that ignores r, and no prior added.
_base_ = "../ipe/resnet32_cifar100lt_quick.py"
model = dict(head=dict(conditioned=False, prior_bias=False))
