"""Sending one message to one place."""

import logging
import os
import shutil
import subprocess
import sys

from gate.charter.environment import secret
from gate.core.errors import Unavailable

DESKTOP = "desktop"
TITLE = "Charter gate"


def label(url: str) -> str:
    """A channel's name for logs and output. The rest of a URL is usually a secret."""
    return url.partition("://")[0]


def _desktop() -> list[str] | None:
    """Apprise's own desktop plugins need bindings that pip cannot install, so this uses the system's command."""
    if sys.platform == "darwin":
        script = "display notification (item 2 of argv) with title (item 1 of argv)"
        return ["osascript", "-e", "on run argv", "-e", script, "-e", "end run"]
    has_session = os.environ.get("DBUS_SESSION_BUS_ADDRESS") and shutil.which("notify-send")
    return ["notify-send", "--"] if has_session else None


def usable(urls: tuple[str, ...]) -> list[str]:
    return [url for url in urls if url != DESKTOP or _desktop()]


def send(url: str, body: str) -> None:
    """Raises Unavailable, with no part of the URL in its message."""
    if url == DESKTOP:
        # A service often has no locale, and in that one `notify-send` refuses any letter beyond ASCII.
        env = os.environ | {"LC_ALL": "C.UTF-8"}
        command: list[str | bytes] = [*(_desktop() or ["false"]), TITLE, body.encode()]
        try:
            subprocess.run(command, env=env, check=True, capture_output=True, timeout=10)
        except (OSError, subprocess.SubprocessError):
            raise Unavailable("The desktop did not take the notification.") from None
        return
    import apprise

    logging.getLogger("apprise").setLevel(logging.CRITICAL + 1)
    target = secret(url[1:]) if url.startswith("$") else url
    if not target:
        raise Unavailable(f"{url[1:]} is not set in the daemon's environment or credentials.")
    sender = apprise.Apprise()
    if not sender.add(target):
        raise Unavailable("This is not a URL that Apprise knows.")
    if not sender.notify(body, TITLE, body_format=apprise.NotifyFormat.TEXT):
        raise Unavailable("The service could not be reached, or refused the message.")
