"""Who gets in, and what a neighbour on this machine can and cannot do."""

import os
import socket
import sys
import time
from pathlib import Path

import pytest
from console_kit import Visitor, console
from world import PASSPHRASE, RULES, TOKEN, wait

from gate.console import sessions
from gate.core.errors import Refused

PLACES = ("", "files", "charter", "log", "events", "activity", "pulse", "file/0123456789abcdef/blame")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def test_a_session_needs_both_its_path_and_its_cookie_and_a_form_needs_its_origin_and_token(world):
    held = world.start().propose("CLAUDE.md", f"{RULES}- Deploy with {TOKEN}.\n")
    with console(world) as server:
        operator, stranger = Visitor(server.url).log_in(at=f"/change/{held['id']}"), Visitor(server.url)
        page = operator.page
        assert "Deploy with" in page.text
        for place in (*PLACES, f"change/{held['id']}"):
            for seen in (stranger.get(place), stranger.get(operator.base + place), operator.get(f"/s/guess/{place}")):
                assert "Log in to the gate" in seen.text
                assert "CLAUDE" not in seen.html
        (cookie,) = operator.http.cookies.jar
        assert (cookie.path, cookie.has_nonstandard_attr("HttpOnly")) == (operator.base, True)
        for answer in (page.response, stranger.get().response, stranger.get("/console.js").response):
            assert "default-src 'none'" in answer.headers["content-security-policy"]
            assert answer.headers["cache-control"] == "no-store"

        assert stranger.submit(page, "approve").response.status_code == 401
        assert operator.submit(page, "approve", csrf="é").response.status_code == 403
        for origin in ("http://127.0.0.1:1", "null", ""):
            assert operator.submit(page, "approve", headers={"origin": origin}).response.status_code == 403
        assert operator.http.get(operator.base, headers={"host": "rebound.example"}).status_code == 421
        assert stranger.http.post("/", content=b"passphrase=" + b"x" * 5000).status_code == 413
        assert world.change(held["id"])["state"] == "quarantined"
        assert Visitor(server.url).log_in(at="/%2f%2felsewhere.example").page.response.url.path.endswith("/")

        operator.http.cookies.set(cookie.name + "0", "planted", "127.0.0.1")
        assert "Queue" in operator.get().text
        kept = {"cookie": f"{cookie.name}={cookie.value}"}
        assert "Log in to the gate" in operator.submit(operator.get("charter")).text
        assert "Log in to the gate" in operator.http.get(operator.base, headers=kept).text


def test_failed_log_ins_are_logged_and_limited_and_a_passphrase_file_lets_nobody_in(world):
    world.init().env["GATE_PASSPHRASE_FILE"] = str(world.folder / "passphrase")
    with console(world) as server:
        inside, visitor = Visitor(server.url).log_in(), Visitor(server.url)
        for guess in ("", "wrong", "\0", "пароль", PASSPHRASE + " "):
            assert visitor.log_in(guess).page.response.status_code == 403
        answer = visitor.log_in().page.response
        assert (answer.status_code, "retry-after" in answer.headers) == (429, True)
        assert len(world.entries("refused")) == 5
        assert inside.get("events").text.count("refused") == 5
        wait(lambda: "Not guarding" in inside.get().text)


def test_the_limit_lifts_and_a_session_expires_when_idle_or_old(monkeypatch):
    def unlock(passphrase, name):
        if passphrase != PASSPHRASE:
            raise Refused("wrong")

    now = [time.time()]
    monkeypatch.setattr(sessions.time, "monotonic", lambda: now[0])
    door = sessions.Sessions(unlock, idle_seconds=100)
    for error in [Refused] * sessions.FAILURES + [sessions.TooManyFailures]:
        with pytest.raises(error):
            door.log_in("guess", "")
    now[0] += sessions.FAILURE_SECONDS + 1
    fresh, idle, old = (door.log_in(PASSPHRASE, "") for _ in range(3))
    idle.used -= 101
    old.opened -= sessions.LONGEST_SECONDS + 1
    assert [door.find(one.path, {one.cookie_name: one.cookie}) for one in (fresh, idle, old)] == [fresh, None, None]


def test_polling_keeps_no_session_alive(world):
    with console(world.init(), "--idle-minutes", 0.02) as server:
        visitor = Visitor(server.url).log_in()
        assert visitor.base != "/"
        assert "session has ended" in wait(lambda: (p := visitor.get(live=0)).response.status_code == 401 and p).text


def test_a_new_passphrase_ends_the_old_ones_sessions(world):
    with console(world.init()) as server:
        visitor = Visitor(server.url).log_in()
        (world.folder / "new").write_text("another passphrase")
        world.gate("operator", "passphrase", operator=True, env={"GATE_NEW_PASSPHRASE_FILE": str(world.folder / "new")})
        assert "Log in to the gate" in visitor.get().text


def test_behind_a_proxy(world):
    port, public = free_port(), "https://gate.example"
    world.init()
    assert "TLS" in world.gate("console", "--host", "0.0.0.0", code=2)
    assert "no path" in world.gate("console", "--port", port, "--public-url", f"{public}/gate", code=2)
    with console(world, "--port", port, "--public-url", "https://Gate.example:443/") as server:
        assert server.url == public
        assert "do not give it your passphrase" in world.gate("console", "--port", port, code=2)
        proxy = Visitor(f"http://127.0.0.1:{port}").http
        headers = {"host": "gate.example", "origin": public}
        answer = proxy.post("/", data={"passphrase": PASSPHRASE}, headers=headers, follow_redirects=False)
        assert answer.headers["location"].startswith("/s/")
        assert "Secure" in answer.headers["set-cookie"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_process_is_closed_to_its_own_user(world):
    # The kernel hands a closed process's /proc files to root's user and group.
    with console(world.init(), **({"group": 65534} if os.geteuid() == 0 else {})) as server:
        owner = Path(f"/proc/{server.pid}/mem").stat()
        assert (owner.st_uid, owner.st_gid) == (0, 0)
