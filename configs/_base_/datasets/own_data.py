# --data sets the root.
data_source = dict(type="FileSource", root=None, test_share=0.15, seed=0)

# Without augments, a frozen backbone sees each image once.
data_preprocessor = dict(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], augments=[])

_pipeline = [dict(type="LoadImage", size=168)]
train_dataloader = dict(
    batch_size=128,
    num_workers=4,
    sampler=dict(type="RepeatingSampler", at_least=12800),
    dataset=dict(type="LongTailDataset", split="train", pipeline=_pipeline),
)
val_dataloader = dict(
    batch_size=32,
    num_workers=4,
    cache=False,
    dataset=dict(type="LongTailDataset", split="val", pipeline=_pipeline),
)
test_dataloader = dict(
    batch_size=32,
    num_workers=4,
    cache=False,
    dataset=dict(type="LongTailDataset", split="test", pipeline=_pipeline),
)
val_evaluator = dict(type="ReverseLTEvaluator", brief=True)
test_evaluator = dict(type="ReverseLTEvaluator", brief=True)
del _pipeline
