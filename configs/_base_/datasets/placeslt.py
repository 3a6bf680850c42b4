# root holds Places365-Standard's data_256/ and val_256/, and the three published lists.
_base_ = "imagenetlt.py"
data_source = dict(
    root="data/places365",
    train="Places_LT_train.txt",
    val="Places_LT_val.txt",
    test="Places_LT_test.txt",
)
train_dataloader = dict(batch_size=128)
