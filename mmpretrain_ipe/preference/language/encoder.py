"""The pretrained sentence encoder: finding it, loading it quietly, and embedding texts."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mmpretrain_ipe.errors import UserError, first_line
from mmpretrain_ipe.preference.language.stored import DEFAULT_ENCODER

__all__ = ["DEFAULT_ENCODER", "embed", "load_encoder", "weights_hash"]

# Hub repositories hold the same weights in up to six formats.
_FILES = ["*.json", "*.txt", "*.model", "model.safetensors", "*_Dense/model.safetensors"]
_CONNECT_SECONDS = 10


def embed(texts: Sequence[str], encoder: str = DEFAULT_ENCODER) -> Tensor:
    """Embed texts with the encoder as it was published, without the reader's adapter.

    Args:
        texts: N texts.
        encoder: A sentence-transformers model on the Hugging Face Hub, or a folder holding one.

    Returns:
        Unit vectors on the CPU, shape ``(N, D)``.
    """
    vectors = _published(encoder).encode(
        list(texts) or [""], batch_size=128, normalize_embeddings=True, show_progress_bar=False
    )
    return torch.from_numpy(vectors)[: len(texts)]


def load_encoder(encoder: str = DEFAULT_ENCODER) -> Any:
    """Load a fresh ``SentenceTransformer`` on the CPU, downloading it only if it is not cached."""
    folder = _folder(encoder)
    from sentence_transformers import SentenceTransformer

    try:
        # Building a model draws random numbers, which must not shift a seeded training run.
        with _no_progress_bars(), torch.random.fork_rng(devices=[]):
            model = SentenceTransformer(folder, device="cpu", local_files_only=True).eval()
    # Each file of the folder has a parser of its own, and they share no base class of errors.
    except Exception as error:
        raise UserError(
            f"cannot load the sentence encoder from {folder}: {first_line(error)}. If it is a "
            "damaged download, delete it and try again."
        ) from error
    # Without its files, a tokenizer loads all the same, and turns every word into [UNK].
    if len(model.tokenizer) <= len(model.tokenizer.all_special_tokens):
        raise UserError(
            f"the sentence encoder in {folder} has no tokenizer. Add its tokenizer.json, or "
            "delete the folder and download it again."
        )
    return model


def weights_hash(model: Any) -> str:
    """Give the SHA-256 of a ``SentenceTransformer``'s weights, without its unused pooler."""
    digest = hashlib.sha256()
    for name, weight in sorted(model[0].auto_model.named_parameters()):
        if "pooler" not in name:
            digest.update(weight.detach().float().contiguous().numpy())
    return digest.hexdigest()


_published = cache(load_encoder)


def _folder(encoder: str) -> str:
    if Path(encoder).is_dir():
        return encoder
    from huggingface_hub import model_info, snapshot_download

    with suppress(OSError, ValueError):
        cached = snapshot_download(encoder, allow_patterns=_FILES, local_files_only=True)
        if _is_complete(Path(cached)):
            return cached
    try:
        # snapshot_download has no time limit on its first request, so a firewall would hang it.
        model_info(encoder, timeout=_CONNECT_SECONDS)
        with _no_progress_bars():
            return snapshot_download(encoder, allow_patterns=_FILES)
    # The hub passes on its HTTP client's errors, and that client differs between versions.
    except Exception as error:
        raise UserError(
            f"cannot download the sentence encoder {encoder}: {first_line(error)}. Check the name "
            "and the connection to huggingface.co, or give the preference as three numbers for "
            "head,medium,tail, such as 1,2,5."
        ) from error


def _is_complete(folder: Path) -> bool:
    """Whether a cached folder has all its parts. An interrupted download can leave any of them."""
    needed = ("model.safetensors", "config.json", "modules.json", "tokenizer_config.json")
    vocabularies = ("tokenizer.json", "vocab.*", "*.model")
    return (
        all((folder / name).exists() for name in needed)
        and any(any(folder.glob(pattern)) for pattern in vocabularies)
        and any(folder.glob("*_Pooling/config.json"))
    )


@contextmanager
def _no_progress_bars() -> Iterator[None]:
    from transformers.utils import logging

    shown = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if shown:
            logging.enable_progress_bar()
