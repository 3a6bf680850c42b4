# The best recipe, taught by CLIP: its top classes and its embeddings, from one cached pass.
_base_ = "resnet32_cifar100lt_best.py"
model = dict(
    head=dict(distillation=0.1),
    cue_losses=dict(
        vlm=dict(type="BinaryLogitAdjustedLoss", loss_weight=0.5),
        embedding=dict(type="FeatureDistillationLoss", embed_dims=512, loss_weight=5.0),
    ),
)
train_dataloader = dict(
    dataset=dict(
        pipeline=[
            dict(type="LoadImage", size=32),
            dict(type="ExpandLabelsVLM", top_k=5, embedding=True),
        ]
    )
)
optim_wrapper = dict(optimizer=dict(muon_weight_decay=0.05))
param_scheduler = dict(warmup=5 / 600)
train_cfg = dict(max_epochs=600)
