# CLIP ViT-B/16 with AdaptFormer, and a head that starts from the class names. Meant for a GPU.
_base_ = "own_data.py"
model = dict(
    backbone=dict(_delete_=True, type="CLIPViT", peft=dict(type="AdaptFormer", rank=4)),
    head=dict(type="HyperExpertHead", scale=25.0),
    frozen=False,
)
data_preprocessor = dict(
    mean=[122.77, 116.75, 104.09],
    std=[68.50, 66.63, 70.32],
    augments=[dict(type="BatchCrop", padding=16), dict(type="BatchFlip")],
)

_dataset = dict(pipeline=[dict(type="LoadImage", size=224, whole=True)])
train_dataloader = dict(batch_size=32, sampler=dict(at_least=640), dataset=_dataset)
val_dataloader = dict(dataset=_dataset)
test_dataloader = dict(dataset=_dataset)
del _dataset

optim_wrapper = dict(optimizer=dict(lr=0.005))
param_scheduler = dict(decay="cosine")
train_cfg = dict(max_epochs=10)
auto_scale_lr = dict(base_batch_size=32)
default_hooks = dict(checkpoint=dict(interval=1, save_last=True))
