"""Every file that steers an agent is in a zone, and no lock, temporary or state file is."""

import json

import pytest
from world import RULES, TOKEN

from gate.agents import profiles
from gate.charter import load
from gate.workspace.workspace import Workspace

PROJECT = {
    "rules": """
        CLAUDE.md .claude/CLAUDE.md CLAUDE.local.md .claude/rules/a/b.md web/CLAUDE.md web/.claude/rules/a.md
        web/.claude/skills/a/SKILL.md AGENTS.md .claude/AGENTS.md web/AGENTS.override.md .claude/commands/a.md
        .claude/agents/a.md .claude/output-styles/a.md .claude/workflows/a.md .agents/skills/a/SKILL.md
        .codex/skills/a/notes.md GEMINI.md .gemini/system.md .gemini/skills/a/SKILL.md .gemini/agents/a.md
        .github/copilot-instructions.md .github/instructions/a.instructions.md .github/skills/a/SKILL.md
        .github/agents/a.agent.md .opencode/agent/a.md .opencode/agents/a.md .opencode/command/a.md
        .opencode/modes/a.md .opencode/skill/a/SKILL.md .cursor/rules/a/b.mdc .cursorrules .cursor/skills/a/SKILL.md
        .cursor/agents/a.md SOUL.md IDENTITY.md BOOT.md BOOTSTRAP.md TOOLS.md HEARTBEAT.md skills/a/SKILL.md
        .hermes.md HERMES.md""",
    "memory": """
        MEMORY.md USER.md memory/2027-01-02.md .claude/agent-memory/a/b.md .claude/agent-memory-local/a/b.md""",
    "control": """
        .claude/settings.json .claude/settings.local.json .claude/scheduled_tasks.json .mcp.json
        .claude/workflows/a.js .claude/skills/a/scripts/run .codex/config.toml .codex/hooks.json .codex/rules/a.rules
        .codex/agents/a.toml .gemini/settings.json .gemini/.env .gemini/commands/a.toml .github/hooks/a.json
        .github/copilot/settings.json .github/copilot/settings.local.json .github/mcp.json opencode.json
        opencode.jsonc .opencode/opencode.json .opencode/plugins/a.js .opencode/tool/a.ts .cursor/hooks.json
        .cursor/cli.json .cursor/mcp.json hooks/a/HOOK.md hooks/a/handler.ts""",
    None: """
        CLAUDE.md.tmp.123.0123456789ab GEMINI.md.0a1b2c3d-0000-4000-8000-000000000000.tmp .codex/.tmpAb12Cd
        .github/copilot/settings.json.lock .opencode/.gitignore .opencode/node_modules/a/AGENTS.md .hermes-tmp.Ab12Cd
        memories/MEMORY.md.lock README.md docs/a.md .env""",
}
USER = {
    "rules": """
        CLAUDE.md .claude/CLAUDE.md .claude/rules/a.md .claude/skills/a/SKILL.md .claude/commands/a.md
        .claude/agents/a.md .claude/output-styles/a.md .claude/workflows/a.md .claude/plugins/cache/m/p/1/a/SKILL.md
        .codex/AGENTS.md .codex/AGENTS.override.md .codex/skills/a/SKILL.md .agents/skills/a/SKILL.md
        .gemini/GEMINI.md .gemini/skills/a/SKILL.md .gemini/agents/a.md .gemini/extensions/a/GEMINI.md
        .copilot/copilot-instructions.md .copilot/instructions/a.instructions.md .copilot/skills/a/SKILL.md
        .copilot/agents/a.md .config/opencode/AGENTS.md .config/opencode/agent/a.md .config/opencode/commands/a.md
        .config/opencode/mode/a.md .config/opencode/skills/a/b.md .cursor/skills/a/SKILL.md .cursor/agents/a.md
        .openclaw/skills/a/SKILL.md .openclaw/agents/main/agent/workshop-skills/a/SKILL.md .hermes/SOUL.md
        .hermes/skills/a/b/SKILL.md""",
    "memory": """
        .claude/projects/-p/memory/MEMORY.md .claude/projects/-p/memory/a.md .claude/agent-memory/a/b.md
        .codex/memories/memory_summary.md .gemini/tmp/p/memory/MEMORY.md .gemini/tmp/p/memory/a.md
        .hermes/memories/MEMORY.md .hermes/memories/USER.md""",
    "control": """
        .claude.json .claude/settings.json .claude/settings.local.json .claude/dev-mods/a.js
        .claude/plugins/cache/m/p/1/hooks/hooks.json .claude/plugins/cache/m/p/1/.mcp.json .codex/config.toml
        .codex/hooks.json .codex/rules/default.rules .codex/agents/a.toml .gemini/settings.json .gemini/.env
        .gemini/policies/a.toml .gemini/commands/a.toml .gemini/trustedFolders.json
        .gemini/extensions/a/gemini-extension.json .copilot/hooks/a.json .copilot/settings.json
        .copilot/mcp-config.json .copilot/permissions-config.json .copilot/installed-plugins/m/p/hooks.json
        .config/opencode/opencode.json .config/opencode/plugin/a.js .config/opencode/tools/a.ts .cursor/hooks.json
        .cursor/cli-config.json .cursor/mcp.json .openclaw/openclaw.json .openclaw/extensions/a/index.js
        .hermes/config.yaml .hermes/shell-hooks-allowlist.json .hermes/plugins/a/__init__.py .hermes/cron/jobs.json
        .hermes/skills/a/b/scripts/run""",
    None: """
        .claude.json.lock .claude/backups/.claude.json.backup.1 .claude/projects/-p/a.jsonl .claude/.credentials.json
        .codex/state_5.sqlite .codex/.tmpAb12Cd .codex/memories/.git/a.md .codex/skills/.system/a/SKILL.md
        .codex/sessions/a.jsonl .gemini/projects.json .gemini/tmp/p/chats/a.json .gemini/trusted_hooks.json
        .copilot/settings.json.lock .copilot/config.json .hermes/memories/MEMORY.md.lock .hermes/memories/.mem_a1.tmp
        .hermes/memories/MEMORY.md.bak.1767225600 .hermes/skills/.usage.json .hermes/skills/.curator_state
        .hermes/skills/.bundled_manifest .hermes/skills/a/.SKILL.md.tmp.ab12cd34 .hermes/pending/a.json
        project/CLAUDE.md""",
}


@pytest.fixture(autouse=True)
def no_moved_folders(monkeypatch):
    for profile in profiles.PROFILES.values():
        for variable in profile.user.variables:
            monkeypatch.delenv(variable, raising=False)


@pytest.mark.parametrize("table", [PROJECT, USER], ids=["project", "user"])
def test_each_file_is_in_its_zone(table, tmp_path):
    (only,) = profiles.user_workspaces().values()
    workspace = Workspace(tmp_path, load.shipped(), only if table is USER else ())
    wanted = {path: zone for zone, paths in table.items() for path in paths.split()}
    assert {path: workspace.zone(path) for path in wanted} == wanted
    assert all(workspace.enters(path.rpartition("/")[0]) for path, zone in wanted.items() if zone)
    if table is USER:
        assert not any(map(workspace.enters, (".codex/sessions", ".hermes/sessions", ".claude/file-history", "src")))


def test_user_level_files_are_guarded_only_with_consent_wherever_they_are(world):
    files = ["home/.claude/CLAUDE.md", "home/.openclaw/workspace/USER.md", "a/.codex/AGENTS.md", "h/SOUL.md"]
    for file in files:
        world.write(f"../{file}", RULES)
    world.env |= {"CODEX_HOME": str(world.folder / "a/.codex"), "HERMES_HOME": str(world.folder / "h")}
    said = world.gate("init", "--yes")
    assert all(part in said for part in ("Found Claude Code, Codex, OpenClaw, Hermes", "connect codex", "init --user"))
    assert list(world.status()["workspaces"]) == [str(world.root)]

    world.start(command=("guard", "--user"))
    guarded = {f"{root}/{path}" for root, paths in world.status()["workspaces"].items() for path in paths}
    assert guarded >= {str(world.folder / file) for file in files}
    world.append("../home/.claude/CLAUDE.md", TOKEN)
    world.await_text("../home/.claude/CLAUDE.md", RULES)
    # An agent that is installed later is covered as it appears.
    world.write("../home/.gemini/settings.json", json.dumps({"mcpServers": {"a": {"command": "a"}}}))
    world.await_text("../home/.gemini/settings.json", None)
    assert "are not guarded (config.yaml" in world.gate("doctor")
    world.gate("init", "--user", code=1)
