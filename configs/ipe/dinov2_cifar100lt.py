# A frozen DINOv2-base. Its pretraining differs from CLIP's, and ResNet-32 has none, so its scores
# do not compare methods with theirs.
_base_ = [
    "../_base_/models/dinov2_small_ipe.py",
    "../_base_/datasets/cifar100lt.py",
    "../_base_/schedules/own_data.py",
    "../_base_/default_runtime.py",
]
model = dict(backbone=dict(arch="base", img_size=224))
data_preprocessor = dict(_delete_=True, augments=[])

_dataset = dict(pipeline=[dict(type="LoadImage")])
train_dataloader = dict(dataset=_dataset)
val_dataloader = dict(cache=False, dataset=_dataset)
test_dataloader = dict(dataset=_dataset)
del _dataset

feature_cache = True
default_hooks = dict(probe=dict(type="ProbeHook"), checkpoint=dict(interval=-1, save_last=False))
