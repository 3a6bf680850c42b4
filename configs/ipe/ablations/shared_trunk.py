# The three experts classify one feature.
_base_ = "../resnet32_cifar100lt.py"
model = dict(backbone=dict(num_experts=1))
