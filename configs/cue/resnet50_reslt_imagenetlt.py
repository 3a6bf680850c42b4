_base_ = "resnet50_la_imagenetlt.py"
model = dict(head=dict(_delete_=True, type="ResLTHead", beta=0.99))
