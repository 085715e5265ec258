"""What the hook needs to answer by itself when the daemon does not: which files are guarded, and what to say."""

import json
import re
from contextlib import suppress
from typing import Any

from pathspec import PathSpec

from gate.agents import connections, patches, predicting, protocols, telling
from gate.agents.profiles import HOOKS, Hooks
from gate.daemon.engine import Engine
from gate.workspace.tree import Tree


class Standby:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._published: object = None

    def publish(self, *, force: bool = False) -> None:
        """Write the file anew if what it says has changed. Call with the lock held."""
        engine = self._engine
        # A contained agent sees a folder of its own in the place of the socket's.
        folders = [engine.home.socket.parent, *engine.home.agents.glob("*/")]
        state = engine.charter.digest, folders, [(root, len(w.files)) for root, w in engine.workspaces.items()]
        if force or state != self._published:
            # It is a courtesy: without it a write goes ahead, and is reviewed when the daemon is back.
            with suppress(OSError):
                for folder in folders:
                    Tree(folder).put("standby.json", json.dumps(self._content()).encode())
                self._published = state

    def _content(self) -> dict[str, Any]:
        settings = self._engine.charter.settings
        zones = (PathSpec.from_lines("gitignore", [*zone.paths, *zone.also]) for zone in settings.zones.values())
        roots = {
            f"{root}/": {"named": w.named(), "scope": f"(?:{_any(w.only)})(?:/|$)" if w.only else ""}
            for root, w in self._engine.workspaces.items()
        }
        return {
            "roots": roots,
            "zones": [[(p.regex.pattern, p.include) for p in zone.patterns if p.regex] for zone in zones],
            "ignored": f"(?:^|/)(?:{_any(settings.ignore)})/",
            "patch": patches.NAMES,
            "agents": {
                agent: self._agent(agent, hooks) for agent, hooks in HOOKS.items() if settings.mode == "enforce"
            },
        }

    def _agent(self, agent: str, hooks: Hooks) -> dict[str, Any]:
        own = connections.own_folder(self._engine, agent)
        memories = [str(own / name) for name in predicting.MEMORY_FILES.values()] if own else []
        context = f"{telling.summary(self._engine.charter)}\n{telling.DOWN_NOTICE}"
        texts = {"before": telling.DOWN_REFUSAL, "turn": context, "charter": context}
        _, tool_key, input_key = protocols.envelope(hooks)
        return {
            "before": next(event for event, moment in hooks.events.items() if moment == "before"),
            "tool": tool_key,
            "input": input_key,
            "answers": {e: protocols.answer(hooks, e, texts.get(moment, "")) for e, moment in hooks.events.items()},
            "tools": {
                name: {
                    "path": tool.path,
                    "patch": tool.text if tool.kind == "patch" else tool.patch,
                    "files": memories if tool.kind == "memory" else [],
                }
                for name, tool in hooks.tools.items()
            },
        }


def _any(names: tuple[str, ...]) -> str:
    return "|".join(re.escape(name.strip("/")) for name in names) or "(?!)"
