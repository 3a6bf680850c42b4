_base_ = "clip_adaptformer_imagenetlt.py"
model = dict(backbone=dict(peft=dict(type="LoRA")))
