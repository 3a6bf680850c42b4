# root holds ImageNet's train/ and val/, and the three published lists.
data_source = dict(
    type="SplitListSource",
    root="data/imagenet",
    train="ImageNet_LT_train.txt",
    val="ImageNet_LT_val.txt",
    test="ImageNet_LT_test.txt",
)

data_preprocessor = dict(
    mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], augments=[dict(type="BatchFlip")]
)

_pipeline = [dict(type="LoadImage", size=224, crop_ratio=0.875)]
train_dataloader = dict(
    batch_size=64,
    num_workers=12,
    dataset=dict(
        type="LongTailDataset", split="train", pipeline=[dict(type="LoadRandomCrop", size=224)]
    ),
)
val_dataloader = dict(
    batch_size=64,
    num_workers=12,
    cache=False,
    dataset=dict(type="LongTailDataset", split="val", pipeline=_pipeline),
)
test_dataloader = dict(
    batch_size=64,
    num_workers=12,
    cache=False,
    dataset=dict(type="LongTailDataset", split="test", pipeline=_pipeline),
)
val_evaluator = dict(type="ReverseLTEvaluator")
test_evaluator = dict(type="ReverseLTEvaluator")
del _pipeline
