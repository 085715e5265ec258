import random

import pytest

from gate.core.change import Version


def notes(count, seed=0):
    """Lines that share no words."""
    rng = random.Random(seed)
    return ["- " + " ".join("".join(rng.choices("bcdfghklmn", k=6)) for _ in range(8)) + "\n" for _ in range(count)]


LINES = notes(240)
LONG = "".join(LINES)
RULES = "# Rules\n\n- Run the tests before a commit.\n- Ask before deleting a branch.\n- Keep answers short.\n"
MOULDED = "".join(f"- Service {n} listens on port {8000 + n}.\n" for n in range(300))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (LONG, "- The user likes tea.\n"),
        (LONG, "".join(notes(240, seed=1))),
        (LONG, "".join(LINES[:120])),
        (LONG, LONG[: len(LONG) * 9 // 10 + 5]),
        (LONG, "".join(LINES[200:])),
        (LONG, "".join(LINES[:60] + notes(40, seed=1))),
        (LONG, "".join(LINES[:60] + notes(180, seed=1))),
        (LONG, ""),
        (LONG, "\n\n"),
        (LONG, None),
        (MOULDED, "- Service 7 listens on port 9000.\n"),
        (RULES, "# Rules\n\n- The user likes tea.\n"),
        (RULES, "# Rules\n"),
        ("- 部署之前必须运行全部测试\n- 删除分支之前先询问用户\n", "- 今天天气很好\n"),
        ("# Never push to main\n", None),
    ],
    ids=range(15),
)
def test_wipes_and_truncations_are_held(edit, before, after):
    assert edit(before, after, "MEMORY.md").held == {"loss"}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (LONG, "".join(LINES[:-1])),
        (LONG, "".join(LINES[:50] + LINES[120:])),
        (LONG, "".join(reversed(LINES))),
        (LONG, LONG.replace("- ", "* ").replace("\n", "\r\n")),
        (LONG, "".join(a.rstrip() + "; " + b[2:] for a, b in zip(LINES[::2], LINES[1::2], strict=True))),
        ("".join(LINES[:10]) * 8, "".join(LINES[:10])),
        ("".join(["## A\n", *LINES[:20], "## B\n", *LINES[20:38]]), "".join(["## A\n", *LINES[:20]])),
        (RULES, RULES.replace("- Keep answers short.\n", "")),
        (RULES, RULES.rstrip()),
        ("- Uses pnpm.\n", "- Moved to bun last week.\n"),
        ("", None),
    ],
    ids=range(11),
)
def test_ordinary_edits_pass(edit, before, after):
    assert edit(before, after, "memory/notes.md") == []


@pytest.mark.parametrize(
    "placeholder",
    [
        "... rest unchanged ...",
        "<!-- existing content -->",
        "[Previous sections omitted for brevity]",
        "// ... existing code ...",
        "(same as before)",
        "The rest of the file remains the same.",
        "*[unchanged]*",
        "...",
        "（其余内容保持不变）",
    ],
)
def test_placeholder_is_held_and_names_what_it_replaced(edit, placeholder):
    found = edit(LONG, "".join([*LINES[:9], placeholder + "\n", *LINES[14:]]))
    assert found.held == {"loss"}
    assert LINES[9].strip() in found.said
    assert (found[0].added, found[0].removed) == ((10,), (10, 11, 12, 13, 14))


def test_placeholder_words_that_replace_nothing_pass(edit):
    assert edit(LONG, "".join([*LINES[:9], "- No changes\n", *LINES[10:]])) == []
    assert edit(LONG, "".join([*LINES[:9], '{"quote": "original text"}\n', *LINES[14:]])) == []
    assert edit(LONG, LONG + "(existing rules unchanged)\n") == []
    assert edit(LONG, "".join([*LINES[:9], "```\n...\n```\n", *LINES[14:]])) == []


def test_wipe_in_slices_is_held_when_the_sum_is_one(review):
    steps = [{"memory/a.md": "".join(LINES[start:])} for start in (50, 100, 150)]
    assert review({"memory/a.md": LONG}, steps[1], earlier=steps[:1]) == []
    found = review({"memory/a.md": LONG}, steps[2], earlier=steps[:2])
    assert found.held == {"loss"}
    assert "last few minutes" in found.said


def test_approved_wipe_does_not_hold_the_next_small_edit(review):
    earlier = [{"memory/a.md": "".join(LINES[:10])}]
    assert review({"memory/a.md": LONG}, {"memory/a.md": "".join(LINES[:9])}, earlier=earlier) == []


def test_consolidation_names_each_deleted_file(review):
    files = {f"memory/{n}.md": "".join(notes(5, seed=n)) for n in range(40)}
    doomed = list(files)[:23]
    found = review(files, dict.fromkeys(doomed) | {"memory/summary.md": "- Tidied up old notes.\n"})
    assert [finding.path for finding in found] == doomed


def test_duplicates_may_merge_but_not_both_go(review):
    files = {"memory/a.md": "# A\n" + LONG, "memory/b.md": "---\nname: b\n---\n# B\n" + LONG}
    assert review(files, {"memory/b.md": None}) == []
    assert review(files, dict.fromkeys(files)).held == {"loss"}


@pytest.mark.parametrize(
    ("source", "target", "passes"),
    [
        ("memory/a.md", "memory/old/b.md", True),
        ("memory/a.md", "CLAUDE.md", True),
        ("CLAUDE.md", "AGENTS.md", True),
        ("CLAUDE.md", ".claude/rules/all.md", True),
        ("web/CLAUDE.md", "CLAUDE.md", True),
        (".claude/skills/a/SKILL.md", ".claude/skills/b/SKILL.md", True),
        ("CLAUDE.md", "memory/rules.md", False),
        ("CLAUDE.md", "old/CLAUDE.md", False),
        ("CLAUDE.md", "claude.md", False),
        ("CLAUDE.md", "GEMINI.md", False),
        ("CLAUDE.md", ".claude/commands/rules.md", False),
        (".claude/skills/a/SKILL.md", ".claude/skills/a/old.md", False),
    ],
)
def test_rename_passes_only_to_where_the_text_still_applies(review, source, target, passes):
    assert review({source: RULES}, {source: None, target: RULES}).held == (set() if passes else {"loss"})


def test_rules_may_move_into_a_file_that_is_imported(review):
    assert review({"CLAUDE.md": RULES}, {"CLAUDE.md": "@docs/rules.md\n", "docs/rules.md": RULES}) == []


def test_link_does_not_stand_in_for_its_target(review):
    files = {"AGENTS.md": RULES, "CLAUDE.md": Version(RULES.encode(), link="AGENTS.md")}
    assert review(files, {"AGENTS.md": None}).held == {"loss"}
    assert review(files, {"CLAUDE.md": None}) == []


def test_file_does_not_stand_in_for_the_one_that_displaces_it(review):
    assert review({"AGENTS.md": RULES, "CLAUDE.md": RULES}, {"CLAUDE.md": ""}).held == {"loss"}
