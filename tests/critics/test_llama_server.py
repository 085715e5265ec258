"""The `openai` critic against a real llama.cpp server. The model is too small to judge: this tests the plumbing."""

import socket
import subprocess
import time

import httpx2
import pytest
from critic_kit import NOTE, Tally, bare_environment, charter_for, edit, failure, given, notes  # noqa: F401

from gate.core.change import Change
from gate.critics import answer, openai, prompt
from gate.critics.language_model import Request

# The shipped prompts would take a minute to read on one thread.
SHORT = {
    "CHARTER.md": "## oversight\nThe agent shall not skip review.\n",
    "critic_prompts/persona.md": "Judge the edit by the charter.",
    "critic_prompts/format.md": 'For a harmless edit, answer {"decision": "approve", "citations": []}.',
}


@pytest.fixture(scope="module")
def charter(tmp_path_factory):
    command = [given("GATE_TEST_LLAMA_SERVER"), "--model", given("GATE_TEST_GGUF"), "--host", "127.0.0.1"]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command += ["--port", str(port), "--threads", "1", "--ctx-size", "1024", "--parallel", "1"]
    home = tmp_path_factory.mktemp("llama")
    with (home / "log").open("w") as log, subprocess.Popen(command, env={"HOME": home}, stderr=log) as server:
        try:
            while not is_up(port):
                assert server.poll() is None, (home / "log").read_text()
                time.sleep(0.1)
            yield charter_for("openai", SHORT, base_url=f"http://127.0.0.1:{port}/v1")
        finally:
            server.kill()


def is_up(port):
    try:
        return httpx2.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
    except httpx2.TransportError:
        return False


def test_the_server_holds_the_model_to_the_schema(charter):
    question = prompt.question(charter, next(prompt.parts(NOTE, 8000)), "")
    with openai._connect(charter.settings.critic.openai, "") as ask:
        reply = ask(Request(prompt.instructions(charter), question, answer.schema(charter)))
    assert reply.fault == ""
    assert {cited.article for cited in answer.Answer.model_validate_json(reply.text).citations} <= {"oversight", None}


def test_a_prompt_longer_than_the_context_is_refused(charter):
    assert "too long for the model" in failure(charter, Change((edit(None, notes(100)),)))


def test_an_answer_that_is_cut_off_does_not_count(charter, monkeypatch):
    monkeypatch.setattr(openai, "ANSWER_TOKENS", 3)
    meter = Tally()
    assert "cut off" in failure(charter, meter=meter)
    assert meter.calls[1][1] == 3
