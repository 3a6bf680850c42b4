# Balanced Softmax, also known as logit adjustment.
_base_ = "softmax.py"
model = dict(head=dict(taus=(1.0,)))
