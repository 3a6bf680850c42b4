# Three experts and no hypernetwork. The vector/* scores are those with the true prior added.
_base_ = "../ipe/resnet32_cifar100lt_quick.py"
model = dict(backbone=dict(num_experts=3), head=dict(_delete_=True, type="ExpertHead"))
# As published: no bias by class is fitted on held-out images.
calibration = dict(class_bias=False)
