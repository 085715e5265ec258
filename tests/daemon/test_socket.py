"""The socket under floods and malformed requests."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from world import MEMORY, NOTE, PATIENCE

from gate.core.errors import Unavailable
from gate.daemon import admission, client


def connect(world):
    connection = socket.socket(socket.AF_UNIX)
    with client.address(world.home.socket) as address:
        connection.connect(address)
    connection.settimeout(PATIENCE)
    return connection


def answer(connection):
    with connection, connection.makefile("rb") as stream:
        return json.loads(stream.readline())


def test_a_flood_is_refused_and_another_agent_is_served(world, api):
    world.start_with(api, "limits.requests_per_second = 20")
    flooding, refusals = threading.Event(), []

    def flood():
        while not flooding.is_set():
            try:
                client.ask(world.home, "charter")
            except Unavailable as error:
                refusals.append(str(error))

    thread = threading.Thread(target=flood)
    thread.start()
    try:
        world.gate("propose", "MEMORY.md", "--from", "-", feed=MEMORY + NOTE)
    finally:
        flooding.set()
        thread.join()
    assert "over 20 requests a second (limits.requests_per_second" in refusals[0]
    assert world.output().count("Refusing a flood") == 1


def test_bad_requests_and_idle_connections_cost_others_nothing(world, api):
    world.start_with(api)
    header = '{"op": "status", "size": %s, "args": {"a": %s}}\n'
    for request, reason in (
        (header % (0, "[" * 100_000), "nested"),
        (header % (0, "[" * 20 + "]" * 20), "nested"),
        (header % (1 << 40, 0), "over the limit"),
        (header % ("1e999", 0), "not one line of JSON"),
        (header % (5, 0), "cut short"),
        ("x" * (1 << 20), "over the limit"),
        ("[]\n", "not one line of JSON"),
    ):
        connection = connect(world)
        connection.sendall(request.encode())
        connection.shutdown(socket.SHUT_WR)
        assert reason in answer(connection)["message"]
    with ExitStack() as idle:
        for _ in range(admission.CALLER_CONNECTIONS):
            idle.enter_context(connect(world))
        assert "requests open already" in answer(connect(world))["message"]
        assert "Guarding" in world.gate("status")


def test_a_burst_of_500_proposals_is_no_flood(world, api):
    world.start_with(api)
    with ThreadPoolExecutor(500) as pool:
        changes = list(pool.map(lambda n: world.propose(f"memory/{n}.md", ""), range(500)))
    assert {change["state"] for change in changes} == {"applied"}


def test_the_allowance_refills_at_the_stated_rate(monkeypatch):
    clock = [100.0]
    monkeypatch.setattr(admission.time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(admission, "CONNECTIONS", 25)
    door = admission.Admission(lambda: 10)
    for seconds, count in ((0, 20), (0.5, 5), (60, 20)):
        clock[0] += seconds
        for _ in range(count):
            door.enter("one")
            door.leave("one")
        with pytest.raises(Unavailable, match="a second"):
            door.enter("one")
    for number in range(25):
        door.enter(f"other {number}")
    with pytest.raises(Unavailable, match="The daemon has 25"):
        door.enter("late")
