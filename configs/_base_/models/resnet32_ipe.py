model = dict(
    type="IPEClassifier",
    backbone=dict(type="ExpertResNetCIFAR", depth=32, num_experts=3),
    head=dict(type="HyperExpertHead"),
)
