_base_ = "resnet32_cifar100lt_quick.py"
data_source = dict(type="CIFAR10Source", root="data/cifar10", held_out=200)
data_preprocessor = dict(mean=[125.3, 123.0, 113.9], std=[63.0, 62.1, 66.7])
