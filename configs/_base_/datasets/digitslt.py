_base_ = "cifar100lt.py"
data_source = dict(_delete_=True, type="DigitsSource", root=None, imbalance=50, seed=0)
data_preprocessor = dict(
    mean=[78.0, 78.0, 78.0], std=[96.0, 96.0, 96.0], augments=[], mixing=dict(alpha=0.4)
)

_pipeline = [dict(type="LoadImage", size=8)]
train_dataloader = dict(batch_size=32, num_workers=0, dataset=dict(pipeline=_pipeline))
val_dataloader = dict(num_workers=0, dataset=dict(pipeline=_pipeline))
test_dataloader = dict(num_workers=0, dataset=dict(pipeline=_pipeline))
del _pipeline
