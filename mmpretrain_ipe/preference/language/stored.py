"""A reader's file: what it says about itself, readable without torch or the encoder."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from safetensors import SafetensorError, safe_open

from mmpretrain_ipe.errors import UserError, first_line
from mmpretrain_ipe.preference.preference import Vector

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L12-v2"
SHIPPED = Path(__file__).with_name("reader.safetensors")
_KEY = "mmpretrain_ipe.reader.1"


@dataclass(frozen=True)
class Card:
    """The description that a reader's file carries beside its weights.

    Attributes:
        encoder: The pretrained encoder that the weights belong to.
        rank: The rank of the encoder's adapter, or 0 for a frozen encoder.
        targets: Label (``balanced``, ``head1`` ... ``tail5``) to the vector it was trained toward.
        canonical: False if the targets are one model's anchors.
        multilingual: Whether the encoder may be given languages other than English.
        readings: Scenario name to what this reader reads from the scenario's fixed sentence.
        encoder_hash: Of the encoder's weights, which the adapters fit and no others.
        tagger_rank: The rank of the tagger's adapter, or 0 in a file that has no tagger.
    """

    encoder: str
    rank: int
    targets: dict[str, Vector]
    canonical: bool = True
    multilingual: bool = False
    readings: dict[str, Vector] = field(default_factory=dict)
    encoder_hash: str = ""
    tagger_rank: int = 0

    def metadata(self) -> dict[str, str]:
        """This card as the header of a safetensors file."""
        return {_KEY: json.dumps(asdict(self))}


def read_card(path: Path) -> Card:
    """Read the description of the reader stored at ``path``."""
    remedy = "Give a file written by `mmpretrain-ipe train-reader`."
    try:
        with safe_open(path, framework="numpy") as file:
            return Card(**json.loads((file.metadata() or {})[_KEY]))
    except (OSError, SafetensorError) as error:
        raise UserError(f"cannot open the reader {path}: {first_line(error)}. {remedy}") from error
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path} is not a sentence reader of this version. {remedy}") from error
