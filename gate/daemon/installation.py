"""Where this process takes code and secrets from. Whoever writes the first or reads the second controls the gate."""

import os
import shutil
import site
import sys
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

import gate

if TYPE_CHECKING:
    from gate.charter.model import Charter


class Installation(TypedDict):
    # Folders that Python imports from. One that is missing would be searched as soon as it is made.
    code: list[str]
    programs: list[str]
    # Where programs and Python's own settings are looked for. These may be folders in which the agent has to work.
    search: list[str]
    secrets: list[str]


def of_this_process() -> Installation:
    user_site = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    cache = [sys.pycache_prefix] if sys.pycache_prefix else []
    environment = [sys.prefix] if sys.prefix != sys.base_prefix else []
    libraries = [os.path.join(sys.base_prefix, name) for name in ("lib", sys.platlibdir)]
    imported = [entry for entry in sys.path if os.path.isabs(entry) or os.path.isdir(entry or ".")]
    folders = [*environment, *libraries, str(Path(gate.__file__).parent), *imported, *user_site, *cache]
    return Installation(
        code=[os.path.abspath(folder) for folder in folders],
        programs=[sys.executable, *_found("gate")],
        search=[sys.base_prefix],
        secrets=[
            os.path.abspath(path)
            for name in ("GATE_PASSPHRASE_FILE", "CREDENTIALS_DIRECTORY")
            if (path := os.environ.get(name)) and not path.startswith(("/dev/fd/", "/dev/stdin", "/proc/"))
        ],
    )


def of_daemon(charter: "Charter") -> Installation:
    """The daemon also runs git, the sealed checks and perhaps `claude`, all outside any containment."""
    own = of_this_process()
    for name in ("git", charter.settings.critic.claude.command, *(c.command[0] for c in charter.settings.checks)):
        own["programs"] += _found(name)
    own["search"] += [folder for folder in os.get_exec_path() if os.path.isabs(folder)]
    return own


def _found(name: str) -> list[str]:
    path = shutil.which(os.path.expanduser(name))
    return [path] if path and os.path.isabs(path) else []
