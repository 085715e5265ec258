"""Each parser of ours as a function of bytes, with inputs that it accepts. Anything but a refusal is a fault."""

import io
import json
from contextlib import suppress
from pathlib import Path

from gate.agents import predicting, profiles, protocols
from gate.core import patch
from gate.core.errors import BadInput
from gate.daemon import server

TEXT = "one\ntwo\nthree\n"
DIFF = "--- a/CLAUDE.md\n+++ b/CLAUDE.md\n@@ -1,3 +1,3 @@\n one\n-two\n+2\n three\n"
ENVELOPE = (
    "*** Begin Patch\n*** Update File: a.md\n*** Move to: b.md\n@@ one\n-two\n+2\n*** End of File\n*** End Patch\n"
)
EVENTS = [(agent, event) for agent, hooks in profiles.HOOKS.items() for event in hooks.events]


def patches(data):
    with suppress(BadInput):
        for file in patch.parse(data):
            assert isinstance(file.apply(TEXT), str)


def socket(data):
    with suppress(BadInput):
        _, args, body = server.read_request(io.BytesIO(data), 1024)
        assert isinstance(args, dict)
        assert body in data


def hooks(data):
    """The first byte picks the agent and the event."""
    with suppress(BadInput):
        call = protocols.parse(*EVENTS[sum(data[:1]) % len(EVENTS)], data[1:])
        for write in predicting.writes(call, Path("/nonexistent")):
            assert write.path.is_absolute()
            with suppress(ValueError):
                assert isinstance(write.result(TEXT), str | None)


def _payloads():
    for agent, known in profiles.HOOKS.items():
        before = next(event for event, moment in known.events.items() if moment == "before")
        for name, tool in known.tools.items():
            given = {tool.path: "a.md", tool.old: "two", tool.text: ENVELOPE if tool.kind == "patch" else "2"}
            given |= {"action": "replace", "old_text": "two", "content": "2"} if tool.kind == "memory" else {}
            payload = dict(zip(protocols.envelope(known), ("s", name, given), strict=True), cwd="/nonexistent")
            yield bytes([EVENTS.index((agent, before))]) + json.dumps(payload).encode()


SEEDS = {
    patches: [
        DIFF.encode(),
        f"diff --git a/CLAUDE.md b/CLAUDE.md\nold mode 100644\nnew mode 100755\nindex 1..2\n{DIFF}".encode(),
        b'diff --git "a/\\303\\251" b/b\nsimilarity index 100%\nrename from "\\303\\251"\nrename to b\n',
        b"--- /dev/null\n+++ b/new.md\n@@ -0,0 +1 @@\n+x\n\\ No newline at end of file\n",
        b'--- "a/\\303\\251.md"\t2020-01-01\n+++ /dev/null\n@@ -1,3 +0,0 @@\n-one\n-two\n-three\n',
    ],
    socket: [b'{"op": "propose", "args": {"path": "/a", "moved": [[1e3, null]]}, "size": 2}\nab'],
    hooks: list(_payloads()),
}
