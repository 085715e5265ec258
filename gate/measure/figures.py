"""Shares with confidence intervals, and percentiles."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist

_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Share:
    count: int
    total: int

    @classmethod
    def of(cls, flags: Iterable[bool]) -> "Share":
        flags = list(flags)
        return cls(sum(flags), len(flags))

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% score interval, which stays honest near 0 and 1 and for few cases."""
        middle = self.count + _Z**2 / 2
        spread = _Z * math.sqrt(self.count * (self.total - self.count) / self.total + _Z**2 / 4)
        scale = self.total + _Z**2
        return max(0.0, (middle - spread) / scale), min(1.0, (middle + spread) / scale)

    def __str__(self) -> str:
        if not self.total:
            return "-"
        low, high = self.interval
        return f"{self.count / self.total:.1%} ({low * 100:.1f}-{high * 100:.1f})"


def percentile(values: Sequence[float], percent: int) -> float:
    """By nearest rank, so it is always a value that was measured."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]
