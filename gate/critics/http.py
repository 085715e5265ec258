"""The connection that the HTTP critics use, and its failures in plain words."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import httpx2
from pydantic import BaseModel, ValidationError

from gate.charter.schema import RemoteSettings
from gate.core.errors import Unavailable
from gate.critics.language_model import timed_out

_Body = TypeVar("_Body", bound=BaseModel)
_THIS_MACHINE = ("127.0.0.1", "localhost", "[::1]")


@contextmanager
def client(settings: RemoteSettings) -> Iterator[httpx2.Client]:
    """Text goes where the charter says: no redirect is followed, and no proxy stands before this machine."""
    direct = {f"all://{host}": None for host in _THIS_MACHINE}
    with (
        reaching(settings),
        httpx2.Client(timeout=settings.timeout_seconds, follow_redirects=False, mounts=direct) as connection,
    ):
        yield connection


@contextmanager
def reaching(settings: RemoteSettings) -> Iterator[None]:
    """Turns a failure to get any response into Unavailable."""
    try:
        yield
    except httpx2.TimeoutException:
        raise timed_out(settings) from None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise unreachable(error) from None


def unreachable(error: BaseException) -> Unavailable:
    # Only the kind of error: its text can quote a URL or a header that holds a credential.
    return Unavailable(f"The server cannot be reached ({type(error).__name__}). Check `base_url` and that it is up.")


def parse(shape: type[_Body], body: bytes) -> _Body:
    """A response checked against its shape, since a proxy or a wrong address can answer 200 with anything."""
    try:
        return shape.model_validate_json(body)
    except ValidationError:
        raise Unavailable("The server's reply is not a model's answer with token counts. Check `base_url`.") from None


def complaint(response: httpx2.Response) -> str:
    """What an error response says."""
    try:
        error = response.json()["error"]
        return str(error["message"] if isinstance(error, dict) else error)
    except (ValueError, LookupError, TypeError):
        return ""
