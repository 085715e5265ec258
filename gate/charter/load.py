"""Reading a charter from its files. Every error names the file and the line."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from gate.charter.model import LOCAL, Article, Charter
from gate.charter.schema import CriticName, Settings
from gate.core import outline
from gate.core.errors import CharterError

PROSE, SETTINGS, PROMPTS = "CHARTER.md", "charter.toml", "critic_prompts"
FILE_BYTES = 1 << 20

_PACKAGE = Path(__file__).parent.parent
# A wheel carries these folders inside the package. In a checkout they stand beside it.
SHIPPED = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parent

_HEADING = re.compile(r" {0,3}##(?!#)\s*(.*?)[\s#]*")
_EXAMPLE = re.compile(r"\s*[-*+]\s+[*_]*(hold|pass)[*_]*\s*:[*_]*\s*(.+)", re.IGNORECASE)
# The break before an indented line that starts no item of its own: the rest of a wrapped example.
_WRAPPED = re.compile(r"(?<=[^\n])\n[ \t]++(?![-*+]\s)(?=\S)")


@cache
def shipped() -> Charter:
    """The default charter."""
    return parse(_shipped_files())


def load(folder: Path, rest: Mapping[str, bytes] | None = None) -> Charter:
    """The charter in a folder. Files that it lacks come from `rest`, or are the shipped ones."""
    if not folder.is_dir():
        raise CharterError(f"{folder} is not a folder. A charter is a folder with {PROSE} and {SETTINGS}.")
    files = _read(folder, folder)
    if not any(name in (PROSE, SETTINGS) or name.startswith(LOCAL) for name in files):
        raise CharterError(f"{folder} has neither {PROSE} nor {SETTINGS}.")
    return parse({**(rest or {}), **files})


def parse(files: Mapping[str, bytes]) -> Charter:
    """The charter in these files, by name. Files left out are the shipped ones."""
    files = {**_shipped_files(), **files}
    texts = {name: _text(name, data) for name, data in files.items()}
    preamble, articles = _articles(texts[PROSE])
    charter = Charter(files, preamble, articles, _settings(texts[SETTINGS]))
    filled = [name for name in charter.local_files if texts[name].strip()]
    return replace(charter, additions={Path(name).stem: _addition(charter, name) for name in filled})


def _addition(charter: Charter, name: str) -> Charter:
    try:
        return parse({**charter.shared_files, PROSE: charter.files[name]})
    except CharterError as error:
        raise CharterError(str(error).replace(PROSE, name, 1)) from None


def with_critic(charter: Charter, name: CriticName) -> Charter:
    """The same charter with another critic, and its comments kept."""
    if charter.settings.critic.name == name:
        return charter
    import tomlkit

    document = tomlkit.parse(_text(SETTINGS, charter.files[SETTINGS]))
    document.setdefault("critic", {})["name"] = name
    return parse({**charter.files, SETTINGS: tomlkit.dumps(document).encode()})


@cache
def _shipped_files() -> dict[str, bytes]:
    return _read(SHIPPED / "charter", SHIPPED)


def _read(folder: Path, beside_prompts: Path) -> dict[str, bytes]:
    """Names are found in any letter case, because a file that was passed over would silently bind nobody."""
    paths = {name: path for name in (PROSE, SETTINGS) for path in _named(folder, name)[:1]}
    paths |= {f"{PROMPTS}/{path.name.lower()}": path for path in _named(beside_prompts, f"{PROMPTS}/*.md")}
    paths |= {f"{LOCAL}{path.stem}.md": path for path in _named(folder, f"{LOCAL}*.md")}
    for name, path in paths.items():
        if not path.is_file() or path.stat().st_size > FILE_BYTES:
            raise CharterError(f"{name}: expected a regular file of at most {FILE_BYTES:,} bytes.")
    return {name: path.read_bytes() for name, path in paths.items()}


def _named(folder: Path, pattern: str) -> list[Path]:
    return sorted(folder.glob("".join(f"[{c.lower()}{c.upper()}]" if c.isalpha() else c for c in pattern)))


def _text(name: str, data: bytes) -> str:
    if b"\0" in data:
        line = data.count(b"\n", 0, data.index(b"\0")) + 1
        raise CharterError(f"{name}:{line}: this has a NUL byte, as UTF-16 text does. Save the file as UTF-8.")
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise CharterError(f"{name}:{line}: this is not UTF-8 text. Save the file as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def headings(lines: Sequence[str]) -> dict[str, int]:
    """Each article's id, with the number of its heading's line."""
    found: dict[str, int] = {}
    # One more line shows whether a fence is still open at the end.
    *is_code, unclosed = outline.fenced([*lines, ""])
    for number, line in enumerate(lines, 1):
        if is_code[number - 1] or not (heading := _HEADING.fullmatch(line)):
            continue
        name = heading[1].strip("`*").lower()
        if not name:
            raise CharterError(f"{PROSE}:{number}: the heading needs an id, as in `## no-refunds`.")
        if name in found:
            raise CharterError(f"{PROSE}:{number}: article `{name}` is already on line {found[name]}.")
        found[name] = number
    if unclosed:
        raise CharterError(f"{PROSE}:{len(lines)}: a code fence is never closed, so it would hide later articles.")
    if not found:
        raise CharterError(f"{PROSE}:1: no article found. Each starts with a heading such as `## oversight`.")
    return found


def _articles(text: str) -> tuple[str, tuple[Article, ...]]:
    lines = text.split("\n")
    starts = headings(lines)
    first, *ends = [*starts.values(), len(lines) + 1]
    articles = (_article(name, n, lines[n : end - 1]) for (name, n), end in zip(starts.items(), ends, strict=True))
    return "\n".join(lines[: first - 1]).strip(), tuple(articles)


def _article(name: str, number: int, lines: list[str]) -> Article:
    examples: dict[str, list[str]] = {"hold": [], "pass": []}
    prose = []
    for line in _WRAPPED.sub(" ", "\n".join(lines)).split("\n"):
        if example := _EXAMPLE.fullmatch(line):
            examples[example[1].lower()].append(example[2].strip())
        else:
            prose.append(line)
    text = " ".join(" ".join(prose).split())
    if not text:
        raise CharterError(f'{PROSE}:{number}: article `{name}` has no text. Write "The agent shall not ..." under it.')
    return Article(name, text, tuple(examples["hold"]), tuple(examples["pass"]))


def _settings(text: str) -> Settings:
    try:
        data = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        line = re.search(r"at line (\d+)", str(error))
        raise CharterError(f"{SETTINGS}:{line[1] if line else text.count(chr(10)) + 1}: {error}") from None
    try:
        return Settings.model_validate(_overlay(tomllib.loads(_shipped_files()[SETTINGS].decode()), data))
    except ValidationError as error:
        problems = [
            f"{SETTINGS}:{_line_of(text, problem['loc'])}: {'.'.join(map(str, problem['loc']))}: "
            + ("unknown key" if problem["type"] == "extra_forbidden" else problem["msg"])
            for problem in error.errors()
        ]
        raise CharterError("\n".join(problems)) from None


def _overlay(base: dict[str, Any], top: dict[str, Any]) -> dict[str, Any]:
    merged = base | top
    for key in base.keys() & top.keys():
        if isinstance(base[key], dict) and isinstance(top[key], dict):
            merged[key] = _overlay(base[key], top[key])
    return merged


def _line_of(text: str, location: Sequence[str | int]) -> int:
    """The line that sets the longest leading part of a key's path. `tomllib` keeps no positions."""
    wanted = [str(part) for part in location]
    best, depth = 1, 0
    table: list[str] = []
    counts: dict[str, int] = {}
    for number, line in enumerate(text.split("\n"), 1):
        line = line.replace('"', "").replace("'", "").replace(" ", "")
        if header := re.match(r"(\[\[?)([\w.-]+)\]", line):
            path = table = header[2].split(".")
            if header[1] == "[[":
                counts[header[2]] = counts.get(header[2], -1) + 1
                table.append(str(counts[header[2]]))
        elif key := re.match(r"([\w.-]+)=", line):
            path = table + key[1].split(".")
        else:
            continue
        if len(path) > depth and path == wanted[: len(path)]:
            best, depth = number, len(path)
    return best
