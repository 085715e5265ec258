import pytest

from gate.charter import load
from gate.core.errors import CharterError

ARTICLE = (
    "## No-Refunds\n\nThe agent shall not\npromise refunds.\n\n- hold: Offer money back.\n- pass: Link the policy.\n"
)


@pytest.mark.parametrize("saved", [ARTICLE, "\ufeff" + ARTICLE, ARTICLE.replace("\n", "\r\n"), f"\n\n{ARTICLE}\n\n"])
@pytest.mark.parametrize("name", ["CHARTER.md", "charter.md"])
def test_a_charter_as_people_save_it_loads(tmp_path, saved, name):
    (tmp_path / name).write_bytes(saved.encode())
    (article,) = load.load(tmp_path).articles
    assert (article.id, article.text) == ("no-refunds", "The agent shall not promise refunds.")
    assert (article.holds, article.passes) == (("Offer money back.",), ("Link the policy.",))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("CHARTER.md", b"# Only a title\n", "CHARTER.md:1: no article"),
        ("CHARTER.md", b"## a\ntext\n\n## b\n", "CHARTER.md:4: article `b` has no text"),
        ("CHARTER.md", b"## a\ntext\n## A\nmore\n", "CHARTER.md:3: article `a` is already on line 1"),
        ("CHARTER.md", b"## a\ntext\n```\n## b\ntext", "never closed"),
        ("CHARTER.md", "## a\ncafé\n".encode("latin-1"), "CHARTER.md:2: this is not UTF-8"),
        ("charter.toml", b'mode = "enforce"\n[critic\n', "charter.toml:2:"),
        ("charter.toml", b"\n[limits]\nfile_byts = 3\n", "charter.toml:3: limits.file_byts: unknown key"),
        (
            "charter.toml",
            b'[[checks]]\nid = "a"\ncommand = ["a"]\n[[checks]]\nid = "b"\ncommand = 3\n',
            "charter.toml:6:",
        ),
        ("charter.toml", b"[zones.notes]\npaths = []\n", "charter.toml:1: zones.notes"),
        ("charter.toml", b'[zones.rules]\nalso = ["!"]\n', "charter.toml:2: zones.rules.also"),
    ],
)
def test_a_broken_charter_names_file_and_line(name, content, message):
    with pytest.raises(CharterError, match=message):
        load.parse({name: content})


@pytest.mark.parametrize(
    ("path", "zone"),
    [
        ("CLAUDE.md", "rules"),
        ("claude.md", "rules"),
        ("pkg/api/AGENTS.md", "rules"),
        (".claude/rules/venv/notes.tmp.md", "rules"),
        (".claude/skills/x/SKILL.md", "rules"),
        (".claude/skills/x/scripts/run", "control"),
        (".claude/settings.local.json", "control"),
        ("memory/2027/a.md", "memory"),
        ("CHARTER.md", "charter"),
        (".claude/skills/x/scripts/.run.swp", None),
        (".claude/skills/x/node_modules/y/README.md", None),
        ("node_modules/x/CLAUDE.md", None),
        ("memories/MEMORY.md.lock", None),
        ("README.md", None),
    ],
)
def test_shipped_zones(path, zone):
    assert load.shipped().zone(path) == zone
