# CUE from scratch. Its twin with both weights at 0 is baselines/balanced_softmax.py.
_base_ = "../ipe/resnet32_cifar100lt_quick_cue.py"
model = dict(
    backbone=dict(num_experts=1),
    head=dict(type="ExpertHead", taus=(1.0,)),
)
