_base_ = "inaturalist2018.py"
# The folders are numbered, and cues need words: one species on each line, in the labels' order.
data_source = dict(classes="species.txt")
train_dataloader = dict(
    dataset=dict(
        pipeline=[
            dict(type="LoadRandomCrop", size=224),
            dict(type="ExpandLabelsVLM", top_k=5),
            dict(type="ExpandLabelsLLM"),
        ]
    )
)
