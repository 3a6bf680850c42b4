# Adds CUE's labels: the classes that CLIP sees in an image, and each class's neighbours.
_base_ = "own_data.py"
model = dict(
    head=dict(train_weight=True),
    cue_losses=dict(
        vlm=dict(type="BinaryLogitAdjustedLoss", loss_weight=0.5),
        llm=dict(type="BinaryLogitAdjustedLoss", loss_weight=0.5),
    ),
)
train_cfg = dict(max_epochs=3)
train_dataloader = dict(
    dataset=dict(
        pipeline=[
            dict(type="LoadImage", whole=True),
            dict(type="ExpandLabelsVLM", top_k=5),
            dict(type="ExpandLabelsLLM"),
        ]
    )
)
