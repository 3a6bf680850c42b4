_base_ = "sgd_200e.py"
optim_wrapper = dict(
    optimizer=dict(
        _delete_=True,
        type="MuonSGD",
        lr=0.1,
        weight_decay=5e-4,
        muon_lr=0.05,
        muon_weight_decay=0.1,
    ),
    # Under Muon the loss falls within a few steps, and the full rate does not diverge.
    paramwise_cfg=dict(custom_keys={"head.hypernetwork": dict(lr_mult=1.0)}),
)
param_scheduler = dict(warmup=0.1, decay="linear")
train_cfg = dict(max_epochs=50)
