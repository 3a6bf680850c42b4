optim_wrapper = dict(
    constructor="MergedGroupsConstructor",
    optimizer=dict(type="SGD", lr=0.1, momentum=0.9, nesterov=True, weight_decay=5e-4),
    paramwise_cfg=dict(
        custom_keys={
            # Its layers multiply each other and reach all classes at once: at the full rate they
            # can diverge. The output that learns the class prior is linear, and keeps that rate.
            "head.hypernetwork": dict(decay_mult=0.0, lr_mult=0.1),
            "head.hypernetwork.to_bias": dict(decay_mult=0.0),
        }
    ),
)
# In shares of the run: 5 epochs of warm-up, and a tenth of the rate at epochs 160 and 180.
param_scheduler = dict(
    type="WarmupDecayLR", warmup=0.025, decay="step", milestones=(0.8, 0.9), by_epoch=False
)
train_cfg = dict(type="BatchTrainLoop", max_epochs=200, val_interval=None)
val_cfg = dict(type="SteeredValLoop")
test_cfg = dict(type="SteeredTestLoop")
auto_scale_lr = dict(base_batch_size=128)
