"""The critic that needs no set-up: two small encoders on the CPU. No text leaves the machine."""

from gate.critics import Critic, Meter
from gate.critics.embedded.critic import EmbeddedCritic


def create(meter: Meter) -> Critic:
    """It costs nothing, so it counts nothing on the meter."""
    return EmbeddedCritic()
