# LIFT's model: frozen CLIP ViT-B/16, and a logit-adjusted cosine classifier that starts from text.
_base_ = "cue.py"
model = dict(
    backbone=dict(type="CLIPViT", peft=dict(type="AdaptFormer"), img_size=224),
    head=dict(type="ExpertHead", taus=(1.0,), scale=25.0),
)
