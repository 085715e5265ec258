"""Secrets that the charter names but must not hold, because agents read it."""

import os
from pathlib import Path

from gate.core.errors import Unavailable


def secret(variable: str) -> str:
    """The API key or URL of that name, from the environment or from systemd's credentials. Empty if there is none."""
    key = os.environ.get(variable, "").strip()
    folder = os.environ.get("CREDENTIALS_DIRECTORY")
    if variable and not key and folder:
        try:
            key = Path(folder, variable).read_text("utf-8-sig", "replace").strip()
        except FileNotFoundError:
            pass
        except OSError as error:
            raise Unavailable(f"The credential {variable} cannot be read: {error.strerror}.") from None
    # An HTTP library quotes a header that it refuses, which would put the key in the ledger.
    if not all("!" <= char <= "~" for char in key):
        raise Unavailable(f"{variable} has spaces or other unexpected characters.")
    return key
