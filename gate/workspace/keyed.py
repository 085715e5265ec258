"""Files that mix settings with state. Only the settings are read, stored, compared and restored."""

import json
from dataclasses import replace
from typing import Any

from gate.core.change import Version

_PROJECT = (
    "mcpServers",
    "allowedTools",
    "enabledMcpjsonServers",
    "disabledMcpjsonServers",
    "hasTrustDialogAccepted",
    "hasClaudeMdExternalIncludesApproved",
)
# For each such file, its settings as a tree of keys. `*` is any key, and None a whole value.
Keys = dict[str, Any]
FILES: dict[str, Keys] = {".claude.json": {"mcpServers": None, "env": None, "projects": {"*": dict.fromkeys(_PROJECT)}}}


def settings_of(path: str, version: Version | None) -> Version | None:
    """The part of a file that is guarded. One that does not parse is taken whole, for the rules to hold."""
    if path not in FILES or version is None or (data := _parse(version)) is None:
        return version
    return replace(version, data=_dump(_select(data, FILES[path]), sort=True))


def with_state(path: str, settings: Version, current: Version | None) -> Version:
    """What to write so that the file has these settings, and keeps the state that it has now."""
    if path not in FILES or (state := _parse(current)) is None or (wanted := _parse(settings)) is None:
        return settings
    return replace(settings, data=_dump(_inject(state, wanted, FILES[path]), sort=False))


def _parse(version: Version | None) -> dict[str, Any] | None:
    try:
        data = json.loads(version.data) if version else None
    except (ValueError, RecursionError):
        return None
    return data if isinstance(data, dict) else None


def _dump(data: object, sort: bool) -> bytes:
    return json.dumps(data, indent=2, sort_keys=sort).encode() + b"\n"


def _select(data: Any, keys: Keys | None) -> Any:
    if keys is None or not isinstance(data, dict):
        return data
    chosen = {
        key: _select(value, keys.get(key, keys.get("*"))) for key, value in data.items() if key in keys or "*" in keys
    }
    # The program writes empty defaults for each folder that it is started in.
    return {key: value for key, value in chosen.items() if value}


def _inject(state: Any, wanted: Any, keys: Keys | None) -> Any:
    if keys is None or not isinstance(state, dict) or not isinstance(wanted or {}, dict):
        return type(state)() if wanted is None else wanted
    wanted = wanted or {}
    guarded = (key for key in state | wanted if key in keys or "*" in keys)
    return state | {key: _inject(state.get(key), wanted.get(key), keys.get(key, keys.get("*"))) for key in guarded}
