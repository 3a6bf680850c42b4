"""The reader's network: a pretrained encoder, a low-rank adapter, and small output layers."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file, save
from torch import Tensor, nn
from torch.nn import functional

from mmpretrain_ipe.errors import UserError
from mmpretrain_ipe.fileio.outputs import writing
from mmpretrain_ipe.preference.language.encoder import load_encoder
from mmpretrain_ipe.preference.language.examples import INTENTS, LEVELS, ROLES, SIDES, TAGS
from mmpretrain_ipe.preference.language.stored import Card, read_card

_PAPER_WIDTHS = (512, 256, 128)
_SMALLEST_WEIGHT = 0.01
# How wanting more of one side (row) counts for each side (column) when training starts.
_FIRST_VOTES = ((1.0, 0.0, -0.5), (0.0, 1.0, 0.0), (-0.5, 0.0, 1.0))


class Output(NamedTuple):
    """What the network makes of B sentences of T tokens.

    Attributes:
        intent: Logits over ``INTENTS``, shape ``(B, 7)``.
        level: Logits over ``LEVELS``, shape ``(B, 5)``.
        log_vectors: The log preference, if each of ``SIDES`` is the intent, shape ``(B, 3, 3)``.
        roles: Logits over ``ROLES``, shape ``(B, T, 5)``.
        tags: Logits over ``TAGS``, shape ``(B, T, 3)``.
        tag_levels: Logits over ``LEVELS``, shape ``(B, T, 5)``.
    """

    intent: Tensor
    level: Tensor
    log_vectors: Tensor
    roles: Tensor
    tags: Tensor
    tag_levels: Tensor


class Heads(nn.Module):
    """The output layers over the encoder's token states.

    Over a frozen encoder, the paper's MLP gives the vector directly. Over an adapted one, the
    vector lies between the targets of the intent's five levels.
    """

    log_targets: Tensor

    def __init__(self, width: int, card: Card) -> None:
        super().__init__()
        self.frozen = not card.rank
        self.token = nn.Linear(width, len(ROLES) + len(TAGS) + len(LEVELS))
        self.votes = nn.Parameter(torch.tensor(_FIRST_VOTES))
        self.body = nn.Sequential()
        for hidden in _PAPER_WIDTHS if self.frozen else ():
            self.body.extend([nn.Linear(width, hidden), nn.ReLU()])
            width = hidden
        self.intent = nn.Linear(width, len(INTENTS))
        self.strength = nn.Linear(width, len(SIDES) if self.frozen else len(LEVELS))
        targets = torch.tensor([[card.targets[f"{side}{n}"] for n in LEVELS] for side in SIDES])
        self.register_buffer("log_targets", targets.clamp(_SMALLEST_WEIGHT).log(), persistent=False)

    def forward(self, states: Tensor, mask: Tensor) -> Output:
        """Read token states ``(B, T, D)``, of which ``mask`` ``(B, T)`` marks the real ones."""
        pooled = (mask[:, None].float() @ states)[:, 0] / mask.sum(1, keepdim=True)
        hidden = self.body(functional.normalize(pooled, dim=1)) if self.frozen else pooled
        level = self.strength(hidden)
        if self.frozen:
            vectors = level[:, None].expand(-1, len(SIDES), -1)
            level = level.new_zeros(len(level), len(LEVELS))
        else:
            vectors = torch.einsum("bl,slv->bsv", level.softmax(1), self.log_targets)
        roles, tags, tag_levels = self.token(states).split((len(ROLES), len(TAGS), len(LEVELS)), 2)
        intent = self.intent(hidden)
        if not self.frozen:
            votes = _wanted(roles, tags, mask) @ self.votes
            intent = intent + functional.pad(votes, (0, len(INTENTS) - len(SIDES)))
        return Output(intent, level, vectors.log_softmax(2), roles, tags, tag_levels)


def _wanted(roles: Tensor, tags: Tensor, mask: Tensor) -> Tensor:
    """Average "up minus down" over the words that speak of each side, shape ``(B, 3)``.

    "Ignore rare" and "favour common" ask the same and share no word. A linear layer cannot
    express that, so this product of the two factors spares the adapter from having to learn it.
    """
    weights = roles.softmax(2)[..., : len(SIDES)] * mask[..., None]
    leaning = tags[..., TAGS.index("up")] - tags[..., TAGS.index("down")]
    return (weights * leaning[..., None]).sum(1) / (weights.sum(1) + 0.5)


class Adapter(nn.Module):
    """The low-rank change ``up.T @ down`` to one linear layer's weight."""

    def __init__(self, layer: nn.Linear, rank: int) -> None:
        super().__init__()
        self.down = nn.Parameter(torch.randn(rank, layer.in_features) * layer.in_features**-0.5)
        self.up = nn.Parameter(torch.zeros(rank, layer.out_features))

    def forward(self, inputs: Tensor, output: Tensor) -> Tensor:
        """Add this change to the layer's ``output`` for ``inputs``."""
        low = functional.linear(inputs.flatten(0, -2), self.down)
        return torch.addmm(output.flatten(0, -2), low, self.up).view_as(output)


class Network:
    """A reader's encoder with its learned parts, which are all that its file has to hold."""

    def __init__(self, card: Card) -> None:
        self.card = card
        pretrained = load_encoder(card.encoder)
        self.tokenizer = pretrained.tokenizer
        self.encoder = pretrained[0].auto_model.requires_grad_(False)
        self.layers = [
            layer
            for name, layer in self.encoder.named_modules()
            if isinstance(layer, nn.Linear) and "pooler" not in name
        ]
        self.adapters = [Adapter(layer, card.rank) for layer in self.layers if card.rank]
        self.heads = Heads(self.encoder.config.hidden_size, card)
        self.learned = nn.ModuleDict(
            {"adapters": nn.ModuleList(self.adapters), "heads": self.heads}
        )

    def tokenize(self, texts: Sequence[str]) -> dict[str, Tensor]:
        """Give the tokens' ids and mask, ``(B, T)``, and their characters, ``(B, T, 2)``."""
        tokens = self.tokenizer(
            list(texts), padding=True, return_offsets_mapping=True, verbose=False
        )
        names = ("input_ids", "attention_mask", "offset_mapping")
        return {name: torch.tensor(tokens[name]) for name in names}

    def encode(self, tokens: dict[str, Tensor]) -> Tensor:
        """Give the encoder's state for each token, shape ``(B, T, D)``."""
        output = self.encoder(
            input_ids=tokens["input_ids"], attention_mask=tokens["attention_mask"]
        )
        return output.last_hidden_state.float()

    def attach_adapters(self) -> None:
        """Run the adapters beside the encoder's layers, so that they can be trained."""

        def adapt(adapter: Adapter, _: nn.Module, inputs: Any, output: Tensor) -> Tensor:
            return adapter(inputs[0], output)

        for layer, adapter in zip(self.layers, self.adapters, strict=False):
            layer.register_forward_hook(partial(adapt, adapter))

    def packed(self) -> dict[str, Tensor]:
        """The learned parts, with each row of an adapter as 8-bit integers and a scale."""
        tensors = {}
        for name, value in self.learned.cpu().state_dict().items():
            if name.startswith("adapters."):
                scale = value.abs().amax(1, keepdim=True).clamp(1e-12) / 127
                tensors[f"{name}.scale"], value = scale, (value / scale).round().to(torch.int8)
            tensors[name] = value
        return tensors


def build_network(card: Card, packed: dict[str, Tensor]) -> Network:
    """Build a network for reading, with its adapters merged into the encoder's weights."""
    with torch.random.fork_rng(devices=[]):
        network = Network(card)
    network.learned.requires_grad_(False).load_state_dict(
        {
            name: value * packed.get(f"{name}.scale", 1)
            for name, value in packed.items()
            if not name.endswith(".scale")
        }
    )
    for layer, adapter in zip(network.layers, network.adapters, strict=False):
        layer.weight.addmm_(adapter.up.T, adapter.down)
    return network


def save_network(card: Card, packed: dict[str, Tensor], path: Path) -> None:
    """Write a reader's file."""
    with writing(path) as partial_path:
        partial_path.write_bytes(save(packed, metadata=card.metadata()))


def load_network(path: Path) -> Network:
    """Load a reader's file for reading."""
    card = read_card(path)
    try:
        return build_network(card, load_file(path))
    except RuntimeError as error:
        raise UserError(
            f"the weights in {path} do not fit the encoder {card.encoder}. Train the reader again."
        ) from error
