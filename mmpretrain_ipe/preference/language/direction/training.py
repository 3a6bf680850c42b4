"""Training the direction network."""

from collections.abc import Callable, Sequence
from random import Random

import torch
from torch import Tensor
from torch.nn import functional

from mmpretrain_ipe.preference.language.adapters import Adapted
from mmpretrain_ipe.preference.language.direction.augment import draw_epoch
from mmpretrain_ipe.preference.language.direction.network import Heads, Output
from mmpretrain_ipe.preference.language.examples import INTENTS, ROLES, SIDES, TAGS, Example, unmark
from mmpretrain_ipe.preference.language.fitting import Batch, Recipe, buckets, fit
from mmpretrain_ipe.preference.language.stored import Card

_IGNORED = -100


def fit_direction(
    network: Adapted[Heads],
    corpus: Sequence[Example],
    card: Card,
    recipe: Recipe,
    log: Callable[[str], None],
) -> None:
    """Train toward the card's targets."""

    def draw_batches(random: Random) -> list[Batch]:
        drawn = draw_epoch(corpus, random)
        tokens = network.tokenizer([example.text for example in drawn], verbose=False)["input_ids"]
        chunks = buckets(drawn, list(map(len, tokens)), recipe.batch_size, random)
        return [_collate(network, card, chunk) for chunk in chunks]

    def compute_loss(states: Tensor, batch: Batch) -> Tensor:
        return _loss(network.heads(states, batch["attention_mask"]), batch, recipe.loss)

    fit(network, draw_batches, compute_loss, recipe, log)


def _collate(network: Adapted[Heads], card: Card, examples: Sequence[Example]) -> Batch:
    texts, spans = zip(*(unmark(example.marked) for example in examples), strict=True)
    batch = network.tokenize(texts)
    starts, ends = batch["offset_mapping"].unbind(2)
    roles, tags, tag_levels = torch.full((3, *starts.shape), _IGNORED)
    shares = torch.zeros(starts.shape)
    for row, example in enumerate(examples):
        if example.kind == "frame" or example.intent in ("none", "refuse"):
            roles[row, ends[row] > starts[row]] = ROLES.index("other")
        for span in spans[row]:
            inside = (ends[row] > span.start) & (starts[row] < span.end)
            tag = span.tag
            if span.role in SIDES and example.intent in SIDES:
                tag = "up" if span.role == example.intent else "down"
            roles[row, inside], tags[row, inside] = ROLES.index(span.role), TAGS.index(tag)
            shares[row, inside] = 1 / inside.sum()
            if span.role == "class" and tag != "neutral":
                tag_levels[row, inside] = span.level - 1
    targets = card.targets
    return batch | {
        "intent": torch.tensor([INTENTS.index(e.intent) for e in examples]),
        "level": torch.tensor([e.level - 1 if e.intent in SIDES else _IGNORED for e in examples]),
        "vector": torch.tensor(
            [targets.get(f"{e.intent}{e.level}", targets["balanced"]) for e in examples]
        ),
        "roles": roles,
        "unmarked": (roles == _IGNORED) & (ends > starts),
        "shares": shares,
        "tags": tags,
        "tag_levels": tag_levels,
    }


def vector_loss(log_vector: Tensor, target: Tensor, kind: str) -> Tensor:
    """Sum the KL divergence or squared error of ``(B, 3)`` log vectors from ``(B, 3)`` targets."""
    if kind == "kl":
        return functional.kl_div(log_vector, target, reduction="sum")
    return functional.mse_loss(log_vector.exp(), target, reduction="sum")


def _loss(output: Output, batch: Batch, kind: str) -> Tensor:
    def entropy(logits: Tensor, labels: Tensor, smoothing: float = 0.0) -> Tensor:
        return functional.cross_entropy(
            logits.flatten(0, -2), labels.flatten(), reduction="sum", label_smoothing=smoothing
        )

    def span_entropy(logits: Tensor, labels: Tensor) -> Tensor:
        each = functional.cross_entropy(logits.transpose(1, 2), labels, reduction="none")
        return (each * batch["shares"]).sum()

    # An unmarked word of the corpus is no class name, but it may well speak of a side.
    not_a_class = output.roles.index_fill(
        2, batch["roles"].new_tensor(ROLES.index("class")), -1e4
    ).logsumexp(2)
    role_loss = (output.roles.logsumexp(2) - not_a_class)[batch["unmarked"]].sum()
    intent = batch["intent"]
    sided = intent < len(SIDES)
    total = (
        entropy(output.intent, intent, smoothing=0.03)
        + vector_loss(output.log_vectors[sided, intent[sided]], batch["vector"][sided], kind)
        + 0.4 * entropy(output.level, batch["level"])
        + 0.25 * entropy(output.roles, batch["roles"])
        + 0.25 * role_loss
        + 0.6 * span_entropy(output.tags, batch["tags"])
        + 0.2 * span_entropy(output.tag_levels, batch["tag_levels"])
    )
    return total / len(intent)
