# CUE's two terms. A cue whose loss_weight is 0 is not built.
model = dict(
    type="IPEClassifier",
    cue_losses=dict(
        vlm=dict(type="BinaryLogitAdjustedLoss", loss_weight=0.5),
        llm=dict(type="BinaryLogitAdjustedLoss", loss_weight=0.5),
    ),
)
