# The paper's schedule for iNaturalist 2018.
_base_ = [
    "../_base_/models/resnet50_ipe.py",
    "../_base_/datasets/inaturalist2018.py",
    "../_base_/schedules/inaturalist2018_100e.py",
    "../_base_/default_runtime.py",
]
model = dict(head=dict(tchebycheff=0.3))
data_preprocessor = dict(mixing=dict(type="BatchMix", alpha=0.2))
