"""Changing a settings file's data, and leaving its layout, comments and line endings as the user has them."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

import yaml

# Enough of JSON5 to find where each value stands. The text has been parsed before it comes here.
_TOKEN = re.compile(
    r"""(?P<skip>[\s\ufeff:]+|//[^\n]*|/\*.*?\*/)|"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|[\[\]{},]|[^\s\[\]{},:/]+""",
    re.DOTALL,
)

Splice = tuple[int, int, str]


@dataclass
class _Node:
    # Where its key starts, or else its value; and where its value starts and ends.
    head: int
    start: int
    end: int
    members: list["_Node"] = field(default_factory=list)
    # Where the comma after it stands.
    comma: int | None = None


def rewrite(path: str, text: str, old: dict[str, Any], new: dict[str, Any]) -> str:
    """`text`, which holds `old`, made to hold `new`."""
    if old == new:
        return text
    ending = "\r\n" if "\r\n" in text else "\n"
    if path.endswith(".yaml"):
        splices = _yaml(text, old, new)
    elif not text.strip("\ufeff \t\r\n"):
        splices = [(len(text.rstrip()), len(text), json.dumps(new, indent=2) + "\n")]
    else:
        indent = re.search(r"\n([ \t]+)\S", text)
        splices = _Json(text, indent[1] if indent else "  ").splices(_tree(text), old, new)
    for start, end, insert in sorted(splices, key=lambda splice: splice[:2])[::-1]:
        text = text[:start] + insert.replace("\n", ending) + text[end:]
    return text


def _tree(text: str) -> _Node:
    stack = [_Node(0, len(text), 0)]
    key: int | None = None
    for token in (token for token in _TOKEN.finditer(text) if not token["skip"]):
        outer = stack[-1]
        if token[0] in ("]", "}"):
            stack.pop().end = token.end()
        elif token[0] == ",":
            outer.members[-1].comma = token.start()
        elif key is None and text.startswith("{", outer.start):
            key = token.start()
        else:
            outer.members.append(_Node(token.start() if key is None else key, token.start(), token.end()))
            stack += outer.members[-1:] if token[0] in ("[", "{") else []
            key = None
    return stack[0].members[0]


@dataclass
class _Json:
    text: str
    unit: str

    def splices(self, node: _Node, old: Any, new: Any) -> list[Splice]:
        if old == new:
            return []
        if type(old) is not type(new) or not isinstance(old, dict | list):
            return [(node.start, node.end, self._dump(new, self._margin(node.head)))]
        found: list[Splice] = []
        if isinstance(old, dict):
            stays = [key in new for key in old]
            added = [(f"{json.dumps(key)}: ", value) for key, value in new.items() if key not in old]
            for member, key in zip(node.members, old, strict=True):
                found += self.splices(member, old[key], new[key]) if key in new else []
        else:
            rest, stays = list(new), []
            for item in old:
                stays.append(rest[:1] == [item])
                del rest[: stays[-1]]
            added = [("", item) for item in rest]
        return found + self._members(node, stays, added)

    def _members(self, node: _Node, stays: list[bool], added: list[tuple[str, Any]]) -> list[Splice]:
        text, found = self.text, list[Splice]()
        kept = [member for member, stay in zip(node.members, stays, strict=True) if stay]
        for member in (member for member, stay in zip(node.members, stays, strict=True) if not stay):
            before = text[: member.head].rstrip()
            # The line break after a comment has to stay.
            start = member.head if "//" in before.rpartition("\n")[2].rpartition('"')[2] else len(before)
            found += [(start, member.end, "")] + ([(member.comma, member.comma + 1, "")] if member.comma else [])
        last, trailing = kept[-1] if kept else None, bool(node.members and node.members[-1].comma)
        if not added:
            return found + ([(last.comma, last.comma + 1, "")] if last and last.comma and not trailing else [])
        outer, end = self._margin(node.head), len(text[: node.end - 1].rstrip())
        own_line = node.members and "\n" in text[node.start : node.members[0].head]
        margin = self._margin(node.members[0].head) if own_line else outer + self.unit
        insert = ",".join(f"\n{margin}{key}{self._dump(value, margin)}" for key, value in added) + "," * trailing
        # After a member that stays, the closing bracket stays too, so that a removal gives the old text back.
        if not kept and "\n" not in text[end : node.end]:
            insert += f"\n{outer}"
        return found + ([(last.end, last.end, ",")] if last and not last.comma else []) + [(end, end, insert)]

    def _margin(self, at: int) -> str:
        line = self.text[self.text.rfind("\n", 0, at) + 1 : at]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def _dump(self, value: Any, margin: str) -> str:
        return json.dumps(value, indent=self.unit, ensure_ascii=False).replace("\n", f"\n{margin}")


def _yaml(text: str, old: dict[str, Any], new: dict[str, Any]) -> list[Splice]:
    """Only a top-level block that changes is written anew. Its comments move to its head."""
    found: list[Splice] = []
    for key in (key for key in old | new if old.get(key) != new.get(key)):
        block = yaml.safe_dump({key: new[key]}, sort_keys=False, width=1 << 16) if key in new else ""
        name = re.escape(key)
        span = re.search(rf"(?m)(?:^|(?<=\ufeff))([\"']?){name}\1 *:.*\n?(?:(?:[\r\n]|#.*\n)*+[ \t-].*\n?)*", text)
        if span:
            comments = (line.rstrip() + "\n" for line in re.findall(r"(?m)(?:^|(?<=[ \t]))#.*", span[0]))
            found.append((span.start(), span.end(), "".join(comments) + block))
        else:
            found.append((len(text), len(text), "\n" * bool(text and not text.endswith("\n")) + block))
    return found
