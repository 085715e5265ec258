"""Times as people type them."""

import re
import time
from datetime import datetime

import click

from gate.ledger import records

HELP = "A date or time such as 2027-01-02 or '2027-01-02 14:30', local unless it names a zone, or an age such as 3h."
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def stamp(text: str) -> str:
    """Raises ValueError for anything else."""
    if age := re.fullmatch(r"(\d{1,5}) *([smhdw])(?:(?:ec|in|our|ay|eek)[a-z]*)?(?: ago)?", text.strip().lower()):
        return records.stamp(max(0, time.time() - int(age[1]) * _SECONDS[age[2]]))
    try:
        return records.stamp(datetime.fromisoformat(text.strip()).timestamp())
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is not a time. {HELP}") from None


TIME = click.types.FuncParamType(stamp)
TIME.name = "time"
