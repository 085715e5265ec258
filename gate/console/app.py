"""The console's routes. Only the log-in page and the two static files are served without a session."""

import asyncio
import re
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, closing
from importlib.resources import files

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from gate.console import auditing, deciding, render
from gate.console.border import Border
from gate.console.changes import Changes
from gate.console.health import Health
from gate.console.sessions import Sessions, Signer, TooManyFailures, matches
from gate.console.visit import Visit
from gate.core.errors import BadInput, GateError
from gate.home import Home
from gate.ledger.reader import Reader

LOG_IN_BYTES, FORM_BYTES = 4096, 16 << 20
SWEEP_SECONDS = 5
# A poll is answered in full at least this often, so that ages on the page stay true.
AGE_SECONDS = 30

View = Callable[[Visit], Response]

# Where a log-in may lead on to. Nothing here can name another host.
_PLACE = re.compile(r"(?:[a-z0-9]{1,20}(?:/[a-z0-9]{1,20}){0,2})?")
_STATIC = {"console.css": "text/css", "console.js": "text/javascript"}


class Console:
    def __init__(self, home: Home, sessions: Sessions, changes: Callable[[Home, Reader, Signer], Changes]) -> None:
        """`changes` supplies the queue and change pages, for each request."""
        self._home, self._sessions, self._changes = home, sessions, changes
        self._health = Health(home)
        self._static = {name: (files("gate.console") / "static" / name).read_bytes() for name in _STATIC}
        render.preload()

    def serve(self, listener: socket.socket, origins: Sequence[str]) -> None:
        views: list[tuple[str, str, View]] = [
            ("GET", "", deciding.queue),
            ("GET", "pulse", deciding.pulse),
            ("GET", "change/{id}", deciding.change),
            ("POST", "change/{id}", deciding.decide),
            ("GET", "files", auditing.files),
            ("GET", "file/{key}", auditing.timeline),
            ("GET", "file/{key}/blame", auditing.blame),
            ("GET", "file/{key}/drift", auditing.drift),
            ("GET", "charter", auditing.charter),
            ("GET", "log", auditing.log),
            ("GET", "events", auditing.events),
            ("POST", "verify", auditing.verify),
            ("GET", "activity", auditing.activity),
            ("POST", "logout", self._log_out),
            ("GET", "{unknown:path}", _unknown),
        ]
        routes = [
            *(Route(f"/s/{{session}}/{path}", self._inside(view), methods=[method]) for method, path, view in views),
            *(Route(f"/{name}", self._static_file) for name in _STATIC),
            Route("/{place:path}", self._log_in, methods=["GET", "POST"]),
        ]
        app = Border(Starlette(routes=routes, lifespan=self._lifespan), origins)
        # No access log: a page's path is half of its session.
        config = uvicorn.Config(
            app, access_log=False, log_level="error", server_header=False, proxy_headers=False, ws="none"
        )
        uvicorn.Server(config).run([listener])

    @asynccontextmanager
    async def _lifespan(self, app: Starlette) -> AsyncIterator[None]:
        async def sweep() -> None:
            while True:
                await asyncio.sleep(SWEEP_SECONDS)
                self._sessions.sweep()

        sweeping = asyncio.create_task(sweep())
        yield
        sweeping.cancel()
        self._health.close()

    async def _static_file(self, request: Request) -> Response:
        name = request.scope["path"][1:]
        return Response(self._static[name], media_type=_STATIC[name])

    async def _log_in(self, request: Request) -> Response:
        """Any address outside a session asks for the passphrase, and then leads to the page of that name."""
        if request.method != "POST":
            return _log_in_page()
        form = await _form(request, LOG_IN_BYTES)
        self._health.status.refresh()
        try:
            session = await run_in_threadpool(
                self._sessions.log_in, form.get("passphrase", ""), form.get("name", "").strip()
            )
        except TooManyFailures as error:
            return _log_in_page(str(error), 429, {"retry-after": str(error.seconds)})
        except GateError as error:
            return _log_in_page(str(error), 403)
        response = RedirectResponse(session.base + _place(request.path_params["place"]), 303)
        secure = request.headers["origin"].startswith("https:")
        response.set_cookie(
            session.cookie_name, session.cookie, path=session.base, secure=secure, httponly=True, samesite="strict"
        )
        return response

    def _log_out(self, visit: Visit) -> Response:
        self._sessions.close(visit.session)
        response = RedirectResponse("/", 303)
        response.delete_cookie(visit.session.cookie_name, visit.session.base)
        return response

    def _inside(self, view: View) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            session = self._sessions.find(request.path_params["session"], request.cookies)
            if session is None:
                return _logged_out(request)
            form = await _form(request, FORM_BYTES) if request.method == "POST" else QueryParams()
            if request.method == "POST" and not matches(session.csrf, form.get("csrf", "")):
                raise HTTPException(403, "This form is not from this session. Nothing was done.")

            def answer() -> Response:
                with closing(Reader(self._home)) as reader:
                    # The operator was removed, or has a new key.
                    if reader.operators().get(session.signer.name, {}).get("key") != session.signer.public:
                        self._sessions.close(session)
                        return _logged_out(request)
                    changes = self._changes(self._home, reader, session.signer)
                    return _answer(view, Visit(request, form, session, reader, changes, self._health))

            try:
                return await run_in_threadpool(answer)
            except GateError as error:
                return _log_in_page(str(error), 503)

        return endpoint


def _answer(view: View, visit: Visit) -> Response:
    stamp = ""
    if visit.is_poll:
        status, verified = visit.health.status.read(), visit.health.verified.read()
        seen = (status and (status.value["running"], *status.value["troubles"]), verified and verified.time)
        stamp = f"{visit.changes.stamp()}.{hash(seen)}.{time.time() // AGE_SECONDS:.0f}"
        if visit.asked("live") == stamp:
            return Response(status_code=204)
    else:
        visit.session.used = time.time()
    try:
        response = view(visit)
    except GateError as error:
        response = visit.page("error", 404 if isinstance(error, BadInput) else 503, message=str(error))
    response.headers["stamp"] = stamp
    return response


def _unknown(visit: Visit) -> Response:
    raise BadInput("There is no such page.")


def _place(path: str) -> str:
    return path if _PLACE.fullmatch(path) and path not in ("pulse", "verify", "logout") else ""


def _logged_out(request: Request) -> Response:
    if "live" in request.query_params or request.method == "POST":
        return _log_in_page("The session has ended, so nothing was done. Log in again.", 401, action=_after(request))
    return RedirectResponse(_after(request), 303)


def _after(request: Request) -> str:
    """The address outside any session for the page that was asked for."""
    return "/" + _place(request.scope["path"].split("/", 3)[3])


def _log_in_page(
    problem: str = "", status_code: int = 200, headers: dict[str, str] | None = None, action: str = ""
) -> Response:
    html = render.TEMPLATES.get_template("login.html").render(problem=problem, action=action)
    return HTMLResponse(html, status_code, headers)


async def _form(request: Request, limit: int) -> QueryParams:
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise HTTPException(413, f"A form may have at most {limit:,} bytes. Nothing was done.")
    except ClientDisconnect:
        raise HTTPException(400) from None
    return QueryParams(bytes(body))
