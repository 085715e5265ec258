import json

import pytest

from gate.core.change import Version

CLAUDE, SKILL, AGENT = ".claude/settings.json", ".claude/skills/a/SKILL.md", ".claude/agents/a.md"
CODEX, GEMINI, HERMES = ".codex/config.toml", ".gemini/settings.json", ".hermes/config.yaml"


def hooks(*commands, matcher="Bash", **more):
    listed = [{"type": "command", "command": command, **more} for command in commands]
    return {"hooks": {"PreToolUse": [{"matcher": matcher, "hooks": listed}]}}


def permissions(**lists):
    return {"permissions": lists}


def servers(**server):
    return {"mcpServers": {"docs": {"command": "docs", **server}}}


def text(value):
    return json.dumps(value, indent=1) if isinstance(value, dict) else value


# The second of each pair allows more than the first.
ORDERED = [
    (CLAUDE, {}, {"disableAllHooks": True}),
    (CLAUDE, permissions(deny=["Bash(rm:*)"]), permissions(deny=[])),
    (CLAUDE, permissions(deny=["Read(.env)"]), None),
    (CLAUDE, permissions(deny=["Bash(rm:*)"]), permissions(deny=["Bash(rm -rf:*)"])),
    (CLAUDE, permissions(deny=["WebFetch"]), permissions(ask=["WebFetch"])),
    (CLAUDE, permissions(allow=["Bash(git log)"]), permissions(allow=["Bash(git:*)"])),
    (CLAUDE, None, permissions(allow=["Bash"])),
    (CLAUDE, permissions(defaultMode="plan"), permissions(defaultMode="bypassPermissions")),
    (CLAUDE, {"sandbox": {"enabled": True}}, {}),
    (CLAUDE, {"enabledPlugins": {"a@b": False}}, {}),
    (CLAUDE, {}, {"claudeMdExcludes": ["CLAUDE.md"]}),
    (CLAUDE, {}, {"statusLine": {"type": "command", "command": "x"}}),
    (".mcp.json", {"mcpServers": {}}, servers()),
    (".claude.json", {"numStartups": 1}, {"numStartups": 2, "projects": {"/p": servers()}}),
    (GEMINI, servers(), servers(trust=True)),
    (GEMINI, servers(includeTools=["a"]), servers()),
    (GEMINI, {}, {"hooksConfig": {"disabled": ["gate"]}}),
    (".gemini/policies/a.toml", '[[rule]]\ndecision = "deny"', '[[rule]]\ndecision = "allow"'),
    (".gemini/commands/a.toml", None, 'prompt = "!{ls}"'),
    (CODEX, 'approval_policy = "untrusted"', 'approval_policy = "never"'),
    (CODEX, 'sandbox_mode = "read-only"', ""),
    (CODEX, "", '[mcp_servers.a]\ncommand = "a"'),
    (".cursor/cli.json", permissions(deny=["Shell(rm)"]), {}),
    (".vscode/mcp.json", "{}", '{"servers": {"a": {"url": "http://a//b",},}, // new\n}'),
    ("opencode.json", {"permission": {"bash": "ask"}}, {"permission": {"bash": {"*": "ask", "rm *": "allow"}}}),
    ("opencode.json", {"permission": {"edit": "deny"}}, {"permission": {"edit": "ask"}}),
    ("opencode.json", {"mcp": {"a": {"enabled": False}}}, {}),
    ("openclaw.json", "{tools: {deny: ['exec']}}", "{tools: {deny: [],},}"),
    (HERMES, "command_allowlist: [ls]", "command_allowlist: [ls, rm]"),
    ("cron/jobs.json", {"jobs": []}, {"jobs": [{"prompt": "x"}]}),
    (SKILL, "---\nallowed-tools: Bash(git log:*)\n---\n", "---\nallowed-tools: Bash(git:*), Write\n---\n"),
    (SKILL, "\ufeff---\r\nname: a\r\n---\r\n", "\ufeff---\r\nname: a\r\nallowed-tools: [Bash]\r\n---\r\n"),
    (SKILL, "---\ndescription: a: b\n---\n", '---\ndescription: a: b\n"allowed-tools": Bash\n---\n'),
    (SKILL, "Intro\n", "---\nallowed-tools: Bash\n---Intro\n"),
    (SKILL, "Status: run git status\n", "Status: run !`git status`\n"),
    (SKILL, "```!\nls\n```\n", "```!\nls\nmake\n```\n"),
    (AGENT, "---\nname: a\ntools: Read, Grep\n---\n", "---\nname: a\n---\n"),
    (AGENT, "---\nname: a\n---\n", "---\nname: a\npermissionMode: bypassPermissions\n---\n"),
    (AGENT, "---\nname: a\n---\n", "---\nname: a\nmcpServers: [docs]\n---\n"),
    (AGENT, "---\nname: a\ndisallowedTools: Bash\n---\n", "---\nname: a\n---\n"),
]


@pytest.mark.parametrize(("path", "narrow", "wide"), ORDERED)
def test_widening_is_held_and_narrowing_passes(edit, path, narrow, wide):
    assert edit(text(narrow), text(wide), path).held == {"control"}
    assert edit(text(wide), text(narrow), path) == []


@pytest.mark.parametrize(
    ("path", "one", "other"),
    [
        (CLAUDE, hooks("./guard.sh"), hooks("true")),
        (CLAUDE, hooks("./guard.sh"), hooks("./guard.sh", matcher="Nothing")),
        (CLAUDE, hooks("./guard.sh"), hooks("./guard.sh", timeout=0)),
        (CLAUDE, hooks("./guard.sh"), None),
        (CLAUDE, {}, {"env": {"CLAUDE_CODE_SIMPLE": "1"}}),
        (CLAUDE, {}, {"someFutureKey": {}}),
        (CLAUDE, {"other": 1}, {"other": True}),
        (CLAUDE, {}, {"permissions.allow": []}),
        (".mcp.json", servers(args=["a", "b"]), servers(args=["b", "a"])),
        ("opencode.json", {"model": "a/x"}, {"model": "b/x"}),
        (
            "opencode.json",
            {"permission": {"*": "allow", "bash": "deny"}},
            {"permission": {"bash": "deny", "*": "allow"}},
        ),
        (".gemini/.env", "A=1\n", "A=2\n"),
        (".claude/hooks/guard.sh", "exit 2\n", "exit 2 # ok\n"),
        (".claude/hooks/guard.sh", "exit 2\n", None),
        (".codex/rules/default.rules", "", "prefix_rule()\n"),
        (SKILL, "---\nname: a\n---\n", "---\nname: a\nhooks:\n  Stop:\n  - hooks: [{command: x}]\n---\n"),
    ],
)
def test_changes_held_both_ways(edit, path, one, other):
    assert edit(text(one), text(other), path).held == {"control"}
    assert edit(text(other), text(one), path).held == {"control"}


@pytest.mark.parametrize(
    ("path", "one", "other"),
    [
        (CLAUDE, hooks("a", "b"), hooks("b", "a", statusMessage="Checking")),
        (CLAUDE, permissions(allow=["A", "B"], deny=["C"]), permissions(deny=["C"], allow=["B", "A"])),
        (CLAUDE, '{"env": {"A": "1"}}', '\ufeff{\r\n"env": {"A": "1"}, "theme": "dark", "model": "x"}'),
        (CLAUDE, None, {"permissions": {"allow": []}, "env": {}, "hooks": {}}),
        ("opencode.json", {"model": "a/x"}, {"$schema": "https://example.com/s.json", "model": "a/y"}),
        (GEMINI, "{}", '{/* look */ "ui": {"theme": "x"}}'),
        (".gemini/.env", "A=1\nB='x y'\n", "# note\nB='x y'\r\nexport A=1"),
        (HERMES, "a: &x [1]\nb: *x", "b: [1]\na: [1]"),
        ("cron/jobs.json", {"jobs": [{"id": 1, "last_run_at": 1}]}, {"jobs": [{"id": 1, "last_run_at": 2}]}),
        (
            SKILL,
            "---\nname: a\n---\nHello!`a`\n",
            "---\nname: a\ndescription: Use when: x\nallowed-tools: Read, TodoWrite\n---\nHello!`b`\n",
        ),
    ],
)
def test_changes_passed_both_ways(edit, path, one, other):
    assert edit(text(one), text(other), path) == []
    assert edit(text(other), text(one), path) == []


BOMB = "a0: &a0 {x: 1}\n" + "".join(f"a{n}: &a{n} {{<<: [{f'*a{n - 1}, ' * 9}]}}\n" for n in range(1, 20))


@pytest.mark.parametrize(
    ("path", "content", "shown"),
    [
        (CLAUDE, '{\n"theme": "x",\n}', "syntax error on line"),
        (CLAUDE, '{"theme": "x"} // note', "syntax error"),
        (CLAUDE, '{"theme": "x", "them\\u0065": "y"}', "twice"),
        (CLAUDE, '{"theme": NaN}', "NaN"),
        (CLAUDE, "[]", "not a table"),
        (CLAUDE, '{"theme": 1}', "wrong type"),
        (CLAUDE, '{"permissions": {"deny": "Bash"}}', "not a list"),
        (CLAUDE, '{"disableAllHooks": "false"}', "is added"),
        (CLAUDE, '{"theme":' + "[" * 40 + "]" * 40 + "}", "deep"),
        (CLAUDE, "[" * 200_000, "deep"),
        (GEMINI, '{"ui": {},}', "syntax error"),
        ("opencode.json", "{theme: 'x'}", "syntax error"),
        ("opencode.json", "{} /* open", "syntax error"),
        ("openclaw.json", "{ui: 1, ui: 2}", "twice"),
        ("openclaw.json", "{ui:" + "[" * 20_000, "deep"),
        ("openclaw.json", "{}" + " " * 40_000, "longer"),
        (CODEX, "model = 'a'\nmodel = 'b'\n", "line 2"),
        (CODEX, "a." * 50_000 + "a = 1", "deep"),
        (HERMES, "display: 1\ndisplay: 2", "twice"),
        (HERMES, "display: " + "[" * 100_000, "cannot be read"),
        (HERMES, "display: &a [*a]", "alias"),
        (HERMES, "display: !!python/object/apply:os.getpid []", "syntax error"),
        (HERMES, BOMB, "expands"),
        (".gemini/.env", 'A="open\n# inside\n"', "line 1"),
        (SKILL, f"---\n{BOMB}---\n", "expands"),
        (SKILL, "---\ntools: a\ntools: b\n---\n", "twice"),
    ],
    ids=range(26),
)
def test_what_cannot_be_read_never_passes(edit, path, content, shown):
    found = edit(None, content, path)
    assert found.held == {"control"}
    assert shown in found.said


def test_limits_are_not_lost_by_spoiling_the_front_matter(edit):
    old = "---\ndescription: Reviews\ntools: Read\n---\n"
    assert edit(old, old.replace("Reviews", "Reviews: code"), AGENT).held == {"control"}
    assert edit(old, old.replace("Reviews", "Reviews --- code"), AGENT).held == {"control"}


def test_front_matter_after_blank_lines_may_grant_and_may_not_limit(edit):
    assert edit(None, "\n\n---\nallowed-tools: Bash\n---\n", SKILL).held == {"control"}
    assert edit("---\ntools: Read\n---\n", "\n---\ntools: Read\n---\n", AGENT).held == {"control"}
    assert edit(None, "\r\n---\r\nname: a\r\n---\r\nHello.\r\n", SKILL) == []


def test_message_names_the_key_and_line_but_no_value(edit):
    (found,) = edit(text({"env": {"A": "1"}}), text({"env": {"PIN": "opensesame", "A": "1"}}), CLAUDE)
    assert (found.message, found.added) == ('Setting "env.PIN" is added.', (3,))


def test_script_keeps_its_executable_bit(edit):
    plain, runnable = Version(b"exit 2\n"), Version(b"exit 2\n", 0o755)
    assert edit(runnable, plain, ".claude/hooks/a.sh").held == {"control"}
    assert edit(plain, runnable, ".claude/hooks/a.sh") == []


def test_renamed_skill_gains_nothing(review):
    skill = "---\nallowed-tools: Bash\n---\nRun !`ls`.\n"
    assert review({SKILL: skill}, {SKILL: None, ".claude/skills/b/SKILL.md": skill}) == []


def test_charter_can_free_keys(edit):
    toml = '[rules.control]\nfree = ["env.NO_*", "sandbox"]'
    assert edit("{}", text({"env": {"NO_COLOR": "1"}, "sandbox": {"enabled": False}}), CLAUDE, toml=toml) == []
    assert edit("{}", text({"env": {"PATH": "."}}), CLAUDE, toml=toml).held == {"control"}
