# Fine-tuning: the shared stages learn at a tenth of the experts' rate.
_base_ = "sgd_200e.py"
optim_wrapper = dict(
    optimizer=dict(lr=0.01, weight_decay=4e-4),
    paramwise_cfg=dict(custom_keys={"backbone.trunk": dict(lr_mult=0.1)}),
)
param_scheduler = dict(warmup=0.0, milestones=(1 / 3, 2 / 3))
train_cfg = dict(max_epochs=30)
