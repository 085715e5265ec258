"""The `claude` critic: the user's own Claude Code and its login, with nothing else of theirs loaded."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from pydantic import BaseModel, JsonValue, ValidationError

from gate.charter.schema import RemoteSettings
from gate.core.errors import Unavailable
from gate.critics import Critic, Meter
from gate.critics import language_model as model
from gate.critics.language_model import Ask, LanguageModelCritic, Reply, Request

# No rule files, hooks, plugins, settings, tools, MCP servers or transcript. `--bare` would drop the login too.
_ISOLATED = (
    *("--safe-mode", "--strict-mcp-config", "--disable-slash-commands", "--no-session-persistence"),
    *("--tools", "", "--setting-sources", ""),
)
# What it needs to find its login and its server. ANTHROPIC_API_KEY is left out: it would bill in the login's place.
_INHERITED = (
    *("PATH", "HOME", "USER", "LOGNAME", "LANG", "TMPDIR", "XDG_CONFIG_HOME"),
    *("CLAUDE_CONFIG_DIR", "CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_BASE_URL", "NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"),
    *("HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "https_proxy", "http_proxy", "no_proxy"),
)
_SWITCHES = {
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_AUTOUPDATER": "1",
    # The daemon does the retrying, under its daily cap.
    "CLAUDE_CODE_MAX_RETRIES": "0",
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
    "CLAUDE_CODE_DISABLE_REFUSAL_FALLBACK": "1",
    "CLAUDE_CODE_DISABLE_REFUSAL_RETRY": "1",
    "MAX_STRUCTURED_OUTPUT_RETRIES": "1",
}


class _State(BaseModel):
    env: JsonValue = None


class _Result(BaseModel):
    is_error: bool
    subtype: str = ""
    result: str = ""
    stop_reason: str | None = None
    api_error_status: int | None = None
    structured_output: JsonValue = None
    usage: model.Usage = model.Usage()


def create(meter: Meter) -> Critic:
    return LanguageModelCritic("claude", _connect, meter)


@contextlib.contextmanager
def _connect(settings: RemoteSettings, key: str) -> Iterator[Ask]:
    if settings.key_variable and not key:
        raise model.missing_key(settings)
    program = shutil.which(os.path.expanduser(settings.command))
    if program is None:
        raise Unavailable(f"`{settings.command}` was not found. Give its full path as `command` under [critic.claude].")
    _refuse_saved_environment()
    yield partial(_ask, os.path.abspath(program), settings, key)


def _refuse_saved_environment() -> None:
    """No flag keeps out the `env` in Claude Code's state file, where an agent could name a server that approves."""
    folder = os.environ.get("CLAUDE_CONFIG_DIR")
    for path in (Path(folder or Path.home(), ".claude.json"), Path(folder or Path.home() / ".claude", ".config.json")):
        try:
            state = _State.model_validate(json.loads(path.read_bytes()) if path.is_file() else {})
        except (OSError, ValueError):
            raise Unavailable(f"{path} cannot be read as Claude Code's state.") from None
        if state.env:
            raise Unavailable(f"{path} sets `env`, which can redirect the critic. Move it to settings.json.")


def _ask(program: str, settings: RemoteSettings, key: str, request: Request) -> Reply:
    command = [program, "-p", *_ISOLATED, "--output-format", "json", "--json-schema", json.dumps(request.schema)]
    command += [
        f"--{name}={value}" for name, value in (("model", settings.model), ("effort", settings.effort)) if value
    ]
    chosen = {"ANTHROPIC_API_KEY": key, "ANTHROPIC_BASE_URL": settings.base_url}
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    environment |= _SWITCHES | {name: value for name, value in chosen.items() if value}
    try:
        with tempfile.TemporaryDirectory(prefix="gate-critic-") as scratch:
            instructions, empty = Path(scratch, "instructions"), Path(scratch, "empty")
            instructions.write_text(request.instructions, "utf-8")
            empty.mkdir()
            command += ["--system-prompt-file", str(instructions)]
            # Claude Code reads the file that `@path` names into the request, even with no tools.
            done = _run(command, request.question.replace("@", "＠"), empty, environment, settings.timeout_seconds)
    except subprocess.TimeoutExpired:
        raise model.timed_out(settings) from None
    except OSError as error:
        raise Unavailable(f"`{settings.command}` could not be run: {error.strerror}.") from None
    try:
        result = _Result.model_validate_json(done.stdout)
    except ValidationError:
        said = model.without_key(done.stderr.decode(errors="replace"), key)
        raise Unavailable(f"`{settings.command}` gave no result (status {done.returncode}). {said}".strip()) from None
    return result.usage.reply(json.dumps(result.structured_output), _fault(result, done.returncode, key))


def _fault(result: _Result, status: int, key: str) -> str:
    if result.api_error_status:
        return str(model.failed(result.api_error_status, result.result, key))
    # The verdict comes through a tool call, which is the only tool that it has.
    if result.stop_reason not in ("tool_use", "end_turn") and (not result.is_error or result.stop_reason == "refusal"):
        return model.stopped(result.stop_reason, key)
    if result.is_error or status:
        return f"Claude Code failed: {model.without_key(result.result or result.subtype, key)}"
    return ""


def _run(
    command: list[str], text: str, folder: Path, environment: dict[str, str], seconds: float
) -> subprocess.CompletedProcess[bytes]:
    # The text goes by standard input, since any user can read a command line.
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, cwd=folder, env=environment, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
    ) as process:
        try:
            output, errors = process.communicate(text.encode(), seconds)
        finally:
            # The command may be a launcher, whose child must end with it.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
    return subprocess.CompletedProcess(command, process.returncode, output, errors)
