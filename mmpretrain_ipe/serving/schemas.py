"""The API's requests and answers, as its OpenAPI description shows them."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from mmpretrain_ipe.serving.limits import MAX_IMAGES
from mmpretrain_ipe.serving.wishes import Wish

_PREFERENCE = 'A sentence, three numbers, rules, or "auto". Without it, the model\'s default holds.'
#: FastAPI does not read this form itself, so it is described here.
UPLOAD_FORM = {
    "type": "object",
    "required": ["images"],
    "properties": {
        "images": {
            "type": "array",
            "maxItems": MAX_IMAGES,
            "items": {"type": "string", "format": "binary"},
        },
        "preference": {
            "type": "string",
            "description": f"{_PREFERENCE} Rules are JSON, or an uploaded rules file.",
        },
    },
}


class SteerRequest(BaseModel):
    """A preference to read."""

    model_config = ConfigDict(extra="forbid")
    preference: Wish = Field(None, description=_PREFERENCE, examples=["catch 95% of cancers"])


class Prediction(BaseModel):
    """One image's result. If it has an error, its label, scores and probability are null."""

    path: str = Field(description="The file name that the client gave.")
    error: str | None = Field(description="Why the image cannot be read.")
    pred_class: str | None
    pred_label: int | None
    pred_score: float | None
    pred_scores: list[float] | None = Field(description="In the order of /classes.")
    probability: float | None = Field(description="The chance that the label is right.")
    needs_review: bool
    unfamiliar: bool = Field(description="Whether it is unlike all training images.")


class Predictions(BaseModel):
    """The results, in the order of the images."""

    results: list[Prediction]


class SetCounts(BaseModel):
    """What becomes of a set of classes. Any label in the set counts as found."""

    classes: list[str]
    found: int
    missed: int
    false_alarms: int


class Counts(BaseModel):
    """What a preference does to the server's labelled images."""

    images: int
    right: int
    review: int
    sets: list[SetCounts] = Field(description="One for each set that the preference names.")


class Steering(BaseModel):
    """How a preference is read, and what it does."""

    reading: list[str] = Field(description="A heading, then a line for each rule and its promise.")
    outlook: list[str] = Field(description="What to expect of 1,000 new images.")
    preference: dict[str, Any] = Field(description="The same as rules, to send in its place.")
    counts: Counts | None


class Health(BaseModel):
    """The server is ready."""

    status: str = "ok"
    version: str


class Refusal(BaseModel):
    """Why a request is not answered, and what would work."""

    detail: str
