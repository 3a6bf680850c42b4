# Also trains the top two thirds of the backbone. It starts from the frozen model, and keeps that
# one if the held-out images find it better.
_base_ = "own_data.py"
model = dict(
    frozen=False,
    # The sampler leaves the square root of the class prior, so the loss corrects for that much.
    head=dict(train_weight=True, taus=(1.0,), loss=dict(type="LogitAdjustedLoss", tau=0.5)),
)
data_source = dict(val_share=0.15)
data_preprocessor = dict(
    augments=[dict(type="BatchFlip", vertical=True), dict(type="BatchBrightness")]
)
train_dataloader = dict(batch_size=16, sampler=dict(type="SquareRootSampler", at_least=640))
optim_wrapper = dict(
    optimizer=dict(_delete_=True, type="AdamW", lr=1e-3, weight_decay=0.05, fused=True),
    paramwise_cfg=dict(custom_keys={"backbone": dict(lr_mult=0.03)}),
    clip_grad=dict(max_norm=1.0),
)
param_scheduler = dict(warmup=0.2, decay="cosine")
train_cfg = dict(max_epochs=4)
auto_scale_lr = dict(base_batch_size=16)
default_hooks = dict(
    probe=dict(type="FineTuningHook"),
    logger=dict(interval=20),
    checkpoint=dict(interval=1, save_last=True),
)
