"""One pass of the backbone over a loader, which every preference then shares."""

import torch
from mmengine.dist import all_gather_object
from tqdm import tqdm

from mmpretrain_ipe.datasets.batch import Batch
from mmpretrain_ipe.datasets.loaders import Loader
from mmpretrain_ipe.models.classifier import IPEClassifier


def extract(model: IPEClassifier, loader: Loader, flip: bool = False) -> list[Batch]:
    """This process's batches on the CPU, with features in place of the images."""
    # Trying out cuDNN's algorithms pays over many epochs, not over one pass.
    benchmark, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, False
    batches = [
        {
            "inputs": model.encode(batch["inputs"], flip).cpu(),
            "labels": batch["labels"].cpu(),
            "index": batch["index"].cpu(),
        }
        for batch in tqdm(loader, desc="Reading images", unit="batch", delay=3)
    ]
    torch.backends.cudnn.benchmark = benchmark
    return batches


def gather(batches: list[Batch]) -> Batch:
    """Join the batches of all processes in the dataset's order, without the sampler's padding."""
    everyone = [batch for part in all_gather_object(batches) for batch in part]
    index, order = torch.cat([batch["index"] for batch in everyone]).sort(stable=True)
    keep = order[index.diff(prepend=index[:1] - 1) > 0]
    return {key: torch.cat([batch[key] for batch in everyone])[keep] for key in everyone[0]}
