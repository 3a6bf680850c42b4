# CUE on CLIP, with LIFT's recipe for Places-LT.
_base_ = [
    "../_base_/models/clip_cue.py",
    "../_base_/datasets/placeslt_cue.py",
    "../_base_/schedules/peft_10e.py",
    "../_base_/default_runtime.py",
]
data_preprocessor = dict(mean=[122.77, 116.75, 104.09], std=[68.50, 66.63, 70.32])
train_dataloader = dict(batch_size=128)
