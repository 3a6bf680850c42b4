"""The yardstick: the same network through MMPretrain's own runner and per-sample pipeline."""

from typing import Any

from mmengine.config import Config
from mmengine.runner import Runner
from mmpretrain.datasets import BaseDataset

from mmpretrain_ipe.engine.runner import IPERunner


class _InMemory(BaseDataset):
    """Decoded images, held as MMPretrain's own CIFAR dataset holds them."""

    def __init__(self, samples: list[dict[str, Any]], pipeline: list[dict[str, Any]]) -> None:
        self._samples = samples
        super().__init__(ann_file="", pipeline=pipeline)

    def load_data_list(self) -> list[dict[str, Any]]:
        return self._samples


def stock_runner(ours: IPERunner, work_dir: str) -> Runner:
    """Rebuild a run with crop, flip, rotation, mixup and SGD: in fp32, with four workers."""
    config, model, dataset = ours.cfg, ours.classifier, ours.train_dataloader.dataset
    samples = [{key: sample[key] for key in ("img", "gt_label")} for sample in dataset]
    pipeline: list[dict[str, Any]] = [
        dict(type="RandomCrop", crop_size=model.input_size[0], padding=4),
        dict(type="RandomFlip", prob=0.5),
        dict(
            type="Rotate", magnitude_level=10, magnitude_std="inf", magnitude_range=(0, 15), prob=1
        ),
        dict(type="PackInputs"),
    ]
    head = dict(
        config.model.head,
        in_channels=model.head.weight.shape[-1],
        class_counts=model.class_counts.tolist(),
    )
    stock = dict(
        default_scope="mmpretrain",
        work_dir=work_dir,
        model=dict(
            type="ImageClassifier",
            backbone=config.model.backbone,
            head=head,
            train_cfg=dict(augments=dict(type="Mixup", alpha=0.4)),
        ),
        data_preprocessor=dict(
            num_classes=len(model.classes),
            mean=config.data_preprocessor.mean,
            std=config.data_preprocessor.std,
            to_rgb=True,
        ),
        optim_wrapper=dict(
            optimizer=dict(type="SGD", lr=0.1, momentum=0.9, nesterov=True, weight_decay=5e-4)
        ),
        train_cfg=dict(by_epoch=True, max_epochs=ours.max_epochs),
        default_hooks=dict(logger=dict(type="LoggerHook", interval=100), checkpoint=None),
        env_cfg=dict(cudnn_benchmark=True, mp_cfg=dict(opencv_num_threads=0)),
        log_level="ERROR",
    )
    loader = dict(
        dataset=_InMemory(samples, pipeline),
        batch_size=ours.train_dataloader.batch_size,
        drop_last=True,
        num_workers=4,
        persistent_workers=True,
        pin_memory=True,
        sampler=dict(type="DefaultSampler", shuffle=True),
        collate_fn=dict(type="default_collate"),
    )
    return Runner(**Config(stock), train_dataloader=loader)
