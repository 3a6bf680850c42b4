# The loss ignores r, so nothing gives r a meaning.
_base_ = "../resnet32_cifar100lt.py"
model = dict(head=dict(conditioned=False))
