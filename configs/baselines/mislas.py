# Cross-entropy with the recipe's mixup, then label-aware smoothing on class-balanced samples.
# Its authors' own recipe has data_preprocessor.mixing.alpha=1.0.
_base_ = "../ipe/resnet32_cifar100lt_quick.py"
model = dict(backbone=dict(num_experts=1), head=dict(_delete_=True, type="MiSLASHead"))
# As published: no bias by class is fitted on held-out images.
calibration = dict(class_bias=False)
