model = dict(
    type="IPEClassifier",
    backbone=dict(type="DINOv2", arch="small", img_size=168, pretrained=True),
    head=dict(type="WhitenedExpertHead"),
    frozen=True,
    predict_precision="auto",
)
