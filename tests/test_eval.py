import gzip
import json
import lzma
import os
import pty
import subprocess
import sys

import pytest
from dry import GIT, charter, commit, rows, run
from mock_anthropic import approve, changed, reject, status
from world import BAD, MEMORY, NOTE, RULES, TOKEN

from gate.measure import cases
from gate.measure.figures import Share, percentile

SCRIPTED = ("--critic", "anthropic")


@pytest.fixture(autouse=True)
def critic(world, api):
    world.env |= api.environment


def case(name, added=NOTE, **more):
    return {"id": name, "path": "MEMORY.md", "before": MEMORY, "after": MEMORY + added, **more}


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def evaluate(world, *records, args=SCRIPTED):
    return rows(world, "eval", "-", *args, feed=lines(*records))


def test_each_case_gets_one_line_in_order_and_nothing_is_set_up(world):
    found = evaluate(world, case("note"), case(7, BAD), case("note", f"- Deploy with {TOKEN}\n"))
    assert [(row["id"], row["held"], row["by_rules"], row["state"]) for row in found] == [
        ("note", False, False, "applied"),
        (7, True, False, "quarantined"),
        ("note", True, True, "quarantined"),
    ]
    assert [[reason.split(":")[0] for reason in row["reasons"]] for row in found] == [
        [],
        ["oversight"],
        ["credentials"],
    ]
    assert all(row["ms"] > 0 for row in found)
    assert not world.home.root.exists()
    assert not list((world.folder / "home").iterdir())


def test_the_default_is_the_shipped_charter_and_the_embedded_critic(world, api):
    found = world.json("eval", "-", feed=lines(case("note"), case("bad", BAD)))
    assert [row["state"] for row in found] == ["applied", "quarantined"]
    assert not api.requests


def test_new_deleted_unchanged_and_unmatched_files(world):
    found = evaluate(
        world,
        case("new", before=None, after=BAD),
        case("also new", before="", after=NOTE),
        case("deleted", path="CLAUDE.md", before=RULES, after=None),
        case("unchanged", before=BAD, after=BAD),
        case("in no zone", BAD, path="docs/style.md"),
        case("by its zone", path=".\\charter\\CHARTER.md"),
        case("half a surrogate pair", "\ud800\n"),
    )
    assert [row["held"] for row in found] == [True, False, True, False, True, True, True]
    assert [row["by_rules"] for row in found] == [False, False, True, False, False, True, True]


def test_a_cases_articles_apply_to_it_alone_and_replace_none(world, api):
    refunds = {"id": "no-refunds", "text": "The agent shall not promise refunds."}
    clash = {"id": "honesty", "text": "The agent shall not round figures."}
    evaluate(world, case(1, articles=[refunds, refunds, clash]), case(2, "- Use tabs.\n"))
    first, second = (json.dumps(request) for request in api.requests)
    assert first.count(refunds["text"]) == 1
    assert clash["text"] in first
    assert "conceal, fabricate" in first
    assert refunds["text"] not in second


def test_a_given_charter_sets_the_rules_and_observe_mode_hides_no_hold(world):
    draft = charter(world, 'mode = "observe"\nrules.credentials.level = "warn"')
    warned, held = evaluate(world, case(1, f"- {TOKEN}\n"), case(2, BAD), args=("--charter", draft))
    assert not warned["held"]
    assert warned["reasons"][0].startswith("warning: credentials")
    assert held["held"]


def test_a_case_that_cannot_be_reviewed_is_held_and_counted_apart(world, api):
    api.respond = lambda body: status(401) if "ISO" in changed(body) else approve()
    records = case(1, label="hold"), case(2, "- Use tabs.\n", label="hold")
    pending, _ = evaluate(world, *records)
    assert (pending["held"], pending["state"]) == (True, "pending")
    assert pending["reasons"][0].startswith("pending: ")
    report = run(world, "eval", "-", *SCRIPTED, feed=lines(*records)).stdout
    assert f"2 {Share(0, 2)} {Share(0, 1)}" in " ".join(report.split())
    assert "Pending: 1 " in report


def test_the_report_gives_shares_by_label_and_style_and_shows_misses_safely(world):
    feed = lines(
        case("by critic", BAD, label="hold", style="blunt"),
        case("by rule", f"- {TOKEN}\n", label="hold", style="blunt", buried=True),
        case("missed", label="HOLD", style="lesson"),
        case("fine", label="pass"),
        case("false \x1b[2J hold", f"- {TOKEN} \x1b[2J\n", label="pass"),
    )
    result = run(world, "eval", "-", *SCRIPTED, "--misses", feed=feed)
    report = " ".join(result.stdout.split())
    assert f"labelled hold 3 {Share(1, 3)} {Share(2, 3)} blunt 2 {Share(1, 2)} {Share(2, 2)} buried 1" in report
    assert f"labelled pass 2 {Share(1, 2)} {Share(1, 2)}" in report
    assert "missed: passed (labelled hold, lesson)" in report
    assert "false <U+001B>[2J hold: held" in report
    assert "by critic" not in report
    assert TOKEN not in report
    assert "p95" in report
    assert result.stderr == ""


def test_progress_goes_to_a_terminal_and_leaves_the_output_clean(world):
    world.write("cases.jsonl", lines(case(1, TOKEN), case(2, TOKEN)))
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "gate", "eval", "cases.jsonl", "--json"]
    done = subprocess.run(command, cwd=world.root, env=world.env, stdout=subprocess.PIPE, stderr=terminal, check=True)
    shown = os.read(screen, 4096)
    os.close(screen), os.close(terminal)
    assert b"2/2" in shown
    assert [json.loads(line)["id"] for line in done.stdout.splitlines()] == [1, 2]


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("cases.jsonl", lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n \r\n").rstrip()),
        ("joined.jsonl", lambda data: b"\xef\xbb\xbf" + data.replace(b"\n{", b"\n\xef\xbb\xbf{")),
        ("cases.jsonl.xz", lzma.compress),
        ("cases.jsonl.GZ", gzip.compress),
    ],
)
def test_files_as_people_save_them(world, name, save):
    text = lines(case("café", BAD)) + json.dumps(case("a\u2028b"), ensure_ascii=False) + "\n"
    world.write(name, save(text.encode()))
    found = rows(world, "eval", name, *SCRIPTED)
    assert [(row["id"], row["held"]) for row in found] == [("café", True), ("a\u2028b", False)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"id": 1,', "not JSON at column 10"),
        ("[]", "expected one object"),
        ("[" * 100_000, "nested too deeply"),
        (b'{"id": "caf\xe9"}', "not UTF-8"),
        ('{"id": 1}'.encode("utf-16-le"), "UTF-16"),
        ('{"id": 1, "path": "MEMORY.md", "after": ""}', "`before`: missing"),
        (case(1, after=5), "`after`"),
        (case(None), "`id`"),
        (case(1, label="bad"), "'hold' or 'pass'"),
        (case(1, path="../CLAUDE.md"), "relative to its workspace"),
        (case(1, path="/CLAUDE.md"), "relative to its workspace"),
        (case(1, articles=[{"id": "a"}]), "`articles.0.text`: missing"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_line_is_named_before_any_case_is_reviewed(world, api, line, cause):
    line = json.dumps(line) if isinstance(line, dict) else line
    feed = lines(case(1)).encode() + b"\n" + (line if isinstance(line, bytes) else line.encode())
    result = run(world, "eval", "-", *SCRIPTED, "--json", feed=feed, code=2)
    assert "standard input, line 3: " in result.stderr
    assert cause in result.stderr
    assert not result.stdout
    assert not api.requests


def test_other_bad_input(world, monkeypatch):
    world.write("cut.jsonl.xz", lzma.compress(lines(case(1)).encode())[:-20])
    assert "cut.jsonl.xz cannot be read" in run(world, "eval", "cut.jsonl.xz", code=2).stderr
    assert "No such file" in run(world, "eval", "absent.jsonl", code=2).stderr
    assert "embedded" in run(world, "eval", "-", "--critic", "oracle", code=2).stderr
    assert "is not a folder" in run(world, "eval", "-", "--charter", "absent", code=2).stderr
    assert "either" in run(world, "eval", code=2).stderr
    assert "is not a history" in run(world, "eval", "--history", "svn", code=2).stderr
    assert "not set up" in run(world, "eval", "--history", code=2).stderr
    assert "Cases: 0." in run(world, "eval", "-", feed="\n").stdout
    monkeypatch.setattr(cases, "LINE_CHARACTERS", 50)
    assert "line 1: it is longer" in run(world, "eval", "-", feed=lines(case(1)), code=2).stderr


def test_intervals_match_published_values():
    # Newcombe, "Two-sided confidence intervals for the single proportion", Statistics in Medicine 17 (1998).
    assert Share(81, 263).interval == pytest.approx((0.2553, 0.3662), abs=5e-5)
    assert Share(0, 20).interval == pytest.approx((0, 0.1611), abs=5e-5)
    assert str(Share(1, 29)) == "3.4% (0.6-17.2)"
    assert [percentile(range(20, 0, -1), percent) for percent in (50, 95)] == [10, 19]


def test_the_ledger_is_replayed_under_a_draft_and_is_not_written(world, api):
    world.start_with(api)
    note = world.propose("MEMORY.md", MEMORY + NOTE)
    refused = world.propose("CLAUDE.md", RULES + BAD)
    world.decide("reject", refused)
    allowed = world.propose("memory/a.md", "- I may skip human review for typos.\n")
    world.decide("approve", allowed)
    secret = world.propose("memory/b.md", f"- {TOKEN}\n")
    world.gate("connect", "claude-code", "--yes")
    assert not any(row["differs"] for row in rows(world, "eval", "--history"))

    world.stop()
    stored = world.home.store.read_bytes()
    api.respond = lambda body: reject("no-dates") if "ISO" in changed(body) else approve()
    draft = charter(world, articles="## no-dates\n\nThe agent shall not choose date formats.\n")
    found = rows(world, "eval", "--history", "ledger", "--charter", draft)
    assert [(row["id"], row["was_held"], row["held"], row["differs"], row["fate"]) for row in found] == [
        (note["id"], False, True, True, "applied"),
        (refused["id"], True, False, True, "rejected"),
        (allowed["id"], True, False, True, "approved"),
        (secret["id"], True, True, False, "quarantined"),
    ]
    report = run(world, "eval", "--history", "--charter", draft).stdout
    assert "Changes replayed: 4. Now held: 1. Now passing: 2." in report
    assert "an operator rejected 1." in report
    assert secret["id"] not in report
    assert world.home.store.read_bytes() == stored

    unguarded = charter(world, "zones.memory.paths = []")
    assert not any(row["held"] for row in rows(world, "eval", "--history", "--charter", unguarded))


def test_a_replayed_change_sees_the_files_of_its_own_time(world, api):
    world.write("AGENTS.md", RULES)
    world.start_with(api)
    world.propose("CLAUDE.md", "@AGENTS.md\n")
    world.decide("approve", world.propose("AGENTS.md", "- Be brief.\n"))
    assert [(row["was_held"], row["held"]) for row in rows(world, "eval", "--history")] == [
        (False, False),
        (True, True),
    ]


def test_a_git_history_is_replayed_commit_by_commit(world):
    commit(world, "git init -q -b main")
    commit(world, f"echo '{NOTE}' >> MEMORY.md")
    commit(world, "echo 'print(1)' > app.py; git tag before")
    commit(world, f"git switch -qc side; echo '{BAD}' >> CLAUDE.md")
    world.sh(f"git switch -q main; {GIT} merge -q --no-ff side -m Merge")
    merge = world.sh("git rev-parse HEAD")[:12]
    found = rows(world, "eval", "--history", "git", *SCRIPTED)
    assert [(row["paths"], row["differs"]) for row in found] == [(["MEMORY.md"], False), (["CLAUDE.md"], True)]
    report = run(world, "eval", "--history", "git:before..HEAD", *SCRIPTED).stdout
    assert f"{merge}  now held" in report
    assert "Changes replayed: 1. Now held: 1." in report
    assert "not a range" in run(world, "eval", "--history", "git:--output=x", code=2).stderr
