# root holds train_val2018/ and the two published lists. The validation list is the test set, so
# nothing is held out for calibration.
_base_ = "imagenetlt.py"
data_source = dict(
    root="data/inaturalist2018",
    train="iNaturalist18_train.txt",
    val=None,
    test="iNaturalist18_val.txt",
)
train_dataloader = dict(batch_size=512)
# Three test images a class allow no steeper scenarios.
val_evaluator = dict(ratios=(3, 2))
test_evaluator = dict(ratios=(3, 2))
