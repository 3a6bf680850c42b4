_base_ = "sgd_200e.py"
optim_wrapper = dict(optimizer=dict(nesterov=False))
param_scheduler = dict(warmup=0.0, decay="cosine")
train_cfg = dict(max_epochs=90)
