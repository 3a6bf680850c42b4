"""Asking an LLM which classes are alike, and making sense of what comes back."""

import json
import math
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from mmengine.logging import print_log
from tqdm import tqdm

from mmpretrain_ipe.cues.cache import cached_array, cached_part, digest
from mmpretrain_ipe.cues.chat import Chat, Endpoint
from mmpretrain_ipe.cues.names import NameIndex
from mmpretrain_ipe.errors import UserError

# Classes a query, in each round. Smaller queries help where replies were cut off or skipped some.
BATCH_SIZES = (16, 8, 4)
# With a full batch and its reply, this fits the 4,096 tokens that local servers often allow.
SHORTLIST = 20
MAX_NEIGHBOURS = 20
PARALLEL_QUERIES = 4
UNANSWERED = -1
_REASONING_START = re.compile(r"<(?:think|thinking|thought|reasoning)>|\[THINK\]")
_REASONING_END = re.compile(r"</(?:think|thinking|thought|reasoning)>|\[/THINK\]")

PROMPT = """\
These are classes of an image classifier:
{candidates}

For each of the following classes, list the classes above that are similar to it, most similar first:
{batch}

Reply with one JSON object and nothing else, in the form {{"class": ["similar class", "similar class"]}}.
Include every class asked about. Copy names exactly, and use none that is not in the list."""  # noqa: E501


def ask_neighbours(
    names: Sequence[str], endpoint: Endpoint, nearest: Callable[[int], np.ndarray], root: Path
) -> np.ndarray:
    """Return the LLM's neighbours of every class, from the cache where it has them.

    Args:
        names: C distinct class names.
        endpoint: The LLM.
        nearest: Gives each class's K closest other classes, shape ``(C, K)``. It is called only
            if there are too many classes to list them all in every query.
        root: The cache folder.

    Returns:
        Class indices, shape ``(C, MAX_NEIGHBOURS)``. A row is padded with its own class, and is
        all ``UNANSWERED`` if the LLM gave nothing usable.
    """
    key = digest(list(names), endpoint.url.rstrip("/"), endpoint.model, PROMPT, SHORTLIST)
    path = root / f"llm-{key}.npy"
    chat: Chat | None = None

    def ask_all() -> np.ndarray:
        nonlocal chat
        few = len(names) <= BATCH_SIZES[0] * SHORTLIST
        chat = Chat(endpoint)
        try:
            return _Survey(names, None if few else nearest(SHORTLIST), chat).run(path)
        finally:
            print_log(
                f"LLM cues: {endpoint.model} answered {chat.queries:,} queries; the server counted "
                f"{chat.tokens:,} tokens. Answers are kept in {root}.",
                logger="current",
            )

    rows = cached_array(path, ask_all)
    if chat is None:
        print_log(
            f"LLM cues: {endpoint.model}'s earlier answers from {root}, for 0 tokens.",
            logger="current",
        )
    return rows


def read_reply(reply: str, index: NameIndex, cut_off: bool = False) -> dict[int, list[int]]:
    """Read the complete answers in a reply, whatever surrounds them.

    Invented names are dropped. A class is left out if its list was cut off or all invented.
    """
    import json_repair

    reply = _without_reasoning(reply, cut_off)
    # Cut after the last closed list, or the repair would pass a cut-off list for a whole one.
    parsed = json_repair.loads(reply[reply.find("{") : reply.rfind("]") + 1])
    answers = {}
    for entries in parsed if isinstance(parsed, list) else [parsed]:
        for name, similar in entries.items() if isinstance(entries, dict) else ():
            own = index.find(name)
            if own is None or not isinstance(similar, list):
                continue
            found = [index.find(str(other)) for other in similar]
            known = [other for other in dict.fromkeys(found) if other is not None and other != own]
            if known or None not in found:
                answers[own] = known[:MAX_NEIGHBOURS]
    return answers


def _without_reasoning(reply: str, cut_off: bool) -> str:
    """Drop a model's reasoning, finished or not: it may hold drafts of the answer."""
    *reasoning, rest = _REASONING_END.split(reply)
    answer = _REASONING_START.split(rest)[0]
    # Where the chat template opens the reasoning, a reply that is cut off in it has no tag at all.
    untagged = cut_off and not reasoning and not answer.lstrip().startswith(("{", "```"))
    return "" if untagged else answer


class _Survey:
    """The queries about one set of classes. Without shortlists, each offers every class."""

    def __init__(self, names: Sequence[str], shortlists: np.ndarray | None, chat: Chat) -> None:
        self.names = names
        self.shortlists = shortlists
        self.chat = chat
        self.index = NameIndex(names)

    def run(self, path: Path) -> np.ndarray:
        batches = _split(range(len(self.names)), BATCH_SIZES[0])

        def answer(batch: list[int]) -> np.ndarray:
            return cached_part(path, batch[0], partial(self._settle, batch))

        # The first goes alone, so that a wrong key or a useless model costs one batch.
        rows = [answer(batches[0])]
        with ThreadPoolExecutor(PARALLEL_QUERIES) as pool:
            rest = pool.map(answer, batches[1:])
            rows += tqdm(rest, desc="LLM cues", initial=1, total=len(batches), unit=" batches")
        return np.concatenate(rows)

    def _settle(self, batch: list[int]) -> np.ndarray:
        """Ask about a batch, then again about the classes that are still open."""
        answers: dict[int, list[int]] = {}
        for size in BATCH_SIZES:
            for asked in _split([own for own in batch if own not in answers], size):
                reply = self.chat.ask(self._prompt(asked))
                read = read_reply(reply.text, self.index, reply.cut_off)
                answers |= {own: read[own] for own in asked if own in read}
        if not answers:
            raise UserError(
                f"{self.chat.endpoint.model} gave no usable answer about {self.names[batch[0]]!r} "
                f"and {len(batch) - 1} other classes in {len(BATCH_SIZES)} tries. Use a larger "
                "model, let the server give longer replies, or leave out the endpoint to use the "
                "sentence encoder."
            )
        rows = np.full((len(batch), MAX_NEIGHBOURS), UNANSWERED, dtype=np.int32)
        for row, own in zip(rows, batch, strict=True):
            if own in answers:
                row[:] = own
                row[: len(answers[own])] = answers[own]
        return rows

    def _prompt(self, asked: list[int]) -> str:
        offered = (
            range(len(self.names))
            if self.shortlists is None
            else np.union1d(self.shortlists[asked], asked).tolist()
        )
        candidates, batch = (
            json.dumps([self.names[own] for own in classes], ensure_ascii=False)
            for classes in (offered, asked)
        )
        return PROMPT.format(candidates=candidates, batch=batch)


def _split(classes: Sequence[int], size: int) -> list[list[int]]:
    """Split into the fewest batches of at most ``size``, of even length."""
    if not classes:
        return []
    return [batch.tolist() for batch in np.array_split(classes, math.ceil(len(classes) / size))]
