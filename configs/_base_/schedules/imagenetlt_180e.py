_base_ = "sgd_200e.py"
optim_wrapper = dict(optimizer=dict(lr=0.025))
param_scheduler = dict(warmup=0.0, decay="cosine")
train_cfg = dict(max_epochs=180)
auto_scale_lr = dict(base_batch_size=64)
