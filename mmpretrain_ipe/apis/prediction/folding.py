"""Making a trained network faster without changing what it computes."""

from itertools import pairwise

from torch import nn
from torch.nn.utils import fuse_conv_bn_eval


def fold_batch_norms(network: nn.Module) -> None:
    """Fold each batch norm into the convolution before it, in place and for evaluation only.

    Only a plain ``Sequential`` is certain to run its layers in the order in which it lists them.
    """
    for layers in [module for module in network.modules() if type(module) is nn.Sequential]:
        for index, (conv, norm) in enumerate(pairwise(list(layers))):
            if (
                type(conv) is nn.Conv2d
                and type(norm) is nn.BatchNorm2d
                and norm.track_running_stats
            ):
                layers[index], layers[index + 1] = fuse_conv_bn_eval(conv, norm), nn.Identity()
