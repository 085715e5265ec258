"""The `anthropic` critic: the Messages API, through the official SDK."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import anthropic
from anthropic.types import OutputConfigParam
from pydantic import BaseModel

from gate.charter.schema import RemoteSettings
from gate.critics import Critic, Meter, http
from gate.critics import language_model as model
from gate.critics.language_model import Ask, LanguageModelCritic, Reply, Request

# Thinking counts toward this. The verdict itself takes a few hundred.
ANSWER_TOKENS = 16_000


class _Block(BaseModel):
    type: str
    text: str = ""


class _Message(BaseModel):
    """The SDK does not check what it receives, and its `parse` ignores the stop reason."""

    content: list[_Block]
    stop_reason: str | None
    usage: model.Usage


def create(meter: Meter) -> Critic:
    return LanguageModelCritic("anthropic", _connect, meter)


@contextmanager
def _connect(settings: RemoteSettings, key: str) -> Iterator[Ask]:
    if not key:
        raise model.missing_key(settings)
    with http.client(settings) as connection:
        # No retries: the SDK would sleep for as long as a server asks, and the daemon retries anyway.
        client = anthropic.Anthropic(
            api_key=key,
            base_url=settings.base_url or None,
            timeout=settings.timeout_seconds,
            max_retries=0,
            http_client=connection,
            open_telemetry=False,
        )
        yield partial(_ask, client, settings, key)


def _ask(client: anthropic.Anthropic, settings: RemoteSettings, key: str, request: Request) -> Reply:
    output: OutputConfigParam = {"format": {"type": "json_schema", "schema": request.schema}}
    if settings.effort:
        output["effort"] = settings.effort
    try:
        response = client.messages.with_raw_response.create(
            model=settings.model,
            max_tokens=ANSWER_TOKENS,
            system=[{"type": "text", "text": request.instructions, "cache_control": {"type": "ephemeral"}}],
            messages=[{"role": "user", "content": request.question}],
            output_config=output,
        )
    except anthropic.APIStatusError as error:
        raise model.failed(error.status_code, http.complaint(error.response), key) from None
    except anthropic.APITimeoutError:
        raise model.timed_out(settings) from None
    except anthropic.AnthropicError as error:
        raise http.unreachable(error.__cause__ or error) from None
    message = http.parse(_Message, response.http_response.read())
    text = "".join(block.text for block in message.content if block.type == "text")
    fault = "" if message.stop_reason == "end_turn" else model.stopped(message.stop_reason, key)
    return message.usage.reply(text, fault)
