"""The network that turns a preference vector into the experts' parameters."""

import torch
from torch import Tensor, nn

from mmpretrain_ipe.preference.prior import centred_log


class Hypernetwork(nn.Module):
    """An MLP on mean-centred log r, with a residual's core and a class bias as outputs.

    Both outputs start at zero. log q is linear in the input, so the bias also has a linear path.
    """

    def __init__(self, num_experts: int, num_classes: int, rank: int, width: int = 128) -> None:
        super().__init__()
        self.num_experts, self.rank = num_experts, rank
        self.mlp = nn.Sequential(
            *(layer for n in (3, width, width) for layer in (nn.Linear(n, width), nn.ReLU()))
        )
        self.to_core = nn.Linear(width, num_experts * rank * rank, bias=False)
        self.to_bias = nn.Linear(width + 3, num_experts * num_classes, bias=False)
        self.silence()

    def silence(self) -> None:
        """Set both outputs to zero, so that the experts are their base classifiers."""
        nn.init.zeros_(self.to_core.weight)
        nn.init.zeros_(self.to_bias.weight)

    def forward(self, vector: Tensor) -> tuple[Tensor, Tensor]:
        """Map r ``(3,)`` to the cores ``(E, rank, rank)`` and the biases ``(E, 1, C)``."""
        logs = centred_log(vector)
        hidden = self.mlp(logs)
        core = self.to_core(hidden).view(self.num_experts, self.rank, self.rank)
        return core, self.to_bias(torch.cat([hidden, logs])).view(self.num_experts, 1, -1)
