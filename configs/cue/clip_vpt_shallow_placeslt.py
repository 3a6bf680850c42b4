_base_ = "clip_adaptformer_placeslt.py"
model = dict(backbone=dict(peft=dict(type="VPTShallow")))
