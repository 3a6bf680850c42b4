# Class folders in root are used if there are any; otherwise the official archive is downloaded.
data_source = dict(type="CIFAR100Source", root="data/cifar100", imbalance=100, seed=0)

data_preprocessor = dict(
    mean=[129.3, 124.1, 112.4],
    std=[68.2, 65.4, 70.4],
    augments=[
        dict(type="BatchCrop", padding=4),
        dict(type="BatchFlip"),
        dict(type="BatchRotate", degrees=15),
    ],
    mixing=dict(type="BatchMix", alpha=0.4),
)

_pipeline = [dict(type="LoadImage", size=32)]
train_dataloader = dict(
    batch_size=128,
    num_workers=4,
    dataset=dict(type="LongTailDataset", split="train", pipeline=_pipeline),
)
val_dataloader = dict(
    batch_size=250,
    num_workers=4,
    dataset=dict(type="LongTailDataset", split="val", pipeline=_pipeline),
)
test_dataloader = dict(
    batch_size=250,
    num_workers=4,
    cache=False,
    dataset=dict(type="LongTailDataset", split="test", pipeline=_pipeline),
)
val_evaluator = dict(type="ReverseLTEvaluator")
test_evaluator = dict(type="ReverseLTEvaluator")
del _pipeline
