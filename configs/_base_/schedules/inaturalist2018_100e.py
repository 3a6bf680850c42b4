_base_ = "sgd_200e.py"
optim_wrapper = dict(optimizer=dict(lr=0.2, weight_decay=2e-4))
param_scheduler = dict(warmup=0.05, decay="cosine")
train_cfg = dict(max_epochs=100)
auto_scale_lr = dict(base_batch_size=512)
