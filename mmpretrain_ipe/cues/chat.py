"""An OpenAI-compatible chat endpoint, and the care that its key needs."""

import os
import re
from dataclasses import dataclass
from threading import Lock

from mmpretrain_ipe.errors import UserError, first_line

KEY_VARIABLE = "CUE_LLM_API_KEY"
RETRIES = 4


@dataclass(frozen=True)
class Endpoint:
    """Where to ask. It holds no key, so it is safe in a config, a log or a checkpoint.

    Args:
        url: The base URL, such as ``http://localhost:11434/v1``.
        model: The model's name on that server.
    """

    url: str
    model: str

    def __post_init__(self) -> None:
        if "@" in self.url or "?" in self.url:
            raise UserError(
                f"the LLM endpoint must not hold a password or a query. Put the key in the "
                f"environment variable {KEY_VARIABLE}."
            )
        if not re.match(r"https?://[^/\s]+\S*$", self.url):
            raise UserError(
                "the LLM endpoint must be a base URL, such as http://localhost:11434/v1."
            )
        if not self.model:
            raise UserError("the LLM endpoint needs a `model`, such as qwen-plus.")


class Chat:
    """Asks one question at a time, from any thread, and counts the tokens that the server bills."""

    def __init__(self, endpoint: Endpoint) -> None:
        import openai

        self.endpoint = endpoint
        self.queries = 0
        self.tokens = 0
        self._counting = Lock()
        self._key = _key_for(endpoint.url)
        # Local servers need no key, but the client insists on one.
        self._client = openai.OpenAI(
            base_url=endpoint.url, api_key=self._key or "none", max_retries=RETRIES
        )

    def ask(self, prompt: str) -> str:
        """Return the reply's text. The client retries rate limits, time-outs and server faults."""
        import openai

        try:
            # No sampling settings: each of them is refused by some server or model.
            reply = self._client.chat.completions.create(
                model=self.endpoint.model, messages=[{"role": "user", "content": prompt}]
            )
        except (openai.OpenAIError, ValueError) as error:
            # Not chained, because servers quote a wrong key in their message.
            raise self._failure(first_line(error)) from None
        if not getattr(reply, "choices", None):
            raise self._failure("the reply is not a chat completion")
        with self._counting:
            self.queries += 1
            self.tokens += (reply.usage and reply.usage.total_tokens) or 0
        return reply.choices[0].message.content or ""

    def _failure(self, cause: str) -> UserError:
        cause = cause.replace(self._key, "***") if self._key else cause
        return UserError(
            f"cannot ask {self.endpoint.model} at {self.endpoint.url}: {cause[:300]}. Check the "
            f"URL, the model and {KEY_VARIABLE}, then run again; answers so far are kept."
        )


def _key_for(url: str) -> str:
    """Read the key. ``OPENAI_API_KEY`` goes only to the server that it was issued for."""
    home = os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1"
    key = os.environ.get(KEY_VARIABLE)
    if not key and url.rstrip("/") == home.rstrip("/"):
        key = os.environ.get("OPENAI_API_KEY")
    return (key or "").strip()
