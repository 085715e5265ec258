"""`gate console`."""

import ipaddress
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from urllib.parse import urlsplit

import click

from gate.charter.keys import Key
from gate.cli.signing import Operator
from gate.core.errors import BadInput
from gate.daemon.operators import unwrap
from gate.home import Home


class _Visitor(Operator):
    """An operator whose passphrase comes from the log-in form, and never from this terminal or a file."""

    def __init__(self, home: Home, passphrase: str, name: str) -> None:
        super().__init__(home)
        self._claim = passphrase, name

    def ask_for_key(self) -> Key:
        return unwrap(self.home, *self._claim)


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(1, 65535), help="The port. By default, a free one that nobody can guess.")
@click.option("--public-url", metavar="URL", help="Where your TLS proxy serves the console, such as https://gate.home.")
@click.option(
    "--idle-minutes",
    type=click.FloatRange(0, min_open=True),
    default=60,
    show_default=True,
    help="An unused session ends after this long, and its key is dropped.",
)
@click.option("--fleet", is_flag=True, help="Show and decide the queue of every host. This machine must be a desk.")
def console(host: str, port: int | None, public_url: str | None, idle_minutes: float, fleet: bool) -> None:
    """Serve the queue, the history and the charter to a browser. Log in with the operator's passphrase."""
    from gate.console.app import Console
    from gate.console.changes import Changes
    from gate.console.sessions import Sessions, Signer, close_memory

    home = Home.find()
    public = _origin(public_url) if public_url else None
    if not _is_loopback(host) and not (public or "").startswith("https:"):
        raise BadInput("Beyond loopback the passphrase needs TLS. Put a proxy in front, and name it with --public-url.")
    if public and not port:
        raise BadInput("A proxy needs to know where to forward to. Choose that with --port.")
    if not Operator(home).names:
        raise BadInput("Nobody could log in: no operator is enrolled yet. Run `gate operator add` first.")

    def unlock(passphrase: str, name: str) -> Signer:
        key = _Visitor(home, passphrase, name).unlock("login")
        return Signer(key.name, key.public, Operator(home, key).order, key.order)

    changes: Callable[..., Changes] = Changes
    if fleet:
        from gate.cli.fleet_console import FleetChanges, Link

        changes = partial(FleetChanges, Link(home))
    close_memory()
    served = Console(home, Sessions(unlock, idle_minutes * 60), changes)
    with _listen(host, port or 0) as listener, suppress(KeyboardInterrupt):
        address, port = listener.getsockname()[:2]
        local = _origin(f"http://{f'[{address}]' if ':' in address else address}:{port}", secure=False)
        click.echo(f"The console is at {public or local}/\nLog in with your passphrase. Ctrl-C stops it.")
        served.serve(listener, [local, public] if public else [local])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise BadInput(
            f"Cannot listen on {host}, port {port}: {error.strerror}. "
            "If something else answers there, do not give it your passphrase."
        ) from None
    # Connections inherit this. Without it each answer's last packet waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def _origin(url: str, *, secure: bool = True) -> str:
    """`url` as a browser sends it in an Origin header."""
    with suppress(ValueError):
        parts = urlsplit(url.lower())
        default = {"http": 80, "https": 443}.get(parts.scheme)
        extra = parts.path.strip("/") or parts.query or parts.fragment or "@" in parts.netloc or parts.port == 0
        if default and parts.hostname and not extra and (default == 443 or not secure or _is_loopback(parts.hostname)):
            return f"{parts.scheme}://{parts.netloc.removesuffix(f':{default}')}"
    raise BadInput(f"--public-url takes https://, a host and perhaps a port, and no path. {url!r} is not that.")
