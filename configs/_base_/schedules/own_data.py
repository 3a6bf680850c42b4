_base_ = "sgd_200e.py"
param_scheduler = dict(warmup=0.05, decay="linear")
train_cfg = dict(max_epochs=1)
