# The paper's schedule for ImageNet-LT.
_base_ = [
    "../_base_/models/resnext50_ipe.py",
    "../_base_/datasets/imagenetlt.py",
    "../_base_/schedules/imagenetlt_180e.py",
    "../_base_/default_runtime.py",
]
model = dict(head=dict(tchebycheff=0.3))
data_preprocessor = dict(
    augments=[dict(type="BatchFlip"), dict(type="BatchColorJitter")],
    mixing=dict(type="BatchMix", alpha=0.3),
)
