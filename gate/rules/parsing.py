"""Settings files as data. Whatever is ambiguous, or would be slow to read, is refused."""

import json
import posixpath
import re
import tomllib
from collections.abc import Callable, Iterable
from typing import Any

from gate.core.change import Version
from gate.rules.text import front_matter, quote

DEPTH = 32
# Values in a YAML file once its aliases are expanded.
VALUES = 20_000
# Characters, by format. The parsers written in Python get less.
JSON_SIZE, TEXT_SIZE, JSON5_SIZE = 1 << 20, 1 << 17, 1 << 15

Data = dict[str, Any]

_STRING = r'"(?:[^"\\]|\\.?)*+(?:"|\Z)'
_COMMENT = re.compile(rf"({_STRING})|//[^\n\r\u2028\u2029]*+|/\*.*?\*/|(/\*.*)", re.DOTALL)
_LAST_COMMA = re.compile(rf"({_STRING}|[\[{{]\s*+,)|,(?=\s*+[\]}}])", re.DOTALL)
# `tomllib` takes quadratic time over the parts of one dotted key.
_DOTTED = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{DEPTH}}}""")
_VARIABLE = re.compile(r"""(?:export\s++)?([\w.-]++)\s*+=\s*+("[^"\\]*+"|'[^']*+'|(?!["'`])[^#]*+)\s*+(?:#.*)?""")
_LOOSE = re.compile(r"^(description|argument-hint|when_to_use|name):[ \t]++(?![|>])(.+)", re.MULTILINE)
_OPENING = re.compile(r"\ufeff*+(\s*+)---[^\S\n]*+\n")
_TOO_DEEP = f"it nests more than {DEPTH} levels deep"


class Unreadable(Exception):
    """Why a file's settings cannot be known. The message shows none of its values."""


def parser(path: str) -> Callable[[str], Any] | None:
    """What reads the file as its agent does, or None for a script or a format that we do not know."""
    name = posixpath.basename(path).lower()
    if name == "openclaw.json" or name.endswith(".json5"):
        return _json5
    if name == "opencode.json" or name.endswith(".jsonc") or "/.vscode/" in f"/{path}":
        return lambda text: _json(_LAST_COMMA.sub(r"\1", _uncommented(text)))
    if f"/{path}".endswith("/.gemini/settings.json"):
        return lambda text: _json(_uncommented(text))
    if name == ".env" or name.startswith(".env."):
        return _dotenv
    return {"json": _json, "toml": _toml, "yaml": _yaml, "yml": _yaml, "env": _dotenv}.get(name.rpartition(".")[2])


def settings(parse: Callable[[str], Any], version: Version) -> Data:
    return _read(parse, version.text.removeprefix("\ufeff"))


def head(version: Version) -> str:
    """The front matter's text, as the most forgiving agent finds it.

    Some end it at any `---`, even one that is not a line of its own, and some may skip blank lines before it.
    After blank lines the text keeps its opening `---`, which shows that not every agent will find it.
    """
    if end := front_matter(version.lines):
        return "".join(version.lines[1 : end - 1])
    opening = _OPENING.match(version.text)
    if not opening:
        return ""
    text, closed, _ = version.text[opening.end() :].partition("---")
    return ("---\n" if "\n" in opening[1] else "") + text if closed else ""


def matter(text: str, lenient: bool = False) -> Data:
    """Front matter as data. Agents forgive a description with a bare colon in it, and so does `lenient`."""
    return _read(
        _yaml,
        _LOOSE.sub(lambda m: f"{m[1]}: {json.dumps(m[2].strip(), ensure_ascii=False)}", text) if lenient else text,
    )


def _read(parse: Callable[[str], Any], text: str) -> Data:
    _within(text, JSON_SIZE)
    try:
        data = parse(text) if text.strip() else {}
    except RecursionError:
        raise Unreadable(_TOO_DEEP) from None
    except ValueError as error:
        line = re.search(r"(?:line |<string>:)(\d+)", str(error))
        raise Unreadable(f"it has a syntax error{f' on line {line[1]}' if line else ''}") from None
    if not isinstance(data, dict):
        raise Unreadable("it is not a table of keys and values")
    level: list[Any] = [data]
    for _ in range(DEPTH):
        level = [v for x in level for v in (x.values() if isinstance(x, dict) else x) if isinstance(v, dict | list)]
        if not level:
            return data
    raise Unreadable(_TOO_DEEP)


def _within(text: str, limit: int) -> None:
    if len(text) > limit:
        raise Unreadable(f"it is longer than the {limit:,} characters that are read in this format")


def _unique(pairs: Iterable[tuple[str, Any]]) -> Data:
    """Parsers disagree on which of two equal keys counts, so a reviewer could be shown the other."""
    table: Data = {}
    for key, value in pairs:
        if key in table:
            raise Unreadable(f"it has the key {quote(key)} twice")
        table[key] = value
    return table


def _no_constant(name: str) -> None:
    raise Unreadable(f"{name} is not a JSON value")


def _json(text: str) -> Any:
    return json.loads(text, object_pairs_hook=_unique, parse_constant=_no_constant)


def _uncommented(text: str) -> str:
    return _COMMENT.sub(lambda m: m[1] or m[2] or " " + "\n" * m[0].count("\n"), text)


def _json5(text: str) -> Any:
    import json5

    _within(text, JSON5_SIZE)
    return json5.loads(text, object_pairs_hook=_unique)


def _toml(text: str) -> Any:
    _within(text, TEXT_SIZE)
    if _DOTTED.search(text):
        raise Unreadable(_TOO_DEEP)
    return tomllib.loads(text)


def _dotenv(text: str) -> Data:
    pairs = []
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if line and not line.startswith("#"):
            if not (match := _VARIABLE.fullmatch(line)):
                raise Unreadable(f"line {number} is not NAME=value on one line")
            pairs.append((match[1], line[match.start(2) :]))
    return {"env": _unique(pairs)}


def _yaml(text: str) -> Any:
    import yaml

    _within(text, TEXT_SIZE)
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    try:
        _measure(yaml.parse(text, loader))
        data = yaml.load(text, loader)
    except (yaml.YAMLError, LookupError, AttributeError) as error:  # a scalar that does not fit its tag raises these
        raise ValueError(str(error)) from None
    return {} if data is None else data


def _measure(events: Iterable[Any]) -> None:
    """Refuse depth, alias bombs and repeated keys from the stream of events, before anything is built."""
    import yaml

    values = 0
    sizes: dict[str, int] = {}
    # For each open collection: its first event, the count of values when it opened, and its members' texts.
    stack: list[tuple[Any, int, list[str | None]]] = []
    for event in events:
        if isinstance(event, yaml.NodeEvent):
            if stack:
                stack[-1][2].append(getattr(event, "value", None))
            values += sizes.get(str(event.anchor), VALUES) if isinstance(event, yaml.AliasEvent) else 1
        if isinstance(event, yaml.ScalarEvent) and event.anchor:
            sizes[event.anchor] = 1 + len(event.value) // 64
        elif isinstance(event, yaml.CollectionStartEvent):
            stack.append((event, values - 1, []))
        elif isinstance(event, yaml.CollectionEndEvent):
            start, before, members = stack.pop()
            if start.anchor:
                sizes[start.anchor] = values - before
            if isinstance(start, yaml.MappingStartEvent):
                if None in members[::2]:
                    raise Unreadable("it has a key that is not plain text")
                _unique((str(key), None) for key in members[::2])
        if len(stack) > DEPTH:
            raise Unreadable(_TOO_DEEP)
        if values > VALUES:
            raise Unreadable(f"it has an alias that is undefined, or expands to more than {VALUES:,} values")
