_base_ = "resnet32_cifar100lt_quick.py"
data_source = dict(imbalance=10)
