"""The states of a change and every way between them.

Invariants: only a passed review or an operator leads to `applied`; nothing but an operator leads out of
`quarantined` into a file; no state deletes the change's text.
"""

from enum import StrEnum

from gate.core.errors import BadInput


class State(StrEnum):
    PENDING = "pending"
    APPLIED = "applied"
    QUARANTINED = "quarantined"
    REJECTED = "rejected"
    EXPIRED = "expired"
    UNDONE = "undone"


class Event(StrEnum):
    # What a review ends in.
    PASS = "pass"
    HOLD = "hold"
    WAIT = "wait"
    # What an operator does.
    APPROVE = "approve"
    REJECT = "reject"
    UNDO = "undo"
    # The change is redrawn against today's file, came in again, or is set aside.
    REDRAW = "redraw"
    RETRY = "retry"
    EXPIRE = "expire"


NEXT: dict[tuple[State | None, Event], State] = {
    (None, Event.PASS): State.APPLIED,
    (None, Event.HOLD): State.QUARANTINED,
    (None, Event.WAIT): State.PENDING,
    (None, Event.APPROVE): State.APPLIED,
    (None, Event.REJECT): State.REJECTED,
    (State.PENDING, Event.PASS): State.APPLIED,
    (State.PENDING, Event.HOLD): State.QUARANTINED,
    (State.PENDING, Event.WAIT): State.PENDING,
    (State.PENDING, Event.APPROVE): State.APPLIED,
    (State.PENDING, Event.REJECT): State.REJECTED,
    (State.PENDING, Event.REDRAW): State.QUARANTINED,
    (State.PENDING, Event.RETRY): State.PENDING,
    (State.PENDING, Event.EXPIRE): State.EXPIRED,
    (State.QUARANTINED, Event.APPROVE): State.APPLIED,
    (State.QUARANTINED, Event.REJECT): State.REJECTED,
    (State.QUARANTINED, Event.REDRAW): State.QUARANTINED,
    (State.QUARANTINED, Event.RETRY): State.QUARANTINED,
    (State.QUARANTINED, Event.EXPIRE): State.EXPIRED,
    (State.REJECTED, Event.RETRY): State.REJECTED,
    (State.REJECTED, Event.APPROVE): State.APPLIED,
    (State.REJECTED, Event.REDRAW): State.QUARANTINED,
    (State.EXPIRED, Event.APPROVE): State.APPLIED,
    (State.EXPIRED, Event.REDRAW): State.QUARANTINED,
    (State.APPLIED, Event.UNDO): State.UNDONE,
}


def advance(state: State | None, event: Event) -> State:
    """The state after `event`. `None` is a change that is not on record yet."""
    try:
        return NEXT[state, event]
    except KeyError:
        raise BadInput(f"Cannot {event} a change that is {state}.") from None
