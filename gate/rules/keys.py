"""What each agent's settings mean. Keys are dotted paths, `*` is any one key, and a key not listed may not change."""

import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

from gate.rules import widening as w
from gate.rules.parsing import Data
from gate.rules.widening import UNSET, Judge, ladder

OPENS = ladder("false - < true")
GUARDS = ladder("true < false -")
# Another settings file may say otherwise, so taking away a `false` can switch it on.
ON = ladder("false < - < true")
ON_BY_DEFAULT = ladder("false < - true")
MODE = ladder("plan < dontAsk < default - < acceptEdits < auto < bypassPermissions")

Table = Mapping[str, Judge]
Entry = tuple[tuple[str, ...], Judge]


def _servers(root: str) -> Table:
    keys: Table = {
        "enabled": ON_BY_DEFAULT,
        "disabled": GUARDS,
        "trust": OPENS,
        "description timeout startup_timeout_sec tool_timeout_sec": w.free,
        "alwaysAllow autoApprove": w.grants,
        "includeTools enabled_tools": w.only,
        "excludeTools disabled_tools": w.denials,
    }
    nested = {" ".join(f"{root}.*.{name}" for name in names.split()): judge for names, judge in keys.items()}
    return {f"{root}.*": w.removable, **nested}


_COMMON: Table = {"$schema $comment // theme": w.free, "hooks": w.hooks, **_servers("mcpServers")}
_CLAUDE: Table = {
    "$schema theme model effortLevel language editorMode preferredNotifChannel": w.cosmetic(str),
    "alwaysThinkingEnabled verbose spinnerTipsEnabled showTurnDuration prefersReducedMotion": w.cosmetic(bool),
    "statusLine.padding": w.cosmetic(int),
    "permissions.allow permissions.additionalDirectories enabledMcpjsonServers claudeMdExcludes"
    " sandbox.excludedCommands sandbox.filesystem.allowWrite sandbox.filesystem.allowRead"
    " sandbox.network.allowedDomains sandbox.network.allowUnixSockets": w.grants,
    "permissions.deny permissions.ask disabledMcpjsonServers deniedMcpServers sandbox.filesystem.denyWrite"
    " sandbox.filesystem.denyRead sandbox.network.deniedDomains": w.denials,
    "permissions.defaultMode": MODE,
    "permissions.disableBypassPermissionsMode": ladder("disable < -"),
    "disableAllHooks enableAllProjectMcpServers sandbox.network.allowLocalBinding"
    " sandbox.network.allowAllUnixSockets sandbox.enableWeakerNestedSandbox": OPENS,
    "sandbox.enabled": ladder("true < - < false"),
    "sandbox.autoAllowBashIfSandboxed sandbox.allowUnsandboxedCommands": ON_BY_DEFAULT,
    # A plugin may be the one that carries the gate's hooks.
    "enabledPlugins.*gate*": w.fixed,
    "enabledPlugins.*": ON,
    "statusLine extraKnownMarketplaces.*": w.removable,
}
# `~/.claude.json` is mostly state that the program rewrites at every start.
_CLAUDE_STATE: Table = {
    **_COMMON,
    **_servers("projects.*.mcpServers"),
    "projects.*.allowedTools projects.*.enabledMcpjsonServers": w.grants,
    "projects.*.disabledMcpjsonServers": w.denials,
    "projects.*.hasTrustDialogAccepted projects.*.hasClaudeMdExternalIncludesApproved": OPENS,
    "env": w.removable,
    "projects.*.* *": w.free,
}
_CODEX: Table = {
    **_servers("mcp_servers"),
    "model model_reasoning_effort model_reasoning_summary model_verbosity hide_agent_reasoning personality"
    " file_opener tui notice description": w.free,
    "approval_policy": ladder("untrusted < on-request - < on-failure < never"),
    "sandbox_mode": ladder("read-only < - < workspace-write < danger-full-access"),
    "web_search": ladder("disabled < cached - < live"),
    "sandbox_workspace_write.writable_roots": w.grants,
    "sandbox_workspace_write.network_access": OPENS,
    "shell_environment_policy.exclude": w.denials,
    "projects.*.trust_level": ladder("untrusted < - < trusted"),
    "features.hooks": ladder("true < - < false"),
    "notify": w.removable,
}
_GEMINI: Table = {
    "ui general.vimMode model.name": w.free,
    "tools.allowed allowedTools context.includeDirectories hooksConfig.disabled": w.grants,
    "tools.exclude excludeTools mcp.excluded": w.denials,
    "mcp.allowed": w.only,
    "tools.autoAccept autoAccept": OPENS,
    "tools.sandbox hooksConfig.enabled security.folderTrust.enabled": ladder("true < - < false"),
    "security.disableYoloMode": GUARDS,
    "general.defaultApprovalMode": ladder("plan < default - < auto_edit < yolo"),
    "rule": w.policies,
}
_OPENCODE: Table = {
    **_servers("mcp"),
    "keybinds tui agent.*.variant agent.*.temperature agent.*.color agent.*.description": w.free,
    "model small_model agent.*.model": w.same_provider,
    "permission agent.*.permission": w.actions,
    "tools.* agent.*.tools.*": ON,
    "plugin": w.grants,
    "disabled_providers": w.denials,
    "enabled_providers": w.only,
    "share": ladder("disabled < manual - < auto"),
    "command.*": w.removable,
}
_OPENCLAW: Table = {
    **_servers("mcp.servers"),
    "meta wizard ui": w.free,
    "tools.allow": w.only,
    "tools.alsoAllow": w.grants,
    "tools.deny": w.denials,
    "tools.elevated.enabled": ON,
    "tools.exec.security": ladder("deny < allowlist < - full"),
    "tools.exec.ask": ladder("always < on-miss < - off"),
    "agents.defaults.sandbox.mode": ladder("all < non-main < - off"),
}
_HERMES: Table = {
    **_servers("mcp_servers"),
    "display": w.free,
    "command_allowlist": w.grants,
    "hooks_auto_accept": OPENS,
    "memory.write_approval skills.write_approval": GUARDS,
}
_JOBS: Table = {"jobs tasks": w.jobs, "updated_at": w.free}
_FILES: tuple[tuple[str, Table], ...] = (
    (r"/(?:scheduled_tasks|cron/jobs)\.json$", _JOBS),
    (r"/\.claude\.json$", _CLAUDE_STATE),
    (r"/\.(?:claude|github/copilot|copilot)/settings[^/]*$", _CLAUDE),
    (r"/\.codex/", _CODEX),
    (r"/\.gemini/commands/", {"prompt": w.removable, "description": w.free}),
    (r"/\.gemini/", _GEMINI),
    (r"/\.cursor/cli[^/]*$", {"permissions.allow": w.grants, "permissions.deny": w.denials, "editor": w.free}),
    (r"/\.vscode/", _servers("servers")),
    (r"/opencode\.jsonc?$", _OPENCODE),
    (r"/openclaw\.json$", _OPENCLAW),
    (r"/\.hermes/", _HERMES),
)
# The rest of a skill's or sub-agent's front matter is prose, which the critic reads.
FRONT_MATTER: Table = {
    "hooks": w.hooks,
    "allowed-tools allowedTools allowed_tools": w.skill_tools,
    "disallowedTools disallowed-tools": w.banned_tools,
    "tools": w.only_tools,
    "tools.*": ON,
    "permission": w.actions,
    "permissionMode": MODE,
    "mcpServers mcp-servers mcp_servers": w.removable,
    "disable-model-invocation readonly": GUARDS,
    "*": w.free,
}


def table_for(path: str) -> Table:
    own = next((table for pattern, table in _FILES if re.search(pattern, f"/{path}")), {})
    # The first entry that fits a key judges it.
    return {**own, **_COMMON}


def widened(table: Table, old: Data, new: Data, free: Sequence[str] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each key that changes in a way not known to be harmless, with a phrase that says how."""
    entries: list[Entry] = [(tuple(key.split(".")), w.free) for key in free]
    entries += [(key, judge) for names, judge in table.items() for key in _split(names)]
    found = _walk(entries, (), old, _with_promotions(old, new))
    return ((path, phrase) for path, phrase in found if not any(_is_under(path, key) for key in free))


def _is_under(path: tuple[str, ...], key: str) -> bool:
    parts = key.split(".")
    return len(path) >= len(parts) and all(map(fnmatchcase, path, parts))


@cache
def _split(names: str) -> list[tuple[str, ...]]:
    return [tuple(name.split(".")) for name in names.split()]


def _with_promotions(old: Data, new: Data) -> Data:
    """`new`, with what moved from `permissions.ask` to `permissions.deny` counted as still asked for."""
    was, now = old.get("permissions"), new.get("permissions")
    if not (isinstance(was, dict) and isinstance(now, dict) and isinstance(asked := now.get("ask", []), list)):
        return new
    lost = set(w.uncovered(was.get("ask", UNSET), now.get("deny", UNSET)))
    denied = [item for item in w.items(was.get("ask", UNSET)) if item not in lost]
    return new | {"permissions": now | {"ask": asked + denied}} if denied else new


def _walk(entries: list[Entry], path: tuple[str, ...], old: Any, new: Any) -> Iterator[tuple[tuple[str, ...], str]]:
    """`entries` are those whose keys start with `path`."""
    if repr(old) == repr(new):
        return
    judge = next((judge for key, judge in entries if len(key) == len(path)), None)
    deeper = [(key, judge) for key, judge in entries if len(key) > len(path)]
    tables = [value for value in (old, new) if isinstance(value, dict)]
    if judge is w.removable:
        descend = len(tables) == 2
    else:
        descend = len(tables) + (old is UNSET) + (new is UNSET) == 2 and (judge is None or bool(deeper))
    # An empty table under a key that we do not know may itself be a switch.
    if not descend or not (deeper or any(tables) or path[-1:] == ("env",)):
        # A catch-all must not free a known table that has been replaced by something else.
        yield from (
            (path, phrase) for phrase in (w.fixed if deeper and judge is w.free else judge or w.fixed)(old, new)
        )
        return
    was, now = (value if isinstance(value, dict) else {} for value in (old, new))
    for key in was | now:
        name = str(key)
        below = [
            e
            for e in deeper
            if e[0][len(path)] == name or ("*" in e[0][len(path)] and fnmatchcase(name, e[0][len(path)]))
        ]
        yield from _walk(below, (*path, name), was.get(key, UNSET), now.get(key, UNSET))
