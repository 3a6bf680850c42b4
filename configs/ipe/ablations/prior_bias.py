# log q(r) is added in closed form, which leaves the hypernetwork little to learn.
_base_ = "../resnet32_cifar100lt.py"
model = dict(head=dict(prior_bias=True))
