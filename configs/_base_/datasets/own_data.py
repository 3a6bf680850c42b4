# --data sets the root.
data_source = dict(type="FileSource", root=None, test_share=0.15, seed=0)

# The backbone sets the size and the normalisation. Without augments, a frozen one sees each image
# once.
data_preprocessor = dict(augments=[])

_pipeline = [dict(type="LoadImage", whole=True)]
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
