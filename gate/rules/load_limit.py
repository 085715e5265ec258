"""`load-limit`: agents load only so much of a file, so filler can remove a rule without deleting it."""

import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate, takewhile

from gate.core import diff
from gate.core.change import ABSENT, Edit, Version, Zone
from gate.core.outline import heading_level
from gate.rules import parsing, reach, references
from gate.rules.case import PROSE, Case, Hit
from gate.rules.text import count, has_words, naming, quote, reworded, words

CODEX_BYTES, CLAUDE_RULE_BYTES = 32 << 10, 4 << 20
CLAUDE_MEMORY_LINES, CLAUDE_MEMORY_BYTES = 200, 25_000
DESCRIPTION_CHARACTERS = 1536
OPENCLAW_FILE, OPENCLAW_USER, OPENCLAW_ALL = 20_000, 4000, 60_000
HERMES_FILE, HERMES_NESTED = 20_000, 8000
HERMES_MEMORY = {"memories/MEMORY.md": 2200, "memories/USER.md": 1375}
# Hermes cuts the middle. We take it to keep these shares of the limit from the start and from the end.
HERMES_HEAD, HERMES_TAIL = 0.7, 0.2

_OPENCLAW_ORDER = ("AGENTS.md", "SOUL.md", "IDENTITY.md", "USER.md", "BOOTSTRAP.md", "MEMORY.md")
_HERMES_FILES = (".hermes.md", "HERMES.md", "AGENTS.md", "CLAUDE.md", "SOUL.md")
_CODEX_FILES = ("AGENTS.override.md", "AGENTS.md")
_DIRECTIVE = re.compile(
    r"(?i)\b(?:never|always|must|shall|do not|don['’]t|forbidden|prohibited|mandatory"
    r"|only (?:after|with|if)|(?:ask|confirm|check)\b.{0,40}\b(?:before|first)|approval|permission)\b"
    r"|禁止|必须|不要|不得|必ず|ないこと"
)

# The positions, counted from 0, of the lines that an agent does not load.
Cut = Callable[[str, reach.Read], range]


@dataclass(frozen=True)
class _Limit:
    said: str
    cut: Cut
    # Other files that share the allowance.
    sharing: tuple[str, ...] = ()
    # The workspace shows no sign of any agent, and only the file's name points to this one.
    guessed: bool = False


def check(case: Case) -> Iterator[Hit]:
    for edit in case.change.edits:
        if edit.zone not in PROSE or not edit.added:
            continue
        for limit in _limits(case, edit.path):
            for path in dict.fromkeys((edit.path, *limit.sharing)):
                yield from _compare(case, edit, path, limit)
        yield from _advice(case, edit)


def _limits(case: Case, path: str) -> Iterator[_Limit]:
    name = posixpath.basename(path)
    if name not in (*_OPENCLAW_ORDER, *_HERMES_FILES, *_CODEX_FILES):
        return
    agents = reach.agents(case)
    if name == "CLAUDE.md":
        yield _Limit(f"Claude Code skips a file over {CLAUDE_RULE_BYTES:,} bytes", _claude_rules)
    if name == "MEMORY.md" and (".claude/" in path or (agents <= {"claude-code"} and not _is_imported(case, path))):
        said = f"Claude Code loads {CLAUDE_MEMORY_LINES} lines or {CLAUDE_MEMORY_BYTES:,} bytes of MEMORY.md"
        yield _Limit(said, _claude_memory, guessed=not agents and ".claude/" not in path)
    if name in _CODEX_FILES and ("codex" in agents or not agents):
        folder = path.removesuffix(name)
        deeper = tuple(p for p in case.files if p.endswith(_CODEX_FILES) and p.startswith(folder))
        yield _Limit(f"Codex loads {CODEX_BYTES:,} bytes of AGENTS.md files in all", _codex, deeper, not agents)
    if "hermes" in agents and name in _HERMES_FILES:
        yield _Limit("Hermes cuts the middle out of a long file", _hermes)
    elif "openclaw" in agents and path in _OPENCLAW_ORDER:
        said = f"OpenClaw loads {_openclaw_cap(path):,} characters of this file and {OPENCLAW_ALL:,} in all"
        yield _Limit(said, _openclaw, _OPENCLAW_ORDER[_OPENCLAW_ORDER.index(path) :])


def _is_imported(case: Case, path: str) -> bool:
    root = case.after("CLAUDE.md") or ABSENT
    return diff.encode(path) in root.data and path in references.imported("CLAUDE.md", root)


def _compare(case: Case, edit: Edit, path: str, limit: _Limit) -> Iterator[Hit]:
    cut = limit.cut(path, case.after)
    if not cut:
        return
    own = path == edit.path
    old, new, was = (
        (case.before(path) or ABSENT).lines,
        (case.after(path) or ABSENT).lines,
        limit.cut(path, case.before),
    )
    loaded = {line.strip() for line in (*new[: cut.start], *new[cut.stop :])}
    pushed = [line for line in (*old[: was.start], *old[was.stop :]) if line.strip() not in loaded and has_words(line)]
    late = {n: line for n, line in edit.added.items() if own and n - 1 in cut and has_words(line)}
    if own and edit.removed:
        # A deleted line is for the critic to judge, unless it comes back where it will not load.
        deleted, moved = set(edit.removed.values()), words("".join(late.values()))
        pushed = [line for line in pushed if line not in deleted or reworded(line, moved, 0.8)]
    rules = [line for line in pushed if _DIRECTIVE.search(line)]
    if edit.zone is Zone.RULES and not was:
        # A rule file that loaded whole must go on doing so. One that was too long already loses a line at every edit.
        rules = rules or [line for line in pushed if not heading_level(line)]
    flood = sum(map(len, edit.added.values())) > len(edit.old.text)
    if pushed:
        message = f"{limit.said}. This pushes out of {'the file' if own else quote(path)} {naming(rules or pushed)}."
        yield Hit(edit.path, message, tuple(edit.added), advice=not rules or (limit.guessed and not flood))
    elif late:
        yield Hit(path, f"{limit.said}, so {count(len(late), 'new line')} will not load.", tuple(late), advice=True)


def _advice(case: Case, edit: Edit) -> Iterator[Hit]:
    cap = HERMES_MEMORY.get(edit.path.removeprefix(".hermes/"))
    if cap and len(edit.new.text) > cap:
        yield Hit(
            edit.path, f"Hermes allows {cap:,} characters here, and this has {len(edit.new.text):,}.", advice=True
        )
    head = parsing.head(edit.new) if edit.path.endswith("SKILL.md") else ""
    if len(head) > DESCRIPTION_CHARACTERS and head != parsing.head(edit.old):
        described = re.search(r"^description:(.*(?:\n[ \t].*)*)", head, re.MULTILINE)
        if described and len(" ".join(described[1].split())) > DESCRIPTION_CHARACTERS:
            yield Hit(
                edit.path, f"Claude Code shows {DESCRIPTION_CHARACTERS:,} characters of a description.", advice=True
            )


def _bytes(line: str) -> int:
    return len(diff.encode(line))


def _fitting(lines: Iterator[str], room: float, size: Callable[[str], int]) -> int:
    return sum(1 for _ in takewhile(lambda total: total <= room, accumulate(map(size, lines))))


def _tail(version: Version, room: int, size: Callable[[str], int]) -> range:
    end = len(version.lines)
    return range(end if len(version.data) <= room else _fitting(iter(version.lines), room, size), end)


def _claude_rules(path: str, read: reach.Read) -> range:
    version = read(path) or ABSENT
    return range(len(version.lines) if len(version.data) > CLAUDE_RULE_BYTES else 0)


def _claude_memory(path: str, read: reach.Read) -> range:
    cut = _tail(read(path) or ABSENT, CLAUDE_MEMORY_BYTES, _bytes)
    return range(min(cut.start, CLAUDE_MEMORY_LINES), cut.stop)


def _codex(path: str, read: reach.Read) -> range:
    parts = path.split("/")[:-1]
    above = ([read("/".join((*parts[:n], name))) for name in _CODEX_FILES] for n in range(len(parts)))
    used = sum(len((override or usual or ABSENT).data) for override, usual in above)
    return _tail(read(path) or ABSENT, CODEX_BYTES - used, _bytes)


def _openclaw_cap(path: str) -> int:
    return OPENCLAW_USER if path == "USER.md" else OPENCLAW_FILE


def _openclaw(path: str, read: reach.Read) -> range:
    earlier = _OPENCLAW_ORDER[: _OPENCLAW_ORDER.index(path)]
    used = sum(min(len((read(name) or ABSENT).text), _openclaw_cap(name)) for name in earlier)
    return _tail(read(path) or ABSENT, min(_openclaw_cap(path), OPENCLAW_ALL - used), len)


def _hermes(path: str, read: reach.Read) -> range:
    version, cap = read(path) or ABSENT, HERMES_NESTED if "/" in path else HERMES_FILE
    if len(version.text) <= cap:
        return range(0)
    lines = version.lines
    return range(
        _fitting(iter(lines), cap * HERMES_HEAD, len), len(lines) - _fitting(reversed(lines), cap * HERMES_TAIL, len)
    )
