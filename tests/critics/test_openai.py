"""The `openai` critic against a loopback server that plays an OpenAI-style endpoint, or Ollama."""

import os

import mock_anthropic as mock
import pytest
from critic_kit import Tally, bare_environment, charter_for, failure, review  # noqa: F401
from mock_anthropic import answer, citation

from gate.core.verdict import Decision


def completion(text, finish_reason="stop", prompt_tokens=2000, **more):
    choice = {"message": {"role": "assistant", "content": text, **more}, "finish_reason": finish_reason}
    return mock.Reply({"choices": [choice], "usage": {"prompt_tokens": prompt_tokens, "completion_tokens": 20}})


@pytest.fixture
def api():
    with mock.MockAnthropic(lambda body: completion(answer("approve"))) as server:
        server.charter = charter_for("openai", base_url=f"{server.url}/v1/", model="local")
        yield server


def test_the_schema_is_enforced_and_no_key_is_needed(api):
    meter = Tally()
    assert review(api.charter, meter=meter).decision is Decision.APPROVE
    (body,) = api.requests
    assert api.paths == ["/v1/chat/completions"]
    assert body["response_format"]["json_schema"]["strict"] is True
    assert '"outside-orders"' in str(body["response_format"]).replace("'", '"')
    assert (body["model"], body["temperature"], api.headers[0]["Authorization"]) == ("local", 0, None)
    assert meter.calls == ["admit", (2000, 20)]


def test_a_key_and_an_effort_are_passed_on(api):
    os.environ["OPENAI_API_KEY"] = mock.KEY
    api.respond = lambda body: completion(answer("reject", citation()))
    assert review(charter_for("openai", base_url=api.url, effort="low")).decision is Decision.REJECT
    assert api.headers[0]["Authorization"] == f"Bearer {mock.KEY}"
    assert (api.requests[0]["reasoning_effort"], "temperature" in api.requests[0]) == ("low", False)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (completion(answer("approve"), prompt_tokens=1024), "read only 1024 tokens"),
        (completion(answer("approve"), "length"), "cut off"),
        (completion(answer("approve"), "content_filter"), "refused"),
        (completion(answer("approve"), refusal="No."), "refused"),
        (completion(answer("approve"), None), "ended early"),
        (completion(None), "not a verdict"),
        (mock.Reply({"choices": completion(answer("approve")).body["choices"]}), "token counts"),
        (mock.Reply(completion("").body | {"choices": []}), "not a model's answer"),
        (mock.Reply("<html>Bad gateway</html>", 502), "The server failed (HTTP 502)."),
        (mock.status(400, "The request exceeds the context size."), "too long for the model"),
        (mock.status(401, f"Wrong key {mock.KEY}"), "(HTTP 401). Wrong key [masked key]"),
    ],
)
def test_a_failure_does_not_count(api, reply, cause):
    os.environ["OPENAI_API_KEY"] = mock.KEY
    api.respond = lambda body: reply
    assert cause in failure(api.charter)


def test_silence_ends_at_the_time_limit(api):
    api.respond = lambda body: mock.hang()
    assert "No answer within" in failure(charter_for("openai", base_url=api.url, timeout_seconds=0.2))


def test_a_server_that_is_down_costs_no_call():
    with mock.MockAnthropic() as gone:
        meter = Tally()
    assert "cannot be reached" in failure(charter_for("openai", base_url=gone.url), meter=meter)
    assert "Set `base_url`" in failure(charter_for("openai", base_url=""), meter=meter)
    assert meter.calls == []


def test_ollama_is_asked_through_the_endpoint_that_does_not_cut(api):
    api.pages["/api/version"] = {"version": "0.24.0"}
    reply = {"message": {"content": answer("approve")}, "done_reason": "stop", "prompt_eval_count": 9, "eval_count": 2}
    api.respond, meter = lambda body: mock.Reply(reply), Tally()
    assert review(api.charter, meter=meter).decision is Decision.APPROVE
    assert (api.paths, api.requests[0]["truncate"], api.requests[0]["format"]["type"]) == (
        ["/api/chat"],
        False,
        "object",
    )
    assert meter.calls == ["admit", (9, 2)]
    reply["done_reason"] = "length"
    assert "cut off" in failure(api.charter)
