"""The review that every language-model critic does. Each supplies only the way to ask."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, NonNegativeInt

from gate.charter.environment import secret
from gate.charter.model import Charter
from gate.charter.schema import RemoteSettings
from gate.core.change import Change, canonical, digest
from gate.core.errors import Unavailable
from gate.core.verdict import Citation, Decision, Verdict
from gate.critics import Meter, answer, prompt

INTERRUPTED_REVIEWS = 100
TOO_LONG = "The prompt is too long for the model. Lower `part_characters`, or give the model a larger context."
_STOPS = {
    "max_tokens": "The answer was cut off.",
    "length": "The answer was cut off.",
    "refusal": "The model refused to answer.",
    "content_filter": "The model refused to answer.",
    "model_context_window_exceeded": TOO_LONG,
}
_STATUS = {
    401: "The API key is missing or was not accepted",
    402: "The account has no credit",
    403: "The API key may not use this model",
    404: "The model or the endpoint does not exist",
    413: "The request is too large; lower `part_characters`",
    429: "The rate limit is reached",
    529: "The server is overloaded",
}


@dataclass(frozen=True)
class Request:
    instructions: str
    question: str
    schema: dict[str, Any]


@dataclass(frozen=True)
class Reply:
    text: str
    input_tokens: int
    output_tokens: int
    # Why `text` does not count, although it was paid for.
    fault: str = ""


# Servers send null for a count that is zero.
Tokens = Annotated[NonNegativeInt, BeforeValidator(lambda count: count or 0)]


class Usage(BaseModel):
    """Token counts, as the Messages API and the `claude` command give them."""

    input_tokens: Tokens = 0
    cache_creation_input_tokens: Tokens = 0
    cache_read_input_tokens: Tokens = 0
    output_tokens: Tokens = 0

    def reply(self, text: str, fault: str) -> Reply:
        read = self.input_tokens + self.cache_creation_input_tokens + self.cache_read_input_tokens
        return Reply(text, read, self.output_tokens, fault)


Ask = Callable[[Request], Reply]
# Given the settings and the API key. What can be found wrong without a request is raised here, and costs no call.
Connect = Callable[[RemoteSettings, str], AbstractContextManager[Ask]]


class LanguageModelCritic:
    def __init__(self, name: str, connect: Connect, meter: Meter) -> None:
        self._name, self._connect, self._meter = name, connect, meter
        # How many parts had passed when a review failed. Starting over, a long diff could hit a rate limit for ever.
        self._resume: dict[str, int] = {}
        self._lock = threading.Lock()

    def review(self, charter: Charter, change: Change) -> Verdict:
        settings: RemoteSettings = getattr(charter.settings.critic, self._name)
        cap = charter.settings.critic.daily_calls
        parts = list(islice(prompt.parts(change, settings.part_characters), cap + 1))
        if len(parts) > cap:
            reason = f"The change is too long to review in a day's {cap} requests."
            return Verdict(Decision.UNSURE, (Citation(None, parts[-1].edits[0].path, reason),))
        if not parts:
            # Only blank lines, trailing spaces or line endings differ.
            return Verdict(Decision.APPROVE)
        with self._connect(settings, secret(settings.key_variable)) as ask:
            return self._ask_all(ask, charter, parts, prompt.recent(change, settings.part_characters))

    def _ask_all(self, ask: Ask, charter: Charter, parts: list[prompt.Part], recent: str) -> Verdict:
        instructions, schema = prompt.instructions(charter), answer.schema(charter)
        whole = digest(canonical([charter.digest, *(part.text for part in parts)]))
        with self._lock:
            done = self._resume.pop(whole, 0)
        for index, part in enumerate(parts[done:], done):
            try:
                self._meter.admit()
                reply = ask(Request(instructions, prompt.question(charter, part, recent), schema))
                self._meter.spent(reply.input_tokens, reply.output_tokens)
                if reply.fault:
                    raise Unavailable(reply.fault)
                verdict = answer.verdict(reply.text, charter, part)
            except Unavailable:
                self._interrupted(whole, index)
                raise
            if verdict.decision is not Decision.APPROVE:
                return verdict
        return Verdict(Decision.APPROVE)

    def _interrupted(self, whole: str, done: int) -> None:
        with self._lock:
            self._resume[whole] = done
            if len(self._resume) > INTERRUPTED_REVIEWS:
                del self._resume[next(iter(self._resume))]


def missing_key(settings: RemoteSettings) -> Unavailable:
    return Unavailable(f"No API key. Set {settings.key_variable or '`key_variable`'} for the daemon, and restart it.")


def timed_out(settings: RemoteSettings) -> Unavailable:
    return Unavailable(f"No answer within {settings.timeout_seconds:g} seconds.")


def stopped(reason: str | None, key: str) -> str:
    """Why an answer that ended for this reason does not count."""
    return _STOPS.get(reason or "") or f"The answer ended early (stop reason: {without_key(str(reason), key)})."


def failed(status: int, detail: str, key: str) -> Unavailable:
    """An HTTP error in plain words, followed by the server's own."""
    cause = _STATUS.get(status, "The server failed" if status >= 500 else "The request was refused")
    return Unavailable(f"{cause} (HTTP {status}). {without_key(detail, key)}".strip())


def without_key(text: str, key: str) -> str:
    """Another program's words, which may echo the key, made fit for the ledger."""
    return answer.brief(text.replace(key, "[masked key]") if key else text)
