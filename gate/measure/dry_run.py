"""The daemon's review, timed, with nothing applied or recorded."""

import time
from dataclasses import dataclass
from pathlib import Path

from gate.core import display
from gate.core.errors import Unavailable
from gate.core.lifecycle import State, advance
from gate.core.verdict import Finding, Level, decide
from gate.daemon.review import Reviewer
from gate.rules.case import Case

_PREFIXES = {Level.BLOCK: "", Level.WARN: "warning: ", Level.WAIT: "pending: "}


@dataclass(frozen=True)
class Outcome:
    findings: tuple[Finding, ...]
    ms: float

    @classmethod
    def failed(cls, error: Exception) -> "Outcome":
        """As in the daemon, even a fault of ours only leaves the change pending."""
        why = str(error) if isinstance(error, Unavailable) else f"The review failed with {error!r}."
        return cls((Finding("stage", "error", Level.WAIT, why),), 0)

    @property
    def state(self) -> State:
        """Where the daemon would put the change."""
        return advance(None, decide(self.findings))

    @property
    def held(self) -> bool:
        """True also for a change that could not be reviewed, since that does not land either."""
        return self.state is not State.APPLIED

    @property
    def pending(self) -> bool:
        return self.state is State.PENDING

    @property
    def by_rules(self) -> bool:
        """Whether it would be held with no critic: by a rule, or by one of the charter's checks."""
        return any(found.level is Level.BLOCK and found.source in ("rule", "check") for found in self.findings)

    @property
    def reasons(self) -> list[str]:
        told = (found for found in self.findings if found.level in _PREFIXES)
        return [display.safe(f"{_PREFIXES[found.level]}{found.id}: {found.message}") for found in told]

    def view(self) -> dict[str, object]:
        """What `--json` prints."""
        return {
            "held": self.held,
            "state": self.state,
            "by_rules": self.by_rules,
            "ms": round(self.ms, 2),
            "reasons": self.reasons,
        }


class DryRun:
    def __init__(self) -> None:
        self._reviewer = Reviewer()
        self._warm: set[str] = set()

    def review(self, case: Case, root: Path | None = None) -> Outcome:
        """`root` holds the unguarded files that the charter's checks need."""
        if case.charter.digest not in self._warm:  # Outside the timed part, as in a running daemon.
            self._warm.add(case.charter.digest)
            self._reviewer.warm_up(case.charter)
        start = time.perf_counter()
        try:
            findings = self._reviewer.review(case, root)
        except Exception as error:
            return Outcome.failed(error)
        return Outcome(tuple(findings), (time.perf_counter() - start) * 1000)
