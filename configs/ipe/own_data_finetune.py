# Trains the whole backbone too, for images unlike everyday photos. Meant for a GPU.
_base_ = "own_data.py"
model = dict(frozen=False, head=dict(train_weight=True))
data_preprocessor = dict(augments=[dict(type="BatchCrop", padding=14), dict(type="BatchFlip")])
train_dataloader = dict(batch_size=32, sampler=dict(at_least=640))
optim_wrapper = dict(
    optimizer=dict(_delete_=True, type="AdamW", lr=2e-4, weight_decay=0.05),
    paramwise_cfg=dict(custom_keys={"backbone": dict(lr_mult=0.025)}),
    clip_grad=dict(max_norm=1.0),
)
param_scheduler = dict(warmup=0.1, decay="cosine")
train_cfg = dict(max_epochs=10)
auto_scale_lr = dict(base_batch_size=32)
default_hooks = dict(checkpoint=dict(interval=1, save_last=True))
