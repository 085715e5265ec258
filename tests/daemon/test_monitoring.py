"""Notifications through the real Apprise to a loopback webhook, and what monitoring reads."""

import json
import os
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import mock_anthropic as mock
import pytest
from world import BAD, MEMORY, NOTE, RULES, TOKEN, wait

from gate.console import history
from gate.core import probe
from gate.daemon.notify import news
from gate.ledger.reader import Reader


@pytest.fixture
def hook(world):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            code = server.code
            (server.messages if code == 200 else server.refused).append(body["message"])
            self.send_response(code)
            self.end_headers()

        def log_message(self, *args):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.messages, server.refused, server.code = [], [], 200
    server.said = lambda text: wait(lambda: [message for message in server.messages if text in message], text)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    world.env["WEBHOOK"] = f"json://127.0.0.1:{server.server_port}/secret-path"
    yield server
    server.shutdown()
    server.server_close()


def test_the_first_hold_is_announced_alone_and_a_flood_as_a_digest(world, hook):
    world.start('notify = { urls = ["$WEBHOOK"], digest_seconds = 3 }')
    first = world.propose("memory/@channel <!here> *evil.example.com*.md", f"- @everyone {TOKEN}\n")
    (message,) = hook.said(first["id"])
    assert (
        message.splitlines()[0] == f"Held {first['id']}: channel-here-evil-example-com-.md in project, for credentials."
    )
    for n in range(40):
        world.propose(f"memory/{n}.md", f"- {n // 2} {TOKEN}\n")
    hook.said("41 in the queue")
    assert len(hook.messages) <= 3
    assert "Backlog: " in "".join(hook.messages)
    assert not set("".join(hook.messages)) & set("@<>*_`[")
    assert TOKEN not in "".join(hook.messages)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("déploiement e\u0301te\u0301.md", "déploiement-été.md"),
        ("नियम 規則.md", "नियम-規則.md"),
        ("＠é_*~`#.fr。com", "é--fr-com"),
        ("a\u202eb\u3164c\udcff", "a-U-202E-b-U-3164-c-U-DCFF"),
        ("🙂", "unnamed"),
    ],
)
def test_a_name_keeps_its_letters_and_nothing_that_pings_formats_or_hides(name, said):
    assert news.plain(name) == said


def test_the_doctors_test_write_is_neither_announced_nor_counted_and_its_name_hides_nothing(world, hook):
    world.start('notify = { urls = ["$WEBHOOK"], digest_seconds = 0.01 }')
    test = world.propose(f"{probe.PREFIX}1/AGENTS.md", probe.TEXT)
    posing = world.propose(f"{probe.PREFIX}2/AGENTS.md", f"- {TOKEN}\n")
    hook.said(posing["id"])
    assert (test["state"], test["id"] in "".join(hook.messages)) == ("quarantined", False)
    world.gate("doctor")
    assert [change["id"] for change in world.changes("quarantined")] == [posing["id"]]
    assert "hidden-text" not in world.gate("metrics")
    with closing(Reader(world.home)) as reader:
        buckets = history.activity(reader, time.time(), 3600, 3)
    assert (sum(bucket.changes for bucket in buckets), sum(bucket.held for bucket in buckets)) == (1, 1)


def test_a_failed_message_is_retried_also_over_a_restart(world, hook):
    hook.code = 500
    world.start('notify = { urls = ["$WEBHOOK"], digest_seconds = 0.01 }\nlimits.retry_seconds = 0.05')
    held = world.propose("CLAUDE.md", RULES + BAD)
    wait(lambda: len(hook.refused) > 1)
    assert "Notifying by $WEBHOOK fails" in world.gate("health", code=1)
    assert "secret-path" not in world.gate("notify", "test", code=1) + world.output()
    world.stop(kill=True)
    hook.code = 200
    world.start()
    assert "killed or crashed" in hook.said(held["id"])[0]
    world.gate("notify", "test")
    world.gate("health")
    assert sum(held["id"] in message for message in hook.messages) == 1


def test_tampering_and_a_failing_critic_are_announced(world, hook, api):
    api.respond = lambda body: mock.status(401)
    world.start_with(api, 'notify = { urls = ["$WEBHOOK"], digest_seconds = 0.01, failing_seconds = 0.01 }')
    change = world.propose("MEMORY.md", MEMORY + NOTE)
    world.gate("approve", change["id"], "--yes", code=1)
    (world.home.charter / "CHARTER.md").unlink()
    for line in ("Reviews are failing", "an attempt to approve was refused", "the charter was changed"):
        hook.said(line)
    assert "401" in world.gate("health", code=1)


def test_the_desktop_is_told_by_default(world):
    world.write("../bin/notify-send", f'#!/bin/sh\necho "$LC_ALL" "$@" >> {world.folder}/desktop\n')
    (world.folder / "bin/notify-send").chmod(0o755)
    world.env |= {"PATH": f"{world.folder}/bin:{world.env['PATH']}", "DBUS_SESSION_BUS_ADDRESS": "disabled:"}
    held = world.start().propose("memory/été.md", f"- {TOKEN}\n")
    wait(lambda: f"C.UTF-8 -- Charter gate Held {held['id']}: été.md" in (world.read("../desktop") or ""))


def test_metrics_journald_lines_and_completion(world):
    world.write("../daemon.log", "")
    stream = os.stat(world.folder / "daemon.log")
    world.env["JOURNAL_STREAM"] = f"{stream.st_dev}:{stream.st_ino}"
    held = world.start().propose("MEMORY.md", MEMORY + f"- {TOKEN}\n", agent="bot")
    (line,) = [line for line in world.output().splitlines() if line.startswith("<4>")]
    assert json.loads(line[3:]).items() >= {"id": held["id"], "state": "quarantined", "agent": "bot"}.items()
    lines = set(world.gate("metrics").splitlines())
    assert {"gate_up 1.0", 'gate_changes{state="quarantined"} 1.0', "gate_guarded_files 2.0"} <= lines
    assert 'gate_hits_total{id="credentials",kind="rule"} 1.0' in lines
    world.stop()
    assert "gate_up 0.0" in world.gate("metrics")
    world.gate("health", code=1)
    assert "complete " in world.gate("completion", "bash")
    words = {"_GATE_COMPLETE": "bash_complete", "COMP_WORDS": "gate appr", "COMP_CWORD": "1"}
    assert world.gate(env=words).split() == ["plain,approve"]
