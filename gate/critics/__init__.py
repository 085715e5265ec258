"""Critics judge a change against the charter's articles. They have no tools and cannot write."""

from importlib import import_module
from typing import Protocol

from gate.charter.model import Charter
from gate.charter.schema import CriticName
from gate.core.change import Change
from gate.core.verdict import Verdict

# These answer within about a second, with no call off this process. A direct write stays in its file while one of
# them reads it, and is taken back first for any other.
QUICK: frozenset[CriticName] = frozenset({"embedded"})


class Critic(Protocol):
    def review(self, charter: Charter, change: Change) -> Verdict:
        """Judge `change.distinct`. Raises Unavailable when there is no complete answer. Thread-safe."""


class Meter(Protocol):
    """Counts a paid critic's requests."""

    def admit(self) -> None:
        """Called before each request. Raises Unavailable once the day's cap is reached."""

    def spent(self, input_tokens: int, output_tokens: int) -> None:
        """Called after each answer."""


class Unmetered:
    def admit(self) -> None:
        pass

    def spent(self, input_tokens: int, output_tokens: int) -> None:
        pass


def create(name: CriticName, meter: Meter | None = None) -> Critic:
    """The critic of that name. Each is imported only when asked for, because their libraries load slowly."""
    critic: Critic = import_module(f"gate.critics.{name}").create(meter or Unmetered())
    return critic
