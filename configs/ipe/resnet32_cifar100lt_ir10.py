_base_ = "resnet32_cifar100lt.py"
data_source = dict(imbalance=10)
