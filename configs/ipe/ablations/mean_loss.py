# The experts' losses are averaged, in place of the smooth Tchebycheff sum.
_base_ = "../resnet32_cifar100lt.py"
model = dict(head=dict(tchebycheff=None))
