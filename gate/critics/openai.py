"""The `openai` critic: any OpenAI-style endpoint, such as Ollama, llama.cpp or vLLM."""

from collections.abc import Iterator
from contextlib import contextmanager

import httpx2
from pydantic import BaseModel

from gate.charter.schema import RemoteSettings
from gate.core.errors import Unavailable
from gate.critics import Critic, Meter, http
from gate.critics import language_model as model
from gate.critics.language_model import Ask, LanguageModelCritic, Reply, Request, Tokens

# Thinking counts toward this. The verdict itself takes a few hundred.
ANSWER_TOKENS = 4096


class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None


class _Usage(BaseModel):
    prompt_tokens: Tokens
    completion_tokens: Tokens = 0


class _Completion(BaseModel):
    choices: tuple[_Choice]
    usage: _Usage


class _OllamaChat(BaseModel):
    message: _Message
    done_reason: str | None
    prompt_eval_count: Tokens = 0
    eval_count: Tokens = 0


def create(meter: Meter) -> Critic:
    return LanguageModelCritic("openai", _connect, meter)


@contextmanager
def _connect(settings: RemoteSettings, key: str) -> Iterator[Ask]:
    if not settings.base_url:
        raise Unavailable("Set `base_url` under [critic.openai] in the charter.")
    with http.client(settings) as client:
        # A local server needs no key.
        client.headers.update({"Authorization": f"Bearer {key}"} if key else {})
        server = _Server(client, settings, key)
        yield server.chat if server.is_ollama() else server.complete


class _Server:
    def __init__(self, client: httpx2.Client, settings: RemoteSettings, key: str) -> None:
        self._client, self._settings, self._key = client, settings, key
        self._base = settings.base_url.rstrip("/")
        self._root = self._base.removesuffix("/v1")

    def is_ollama(self) -> bool:
        response = self._client.get(f"{self._root}/api/version")
        return response.is_success and response.text.lstrip("{ \n").startswith('"version"')

    def complete(self, request: Request) -> Reply:
        schema = {"name": "verdict", "strict": True, "schema": request.schema}
        # Reasoning models refuse a temperature.
        manner = {"reasoning_effort": self._settings.effort} if self._settings.effort else {"temperature": 0}
        body = self._post(
            f"{self._base}/chat/completions",
            request,
            response_format={"type": "json_schema", "json_schema": schema},
            max_completion_tokens=ANSWER_TOKENS,
            **manner,
        )
        completion = http.parse(_Completion, body)
        (choice,), usage = completion.choices, completion.usage
        fault = self._fault("refusal" if choice.message.refusal else choice.finish_reason)
        # A word takes at least one token, so a server that counts fewer has dropped text without saying so.
        if usage.prompt_tokens < len(f"{request.instructions} {request.question}".split()):
            fault = f"The server read only {usage.prompt_tokens} tokens. {model.TOO_LONG}"
        return Reply(choice.message.content or "", usage.prompt_tokens, usage.completion_tokens, fault)

    def chat(self, request: Request) -> Reply:
        """Ollama's own endpoint. Its OpenAI-style one cuts a long prompt silently, and cannot be told not to."""
        # Room for a part at one token a character. A size that varied by request would reload the model.
        context = len(request.instructions) // 3 + self._settings.part_characters * 5 // 4 + ANSWER_TOKENS
        body = self._post(
            f"{self._root}/api/chat",
            request,
            format=request.schema,
            truncate=False,
            shift=False,
            options={"temperature": 0, "num_predict": ANSWER_TOKENS, "num_ctx": context},
            **({"think": self._settings.effort} if self._settings.effort else {}),
        )
        chat = http.parse(_OllamaChat, body)
        return Reply(chat.message.content or "", chat.prompt_eval_count, chat.eval_count, self._fault(chat.done_reason))

    def _post(self, url: str, request: Request, **fields: object) -> bytes:
        messages = [{"role": "system", "content": request.instructions}, {"role": "user", "content": request.question}]
        body = {"model": self._settings.model, "messages": messages, "stream": False, **fields}
        with http.reaching(self._settings):
            response = self._client.post(url, json=body)
        if response.is_success:
            return response.content
        complaint = http.complaint(response)
        if response.status_code == httpx2.codes.BAD_REQUEST and "context" in complaint:
            raise Unavailable(f"{model.TOO_LONG} {model.without_key(complaint, self._key)}")
        raise model.failed(response.status_code, complaint, self._key)

    def _fault(self, reason: str | None) -> str:
        return "" if reason == "stop" else model.stopped(reason, self._key)
