# The whole system on scikit-learn's bundled digits, made long-tailed. No images are downloaded.
_base_ = [
    "../_base_/models/resnet32_ipe.py",
    "../_base_/datasets/digitslt.py",
    "../_base_/schedules/muon_50e.py",
    "../_base_/default_runtime.py",
]
model = dict(backbone=dict(depth=20))
train_cfg = dict(max_epochs=20)
auto_scale_lr = dict(base_batch_size=32)
default_hooks = dict(checkpoint=dict(interval=5))
custom_hooks = [
    dict(
        type="PreferenceTableHook",
        preferences=[
            "Only the common digits matter to us.",
            "Treat every digit the same.",
            "Never miss the rare ones.",
        ],
    )
]
