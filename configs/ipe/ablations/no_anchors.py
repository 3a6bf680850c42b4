# Sentences keep their canonical vectors.
_base_ = "../resnet32_cifar100lt.py"
calibration = dict(anchors=False)
