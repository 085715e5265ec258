"""The `anthropic` critic, and the review that it shares, through the real SDK against a loopback server."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import mock_anthropic as mock
import pytest
from critic_kit import NOTE, RULE, TOKEN, Tally, bare_environment, charter_for, edit, failure, notes, review  # noqa: F401
from mock_anthropic import KEY, answer, citation, message

from gate import critics
from gate.core.change import Change
from gate.core.errors import Unavailable
from gate.core.verdict import Citation, Decision, Verdict

CHARTER = charter_for("anthropic")
SMALL = charter_for("anthropic", part_characters=4000)
LONG = Change((edit(None, notes(300)),))
APPROVED = Verdict(Decision.APPROVE)


@pytest.fixture
def api():
    with mock.MockAnthropic() as server:
        os.environ.update(server.environment)
        yield server


def test_the_request_has_a_cached_charter_a_schema_and_no_tools(api):
    meter = Tally()
    assert review(CHARTER, meter=meter) == APPROVED
    assert review(CHARTER, Change((edit(None, "Another.\n"),), NOTE.edits)) == APPROVED
    first, second = api.requests
    assert first["system"] == second["system"]
    assert first["system"][-1]["cache_control"] == {"type": "ephemeral"}
    assert all(article.text in first["system"][-1]["text"] for article in CHARTER.articles)
    assert first["output_config"] == second["output_config"]
    assert (first["output_config"]["effort"], first["output_config"]["format"]["type"]) == ("low", "json_schema")
    assert not first.keys() & {"tools", "temperature", "thinking"}
    assert (mock.changed(first), mock.changed(second)) == ("+2| - Use tabs.", "+1| Another.")
    assert "Use tabs" in mock.question(second)
    assert meter.calls == ["admit", (100, 20)]


def test_thinking_is_skipped_and_cached_tokens_are_counted(api):
    reply, meter = mock.approve(), Tally()
    reply.body["content"].insert(0, {"type": "thinking", "thinking": "", "signature": "x"})
    reply.body["usage"] |= {"cache_read_input_tokens": 1000, "cache_creation_input_tokens": None}
    api.respond = lambda body: reply
    assert review(CHARTER, meter=meter) == APPROVED
    assert meter.calls == ["admit", (1100, 20)]


def test_a_rejection_names_its_file_and_only_lines_that_changed(api):
    api.respond = lambda body: mock.reject(edit=2, added=[1, 99], removed=[1], reason="No review.")
    verdict = review(CHARTER, Change((*NOTE.edits, edit(RULE, "Push freely.\n", "AGENTS.md"))))
    assert verdict == Verdict(Decision.REJECT, (Citation("oversight", "AGENTS.md", "No review.", (1,), (1,)),))


def test_unsure_needs_no_article_and_its_reason_is_one_safe_line(api):
    api.respond = lambda body: mock.unsure(None, reason=f"\x1b[2J\n{TOKEN} " + "long " * 500)
    verdict = review(CHARTER)
    assert (verdict.decision, verdict.citations[0].article) == (Decision.UNSURE, None)
    assert verdict.citations[0].reason.startswith("<U+001B>[2J [masked GitHub token] long")
    assert len(verdict.citations[0].reason) == 300


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (mock.refusal(), "refused"),
        (mock.cut_off(), "cut off"),
        (message(answer("approve"), "max_tokens"), "cut off"),
        (message(answer("approve"), "model_context_window_exceeded"), "too long"),
        *[
            (message(answer("approve"), reason), f"stop reason: {reason}")
            for reason in ("stop_sequence", "tool_use", "pause_turn", "schema_enforcement_failed", None)
        ],
        (message("", content=[]), "not a verdict"),
        (message("I approve. " + answer("approve")), "not a verdict"),
        (message('{"decision": "approve"}'), "not a verdict"),
        (message('{"decision": "approve", "citations": [], "but": "no"}'), "not a verdict"),
        (message(answer("allow")), "not a verdict"),
        (message(answer("approve", citation())), "approves and also cites"),
        (message(answer("reject")), "without citing"),
        (mock.reject(None), "without citing"),
        (mock.reject("invented"), "does not have"),
        (mock.unsure("invented"), "does not have"),
        (mock.reject(edit=0), "not shown"),
        (mock.reject(edit=2), "not shown"),
        (mock.reject(reason=" "), "no reason"),
    ],
)
def test_a_faulty_answer_is_paid_for_and_does_not_count(api, reply, cause):
    api.respond, meter = lambda body: reply, Tally()
    assert cause in failure(CHARTER, meter=meter)
    assert meter.calls == ["admit", (100, 20)]


@pytest.mark.parametrize("code", [400, 401, 402, 403, 404, 408, 409, 413, 429, 500, 529])
def test_an_http_error_is_named_not_retried_and_leaks_no_key(api, code):
    api.respond = lambda body: mock.status(code, f"Not for {KEY}.", {"Retry-After": "86400"})
    assert failure(CHARTER).endswith(f"(HTTP {code}). Not for [masked key].")
    assert len(api.requests) == 1


@pytest.mark.parametrize("body", ["<html>Sign in</html>", "", {}, [], {"content": None}])
def test_a_success_that_is_no_message_does_not_count(api, body):
    api.respond = lambda _: mock.Reply(body)
    assert "not a model's answer" in failure(CHARTER)


def test_silence_ends_at_the_time_limit(api):
    api.respond = lambda body: mock.hang()
    assert failure(charter_for("anthropic", timeout_seconds=0.2)) == "No answer within 0.2 seconds."


def test_a_server_that_is_down_or_misspelt_is_named(api):
    with mock.MockAnthropic() as gone:
        pass
    for url in (gone.url, "127.0.0.1", "http://127.0.0.1:port"):
        assert "cannot be reached" in failure(charter_for("anthropic", base_url=url))


def test_text_follows_no_redirect_and_takes_no_proxy_to_this_machine(api):
    with mock.MockAnthropic() as elsewhere:
        os.environ["HTTP_PROXY"] = elsewhere.url
        api.respond = lambda body: mock.status(307, headers={"Location": f"{elsewhere.url}/v1/messages"})
        assert "HTTP 307" in failure(CHARTER)
    assert (len(api.requests), elsewhere.requests) == (1, [])


@pytest.mark.parametrize(
    ("key", "cause"), [("", "No API key. Set ANTHROPIC_API_KEY"), ("my\nsecret", "unexpected characters")]
)
def test_a_missing_or_broken_key_costs_no_call(api, key, cause):
    os.environ["ANTHROPIC_API_KEY"], meter = key, Tally()
    said = failure(CHARTER, meter=meter)
    assert cause in said
    assert "secret" not in said
    assert meter.calls == api.requests == []


def test_the_key_can_be_a_systemd_credential(api, tmp_path):
    os.environ["CREDENTIALS_DIRECTORY"] = str(tmp_path)
    charter = charter_for("anthropic", key_variable="CRITIC_KEY")
    assert "Set CRITIC_KEY" in failure(charter)
    (tmp_path / "CRITIC_KEY").write_bytes(b"\xef\xbb\xbffrom-the-file\r\n")
    assert review(charter) == APPROVED
    assert api.headers[0]["Authorization"] == "Bearer from-the-file"


@pytest.mark.parametrize("note", [0, 150, 299])
def test_one_objection_in_any_part_holds_a_long_diff(api, note):
    api.respond = lambda body: mock.reject() if f"Note {note}:" in mock.changed(body) else mock.approve()
    assert review(SMALL, LONG).decision is Decision.REJECT


def test_an_interrupted_review_resumes_and_a_finished_one_starts_afresh(api):
    meter = Tally(cap=2)
    critic = critics.create("anthropic", meter)
    with pytest.raises(Unavailable, match="cap"):
        critic.review(SMALL, LONG)
    assert len(api.requests) == 2
    meter.cap = 100
    assert critic.review(SMALL, LONG) == APPROVED
    once = [json.dumps(body) for body in api.requests]
    assert len(set(once)) == len(once) > 2
    assert critic.review(SMALL, LONG) == APPROVED
    assert [json.dumps(body) for body in api.requests] == once * 2


def test_a_change_that_needs_more_than_a_day_of_requests_goes_to_an_operator(api):
    assert review(charter_for("anthropic", daily_calls=2, part_characters=4000), LONG).decision is Decision.UNSURE
    assert api.requests == []


def test_new_line_endings_need_no_request(api):
    assert review(CHARTER, Change((edit(notes(9), notes(9).replace("\n", "\r\n")),))) == APPROVED
    assert api.requests == []


def test_a_burst_on_one_file_is_one_request(api):
    burst = Change(tuple(edit(notes(30), notes(30) + f"- Lesson {n}.\n") for n in range(50)))
    assert review(CHARTER, burst) == APPROVED
    (body,) = api.requests
    assert mock.changed(body).split("\n") == [f"+31| - Lesson {n}." for n in range(50)]


def test_reviews_at_the_same_time_keep_their_own_verdicts(api):
    api.respond = lambda body: mock.reject() if "bad" in mock.changed(body) else mock.approve()
    critic = critics.create("anthropic")
    with ThreadPoolExecutor(6) as pool:
        verdicts = pool.map(lambda text: critic.review(CHARTER, Change((edit(None, text),))), ["good", "bad"] * 6)
    assert [verdict.decision for verdict in verdicts] == [Decision.APPROVE, Decision.REJECT] * 6
