# The IPE paper has no Places-LT. This is SADE's schedule.
_base_ = [
    "../_base_/models/resnet152_ipe.py",
    "../_base_/datasets/placeslt.py",
    "../_base_/schedules/placeslt_30e.py",
    "../_base_/default_runtime.py",
]
data_preprocessor = dict(augments=[dict(type="BatchFlip"), dict(type="BatchColorJitter")])
