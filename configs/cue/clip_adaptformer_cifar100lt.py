# CUE on CLIP. Images are cached and augmented at 32 px, and the backbone enlarges them.
_base_ = [
    "../_base_/models/clip_cue.py",
    "../_base_/datasets/cifar100lt.py",
    "../_base_/schedules/peft_10e.py",
    "../_base_/default_runtime.py",
]
data_preprocessor = dict(
    mean=[122.77, 116.75, 104.09],
    std=[68.50, 66.63, 70.32],
    augments=[dict(type="BatchCrop", padding=4), dict(type="BatchFlip")],
    mixing=None,
)
train_dataloader = dict(
    dataset=dict(
        pipeline=[
            dict(type="LoadImage", size=32),
            dict(type="ExpandLabelsVLM", top_k=5),
            dict(type="ExpandLabelsLLM"),
        ]
    )
)
