_base_ = "placeslt.py"
train_dataloader = dict(
    dataset=dict(
        pipeline=[
            dict(type="LoadRandomCrop", size=224),
            dict(type="ExpandLabelsVLM", top_k=5),
            dict(type="ExpandLabelsLLM"),
        ]
    )
)
