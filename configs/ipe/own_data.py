# Your own images: python tools/train.py configs/ipe/own_data.py --data photos/
# A frozen DINOv2-small turns each image into a feature once, and the head trains on those.
_base_ = [
    "../_base_/models/dinov2_small_ipe.py",
    "../_base_/datasets/own_data.py",
    "../_base_/schedules/own_data.py",
    "../_base_/default_runtime.py",
]
feature_cache = True
default_hooks = dict(
    probe=dict(type="ProbeHook"),
    # The head trains in seconds, so there is nothing worth resuming.
    checkpoint=dict(interval=-1, save_last=False),
)
