# CUE with logit adjustment. The paper calls this "from scratch", but starts from ImageNet weights.
_base_ = [
    "../_base_/models/resnet152_cue.py",
    "../_base_/datasets/placeslt_cue.py",
    "../_base_/schedules/cosine_90e.py",
    "../_base_/default_runtime.py",
]
train_cfg = dict(max_epochs=30)
