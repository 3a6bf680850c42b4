"""Training a reader."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

import torch
from torch import Tensor
from torch.nn import functional

from mmpretrain_ipe.errors import PreferenceError, UserError, first_line
from mmpretrain_ipe.preference.language.augment import draw_epoch
from mmpretrain_ipe.preference.language.examples import (
    INTENTS,
    LEVELS,
    ROLES,
    SIDES,
    TAGS,
    Example,
    unmark,
)
from mmpretrain_ipe.preference.language.muon import StackedMuon
from mmpretrain_ipe.preference.language.network import (
    Network,
    Output,
    build_network,
    save_network,
)
from mmpretrain_ipe.preference.language.reader import Reader
from mmpretrain_ipe.preference.language.stored import Card
from mmpretrain_ipe.preference.preference import Preference, Vector
from mmpretrain_ipe.preference.scenarios import RATIOS, SCENARIOS
from mmpretrain_ipe.utils.hardware import default_device, native_bf16

Batch = dict[str, Tensor]
_IGNORED = -100
_BATCHES_SORTED_TOGETHER = 40
_WARM_UP = 0.03


@dataclass(frozen=True)
class Recipe:
    """How a reader is trained. ``loss`` is ``kl`` or ``mse``, between vector and target."""

    epochs: int
    batch_size: int
    learning_rate: float
    rank: int
    loss: str = "kl"
    seed: int = 0


ADAPTED = Recipe(epochs=5, batch_size=32, learning_rate=2e-3, rank=24)
FROZEN = Recipe(epochs=200, batch_size=128, learning_rate=1e-3, rank=0)


def label_targets(anchors: str | Path | None = None) -> dict[str, Vector]:
    """Map each label to its scenario's canonical vector, or to the mean of a model's anchors."""
    vectors = _mean_anchors(anchors) if anchors else {s.name: s.vector for s in SCENARIOS}
    targets = {"balanced": vectors["uniform"]}
    for level, ratio in zip(LEVELS, sorted(RATIOS), strict=True):
        targets[f"head{level}"] = vectors[f"forward{ratio}"]
        targets[f"medium{level}"] = Preference((1, ratio, 1)).vector
        targets[f"tail{level}"] = vectors[f"backward{ratio}"]
    return targets


def _mean_anchors(path: str | Path) -> dict[str, Vector]:
    remedy = "Give the model.pth that training leaves."
    try:
        anchors = torch.load(path, map_location="cpu", weights_only=True)["anchors"]
        sums = {
            s.name: torch.tensor([Preference(vector).vector for vector in anchors[s.name]]).sum(0)
            for s in SCENARIOS
        }
        return {name: Preference(tuple(total.tolist())).vector for name, total in sums.items()}
    except OSError as error:
        raise UserError(f"cannot read {path}: {first_line(error)}. {remedy}") from error
    # Unpickling a file of another kind can fail with nearly any error.
    except Exception as error:
        raise UserError(f"{path} has no anchors for the 11 scenarios. {remedy}") from error


def train_reader(
    corpus: Sequence[Example], card: Card, recipe: Recipe, out: Path, log: Callable[[str], None]
) -> Reader:
    """Train a reader, store it at ``out`` with its scenario readings, and return it as stored."""
    if not card.multilingual:
        corpus = [
            Example(unmark(e.marked)[0], "foreign", kind=e.kind) if e.kind == "language" else e
            for e in corpus
        ]
    with torch.random.fork_rng():
        torch.manual_seed(recipe.seed)
        network = Network(card)
        _fit(network, corpus, recipe, log)
    packed = network.packed()
    reader = Reader(build_network(card, packed))
    readings = {}
    for scenario in SCENARIOS:
        try:
            readings[scenario.name] = reader.read(scenario.sentence or "").vector
        except PreferenceError:
            log(
                f"This reader refuses the sentence of {scenario.name}, which will count as uniform."
            )
            readings[scenario.name] = card.targets["balanced"]
    save_network(replace(card, readings=readings), packed, out)
    return reader


def _fit(
    network: Network, corpus: Sequence[Example], recipe: Recipe, log: Callable[[str], None]
) -> None:
    device, random = default_device(), Random(recipe.seed)
    network.attach_adapters()
    # On short sentences, the fused kernel's backward pass takes as long as all the rest on a CPU.
    network.encoder.set_attn_implementation("eager")
    network.encoder.to(device)
    network.learned.to(device)
    bf16 = native_bf16(device)
    if bf16:
        # Autocast would convert these frozen weights again at every step.
        for layer in network.layers:
            layer.bfloat16()

    def encoded_epoch() -> Iterator[tuple[float, Batch, Tensor]]:
        chunks = _buckets(network, draw_epoch(corpus, random), recipe.batch_size, random)
        for step, chunk in enumerate(chunks):
            batch = {name: value.to(device) for name, value in _collate(network, chunk).items()}
            with torch.autocast(device.type, torch.bfloat16, enabled=bf16):
                states = network.encode(batch)
            yield (step + 0.5) / len(chunks), batch, states

    parameters = list(network.learned.parameters())
    adam = torch.optim.Adam(network.heads.parameters(), recipe.learning_rate, fused=True)
    muon = StackedMuon(network.learned["adapters"].parameters())
    # A frozen encoder's states never change, so one draw is encoded once and used throughout.
    fixed = [] if recipe.rank else list(encoded_epoch())
    for epoch in range(recipe.epochs):
        losses = []
        for share, batch, states in random.sample(fixed, len(fixed)) or encoded_epoch():
            done = (epoch + share) / recipe.epochs
            factor = min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP)) if recipe.rank else 1
            rate = adam.param_groups[0]["lr"] = recipe.learning_rate * factor
            loss = _loss(network.heads(states, batch["attention_mask"]), batch, recipe.loss)
            loss.backward()
            torch.nn.utils.clip_grad_norm_(parameters, 1.0)
            adam.step()
            muon.step(rate)
            network.learned.zero_grad()
            losses.append(loss.detach())
        if (epoch + 1) % math.ceil(recipe.epochs / 20) == 0:
            log(f"epoch {epoch + 1}/{recipe.epochs}: loss {torch.stack(losses).mean():.3f}")


def _buckets(
    network: Network, examples: list[Example], size: int, random: Random
) -> list[list[Example]]:
    """Form batches of sentences of like length, so that little time goes on padding."""
    random.shuffle(examples)
    tokens = network.tokenizer([unmark(e.marked)[0] for e in examples], verbose=False)["input_ids"]
    pool = size * _BATCHES_SORTED_TOGETHER
    order = sorted(range(len(examples)), key=lambda i: (i // pool, len(tokens[i])))
    batches = [[examples[i] for i in order[at : at + size]] for at in range(0, len(order), size)]
    random.shuffle(batches)
    return batches


def _collate(network: Network, examples: Sequence[Example]) -> Batch:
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
    targets = network.card.targets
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
