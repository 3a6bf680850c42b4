"""An OpenAI-compatible chat endpoint, and the care that its key needs."""

import os
import re
from dataclasses import dataclass
from threading import Lock
from time import sleep
from typing import Any, NamedTuple

from mmengine.logging import print_log

from mmpretrain_ipe.errors import UserError, first_line

KEY_VARIABLE = "CUE_LLM_API_KEY"
RETRIES = 4
# The client's own retries are over in seconds, but quotas are counted by the minute.
QUOTA_PAUSES = (30, 60, 60)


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


class Reply(NamedTuple):
    """A reply's text, and whether the server stopped it at its token limit."""

    text: str
    cut_off: bool


class Chat:
    """Asks one question at a time, from any thread, and counts the tokens that the server bills."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.queries = 0
        self.tokens = 0
        self._counting = Lock()
        self._key = _key_for(endpoint.url)
        self._client = _client_for(endpoint.url, self._key)

    def ask(self, prompt: str) -> Reply:
        """Return the reply. Rate limits, time-outs and server faults are retried."""
        import openai

        try:
            reply = self._complete_within_quota(prompt)
        except openai.RateLimitError as error:
            cause = f"the quota is used up ({error.code or 'status 429'})"
            raise self._failure(cause, "Check the account's limits") from None
        except (openai.OpenAIError, ValueError) as error:
            # Not chained, because servers quote a wrong key in their message.
            raise self._failure(first_line(error)) from None
        if not getattr(reply, "choices", None):
            raise self._failure("the reply is not a chat completion")
        with self._counting:
            self.queries += 1
            self.tokens += (reply.usage and reply.usage.total_tokens) or 0
        choice = reply.choices[0]
        content = getattr(choice.message, "content", None)
        text = "".join(map(_text_of, content if isinstance(content, list) else [content]))
        return Reply(text, cut_off=choice.finish_reason == "length")

    def _complete_within_quota(self, prompt: str) -> Any:
        import openai

        pauses = list(QUOTA_PAUSES)
        while True:
            try:
                # No sampling settings: each of them is refused by some server or model.
                return self._client.chat.completions.create(
                    model=self.endpoint.model, messages=[{"role": "user", "content": prompt}]
                )
            except openai.RateLimitError as error:
                # This code means an empty account, which no pause refills.
                if not pauses or error.code == "insufficient_quota":
                    raise
            print_log(f"LLM cues: rate limit reached, waiting {pauses[0]} s.", logger="current")
            sleep(pauses.pop(0))

    def _failure(
        self, cause: str, remedy: str = f"Check the URL, the model and {KEY_VARIABLE}"
    ) -> UserError:
        cause = cause.replace(self._key, "***") if self._key else cause
        return UserError(
            f"cannot ask {self.endpoint.model} at {self.endpoint.url}: {cause[:300]}. "
            f"{remedy}, then run again; answers so far are kept."
        )


def _text_of(part: object) -> str:
    """The text in one part of a message. Other kinds of part, such as reasoning, give none."""
    if isinstance(part, dict) and part.get("type", "text") in ("text", "output_text"):
        part = part.get("text")
    return part if isinstance(part, str) else ""


def _is_openai_home(url: str) -> bool:
    """Whether this is the server that the ``OPENAI_*`` variables are meant for."""
    home = os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com/v1"
    return url.rstrip("/") == home.rstrip("/")


def _key_for(url: str) -> str:
    key = os.environ.get(KEY_VARIABLE)
    if not key and _is_openai_home(url):
        key = os.environ.get("OPENAI_API_KEY")
    return (key or "").strip()


def _client_for(url: str, key: str) -> Any:
    import openai

    class ForeignClient(openai.OpenAI):
        """Leaves out the organisation, project and custom headers found in the environment."""

        @property
        def default_headers(self) -> dict[str, Any]:
            return {
                "Accept": "application/json",
                "Content-Type": "application/json",
                "User-Agent": self.user_agent,
                "Authorization": f"Bearer {self.api_key}",
            }

    client = openai.OpenAI if _is_openai_home(url) else ForeignClient
    # Local servers need no key, but the client insists on one.
    return client(base_url=url, api_key=key or "none", max_retries=RETRIES)
