"""Who may use the server: this computer's own programs and page, or whoever has the token."""

from hmac import compare_digest
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mmpretrain_ipe.serving.responses import refusal

# They keep other pages from embedding or framing an answer, and a disk cache from keeping it.
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def is_loopback(host: str) -> bool:
    """Whether a name or an address can only mean this computer."""
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


class Access:
    """Refuses other web pages, and with a token also everyone who lacks it.

    Any page can make a browser send requests to loopback. It cannot forge their Origin, and if it
    points its own name at this computer (DNS rebinding), that name shows in Host.
    """

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self.app, self.token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        answer = self._own_answer(Request(scope)) if scope["type"] == "http" else None
        await (answer or self.app)(scope, receive, send_with_headers)

    def _own_answer(self, request: Request) -> Response | None:
        host = request.headers.get("host", "")
        opens_page = request.method == "GET" and request.scope["path"] == "/"
        if self.token is None and not is_loopback(_host_name(host)):
            return refusal(
                403, "this server answers only to localhost. For another name, give it a token."
            )
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and self._is_token(given.strip()):
            return None
        if not opens_page and _from_another_page(request, host):
            return refusal(403, "another web page may not use this server.")
        # A browser shares cookies between ports, so each server has its own.
        cookie = f"mmpretrain_ipe_{request.scope['server'][1]}"
        if opens_page and self._is_token(given := request.query_params.get("token", "")):
            response = RedirectResponse(".", 303)
            response.set_cookie(cookie, given, httponly=True, samesite="lax")
            return response
        if self.token is None or self._is_token(request.cookies.get(cookie, "")):
            return None
        return refusal(
            401,
            'the token is missing or wrong. Send "Authorization: Bearer TOKEN", or open the page '
            "with ?token=TOKEN.",
            {"WWW-Authenticate": "Bearer"},
        )

    def _is_token(self, given: str) -> bool:
        return self.token is not None and compare_digest(given.encode(), self.token.encode())


def _host_name(host: str) -> str:
    try:
        return "" if "@" in host else urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _from_another_page(request: Request, host: str) -> bool:
    # An <img> sends no Origin, but browsers say where it is from in Sec-Fetch-Site.
    if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        return True
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2].lower() != host.lower()
