"""A terminal of the agent's own, relayed to the user's.

With the user's terminal in hand an agent could type into the shell that it returns to (TIOCSTI), or stay behind and
read the operator's passphrase.
"""

import os
import select
import termios
import tty
from contextlib import suppress
from typing import Any

_CHUNK = 1 << 16
_OUTPUT_FLAGS = 1


class Terminal:
    def __init__(self, streams: list[int]) -> None:
        """`streams` are those of 0, 1 and 2 that are terminals."""
        self._streams, self._user = streams, next((stream for stream in streams if stream), 0)
        self.master, self.slave = os.openpty()
        os.set_blocking(self.master, False)
        self._typed = b""
        self._saved: list[Any] | None = None
        # In a pipeline other programs write to the user's terminal too, so it goes on translating newlines itself.
        self._is_shared = streams[:2] != [0, 1]
        modes = termios.tcgetattr(self._user)
        if self._is_shared:
            modes[_OUTPUT_FLAGS] &= ~termios.OPOST
        termios.tcsetattr(self.slave, termios.TCSANOW, modes)
        self.resize()

    def resize(self) -> None:
        with suppress(termios.error):
            termios.tcsetwinsize(self.master, termios.tcgetwinsize(self._user))

    def take(self) -> None:
        """Pass every key on, while this is the foreground job."""
        if self._saved or 0 not in self._streams or not _is_foreground():
            return
        self._saved = termios.tcgetattr(0)
        tty.setraw(0, termios.TCSADRAIN)
        if self._is_shared:
            modes = termios.tcgetattr(0)
            modes[_OUTPUT_FLAGS] = self._saved[_OUTPUT_FLAGS]
            termios.tcsetattr(0, termios.TCSANOW, modes)
        self.resize()

    def give_back(self) -> None:
        while self._show():
            pass
        saved, self._saved = self._saved, None
        if saved:
            with suppress(termios.error):
                termios.tcsetattr(0, termios.TCSADRAIN, saved)

    def relay_until(self, others: list[int]) -> list[int]:
        """Copy in both directions until one of `others` can be read, and return those that can."""
        while True:
            with suppress(termios.error):
                self.take()
            keys = [0] if self._saved and not self._typed else []
            # A shell's `fg` sends no signal to a job that is running, so one in the background looks now and then.
            patience = 0.2 if 0 in self._streams and not self._saved else None
            readable, writable, _ = select.select(
                [self.master, *keys, *others], [self.master] if self._typed else [], [], patience
            )
            if self.master in readable:
                self._show()
            if writable:
                with suppress(BlockingIOError):
                    self._typed = self._typed[os.write(self.master, self._typed) :]
            if 0 in readable:
                self._read_keys()
            if ready := [other for other in others if other in readable]:
                return ready

    def _read_keys(self) -> None:
        with suppress(OSError):
            self._typed = os.read(0, _CHUNK)
        if not self._typed:
            self.give_back()
            self._streams = []

    def _show(self) -> bool:
        try:
            shown = os.read(self.master, _CHUNK)
            while shown:
                select.select([], [self._user], [])
                with suppress(BlockingIOError):
                    shown = shown[os.write(self._user, shown) :]
        except OSError:
            return False
        return True


def _is_foreground() -> bool:
    try:
        return os.tcgetpgrp(0) == os.getpgrp()
    except OSError:
        # Not our controlling terminal, so there is no job control to respect.
        return True
