model = dict(
    type="IPEClassifier",
    backbone=dict(type="ExpertResNet", resnet=dict(type="ResNet", depth=50), num_experts=3),
    head=dict(type="HyperExpertHead"),
)
