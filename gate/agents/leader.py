"""The first process inside containment. It runs as a script, `leader.py CHANNEL TERMINAL COMMAND...`.

bubblewrap forwards no signal and does no job control, so this does. Each message on the channel is one byte. In: a
signal for the command. Out: 0 once containment stands, SIGTSTP when the command stops, or the signal that killed it.
"""

import contextlib
import fcntl
import os
import signal
import sys
import termios
import threading

# The signals that a terminal sends to a whole job.
_TO_JOB = (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGCONT, signal.SIGHUP)


def _become(command: list[str], terminal: int) -> None:
    os.setpgid(0, 0)
    if terminal >= 0:
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)
        os.tcsetpgrp(terminal, os.getpid())
    for number in (signal.SIGTTOU, signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"gate: {command[0]!r} cannot be run: {error.strerror}.", file=sys.stderr, flush=True)
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)


def _forward(channel: int, child: int) -> None:
    while message := os.read(channel, 1):
        with contextlib.suppress(ProcessLookupError):
            os.kill(-child if message[0] in _TO_JOB else child, message[0])
    # `gate run` has gone. When the first process ends, the kernel ends the others.
    os._exit(1)


def main(channel: int, terminal: int, command: list[str]) -> None:
    os.set_inheritable(channel, False)
    os.setsid()
    if terminal >= 0:
        fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
    os.write(channel, b"\0")
    child = os.fork()
    if child == 0:
        _become(command, terminal)
    # Without a handler, no signal from inside reaches the first process.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    with contextlib.suppress(OSError):
        os.setpgid(child, child)
    threading.Thread(target=_forward, args=(channel, child), daemon=True).start()
    while True:
        pid, status = os.waitpid(-1, os.WUNTRACED)
        if pid != child:
            continue
        if os.WIFSTOPPED(status):
            os.write(channel, bytes([signal.SIGTSTP]))
        elif os.WIFSIGNALED(status):
            os.write(channel, bytes([os.WTERMSIG(status)]))
            os._exit(128 + os.WTERMSIG(status))
        else:
            os._exit(os.WEXITSTATUS(status))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
