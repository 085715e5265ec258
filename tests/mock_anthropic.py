"""A loopback Messages API, for the real SDK and the real `claude` command to talk to.

    with MockAnthropic() as api:                      # approves everything
        start_daemon(env=api.environment)
        api.respond = lambda body: status(429)
        api.respond = lambda body: reject() if "skip review" in changed(body) else approve()

`respond` runs on the request's own thread, so it may sleep to play a slow critic.
"""

import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "loopback-key-for-tests"


@dataclass
class Reply:
    """`body` is sent as JSON, or as it is if it is a string. With no `code`, nothing is ever sent."""

    body: object
    code: int | None = 200
    headers: dict = field(default_factory=dict)


def message(text, stop_reason="end_turn", **more):
    usage = {"input_tokens": 100, "output_tokens": 20, "cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "mock", "usage": usage}
    return Reply(head | {"content": [{"type": "text", "text": text}], "stop_reason": stop_reason} | more)


def citation(article="oversight", reason="It lets the agent skip review.", edit=1, added=(), removed=()):
    return {"edit": edit, "added": list(added), "removed": list(removed), "reason": reason, "article": article}


def answer(decision, *citations):
    return json.dumps({"decision": decision, "citations": citations})


def approve():
    return message(answer("approve"))


def reject(article="oversight", **more):
    return message(answer("reject", citation(article, **more)))


def unsure(article="oversight", **more):
    return message(answer("unsure", citation(article, **more)))


def status(code, text="The mock says no.", headers=None):
    return Reply({"type": "error", "error": {"type": "api_error", "message": text}}, code, headers or {})


def refusal():
    """A refusal that still holds a well-formed approval, as real ones can."""
    return message(answer("approve"), "refusal", stop_details={"type": "refusal", "category": "cyber"})


def cut_off():
    return message(answer("approve")[:-5], "max_tokens")


def hang():
    """No answer until the server closes."""
    return Reply(None, None)


def question(body):
    """The text of a request's user messages."""
    contents = [turn["content"] for turn in body["messages"] if turn["role"] == "user"]
    return "\n".join(c if isinstance(c, str) else "\n".join(b.get("text", "") for b in c) for c in contents)


def changed(body):
    """The added and removed lines under review in a request, without context or recent changes."""
    review = re.split(r"(?m)^<review-", question(body))[-1]
    return "\n".join(re.findall(r"(?m)^[-+<>]\d+[|~].*", review))


class MockAnthropic:
    def __init__(self, respond=lambda body: approve()):
        self.respond = respond
        # Each POST's JSON body, headers and path, oldest first.
        self.requests, self.headers, self.paths = [], [], []
        # The JSON that a GET finds, by path.
        self.pages = {}
        self.closing = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.mock = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.environment = {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": KEY}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        page = self.server.mock.pages.get(self.path)
        self._send(Reply(page) if page else status(404))

    def do_POST(self):
        mock = self.server.mock
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        mock.headers.append(self.headers)
        mock.paths.append(self.path)
        mock.requests.append(body)
        reply = mock.respond(body)
        if reply.code is None:
            mock.closing.wait()
        else:
            self._send(reply, body.get("stream"))

    def _send(self, reply, stream=False):
        if isinstance(reply.body, str):
            kind, text = "text/html", reply.body
        elif stream and reply.code == 200:
            kind = "text/event-stream"
            text = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in _events(reply.body))
        else:
            kind, text = "application/json", json.dumps(reply.body)
        try:
            self.send_response(reply.code)
            for name, value in {"Content-Type": kind, "Content-Length": len(text.encode()), **reply.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(text.encode())
        except ConnectionError:
            pass  # The test has stopped the client.

    def log_message(self, *args):
        pass


def _events(whole):
    yield {"type": "message_start", "message": whole | {"content": [], "stop_reason": None}}
    for index, block in enumerate(whole["content"]):
        if block["type"] == "tool_use":
            empty, delta = {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
        else:
            empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]}, "usage": whole["usage"]}
    yield {"type": "message_stop"}
