# Cross-entropy with sharpness-aware steps, each of which costs nearly four ordinary ones.
# Its authors' network is a ResNet-34 with 64 to 512 channels.
_base_ = "../ipe/resnet32_cifar100lt_quick.py"
model = dict(backbone=dict(num_experts=1), head=dict(_delete_=True, type="LinearExpertHead"))
train_cfg = dict(type="SSESAMTrainLoop")
# As published: no bias by class is fitted on held-out images.
calibration = dict(class_bias=False)
