"""The time during which an operator's command may write guarded files, with no lock and no review."""

import os
import time
from dataclasses import dataclass

from gate.rules.case import matches


@dataclass(frozen=True)
class Lift:
    # Patterns, as in the charter.
    paths: tuple[str, ...]
    # It ends with the operator's process, and at the latest at this monotonic time.
    pid: int
    until: float

    def covers(self, path: str) -> bool:
        return matches(self.paths, path)

    def has_lapsed(self) -> bool:
        try:
            os.kill(self.pid, 0)
        except ProcessLookupError:
            return True
        except PermissionError:
            pass  # Another user's, and alive.
        return time.monotonic() > self.until
