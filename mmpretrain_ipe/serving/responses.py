"""Answers as JSON."""

import json
from typing import Any

from starlette.responses import JSONResponse


class Json(JSONResponse):
    """Escapes all but ASCII. A file's name or a request's text need not be valid Unicode."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content, allow_nan=False, separators=(",", ":")).encode()


def refusal(status: int, message: str, headers: dict[str, str] | None = None) -> Json:
    """An error in FastAPI's own form."""
    return Json({"detail": message}, status, headers)
