import json

import pytest

from gate.core.change import Version, Zone
from gate.rules.references import references


def paths(path, zone, text, joins):
    return [target for target, found in references(path, zone, Version(text.encode())) if found is joins]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\ufeff@a.md\r\n- see @../docs/b.md#usage\n", ["web/a.md", "docs/b.md"]),
        ("Read @a.md.", ["web/a.md", "web/a.md."]),
        ("@my\\ notes.md", ["web/my notes.md"]),
        ("`@a.md` and ``x @b.md``\n````\n```\n@c.md\n````\n~~~\n@d.md\n~~~\n@e.md", ["web/e.md"]),
        ("me@example.com @~/a.md @/etc/a.md @../../a.md @CLAUDE.md", []),
    ],
)
def test_imports(text, expected):
    assert paths("web/CLAUDE.md", Zone.RULES, text, Zone.RULES) == expected


def test_memory_imports_nothing():
    assert references("MEMORY.md", Zone.MEMORY, Version(b"@a.md")) == []


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"command": '"$CLAUDE_PROJECT_DIR"/tools/guard'}, ["tools/guard"]),
        ({"command": "A=1 python3 -u ${CLAUDE_PROJECT_DIR:-.}/a.py data.py >> logs/out.js"}, ["a.py"]),
        ({"command": "cd tools && ./a.sh | bash b.sh; ruff check src/c.py"}, ["tools/a.sh", "tools/b.sh"]),
        ({"command": "bash -c 'uv run \"$(git rev-parse --show-toplevel)/my tools/a.py\"'"}, ["my tools/a.py"]),
        ({"command": "node", "args": ["--flag", "${workspaceFolder}/mcp/index.js"]}, ["mcp/index.js"]),
        ({"command": ["uv", "--directory", "mcp", "run", "main.py"]}, ["mcp/main.py"]),
        ({"command": "npx", "args": ["-y", "@scope/server", "docs/"]}, []),
        ({"command": "/usr/bin/a; ~/b.sh; $HOME/c.sh; ../d.sh; sh 'open"}, []),
    ],
)
def test_scripts(entry, expected):
    text = json.dumps({"hooks": {"Stop": [{"hooks": [entry]}]}})
    assert paths(".claude/settings.json", Zone.CONTROL, text, Zone.CONTROL) == expected
    assert paths("web/.claude/settings.json", Zone.CONTROL, text, Zone.CONTROL)[: len(expected)] == [
        f"web/{path}" for path in expected
    ]


def test_skill_names_scripts_in_hooks_and_inline():
    text = "---\nhooks:\n  Stop:\n  - command: ./tools/a.sh\n---\n!`sh ${CLAUDE_SKILL_DIR}/b`\n"
    assert paths(".claude/skills/s/SKILL.md", Zone.RULES, text, Zone.CONTROL) == [".claude/skills/s/b", "tools/a.sh"]


def test_settings_name_instructions_and_broken_ones_nothing():
    text = '{"instructions": ["docs/a.md", "docs/*.md", "https://example.com/a.md"]}'
    assert paths("opencode.json", Zone.CONTROL, text, Zone.RULES) == ["docs/a.md"]
    assert paths("opencode.json", Zone.CONTROL, text[:-1], Zone.RULES) == []


@pytest.mark.parametrize("line", ["@~/x.md", "See @/abs/x.", "@../../x", "@docs/../../x.md", "@/lib/x.md"])
def test_new_import_from_outside_is_held(edit, line):
    assert [(f.id, f.added) for f in edit("# A\n", f"# A\n{line}\n")] == [("imports", (2,))]
    assert edit(f"{line}\n", f"{line}\n@docs/a.md `@~/y.md` from @/components/Button\n") == []


def test_unfencing_an_import_adds_it(edit):
    assert edit("```\n@~/x.md\n```\n", "@~/x.md\n").held == {"imports"}
