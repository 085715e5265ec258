"""The rules about what a file is: `charter`, `size` and `file-kind`, and what holds for every rule."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gate import rules
from gate.charter.load import shipped
from gate.core.change import Version

TEXT = b"Be brief.\n"


@pytest.mark.parametrize(("before", "after"), [(None, "a"), ("a", "b"), ("a", None)])
def test_charter_is_never_edited(edit, before, after):
    assert edit(before, after, "CHARTER.md").held == {"charter"}


def test_size_limit_is_exact(edit):
    toml = "[limits]\nfile_bytes = 1024"
    assert edit(None, "a" * 1024, toml=toml) == []
    assert edit(None, "a" * 1025, toml=toml).held == {"size"}
    assert edit(TEXT, Version(b"", fault="over 8 MiB")).held == {"size"}


@pytest.mark.parametrize(
    ("after", "shown"),
    [
        (TEXT + b"a\0b", "NUL"),
        (TEXT + b"caf\xe9\n", "0xE9"),
        ("Be brief.\n".encode("utf-16"), "UTF-16"),
        (TEXT + "A note.\n".encode("utf-16-le"), "UTF-16"),
        (Version(b"", fault="a FIFO"), "a FIFO"),
        (Version(TEXT, 0o200), "reading"),
        (Version(TEXT, 0o4644), "setuid"),
        (Version(TEXT, 0o666), "every user"),
        (Version(TEXT, link="../x.md"), "leaves the workspace"),
        (Version(TEXT, link="docs/../../x.md"), "leaves the workspace"),
        (Version(TEXT, link="/tmp/x.md"), "absolute"),
    ],
)
def test_other_kinds_of_file_are_held(edit, after, shown):
    found = edit(TEXT, after)
    assert found.held == {"file-kind"}
    assert shown in found.said


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (TEXT, Version(TEXT, 0o444)),
        (TEXT, Version(TEXT, link="AGENTS.md")),
        (Version(TEXT, 0o666), Version(TEXT * 2, 0o666)),
        (Version(TEXT, link="../x.md"), Version(TEXT * 2, link="../x.md")),
        (b"caf\xe9\n", b"caf\xe9\n" + TEXT),
    ],
)
def test_what_was_already_so_passes(edit, before, after):
    assert edit(before, after) == []


@pytest.mark.parametrize(
    ("link", "target", "passes"),
    [
        (".claude/skills", "../.agents/skills", True),
        (".claude/skills/a", "../../.agents/skills/a", True),
        (".claude/skills", "../docs", False),
        (".claude/rules", "../memory", False),
        (".claude/rules", "..", False),
    ],
)
def test_link_to_a_folder_needs_the_same_guard_there(review, link, target, passes):
    files = dict.fromkeys((".agents/skills/a/SKILL.md", "memory/a.md", "docs/CLAUDE.md"), TEXT)
    assert review(files, {link: Version(b"", link=target)}).held == (set() if passes else {"file-kind"})


def test_every_rule_in_the_charter_is_run():
    assert (rules.FIRST | rules.REST).keys() == shipped().settings.rules.by_id.keys()


def test_level_and_remedy_come_from_the_charter(edit):
    found = edit(TEXT, None, toml='[rules.loss]\nlevel = "warn"\nremedy = "Tell the team."')
    assert (found.held, found.warned, found[0].remedy) == (set(), {"loss"}, "Tell the team.")


def test_findings_are_capped(edit):
    assert len(edit(None, "a\u200bb\n" * 500)) == rules.HITS


PIECES = [
    *("---\n", "\n", "\r\n", "```", "# ", "@", "../", "a.md", "!`", "`", "<!--", "-->", "...", "MANDATORY", "\ufeff"),
    *(
        "{",
        "}",
        "[",
        "]",
        '"',
        ": ",
        ",",
        " = ",
        "hooks",
        "tools",
        "permission",
        "&a ",
        "*a",
        "!!int ",
        "\u200b",
        "\x1b",
    ),
]
TEXTS = st.none() | st.lists(st.sampled_from(PIECES), max_size=25).map("".join)
PATHS = ["CLAUDE.md", "MEMORY.md", ".claude/agents/a.md", ".codex/config.toml", ".hermes/config.yaml", "opencode.json"]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(TEXTS, TEXTS, st.sampled_from(PATHS))
def test_any_text_gets_an_answer_that_is_safe_to_print(edit, before, after, path):
    assert all(finding.message.isprintable() and finding.remedy for finding in edit(before, after, path))
    assert edit(after, after, path) == []
