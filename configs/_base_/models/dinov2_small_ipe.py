model = dict(
    type="IPEClassifier",
    # arch may be any name of timm's. img_size=None is 154 px here, or else the published size.
    backbone=dict(type="TimmFeatures", arch="small", img_size=None, pretrained=True),
    head=dict(type="WhitenedExpertHead"),
    frozen=True,
    predict_precision="auto",
)
