# ResLT. Its authors set beta to 0.995, 0.99 and 0.72 at imbalance 100, 50 and 10.
_base_ = "../ipe/resnet32_cifar100lt_quick.py"
model = dict(backbone=dict(num_experts=1), head=dict(_delete_=True, type="ResLTHead", beta=0.995))
# As published: no bias by class is fitted on held-out images.
calibration = dict(class_bias=False)
