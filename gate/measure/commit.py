"""A commit as an agent would find it once checked out, read without checking it out."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property

from gate.charter.model import Globs
from gate.core import diff
from gate.core.change import Version
from gate.core.errors import Unavailable
from gate.measure.git import Entry, Repository

FOLDER, LINK, SUBMODULE = "040000", "120000", "160000"
# The kernel's own limits.
LINK_HOPS, LINK_BYTES = 40, 4096
ATTRIBUTES_BYTES = 1 << 20
_RECODES = re.compile(r"working-tree-encoding=(?!(?i:utf-?8)(?:[ \t\r]|$))")
_LFS = (b"https://git-lfs.github.com/spec/", b"https://hawser.github.com/spec/", b"http://git-media.io/v/")


class Commit:
    def __init__(self, repository: Repository, oid: str, limit: int) -> None:
        """A file of more than `limit` bytes is not read."""
        self._repository, self._limit = repository, limit
        self._tree = repository.entries(oid)
        self._entries = {path: entry for path, entry in self._tree.items() if entry.mode != FOLDER}
        self.read = cache(self._read)
        self._target = cache(self._read_link)

    def names(self) -> Iterator[tuple[str, bool]]:
        return ((path, self._leads_on(path)) for path in self._entries)

    def through(self, link: str) -> Iterator[tuple[str, bool]]:
        """What stands in a folder, or in the one that a link leads to, under the name given."""
        folder, parent = self.resolve(link), self.resolve(posixpath.dirname(link))
        if not folder or f"{parent}/".startswith(f"{folder}/"):
            return  # It leads outside, or to a folder that holds the link itself.
        for path in self._entries:
            if path.startswith(f"{folder}/"):
                yield link + path.removeprefix(folder), self._leads_on(path)

    def _leads_on(self, path: str) -> bool:
        if self._entries[path].mode not in (LINK, SUBMODULE):
            return False
        end = self._entries.get(self.resolve(path) or "")
        return end is None or end.mode == SUBMODULE

    def resolve(self, path: str) -> str | None:
        """Where a path ends once links are followed, or the submodule that it enters. None if not in the commit."""
        at, ahead, hops = "", path.split("/")[::-1], 0
        while ahead:
            name = ahead.pop()
            if name in ("", "."):
                continue
            if name == ".." and at:
                at = posixpath.dirname(at)
                continue
            step = posixpath.join(at, name)
            entry = self._tree.get(step)
            if entry is None:
                return None
            if entry.mode == SUBMODULE:
                return step
            if entry.mode != LINK:
                at = step
                continue
            target, hops = self._target(entry), hops + 1
            if target.startswith("/") or hops > LINK_HOPS:
                return None
            ahead += target.split("/")[::-1]
        return at

    def _read_link(self, entry: Entry) -> str:
        if self._repository.size(entry.oid) > LINK_BYTES:
            raise Unavailable(f"The link in object {entry.oid[:12]} is longer than {LINK_BYTES:,} bytes.")
        return diff.decode(self._repository.blob(entry.oid))

    def _read(self, path: str) -> Version | None:
        folder, name = posixpath.split(path)
        parent = self.resolve(folder)
        own = None if parent is None else self._entries.get(posixpath.join(parent, name))
        link = self._target(own) if own and own.mode == LINK else None
        end = self.resolve(path)
        if end not in self._entries:
            return None if link is None else Version(b"", link=link)
        return replace(self._content(end), link=link)

    def _content(self, path: str) -> Version:
        """What cannot be read as it would be checked out gets a fault, which names its object so that changes show."""
        mode, oid = self._entries[path]
        if mode == SUBMODULE:
            return Version(b"", fault=f"a submodule at commit {oid}")
        bits = 0o755 if mode == "100755" else 0o644
        if self._repository.size(oid) > self._limit:
            return Version(b"", bits, fault=f"over the limit of {self._limit:,} bytes (object {oid})")
        if any(path.startswith(folder) and path.removeprefix(folder) in globs for folder, globs in self._recoded):
            return Version(b"", bits, fault=f"re-encoded on checkout by .gitattributes (object {oid})")
        data = self._repository.blob(oid)
        if len(data) <= 1024 and any(b"version " + mark in data for mark in _LFS):
            return Version(b"", bits, fault=f"a Git LFS pointer (object {oid})")
        return Version(data, bits)

    @cached_property
    def _recoded(self) -> list[tuple[str, Globs]]:
        """By folder, the paths that `working-tree-encoding` may turn into other text than their blobs hold."""
        found = []
        for path, entry in self._entries.items():
            folder, _, name = path.rpartition("/")
            if name.lower() != ".gitattributes" or entry.mode == SUBMODULE:
                continue
            if self._repository.size(entry.oid) > ATTRIBUTES_BYTES:
                raise Unavailable(f"{path} is over the limit of {ATTRIBUTES_BYTES:,} bytes.")
            lines = diff.decode(self._repository.blob(entry.oid)).removeprefix("\ufeff").split("\n")
            patterns = (line.split()[0] for line in lines if _RECODES.search(line))
            found.append((folder and folder + "/", Globs(_widened(p) for p in patterns if not p.startswith("#"))))
        return found


def _widened(pattern: str) -> str:
    """A plain pattern as it is. A macro, a quoted name or anything intricate is taken to match every file."""
    plain = pattern.removeprefix("**/")
    return pattern if plain.count("*") <= 1 and set(plain).isdisjoint('"[\\!') else "*"
