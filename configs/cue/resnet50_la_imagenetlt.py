# CUE from scratch, with logit adjustment.
_base_ = [
    "../_base_/models/resnet50_cue.py",
    "../_base_/datasets/imagenetlt_cue.py",
    "../_base_/schedules/cosine_90e.py",
    "../_base_/default_runtime.py",
]
train_dataloader = dict(batch_size=256)
auto_scale_lr = dict(base_batch_size=256)
