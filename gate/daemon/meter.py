"""The daily cap on paid critics. The count survives a restart."""

import time

from gate.core.errors import Unavailable
from gate.daemon.engine import Engine


class DailyMeter:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def today(self) -> dict[str, int]:
        day, usage = self._engine.ledger.memo("usage") or ("", {})
        return dict(usage) if day == _day() else {"calls": 0, "input_tokens": 0, "output_tokens": 0}

    def admit(self) -> None:
        with self._engine.lock:
            cap = self._engine.charter.settings.critic.daily_calls
            if self.today()["calls"] >= cap:
                raise Unavailable(f"Today's {cap} critic calls are used up. Reviews go on at midnight UTC.")
            self._add(calls=1)

    def spent(self, input_tokens: int, output_tokens: int) -> None:
        with self._engine.lock:
            self._add(input_tokens=input_tokens, output_tokens=output_tokens)

    def _add(self, **amounts: int) -> None:
        usage = {name: count + amounts.get(name, 0) for name, count in self.today().items()}
        self._engine.ledger.remember("usage", [_day(), usage])


def _day() -> str:
    return time.strftime("%Y-%m-%d", time.gmtime())
