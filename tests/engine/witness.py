"""A hook that watches each process of a run. A test names this file in ``custom_imports``."""

import json
import time
from datetime import timedelta
from pathlib import Path

import open_clip
import torch
from mmengine.dist import barrier, get_rank
from mmengine.hooks import Hook
from mmpretrain.registry import HOOKS
from torch.distributed.distributed_c10d import _set_pg_timeout

from mmpretrain_ipe.engine import runner as runner_module


@HOOKS.register_module()
class Witness(Hook):
    """Notes in ``rank_N.json`` what its process saw, and makes calibration outlast the timeout."""

    def __init__(self):
        self.seen = dict(epochs=[], calibrations=0)

    def before_train_epoch(self, runner):
        self.seen["epochs"].append([])

    def before_train_iter(self, runner, batch_idx, data_batch):
        self.seen["epochs"][-1] += data_batch["index"].tolist()

    def after_train(self, runner):
        gather, calibrate = runner_module.gather, runner_module.calibrate

        def gather_and_lose_patience(batches):
            joined = gather(batches)
            barrier()
            _set_pg_timeout(timedelta(seconds=0.5))
            return joined

        def calibrate_slowly(*arguments, **options):
            self.seen["calibrations"] += 1
            time.sleep(1)
            calibrate(*arguments, **options)

        runner_module.gather, runner_module.calibrate = gather_and_lose_patience, calibrate_slowly

    def before_test(self, runner):
        _set_pg_timeout(timedelta(minutes=5))
        model = runner.classifier
        self.seen |= dict(
            clip_images=sum(CLIP_BATCHES),
            counts=model.class_counts.tolist(),
            temperature=runner.steerer.fitted.calibration.temperature,
        )
        Path(runner.work_dir, f"rank_{get_rank()}.json").write_text(json.dumps(self.seen))
        torch.save(model.state_dict(), Path(runner.work_dir, f"rank_{get_rank()}.pt"))


CLIP_BATCHES = []
_encode_image = open_clip.CLIP.encode_image


def _count_images(model, images, *arguments, **options):
    CLIP_BATCHES.append(len(images))
    return _encode_image(model, images, *arguments, **options)


open_clip.CLIP.encode_image = _count_images
