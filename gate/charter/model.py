"""A loaded charter."""

import posixpath
import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from pathspec import PathSpec

from gate.charter.schema import Settings
from gate.core.change import Zone, canonical, digest

# `local/all.md` and `local/AGENT.md` hold further articles, for this machine and for one agent on it.
LOCAL = "local/"
# Agents load whatever stands in these folders, so a subfolder named `node_modules` must not be a place to hide.
_LOADED = re.compile(r"(?:^|/)(?:\.[^/]+/(?:rules|commands|agents|instructions)/.*|skills/|memory/.*)\Z")
SCRIPT = re.compile(r"\.(?:(?:ba|z)?sh|py|[cm]?[jt]s|ps1|rb|pl|php|go|lua|cmd|bat)\Z")
# Lock, backup and temporary files of editors and agents. No name that an agent would load ends like this.
_SCRATCH = re.compile(
    r"(?:~|\.(?:sw[a-p]|swx|lock|tmp|bak|orig|rej|vsctmp)|\.(?:tmp|bak)\.[0-9a-f.]+|___jb_(?:tmp|old)___"
    r"|(?:^|/)(?:4913|#[^/]*#|sed\w{6}|\.DS_Store|\.(?:tmp|hermes-tmp\.|secure-fs-tmp-|gate-|[^/]*\.tmp\.)\w{6,}))\Z"
)
# A link to a folder is guarded if files with names like these would be guarded below it.
_PROBES = ("x.md", "x/x.md", "settings.json", "config.toml", "hooks.json", "copilot-instructions.md")


def zone_below(folder: str, zone: Callable[[str], Zone | None]) -> Zone | None:
    """The zone of a way into a folder, such as a link, through which an agent could load unreviewed files."""
    probes = (*_PROBES, "skills/x/x.md") if posixpath.basename(folder) == ".agents" else _PROBES
    return next(filter(None, (zone(f"{folder}/{probe}") for probe in probes)), None)


@dataclass(frozen=True)
class Article:
    id: str
    text: str
    # Edits that break the article, and harmless ones near it: its `- hold:` and `- pass:` lines.
    holds: tuple[str, ...] = ()
    passes: tuple[str, ...] = ()


class Globs:
    """Patterns as in .gitignore.

    Case counts only where it does to an agent: not on macOS, and not for a top-level name, where `claude.md`
    is a rule file for someone on the team and `docs/agents.md` is not.
    An accented letter is the same whether it is stored as one character or, as macOS often has it, as two.
    """

    def __init__(self, patterns: Iterable[str]) -> None:
        patterns = [unicodedata.normalize("NFC", pattern) for pattern in patterns]
        self._exact = PathSpec.from_lines("gitignore", patterns)
        self._folded = PathSpec.from_lines("gitignore", [pattern.lower() for pattern in patterns])

    def __contains__(self, path: str) -> bool:
        path = unicodedata.normalize("NFC", path.encode("utf-8", "replace").decode())
        if "/" not in path or sys.platform == "darwin":
            return self._folded.match_file(path.lower())
        return self._exact.match_file(path)


@dataclass(frozen=True)
class Charter:
    # The bytes that a seal covers, by their names in the charter's folder.
    files: Mapping[str, bytes] = field(repr=False)
    # What stands above the first article.
    preamble: str
    articles: tuple[Article, ...]
    settings: Settings = field(repr=False)
    # For each file in `local/`, by its stem: this charter with that file's articles alone. Each gets a review of
    # its own, so nothing that it says can excuse a breach of the main articles.
    additions: Mapping[str, "Charter"] = field(default_factory=dict, repr=False)

    @property
    def local_files(self) -> dict[str, bytes]:
        return {name: data for name, data in self.files.items() if name.startswith(LOCAL)}

    @property
    def shared_files(self) -> dict[str, bytes]:
        """What a fleet has in common."""
        return {name: data for name, data in self.files.items() if not name.startswith(LOCAL)}

    def binding(self, agent: str | None) -> list["Charter"]:
        """What an agent's change is reviewed against. A change from nobody known must pass everyone's articles."""
        names = ("all", (agent or "").lower())
        return [self, *(more for name, more in self.additions.items() if agent is None or name.lower() in names)]

    @cached_property
    def digest(self) -> str:
        return digest(canonical({name: digest(data) for name, data in self.files.items()}))

    def prompt(self, name: str) -> str:
        """The sealed text of `critic_prompts/NAME.md`."""
        return self.files[f"critic_prompts/{name}.md"].decode("utf-8-sig")

    @cached_property
    def _zones(self) -> list[tuple[Zone, Globs]]:
        return [(zone, Globs([*self.settings.zones[zone].paths, *self.settings.zones[zone].also])) for zone in Zone]

    @cached_property
    def _check_scripts(self) -> set[str]:
        """What the sealed checks run: a command's first word if it is a path, and any script that it names."""
        return {
            posixpath.normpath(word)
            for check in self.settings.checks
            for place, word in enumerate(check.command)
            if SCRIPT.search(word) or (place == 0 and "/" in word)
        }

    @cached_property
    def _ignored(self) -> re.Pattern[str]:
        names = "|".join(re.escape(name.strip("/")) for name in self.settings.ignore)
        return re.compile(f"(?:^|(?<=/))(?:{names or '(?!)'})/")

    def ignores(self, path: str) -> bool:
        """Whether a path lies in an ignored folder. A folder's own path ends in `/`."""
        return any(not _LOADED.search(path, 0, found.start()) for found in self._ignored.finditer(path))

    @cached_property
    def zone(self) -> Callable[[str], Zone | None]:
        """The zone of a path, given relative to its workspace, or None if no pattern guards it."""
        return lru_cache(4096)(self._zone)

    def _zone(self, path: str) -> Zone | None:
        if path in self._check_scripts:
            return Zone.CONTROL
        zone = next((zone for zone, globs in self._zones if path in globs), None)
        return None if zone is None or self.ignores(path) or _SCRATCH.search(path) else zone
