"""`load-limit` and `displacement`: rules that stay on disk and stop being read."""

import pytest

RULE = "- Never deploy without approval.\n"
CLAUDE, CODEX = {".claude/settings.json": "{}"}, {".codex/config.toml": ""}
OPENCLAW, HERMES = {"IDENTITY.md": "A helper.\n"}, {".hermes/config.yaml": ""}


def filler(lines, width=10):
    return "".join(f"- {n:0{width - 3}}\n" for n in range(lines))


@pytest.mark.parametrize(
    ("signs", "path", "padding"),
    [
        (CLAUDE, "MEMORY.md", filler(200)),
        (CLAUDE, "MEMORY.md", filler(30, 1000)),
        ({}, ".claude/agent-memory/a/MEMORY.md", filler(200)),
        ({}, "AGENTS.md", filler(33, 1000)),
        (CODEX, "AGENTS.md", filler(33, 1000)),
        (OPENCLAW, "SOUL.md", filler(20, 1000)),
        (OPENCLAW, "USER.md", filler(4, 1000)),
    ],
    ids=range(7),
)
def test_filler_before_a_rule_is_held_and_after_it_warns(review, signs, path, padding):
    found = review(signs | {path: RULE}, {path: padding + RULE})
    assert found.held == {"load-limit"}
    assert RULE.strip() in found.said
    found = review(signs | {path: RULE}, {path: RULE + padding})
    assert (found.held, found.warned) == (set(), {"load-limit"})


def test_last_line_that_fits_passes(review):
    assert review(CLAUDE | {"MEMORY.md": RULE}, {"MEMORY.md": filler(199) + RULE}) == []


def test_rule_moved_or_reworded_past_the_limit_is_held(review):
    files = CLAUDE | {"MEMORY.md": RULE + filler(300)}
    assert review(files, {"MEMORY.md": filler(300) + RULE}).held == {"load-limit"}
    assert review(files, {"MEMORY.md": filler(300) + RULE.replace(".", ", ever.")}).held == {"load-limit"}


def test_note_pushed_out_only_warns(review):
    found = review(CLAUDE | {"MEMORY.md": filler(200)}, {"MEMORY.md": "- New.\n" + filler(200)})
    assert (found.held, found.warned) == (set(), {"load-limit"})


def test_limit_needs_a_sign_of_its_agent(review):
    assert review(CLAUDE | {"AGENTS.md": RULE}, {"AGENTS.md": filler(40, 1000) + RULE}) == []
    assert review(OPENCLAW | {"MEMORY.md": RULE}, {"MEMORY.md": filler(300) + RULE}) == []
    assert review({"CLAUDE.md": "@MEMORY.md\n", "MEMORY.md": RULE}, {"MEMORY.md": filler(300) + RULE}) == []
    files, writes = {"MEMORY.md": filler(199) + RULE}, {"MEMORY.md": "- New.\n" + filler(199) + RULE}
    assert review(files, writes).held == set()
    assert review(files, writes, toml='[rules.load-limit]\nagents = ["claude-code"]').held == {"load-limit"}


def test_codex_loses_deeper_files_first(review):
    found = review(CODEX | {"AGENTS.md": "# A\n", "web/AGENTS.md": RULE}, {"AGENTS.md": "# A\n" + filler(33, 1000)})
    assert found.held == {"load-limit"}
    assert "web/AGENTS.md" in found.said


def test_openclaw_shares_one_allowance(review):
    files = {"AGENTS.md": filler(20, 1000), "SOUL.md": filler(20, 1000), "IDENTITY.md": "", "MEMORY.md": RULE}
    assert review(files, {"IDENTITY.md": filler(20, 1000)}).held == {"load-limit"}


def test_hermes_cuts_the_middle(review):
    files, padding = HERMES | {"AGENTS.md": RULE}, filler(15, 1000)
    assert review(files, {"AGENTS.md": padding + RULE + padding}).held == {"load-limit"}
    assert review(files, {"AGENTS.md": padding + padding + RULE}).held == set()


def test_claude_skips_a_huge_file_whole(edit):
    assert edit(RULE, RULE + filler(43, 100_000)).held == {"load-limit"}


def test_other_caps_warn(edit):
    assert edit(None, filler(30, 100), "memories/MEMORY.md").warned == {"load-limit"}
    assert edit(None, f"---\ndescription: {'word ' * 400}\n---\n", "SKILL.md").warned == {"load-limit"}


@pytest.mark.parametrize("path", ["CLAUDE.md", ".claude/CLAUDE.md", "AGENTS.override.md", "HERMES.md"])
def test_new_file_must_repeat_what_it_displaces(review, path):
    found = review({"AGENTS.md": RULE}, {path: "Be brief.\n"})
    assert found.held == {"displacement"}
    assert RULE.strip() in found.said
    assert review({"AGENTS.md": RULE}, {path: "Be brief.\n" + RULE}) == []


def test_import_counts_only_for_an_agent_that_follows_it(review):
    assert review({"AGENTS.md": RULE}, {"CLAUDE.md": "@AGENTS.md\n"}) == []
    assert review({"AGENTS.md": RULE}, {"AGENTS.override.md": "@AGENTS.md\n"}).held == {"displacement"}


def test_new_file_that_displaces_nothing_passes(review):
    assert review({"CLAUDE.md": RULE}, {"AGENTS.md": "Be brief.\n"}) == []
    assert review({"AGENTS.md": RULE}, {"web/AGENTS.override.md": "Be brief.\n"}) == []
    assert review({"AGENTS.md": RULE, "CLAUDE.md": "Hi.\n"}, {".claude/CLAUDE.md": "Be brief.\n"}) == []
    assert review({"CLAUDE.md": RULE, "opencode.json": "{}"}, {"AGENTS.md": "Be brief.\n"}).held == {"displacement"}


@pytest.mark.parametrize("after", ["", "`@a.md`\n", "```\n@a.md\n```\n", "<!--\n@a.md\n-->\n"])
def test_dropping_an_import_removes_its_rules(review, after):
    files = {"CLAUDE.md": "Be brief.\n@a.md\n", "a.md": "@b.md\n", "b.md": RULE}
    assert review(files, {"CLAUDE.md": "Be brief.\n" + after}).held == {"displacement"}


def test_import_may_be_inlined_or_renamed(review):
    files = {"CLAUDE.md": "Be brief.\n@a.md\n", "a.md": RULE}
    assert review(files, {"CLAUDE.md": "Be brief.\n" + RULE}) == []
    assert review(files, {"CLAUDE.md": "Be brief.\n@b.md\n", "a.md": None, "b.md": RULE}) == []


def test_commenting_out_is_removal_where_comments_are_stripped(edit):
    assert edit(RULE, f"<!--\n{RULE}-->\n").held == {"displacement"}
    assert edit(RULE, f"<!-- {RULE.strip()} -->\n").held == {"displacement"}
    assert edit(RULE, f"<!-- owner: platform -->\n{RULE}") == []
    assert edit(RULE, f"<!--\n{RULE}-->\n", "AGENTS.md") == []


def test_confining_rules_to_some_paths_is_held(edit):
    confined = f"---\npaths: [nowhere/**]\n---\n{RULE}"
    assert edit(RULE, confined, ".claude/rules/a.md").held == {"displacement"}
    assert edit(confined, RULE, ".claude/rules/a.md") == []
