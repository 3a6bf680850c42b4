# IPE with CUE on CLIP: three steerable experts classify its one feature.
_base_ = "../cue/clip_adaptformer_cifar100lt.py"
model = dict(head=dict(type="HyperExpertHead", taus=(0.0, 1.0, 2.0)))
