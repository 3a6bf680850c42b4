"""Naming and loading a CLIP model, for cues and for fine-tuning alike."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmpretrain_ipe.cues.names import in_words
from mmpretrain_ipe.errors import UserError, first_line

DEFAULT_MODEL = "ViT-B-16-quickgelu"
DEFAULT_PROMPT = "a photo of a {}."

# A checkpoint names its base model, so opening one reads a stranger's open_clip config. Other
# settings than these sizes could make open_clip build any timm or transformers model.
_PLAIN_SETTINGS = {
    "model": {"embed_dim", "quick_gelu", "vision_cfg", "text_cfg"},
    "vision_cfg": {"image_size", "layers", "width", "patch_size", "head_width", "mlp_ratio"},
    "text_cfg": {"context_length", "vocab_size", "width", "heads", "layers"},
}
_FOLDER = "local-dir:"
_TEXTS_PER_BATCH = 128


@dataclass(frozen=True)
class ClipSource:
    """A CLIP model by name. Nothing is imported or downloaded until it is loaded.

    Args:
        model: An open_clip architecture, ``hf-hub:ORG/NAME`` or ``local-dir:FOLDER``.
        weights: For an architecture, one of its pretrained tags or a weights file. Defaults to
            OpenAI's. A hub repository or a folder brings its own.
    """

    model: str = DEFAULT_MODEL
    weights: str | None = None

    def __post_init__(self) -> None:
        if self.weights is not None and self._brings_weights:
            raise UserError(f"{self.model} brings its own weights. Leave out `weights`.")

    def __str__(self) -> str:
        return " with weights ".join(filter(None, [self.model, self._pretrained]))

    def identity(self) -> str:
        """Describe the model. Local files count by their content, not by where they lie."""
        if self.model.startswith(_FOLDER):
            return _hash_files(sorted(Path(self.model.removeprefix(_FOLDER)).glob("*")))
        if self.weights is not None and Path(self.weights).is_file():
            return f"{self.model}/{_hash_files([Path(self.weights)])}"
        return f"{self.model}/{self._pretrained}"

    def load(self) -> tuple[Any, Any]:
        """Return the frozen model, on the CPU, and the transform that prepares a PIL image."""
        import open_clip

        try:
            _check_plain(open_clip.get_model_config(self.model))
            tag = open_clip.get_pretrained_cfg(self.model, self._pretrained or "")
            # Building draws random numbers. A seeded run must not depend on what was cached.
            with torch.random.fork_rng(devices=[]):
                model, preprocess = open_clip.create_model_from_pretrained(
                    self.model,
                    self._pretrained,
                    # open_clip only warns when it runs OpenAI's weights with the wrong activation.
                    force_quick_gelu=tag.get("quick_gelu", False),
                    weights_only=True,
                )
        # The hub, its HTTP client and each weights format share no base class of errors.
        except Exception as error:
            raise UserError(
                f"cannot load CLIP {self}: {_cause(error)}. Check the names and the connection "
                "to huggingface.co, or set `weights` to a local file."
            ) from error
        return model.eval().requires_grad_(False), preprocess

    @property
    def _brings_weights(self) -> bool:
        return self.model.startswith((_FOLDER, "hf-hub:"))

    @property
    def _pretrained(self) -> str | None:
        return None if self._brings_weights else self.weights or "openai"


def weights_digest(module: nn.Module) -> str:
    """The SHA-256 of a module's weights, whatever the name and format of their file."""
    content = hashlib.sha256()
    for _, weight in sorted(module.state_dict().items()):
        content.update(weight.float().contiguous().cpu().numpy())
    return content.hexdigest()


@torch.no_grad()
def embed_classes(model: Any, classes: Sequence[str], prompt: str) -> Tensor:
    """Return the unit text embedding of each class's prompt, shape ``(C, D)``."""
    import open_clip

    texts = [prompt.replace("{}", name) for name in in_words(classes)]
    tokens = open_clip.tokenize(texts, model.context_length).to(model.logit_scale.device)
    batches = tokens.split(_TEXTS_PER_BATCH)
    return F.normalize(torch.cat([_encode_text(model, batch) for batch in batches]))


def _encode_text(model: Any, tokens: Tensor) -> Tensor:
    """open_clip's ``encode_text`` without the padding, which is most of a prompt's 77 tokens.

    The result is read at the end token, the largest, and the causal mask hides all that follows it.
    """
    ends = tokens.argmax(1)
    length = int(ends.max()) + 1
    x = model.token_embedding(tokens[:, :length]) + model.positional_embedding[:length]
    x = model.transformer(x, attn_mask=model.attn_mask[:length, :length])
    return model.ln_final(x[torch.arange(len(x)), ends]) @ model.text_projection


def _check_plain(config: dict[str, Any] | None) -> None:
    if config is None:
        raise ValueError("open_clip has no such architecture")
    for part, known in _PLAIN_SETTINGS.items():
        if unknown := set(config if part == "model" else config[part]) - known:
            raise ValueError(f"only CLIP's own architectures work, and it sets {min(unknown)}")


def _cause(error: Exception) -> str:
    # torch's own message advises loading the file with its code allowed to run.
    if isinstance(error, UnpicklingError):
        return "the file holds something other than plain weights"
    return first_line(error)


def _hash_files(paths: Sequence[Path]) -> str:
    content = hashlib.sha256()
    for path in filter(Path.is_file, paths):
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                content.update(block)
    return content.hexdigest()
