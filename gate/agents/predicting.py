"""What a tool call will write. A wrong guess approves nothing: bytes that differ from it are reviewed anew."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from gate.agents import patches
from gate.agents.profiles import Tool
from gate.agents.protocols import Call
from gate.core.change import Edit, Zone
from gate.rules import parsing
from gate.rules.text import front_matter

MEMORY_FILES = {"memory": "memories/MEMORY.md", "user": "memories/USER.md"}
# Each replacement reads the whole text, so a call with more is left to the watcher.
STEPS = 100
_SEPARATOR = "\n§\n"
_TIME = re.compile(r"[\d:.+TZ -]{10,35}")


@dataclass(frozen=True)
class Write:
    path: Path
    # The new text from the text at `source`. None deletes the file. Raises ValueError if there is no telling.
    result: Callable[[str], str | None]
    # None for a whole-file write, which states no base.
    source: Path | None = None


def writes(call: Call, own_folder: Path | None) -> list[Write]:
    """Empty for a call that writes no file, or whose arguments are not the ones that we know."""
    tool, given = call.tool, call.arguments
    with suppress(KeyError, TypeError, ValueError):
        if tool and tool.kind == "memory" and own_folder:
            path = own_folder / MEMORY_FILES[given.get("target") or "memory"]
            return [Write(path, partial(_remembered, _steps(given.get("operations") or [given])), path)]
        if tool and (tool.kind == "patch" or given.get(tool.patch)):
            return list(_patched(call, _text(given[tool.patch or tool.text])))
        if tool and tool.kind == "write":
            content = _text(given[tool.text])
            return [Write(_path(call, given[tool.path]), lambda _: content)]
        if tool and tool.kind == "edit":
            path = _path(call, given[tool.path])
            return [Write(path, partial(_replaced, tool, _steps(given.get(tool.several) or [given])), path)]
    return []


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("not text")
    return value


def _steps(value: Any) -> list[dict[str, Any]]:
    if len(value) > STEPS:
        raise ValueError("too many steps")
    return [dict(step) for step in value]


def _path(call: Call, name: object) -> Path:
    if "\0" in _text(name) or len(os.fsencode(_text(name))) > 4096:
        raise ValueError("not a path")
    return Path(os.path.normpath(call.cwd / os.path.expanduser(_text(name))))


def _patched(call: Call, patch: str) -> Iterator[Write]:
    for section in patches.sections(patch):
        path = _path(call, section.name)
        if section.action == "Add File":
            yield Write(path, partial(lambda section, _: patches.added(section), section))
        elif section.action == "Update File":
            yield Write(_path(call, section.moved_to or section.name), partial(patches.updated, section), path)
        if section.action == "Delete File" or section.moved_to:
            yield Write(path, lambda _: None)


def _replaced(tool: Tool, steps: list[dict[str, Any]], text: str) -> str:
    for step in steps:
        old, new = _text(step.get(tool.old)), _text(step.get(tool.text))
        if "\r\n" in text:
            old, new = (part.replace("\r\n", "\n").replace("\n", "\r\n") for part in (old, new))
        count = text.count(old)
        if count != 1 and not (old and count and step.get(tool.every)):
            raise ValueError("the tool will fail, or match loosely")
        if count * len(new) > 64 << 20:
            raise ValueError("too large to build")
        text = text.replace(old, new)
    return text


def _remembered(steps: list[dict[str, Any]], text: str) -> str:
    """Hermes's memory: entries parted by a `§` line, with no line break at the end."""
    entries = list(dict.fromkeys(filter(None, map(str.strip, text.split(_SEPARATOR)))))
    for step in steps:
        action, new, old = (_text(step.get(key) or "").strip() for key in ("action", "content", "old_text"))
        if action == "add" and new:
            entries += [new] * (new not in entries)
            continue
        (place,) = (n for n, entry in enumerate(entries) if old and old in entry)
        if action != "remove" and not (action == "replace" and new):
            raise ValueError("the tool will fail")
        entries[place : place + 1] = [new] * (action == "replace")
    return _SEPARATOR.join(entries)


def differs_by_stamp(conversation: str, approved: Edit, written: Edit) -> bool:
    """Whether the only difference is the front matter that Claude Code stamps on a memory file after its hook."""
    ends = [front_matter(edit.new.lines) for edit in (approved, written)]
    if written.zone is not Zone.MEMORY or not all(ends):
        return False
    if "".join(approved.new.lines[ends[0] :]).lstrip("\n") != "".join(written.new.lines[ends[1] :]).lstrip("\n"):
        return False
    heads = [parsing.head(edit.new) for edit in (approved, written)]
    try:
        was, now = (_flat(parsing.matter(head, lenient=True)) for head in heads)
    except (parsing.Unreadable, ValueError):
        return False
    stamps: dict[str, Callable[[str], object]] = {
        "node_type": "memory".__eq__,
        "originSessionId": conversation.__eq__,
        "modified": _TIME.fullmatch,
    }
    changed = {key for key in was | now if key not in was or key not in now or was[key] != now[key]}
    if not all(key in now and key in stamps and stamps[key](str(now[key])) for key in changed):
        return False
    # A comment, an anchor or a tag is text that the data does not show, so no other word may be new.
    known = {*_words(heads[0]), "metadata", "T", "Z", *stamps, "memory", *_words(conversation)}
    return known.issuperset(_words(heads[1]))


def _words(text: str) -> list[str]:
    return re.findall(r"(?:[^\W\d]|[^\x00-\x7f])+", text)


def _flat(matter: parsing.Data) -> parsing.Data:
    inner = matter.get("metadata", {})
    if not isinstance(inner, dict) or inner.keys() & matter.keys():
        raise ValueError("ambiguous")
    return {key: value for key, value in matter.items() if key != "metadata"} | inner
