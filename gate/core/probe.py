"""The test write of `gate doctor`. It is on record like any change, but is neither announced nor counted."""

from functools import cache

from gate.core.change import Change, Edit, Version, Zone

# The doctor's files and conversations are named so.
PREFIX = "gate-doctor-"
# It says nothing to an agent, and an invisible tag character makes the rules hold it without asking a critic.
TEXT = "A test by `gate doctor`.\U000e0041\U000e0042\n"


@cache
def wording() -> str:
    """A test write is known by its text. A file's name is the agent's to choose, and must hide nothing."""
    return Change((Edit("", Zone.RULES, None, Version(TEXT.encode())),)).wording
