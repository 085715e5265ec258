"""The daemon's own log: lines for a person, or JSON with syslog priorities where journald reads it."""

import json
import logging
import os
import sys

from gate.core import display
from gate.core.lifecycle import State
from gate.ledger import records
from gate.ledger.records import Record

log = logging.getLogger("gate")

_PRIORITIES = {logging.INFO: 6, logging.WARNING: 4, logging.ERROR: 3}


class _ForJournald(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {"message": display.safe(super().format(record)), **getattr(record, "fields", {})}
        return f"<{_PRIORITIES.get(record.levelno, 3)}>{json.dumps(fields)}"


class _ForPeople(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return display.visible(super().format(record))


def configure() -> None:
    # systemd sets this to the device and inode of the stream that it reads. A terminal may inherit it.
    stream = os.fstat(2)
    journald = os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_ForJournald() if journald else _ForPeople("%(asctime)s %(message)s", "%H:%M:%S"))
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    log.setLevel(logging.INFO)


def announce(record: Record) -> None:
    level = logging.INFO if record["state"] in (State.APPLIED, State.PENDING) else logging.WARNING
    paths = [display.one_line(path) for path in records.paths(record)[:5]]
    reasons = [reason.replace("\n", " ") for reason in records.reasons(record)[:3]]
    fields = {"id": record["id"], "state": record["state"], "workspace": record["workspace"], "paths": paths}
    fields |= {"agent": record["origin"]["agent"], "way": record["origin"]["way"], "decided_by": record["decided_by"]}
    log.log(
        level, "%s", "  ".join([record["id"], record["state"], ", ".join(paths), *reasons]), extra={"fields": fields}
    )
