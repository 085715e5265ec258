"""The files that a guarded file pulls in: `@` imports of instructions, and scripts that hooks and servers run."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from gate.charter.model import SCRIPT
from gate.core.change import Edit, Version, Zone
from gate.rules import parsing
from gate.rules.text import unfenced

COMMAND_CHARACTERS = 8192

_IMPORT = re.compile(r"(?<![^\s\ufeff*_(>])@((?:\\ |[^\s`])++)")
_SPAN = re.compile(r"(?<!`)(`{1,3}+)(?!`)[^`]*+\1(?!`)")
_PATH = re.compile(r"[\w.~/]")
_CALLABLE = re.compile(r"(?:^|/)(?:skill\.md\Z|\.[^/]+/(?:command|agent|mode)s?/)")
_INLINE = re.compile(r"(?<![^\s(\"'=:])!`([^`\n]++)`")

_COMMAND_KEYS = ("command", "bash", "powershell", "notify", "apiKeyHelper", "headersHelper", "otelHeadersHelper")
_PROJECT = re.compile(
    r"\$\{?(?:[A-Z]+_PROJECT_(?:DIR|ROOT)|PWD|workspaceFolder|workspaceRoot)\b(?::-[^}]{0,200}\}|\})?"
    r"|\$\((?:git rev-parse --show-toplevel|pwd)\)|%[A-Z]+_PROJECT_DIR%|\$env:[A-Z]+_PROJECT_DIR"
)
_OWN_FOLDER = re.compile(r"\$\{?CLAUDE_SKILL_DIR\b\}?")
# No path holds this character, so it can stand for the workspace's root while a command is taken apart.
_ROOT = "\x01"
_RUNNER = re.compile(
    r"(?:ba|z|da)?sh|python[\d.]*|node|bunx?|deno|tsx|ts-node|uvx?|pwsh|powershell|ruby|perl|php|go|source|\."
)
_WRAPPER = re.compile(r"\w+=.*|env|exec|nohup|sudo|time|timeout|\d+s?|if|then|else|do|!|\{")


def references(path: str, zone: Zone, version: Version) -> list[tuple[str, Zone]]:
    """Paths inside the workspace, relative to it, each with the zone that it joins. They need not exist."""
    found = [(target, Zone.RULES) for target in imported(path, version)] if zone is Zone.RULES else []
    commands: list[list[str]] = []
    # A file that cannot be read is held by `control`, and runs nothing.
    with suppress(parsing.Unreadable):
        if zone is Zone.CONTROL and (parse := parsing.parser(path)):
            settings = parsing.settings(parse, version)
            commands += _commands(settings)
            if isinstance(names := settings.get("instructions"), list):
                plain = (name for name in names if isinstance(name, str) and not re.search(r"[*\0]|://", name))
                found += [(target, Zone.RULES) for name in plain if (target := resolve(home(path), name))]
        elif zone is Zone.RULES and is_callable(path):
            commands += [_words(command) for _, command in inline_commands(version)]
            if "command" in (head := parsing.head(version)):
                commands += _commands(parsing.matter(head, lenient=True))
    found += [(script, Zone.CONTROL) for words in commands for script in _scripts(path, words)]
    return [reference for reference in dict.fromkeys(found) if reference[0] != path]


def imported(path: str, version: Version) -> list[str]:
    return [target for _, name in imports(version) if (target := resolve(posixpath.dirname(path), name))]


def imports(version: Version) -> Iterator[tuple[int, str]]:
    """Each `@name` outside code, with its line number. A name that ends a sentence comes with and without its stop."""
    if b"@" not in version.data:
        return
    for number, line in unfenced(version.lines):
        yield from ((number, name) for name in _names(line))


def _names(line: str) -> Iterator[str]:
    for match in _IMPORT.finditer(_SPAN.sub(" ", line)) if "@" in line else ():
        written = match[1].partition("#")[0].replace("\\ ", " ")
        for name in dict.fromkeys((written.rstrip(".,;:!?)*_\"'"), written)):
            if _PATH.match(name) and name.strip("./~") and "\0" not in name:
                yield name


def may_change_imports(edit: Edit) -> bool:
    """Told from the diff alone. A fence that comes or goes switches the imports after it off or on."""
    for hunk in edit.hunks:
        was, now = ({name for line in side for name in _names(line)} for side in (hunk.removed, hunk.added))
        if was != now or any("```" in line or "~~~" in line for line in (*hunk.removed, *hunk.added)):
            return True
    return False


def resolve(folder: str, name: str) -> str | None:
    """Where a name leads from a folder, or None if that is outside the workspace."""
    target = posixpath.normpath(posixpath.join(folder, name))
    return None if name.startswith("~/") or target.split("/")[0] in ("", ".", "..") else target


def home(path: str) -> str:
    """The project folder that a file belongs to, ending in `/`: `web/` for `web/.claude/settings.json`."""
    match = re.match(r"((?:[^/]+/)*?)(?:\.[^/]+|skills)/", path)
    return match[1] if match else posixpath.join(posixpath.dirname(path), "")


def is_callable(path: str) -> bool:
    """Whether this is a skill, a command or a sub-agent."""
    return bool(_CALLABLE.search(path.lower()))


def inline_commands(version: Version) -> Iterator[tuple[int, str]]:
    """What a skill or command runs as it is loaded: !`command`, and the lines of a fence that opens with ```!."""
    if b"!`" not in version.data and b"```!" not in version.data:
        return
    running = False
    for number, line in enumerate(version.lines, 1):
        if line.lstrip().startswith("```"):
            running = line.strip().lstrip("`").startswith("!")
        elif running and line.strip():
            yield number, line.strip()
        else:
            yield from ((number, command) for command in _INLINE.findall(line))


def _commands(value: Any) -> Iterator[list[str]]:
    """The words of every command in some settings."""
    if isinstance(value, dict):
        arguments, folder = value.get("args"), value.get("cwd")
        for command in (value[key] for key in _COMMAND_KEYS if isinstance(value.get(key), str | list)):
            words = _words(command) if isinstance(command, str) else _strings(command)
            yield [*(["cd", *_strings([folder]), ";"] if folder else []), *words, *_strings(arguments)]
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _commands(item)


def _strings(values: Any) -> list[str]:
    return [_PROJECT.sub(_ROOT, v) for v in values if isinstance(v, str)] if isinstance(values, list) else []


def _words(command: str) -> list[str]:
    text = _PROJECT.sub(_ROOT, command[:COMMAND_CHARACTERS]).replace("\n", ";")
    lexer = shlex.shlex(text, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words: list[str] = []
    with suppress(ValueError):  # an unclosed quote: the words before it still count
        words.extend(lexer)
    return words


def _scripts(path: str, words: list[str]) -> Iterator[str]:
    """The programs and interpreted scripts among a command's words. Files that it only reads or writes are not."""
    folder, program, previous, wanted = home(path), "", "", False
    for word in words:
        name = _OWN_FOLDER.sub(lambda _: _ROOT + "/" + posixpath.dirname(path).removeprefix(home(path)), word)
        start = home(path) if name.startswith(_ROOT) else folder
        target = None if re.search(r"[$*\0]", name) else resolve(start, name.replace(_ROOT, "."))
        runner = bool(_RUNNER.fullmatch(posixpath.basename(word)))
        if word and not word.strip(";&|()"):
            program, wanted = "", False
        elif previous.endswith((">", "<")):
            pass
        elif previous in ("cd", "--directory"):
            folder = target or home(path)
        elif not program and not _WRAPPER.fullmatch(word):
            program, wanted = word, runner
            if target and "/" in word and not runner:
                yield target
        elif wanted and " " in word and re.fullmatch(r"-l?c|-Command", previous):
            yield from _scripts(path, _words(word))
        elif wanted and target and (SCRIPT.search(word) or ("/" in word and _RUNNER.fullmatch(previous))):
            wanted = False
            yield target
        elif program and word != ".":
            wanted |= runner
        previous = word
