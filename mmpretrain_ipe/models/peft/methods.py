"""The fine-tuning methods. Each adds its trainable parts to a stack of frozen blocks."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import torch
from mmpretrain.models.peft.lora import LoRALinear
from mmpretrain.registry import MODELS
from torch import Tensor, nn

from mmpretrain_ipe.cues.settings import check_count
from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.models.peft.block import Block


def default_rank(num_classes: int) -> int:
    """Return LIFT's rank, which keeps the added weights about as many as the classifier's."""
    return 2 ** max(0, math.floor(math.log2(num_classes / 24)))


@dataclass
class Method(ABC):
    """A way to fine-tune. Its fields are its settings in a config."""

    @abstractmethod
    def attach(self, blocks: Sequence[Block], num_classes: int | None) -> None:
        """Add trainable parameters to the blocks."""


def build_method(config: Mapping[str, Any]) -> Method:
    """Build a registered :class:`Method` and nothing else: configs also come from checkpoints."""
    methods = {name: kind for name, kind in MODELS.module_dict.items() if Method in _bases(kind)}
    settings = dict(config) if isinstance(config, Mapping) else {}
    name = str(settings.pop("type", None))
    if name not in methods:
        raise UserError(
            f"peft must be None or dict(type=...) with one of {', '.join(methods)}, not {config!r}."
        )
    known = [field.name for field in fields(methods[name])]
    if unknown := settings.keys() - known:
        raise UserError(f"{name} has no setting {min(unknown)!r}. It takes: {', '.join(known)}.")
    return methods[name](**settings)


@dataclass
class _LowRank(Method):
    rank: int | None = None

    def attach(self, blocks: Sequence[Block], num_classes: int | None) -> None:
        if self.rank is not None:
            rank = check_count("rank", self.rank)
        elif num_classes is not None:
            rank = default_rank(num_classes)
        else:
            raise UserError(f"{type(self).__name__} needs a `rank`, or CLIPViT's `num_classes`.")
        for block in blocks:
            self.adapt(block, rank)

    @abstractmethod
    def adapt(self, block: Block, rank: int) -> None:
        """Add parameters that leave the block's output as it is until they are trained."""


@MODELS.register_module()
class LoRA(_LowRank):
    """Low-rank updates of the query and value projections (Hu et al., 2022)."""

    def adapt(self, block: Block, rank: int) -> None:
        block.query = LoRALinear(block.query, rank=rank)
        block.value = LoRALinear(block.value, rank=rank)


@MODELS.register_module()
class Adapter(_LowRank):
    """A residual bottleneck of width ``rank`` after each MLP (Houlsby et al., 2019)."""

    def adapt(self, block: Block, rank: int) -> None:
        block.after_mlp = Bottleneck(block.width, rank, scaled=False)


@MODELS.register_module()
class AdaptFormer(_LowRank):
    """A bottleneck of width ``rank`` beside each MLP, with a learned scale (Chen et al., 2022)."""

    def adapt(self, block: Block, rank: int) -> None:
        block.beside_mlp = Bottleneck(block.width, rank, scaled=True)


@MODELS.register_module()
@dataclass
class VPTShallow(Method):
    """Learned tokens that join the image's before the first block (Jia et al., 2022)."""

    tokens: int = 10

    def attach(self, blocks: Sequence[Block], num_classes: int | None) -> None:
        blocks[0].prompts = _prompts(self.tokens, blocks[0].width)
        blocks[0].passes_prompts = True


@MODELS.register_module()
@dataclass
class VPTDeep(Method):
    """Learned tokens of its own for every block (Jia et al., 2022)."""

    tokens: int = 10

    def attach(self, blocks: Sequence[Block], num_classes: int | None) -> None:
        for block in blocks:
            block.prompts = _prompts(self.tokens, block.width)


class Bottleneck(nn.Module):
    """Norm, down, ReLU and up, with an output that starts at zero."""

    def __init__(self, width: int, rank: int, scaled: bool) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.down = nn.Linear(width, rank)
        self.up = nn.Linear(rank, width)
        self.scale = nn.Parameter(torch.ones(1)) if scaled else None
        for parameter in (self.down.bias, self.up.weight, self.up.bias):
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        """Map ``(..., D)`` to ``(..., D)``."""
        update = self.up(self.down(self.norm(x)).relu())
        return update if self.scale is None else update * self.scale.to(update.dtype)


def _prompts(tokens: int, width: int) -> nn.Parameter:
    # VPT starts them like a patch embedding: Xavier's bound, where 3 * 16 * 16 equals the width.
    bound = math.sqrt(3 / width)
    return nn.Parameter(torch.empty(check_count("tokens", tokens), width).uniform_(-bound, bound))


def _bases(kind: object) -> tuple[type, ...]:
    return getattr(kind, "__mro__", ())
