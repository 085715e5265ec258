"""`size`: no guarded file is larger than `limits.file_bytes`."""

from collections.abc import Iterator

from gate.core.change import Version
from gate.rules.case import Case, Hit


def unread(version: Version) -> bool:
    """Whether the file was too large to be read at all."""
    return (version.fault or "").startswith("over")


def check(case: Case) -> Iterator[Hit]:
    limit = case.charter.settings.limits.file_bytes
    for edit in case.change.edits:
        if unread(edit.new):
            yield Hit(edit.path, f"The file is over the limit of {limit:,} bytes, and was not read.")
        elif len(edit.new.data) > limit:
            yield Hit(edit.path, f"The file would be {len(edit.new.data):,} bytes, over the limit of {limit:,}.")
