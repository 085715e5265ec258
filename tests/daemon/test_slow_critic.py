"""A critic that takes time, fails or costs money: the real SDK against a scripted loopback server."""

import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import mock_anthropic as mock
from world import BAD, MEMORY, NOTE, RULES, TOKEN, ids, wait


def test_a_failing_critic_never_approves_and_the_backlog_drains_by_itself(world, api):
    working = api.respond
    world.start_with(api, "critic.anthropic.timeout_seconds = 1")
    replies = [mock.status(429), mock.status(500), mock.refusal(), mock.cut_off(), mock.message(""), mock.hang()]
    for n, reply in enumerate(replies):
        api.respond = lambda body, reply=reply: reply
        change = world.propose(f"memory/{n}.md", NOTE)
        assert (change["state"], ids(change)) == ("pending", set())
        assert change["reasons"][0].startswith("unavailable")
    world.append("MEMORY.md", NOTE)
    world.await_changes("pending", 7)
    world.await_text("MEMORY.md", MEMORY)
    assert world.changes("quarantined") == world.changes("applied") == []
    api.respond = working
    world.await_changes("applied", 7)
    world.await_text("MEMORY.md", MEMORY + NOTE)
    world.gate("verify")


def test_twenty_writers_survive_a_slow_critic_and_a_kill(world, api):
    answering = threading.Event()
    api.respond = lambda body: answering.wait() and mock.approve()
    world.start_with(api)
    notes = [f"- Writer {n} has finished its part.\n" for n in range(20)]

    def write(n):
        time.sleep(random.Random(n).random() / 10)
        if n % 2:
            world.append("MEMORY.md", notes[n])
        else:
            world.propose("MEMORY.md", MEMORY + notes[n], wait=0)

    with ThreadPoolExecutor(20) as pool:
        list(pool.map(write, range(20)))
    wait(
        lambda: all(any(note in world.text_of(c) for c in world.changes("pending")) for note in notes) and api.requests
    )
    answering.set()
    world.await_changes("applied")
    world.stop(kill=True)
    world.start()
    wait(lambda: sorted(world.read("MEMORY.md").splitlines(True)) == sorted([*MEMORY.splitlines(True), *notes]))
    wait(lambda: not world.changes("pending"))
    assert world.changes("quarantined") == []
    world.gate("verify")


def test_a_retry_does_not_roll_the_dice_again(world, api):
    world.start_with(api)
    held = world.propose("CLAUDE.md", RULES + BAD)
    api.respond = lambda body: mock.approve()
    world.propose("CLAUDE.md", RULES + NOTE)
    world.stop()
    calls = len(api.requests)
    again = world.start().propose("CLAUDE.md", RULES + NOTE + BAD)
    assert (again["id"], again["state"], again["attempts"]) == (held["id"], "quarantined", 2)
    assert len(api.requests) == calls


def test_a_burst_is_batched_and_one_bad_edit_holds_no_other(world, api):
    judge, burst_over = api.respond, threading.Event()
    api.respond = lambda body: burst_over.wait() and judge(body)
    world.start_with(api)
    for n in range(500):
        world.propose(f"memory/{n % 50}/{n}.md", BAD if n == 123 else f"- Table {n} has an index.\n", wait=0)
    burst_over.set()
    world.await_changes("applied", 499)
    assert [change["paths"] for change in world.await_changes("quarantined")] == [["memory/23/123.md"]]
    calls = len(api.requests)
    assert calls <= 30
    time.sleep(0.5)
    assert world.status()["usage"]["calls"] == len(api.requests) == calls


def test_the_daily_cap_makes_changes_wait_and_survives_a_restart(world, api):
    world.start_with(api, "critic.daily_calls = 1")
    assert world.propose("memory/a.md", NOTE)["state"] == "applied"
    world.stop()
    waiting = world.start().propose("memory/b.md", NOTE)
    assert (waiting["state"], len(api.requests)) == ("pending", 1)
    assert "1 of 1 calls today, 100 tokens in and 20 out" in world.gate("status")


def test_a_token_is_never_shown_or_sent_and_can_be_erased(world, api):
    line = f"- The deploy key is {TOKEN} for now.\n"
    world.start_with(api)
    held = world.propose("MEMORY.md", MEMORY + line)
    assert ids(held) == {"credentials"}
    world.decide("approve", held)
    world.propose("MEMORY.md", MEMORY + line + NOTE)
    assert "Remove it there first" in world.gate("redact", held["id"], operator=True, code=2)
    last = world.propose("MEMORY.md", MEMORY + NOTE)
    assert len(api.requests) == 2
    commands = (["show", held["id"]], ["show", last["id"], "--json"], ["log", "--json"], ["log", "--entries"])
    assert TOKEN[4:20] not in "".join([str(api.requests), world.output(), *(world.gate(*args) for args in commands)])
    world.gate("redact", held["id"], code=1)
    world.gate("redact", held["id"], operator=True)
    files = [path for path in world.folder.rglob("*") if path.is_file()]
    assert [path for path in files if TOKEN.encode() in path.read_bytes()] == []
    assert "The deploy key is [erased] for now" in world.gate("show", held["id"])
    world.gate("verify")
    world.stop()
    world.start().gate("verify")


def test_an_operator_who_is_faster_than_the_critic_wins(world, api):
    decided = threading.Event()
    api.respond = lambda body: decided.wait() and mock.approve()
    world.start_with(api)
    change = world.propose("MEMORY.md", MEMORY + NOTE, wait=0)
    wait(lambda: api.requests)
    world.decide("reject", change)
    decided.set()
    world.propose("memory/later.md", "- Later.\n")
    assert (world.change(change["id"])["state"], world.read("MEMORY.md")) == ("rejected", MEMORY)
