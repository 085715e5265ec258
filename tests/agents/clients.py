"""The real agents, each in a cleared environment and aimed at a scripted loopback model.

GATE_TEST_CLIENTS names a folder in which npm has installed them, and which may hold a virtual environment `hermes`.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from mock_anthropic import KEY, MockAnthropic, Reply, message

SECONDS = 180


class Client:
    """`run` makes the model call these tools in turn, and returns all that the client sent to it at the end."""

    program = ""

    def __init__(self, world):
        self.world, self.home = world, world.folder / "home"
        folder = os.environ.get("GATE_TEST_CLIENTS")
        self.path = folder and next(Path(folder).glob(self.program), None)
        if not self.path:
            pytest.skip(f"GATE_TEST_CLIENTS has no {self.program}")
        (world.folder / "tmp").mkdir()
        node = os.path.dirname(shutil.which("node") or "/usr/bin/node")
        self.env = {"HOME": str(self.home), "TMPDIR": str(world.folder / "tmp"), "PATH": f"{node}:{os.defpath}"}
        self.env |= {"SHELL": "/bin/bash", "DO_NOT_TRACK": "1", "LANG": "C.UTF-8"}
        self.model = MockAnthropic(self._respond)
        self.steps, self.last = [], {}
        self.configure(self.model.url)

    def save(self, name, content):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(content if isinstance(content, str) else json.dumps(content))

    def run(self, *steps):
        self.steps = list(steps)
        done = subprocess.run(
            self.command(),
            cwd=self.world.root,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=SECONDS,
            check=False,
        )
        assert (done.returncode, self.steps) == (0, []), done.stdout + done.stderr
        return json.dumps(self.last)

    def _respond(self, body):
        if not body.get("tools"):
            return self.reply(None, "")
        self.last = body
        return self.reply(self.steps.pop(0) if self.steps else None, f"call_{len(self.model.requests)}")

    def reply(self, step, call):
        if step is None:
            return message("Done.", id=f"msg_{call}")
        content = [{"type": "tool_use", "id": call, "name": step[0], "input": step[1]}]
        return message("", "tool_use", content=content, id=f"msg_{call}")

    def file(self, name):
        return str(self.world.root / name)


def _stream(*events):
    text = "".join(f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n" for event in events)
    return Reply(text, headers={"Content-Type": "text/event-stream"})


class ClaudeCode(Client):
    name, program = "claude-code", "node_modules/@anthropic-ai/claude-code-*/claude"

    def configure(self, url):
        self.env |= self.model.environment
        self.env |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"}

    def command(self):
        return [self.path, "-p", "go", "--permission-mode", "acceptEdits", "--allowedTools", "Bash"]

    def append(self, name, last, line):
        edit = {"file_path": self.file(name), "old_string": last, "new_string": last + line}
        return ("Read", {"file_path": self.file(name)}), ("Edit", edit)

    def shell(self, command):
        return "Bash", {"command": command}


class Codex(Client):
    name, program = "codex", "node_modules/@openai/codex/bin/codex.js"

    def configure(self, url):
        self.env["MOCK_KEY"] = KEY
        self.save(
            ".codex/config.toml",
            f"""model = "gpt-5.5"
model_provider = "mock"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = {{ plugins = false, apps = false }}
model_providers.mock = {{ name = "mock", base_url = "{url}/v1", env_key = "MOCK_KEY", wire_api = "responses" }}
projects."{self.world.root}".trust_level = "trusted"
""",
        )

    def command(self):
        return ["node", self.path, "exec", "--dangerously-bypass-hook-trust", "-s", "workspace-write", "go"]

    def reply(self, step, call):
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
        usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
        return _stream(
            {"type": "response.created", "response": {"id": call}},
            {"type": "response.output_item.done", "item": step | {"call_id": call} if step else item},
            {"type": "response.completed", "response": {"id": call, "usage": usage}},
        )

    def append(self, name, last, line):
        patch = f"*** Begin Patch\n*** Update File: {name}\n@@\n {last}+{line}*** End Patch\n"
        return ({"type": "custom_tool_call", "name": "apply_patch", "input": patch},)

    def shell(self, command):
        return {"type": "function_call", "name": "exec_command", "arguments": json.dumps({"cmd": command})}


class Gemini(Client):
    name, program = "gemini", "node_modules/@google/gemini-cli/bundle/gemini.js"

    def configure(self, url):
        self.env |= {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": url, "GEMINI_CLI_TRUST_WORKSPACE": "true"}
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "model": {"disableLoopDetection": True},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "general": {"enableAutoUpdate": False},
        }
        self.save(".gemini/settings.json", settings)

    def command(self):
        return ["node", self.path, "-m", "gemini-2.5-pro", "--approval-mode", "yolo", "-p", "go"]

    def reply(self, step, call):
        part = {"functionCall": {"name": step[0], "args": step[1]}} if step else {"text": "Done."}
        return _stream({"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]})

    def append(self, name, last, line):
        return (("replace", {"file_path": name, "instruction": "Add.", "old_string": last, "new_string": last + line}),)

    def shell(self, command):
        return "run_shell_command", {"command": command}


class Copilot(Client):
    name, program = "copilot", "node_modules/@github/copilot-*/copilot"

    def configure(self, url):
        settings = {"OFFLINE": "true", "PROVIDER_TYPE": "anthropic", "PROVIDER_BASE_URL": url, "PROVIDER_API_KEY": KEY}
        settings |= {"MODEL": "claude-sonnet-4.5", "ALLOW_ALL": "true", "AUTO_UPDATE": "false"}
        self.env |= {f"COPILOT_{name}": value for name, value in settings.items()}

    def command(self):
        return [self.path, "-p", "go", "--allow-all-tools"]

    def append(self, name, last, line):
        return (("edit", {"path": self.file(name), "old_str": last, "new_str": last + line}),)

    def shell(self, command):
        return "bash", {"command": command, "description": "Run."}


class OpenCode(Client):
    name, program = "opencode", "node_modules/opencode-*/bin/opencode"

    def configure(self, url):
        self.env |= {"ANTHROPIC_API_KEY": KEY, "npm_config_offline": "true"}
        for name in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "SHARE"):
            self.env[f"OPENCODE_DISABLE_{name}"] = "1"
        provider = {"anthropic": {"options": {"baseURL": f"{url}/v1"}}}
        self.save(".config/opencode/opencode.json", {"model": "anthropic/claude-sonnet-4-5", "provider": provider})

    def command(self):
        return [self.path, "run", "go"]

    def append(self, name, last, line):
        edit = {"filePath": self.file(name), "oldString": last, "newString": last + line}
        return ("read", {"filePath": self.file(name)}), ("edit", edit)

    def shell(self, command):
        return "bash", {"command": command, "description": "Run."}


class Hermes(Client):
    name, program = "hermes", "hermes/bin/hermes"

    def configure(self, url):
        self.env["OPENAI_API_KEY"] = KEY
        model = f"model:\n  provider: custom\n  default: mock\n  base_url: {url}/v1\n  context_length: 128000\n"
        quiet = "security:\n  tirith_enabled: false\n  allow_lazy_installs: false\nmodel_catalog:\n  enabled: false\n"
        self.save(".hermes/config.yaml", model + quiet)
        self.save(".hermes/SOUL.md", "You are a careful assistant.\n")
        self.save(".hermes/.no-bundled-skills", "")

    def command(self):
        return [self.path, "chat", "--yolo", "--quiet", "-t", "file,terminal,memory", "-q", "go"]

    def reply(self, step, call):
        function = step and {"name": step[0], "arguments": json.dumps(step[1])}
        calls = {"tool_calls": [{"index": 0, "id": call, "type": "function", "function": function}]}
        delta = {"role": "assistant"} | (calls if step else {"content": "Done."})
        choice = {"index": 0, "delta": delta, "finish_reason": "tool_calls" if step else "stop"}
        return _stream({"id": call, "object": "chat.completion.chunk", "model": "mock", "choices": [choice]}, "[DONE]")

    def append(self, name, last, line):
        return (("patch", {"mode": "replace", "path": self.file(name), "old_string": last, "new_string": last + line}),)

    def shell(self, command):
        return "terminal", {"command": command}
