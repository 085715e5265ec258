"""What every request must pass, and what every answer carries."""

from collections.abc import Sequence
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src data:; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    # A page's path is half of its session. `no-referrer` would also blank the Origin of our own forms.
    "referrer-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


class Border:
    def __init__(self, app: ASGIApp, origins: Sequence[str]) -> None:
        self._app, self._origins = app, origins
        self._hosts = {urlsplit(origin).netloc for origin in origins}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def stamped(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        app = (self._refusal(scope) if scope["type"] == "http" else None) or self._app
        await app(scope, receive, stamped)

    def _refusal(self, scope: Scope) -> ASGIApp | None:
        headers = Headers(scope=scope)
        # Any site can make its own name resolve to this machine.
        if headers.get("host", "").lower() not in self._hosts:
            return PlainTextResponse(
                "Open the address that `gate console` printed, or start it with --public-url.", 421
            )
        # SameSite does not help here: to a browser, another port is the same site.
        if scope["method"] not in ("GET", "HEAD") and headers.get("origin") not in self._origins:
            return PlainTextResponse("This form did not come from the console. Nothing was done.", 403)
        return None
