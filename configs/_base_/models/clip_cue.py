# LIFT's model: frozen CLIP ViT-B/16, and a logit-adjusted cosine classifier that starts from text.
_base_ = "cue.py"
model = dict(
    backbone=dict(
        type="CLIPViT", model="ViT-B-16-quickgelu", img_size=224, peft=dict(type="AdaptFormer")
    ),
    head=dict(type="ExpertHead", taus=(1.0,), scale=25.0),
)
