"""The one form in which images reach a model, whether cached or streamed."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import default_collate

from mmpretrain_ipe.errors import UserError

#: ``inputs`` (N, 3, H, W) as the pipeline left them, ``labels`` (N,), ``index`` (N,), and cues.
Batch = dict[str, Tensor]
CUE_PREFIX = "cue_"


def collate(samples: Sequence[Mapping[str, Any]]) -> Batch:
    """Stack pipeline results, either our plain ones or those of MMPretrain's ``PackInputs``."""
    rows = [unpack(sample) for sample in samples]
    if len({row["img"].shape for row in rows}) > 1:
        raise UserError(
            "the pipeline gives images of different sizes. Resize them, for example with "
            "dict(type='LoadImage', size=224)."
        )
    batch = {
        "inputs": _stack([row["img"] for row in rows]).permute(0, 3, 1, 2),
        "labels": torch.tensor([int(row["gt_label"]) for row in rows]),
        "index": torch.tensor([row["sample_idx"] for row in rows]),
    }
    for cue in rows[0].get("cues", ()):
        batch[CUE_PREFIX + cue] = _stack([row["cues"][cue] for row in rows])
    return batch


def _stack(arrays: Sequence[np.ndarray]) -> Tensor:
    # In a worker, this stacks straight into shared memory, which saves a copy of the batch.
    return default_collate([np.require(array, None, ["C", "W"]) for array in arrays])


def unpack(sample: Mapping[str, Any]) -> Mapping[str, Any]:
    """Undo ``PackInputs``, if a pipeline ended with it."""
    if "data_samples" not in sample:
        return sample
    fields = sample["data_samples"]
    return {
        "img": sample["inputs"].permute(1, 2, 0).numpy(),
        "gt_label": fields.gt_label,
        "sample_idx": fields.sample_idx,
        "cues": fields.get("cues", {}),
    }


def stock_images(data: Mapping[str, Any]) -> Tensor:
    """The images ``(N, 3, H, W)`` of a batch that MMEngine collated, packed or not."""
    key = "inputs" if "inputs" in data else "img"
    images = data[key] if isinstance(data[key], Tensor) else default_collate(data[key])
    return images if key == "inputs" else images.permute(0, 3, 1, 2)
