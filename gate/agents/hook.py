"""An agent's hook: python -I -S hook.py SOCKET AGENT EVENT

It forwards standard input to the daemon and prints the answer. It runs before every tool call and is compiled each
time, so it is short, stands alone, and imports nothing slow unless the daemon fails. It reads no variable.
"""

import _socket
import posix
import sys
import time

# When to ask whether this call is worth waiting for; how long other calls wait; how long a guarded write does.
QUICK_SECONDS, PATIENT_SECONDS, DEADLINE_SECONDS = 1, 5, 13
START = time.monotonic()


def feeder() -> int:
    """The process that made our standard input, if the kernel knows."""
    if sys.platform != "linux":
        return 0
    try:
        source = _socket.socket(fileno=posix.dup(0))
        return int.from_bytes(source.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)[:4], sys.byteorder)
    except OSError:
        return 0


def send(path: str, agent: str, event: str, payload: bytes) -> _socket.socket:
    folder, _, name = path.rpartition("/")
    # A socket's address is limited to about a hundred bytes, and a name within the current folder always fits.
    posix.chdir(folder)
    connection = _socket.socket(_socket.AF_UNIX)
    connection.settimeout(QUICK_SECONDS)
    connection.connect(name)
    args = f'"agent": "{agent}", "event": "{event}", "feeder": {feeder()}'
    connection.sendall(f'{{"op": "hook", "args": {{{args}}}, "size": {len(payload)}}}\n'.encode() + payload)
    return connection


def receive(connection: _socket.socket, seconds: float) -> bytes:
    line = b""
    while not line.endswith(b"\n"):
        connection.settimeout(max(0.2, START + seconds - time.monotonic()))
        if not (more := connection.recv(1 << 16)):
            break
        line += more
    if not line.startswith(b'{"ok": {"hex": "'):
        raise ValueError
    return bytes.fromhex(line.split(b'"')[5].decode())


def standby(path: str, agent: str, event: str, payload: bytes) -> tuple[bytes, float]:
    """What the daemon has left for us to say without it, and how long to wait for something better."""
    import json
    import os.path
    import re

    try:
        with open(f"{os.path.dirname(path)}/standby.json", "rb") as file:
            left = json.load(file)
        mine, call = left["agents"][agent], json.loads(payload)
        answer = mine["answers"].get(event, "").encode()
        if event != mine["before"]:
            return answer, PATIENT_SECONDS
        tool, given = mine["tools"][call[mine["tool"]]], call[mine["input"]]
        given = json.loads(given) if isinstance(given, str) else given
        names = [given.get(tool["path"]), *tool["files"], *re.findall(left["patch"], str(given.get(tool["patch"])))]
        named = [os.path.join(call.get("cwd", "/"), os.path.expanduser(name.strip())) for name in names if name]
        for file_path in {form(name) for name in named for form in (os.path.normpath, os.path.realpath)}:
            root = max((root for root in left["roots"] if file_path.startswith(root)), key=len, default=None)
            if root is None:
                continue
            name, guard = file_path[len(root) :], left["roots"][root]
            if name in guard["named"]:
                return answer, DEADLINE_SECONDS
            if re.match(guard["scope"], name) and not re.search(left["ignored"], name):
                for patterns in left["zones"]:
                    if [included for pattern, included in patterns if re.search(pattern, name)][-1:] == [True]:
                        return answer, DEADLINE_SECONDS
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    return b"", 0


def main() -> None:
    path, agent, event = sys.argv[1:4]
    call = path, agent, event, sys.stdin.buffer.read()
    fallback = None
    try:
        connection = send(*call)
        try:
            answer = receive(connection, QUICK_SECONDS)
        except TimeoutError:
            fallback, seconds = standby(*call)
            answer = receive(connection, seconds)
    except (OSError, ValueError):
        answer = standby(*call)[0] if fallback is None else fallback
    sys.stdout.buffer.write(answer)
    sys.stdout.flush()
    posix._exit(0)


if __name__ == "__main__":
    main()
