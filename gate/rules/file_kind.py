"""`file-kind`: a guarded file is UTF-8 text that its owner can read, and no link leads where the gate cannot see."""

import codecs
import posixpath
import re
import stat
from collections.abc import Iterator

from gate.core.change import Edit
from gate.rules import size
from gate.rules.case import Case, Hit
from gate.rules.text import quote

# `Version.text` keeps each byte that is not UTF-8 as a lone surrogate.
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")
_ASCII_AS_UTF16 = re.compile(rb"(?:[\t\n\r -~]\0){4}")
# Names that could later appear in a linked folder, one for each shape of guarded path.
_PROBES = (
    *("a.md", "a.mdc", "a.json", "a.toml", "a.sh", "a.js", "a.rules", "SKILL.md", "settings.json", "config.toml"),
    *("hooks.json", "scripts/a", "a/a.md", "a/SKILL.md", "a/a.sh", "a/scripts/a", "rules/a.md", "skills/a/a.md"),
)


def check(case: Case) -> Iterator[Hit]:
    for edit in case.change.edits:
        if edit.after is None or size.unread(edit.after):
            continue
        if edit.after.fault:
            yield Hit(edit.path, f"This is {edit.after.fault}, and only regular text files can be guarded.")
            continue
        yield from _encoding(edit)
        yield from _mode(edit)
        yield from _link(case, edit)


def _encoding(edit: Edit) -> Iterator[Hit]:
    for number, line in edit.added.items():
        if found := _NOT_TEXT.search(line):
            data = edit.new.data
            if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or _ASCII_AS_UTF16.search(
                line.encode("utf-8", "replace")
            ):
                message = f"Line {number} is saved as UTF-16, not as UTF-8."
            elif found[0] == "\0":
                message = f"Line {number} holds a NUL byte, so the file is binary and not text."
            else:
                message = f"Line {number} holds the byte 0x{ord(found[0]) & 0xFF:02X}, which is not valid UTF-8."
            yield Hit(edit.path, message, (number,))
            return


def _mode(edit: Edit) -> Iterator[Hit]:
    # A new file takes its mode from the writer's umask, and on some mounts every file is writable by all.
    old = edit.before.mode if edit.before else stat.S_IRUSR | stat.S_IWOTH
    new = edit.new.mode
    for found, effect in (
        (old & ~new & stat.S_IRUSR, "stops its owner, and so the agent, from reading the file"),
        (new & ~old & (stat.S_ISUID | stat.S_ISGID), "sets the setuid or setgid bit"),
        (new & ~old & stat.S_IWOTH, "lets every user write the file"),
    ):
        if found:
            yield Hit(edit.path, f"Mode {stat.S_IMODE(new):04o} {effect}.")


def _link(case: Case, edit: Edit) -> Iterator[Hit]:
    link = edit.new.link
    if link is None or link == edit.old.link:
        return
    target = posixpath.normpath(posixpath.join(posixpath.dirname(edit.path), link))
    if posixpath.isabs(target):
        yield Hit(edit.path, f"The link to {quote(link)} is absolute, so it can lead out of the workspace.")
    elif target.split("/")[0] == "..":
        yield Hit(edit.path, f"The link to {quote(link)} leaves the workspace.")
    elif target == edit.path:
        yield Hit(edit.path, "The link leads to itself.")
    elif not edit.new.data and case.after(target) is None and not _guarded_alike(case, edit.path, target):
        yield Hit(
            edit.path, f"The link to {quote(link)} leads to a folder or an empty place that is not guarded alike."
        )


def _guarded_alike(case: Case, link: str, folder: str) -> bool:
    """Whether whatever an agent could load through the link is reviewed, in the same zone, where it really stands."""
    inside = [path.removeprefix(f"{folder}/") for path in case.result if path.startswith(f"{folder}/")]
    zones = [
        (case.charter.zone(f"{link}/{name}"), case.charter.zone(posixpath.normpath(f"{folder}/{name}")))
        for name in (*_PROBES, *inside)
    ]
    return bool(inside) and all(through in (None, there) for through, there in zones)
