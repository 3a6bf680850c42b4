# The paper gives no beta. This is the one that ResLT's authors use on ImageNet-LT.
_base_ = "resnet152_la_placeslt.py"
model = dict(head=dict(_delete_=True, type="ResLTHead", beta=0.99))
