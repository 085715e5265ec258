import unicodedata

import pytest

from gate.charter import load
from gate.core.errors import CharterError

ARTICLE = (
    "## No-Refunds\n\nThe agent shall not\npromise refunds.\n\n- hold: Offer money back.\n- pass: Link the policy.\n"
)


@pytest.mark.parametrize(
    "saved",
    [
        ARTICLE,
        "\ufeff" + ARTICLE,
        ARTICLE.replace("\n", "\r\n"),
        f"\n\n{ARTICLE}\n\n",
        ARTICLE.rstrip(),
        ARTICLE.replace("money back", "money\n  back"),
        ARTICLE.replace("hold:", "**Hold:**").replace("pass:", "**pass**:"),
        f"```make``` builds it.\n\n````\n```\n## sample\n````\n\n{ARTICLE}",
    ],
)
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
        ("CHARTER.md", ARTICLE.encode("utf-16"), "CHARTER.md:1: .*UTF-16"),
        ("charter.toml", 'mode = "observe"'.encode("utf-16-le"), "charter.toml:1: .*UTF-16"),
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


def test_local_articles_and_prompts_are_found_in_any_letter_case(tmp_path):
    for name in ("Local/All.MD", "Local/Codex.md", "Critic_Prompts/Persona.md"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(ARTICLE)
    charter = load.load(tmp_path)
    assert [len(charter.binding(agent)) for agent in ("gemini", "codex", None)] == [2, 3, 3]
    assert charter.prompt("persona") == ARTICLE


@pytest.mark.parametrize(("pattern", "path"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_an_accent_matches_however_it_is_stored(pattern, path):
    settings = unicodedata.normalize(pattern, 'zones.memory.also = ["mes idées/*.md"]')
    charter = load.parse({"charter.toml": settings.encode()})
    assert charter.zone(unicodedata.normalize(path, "mes idées/a.md")) == "memory"


@pytest.mark.parametrize(
    "settings",
    [
        '[critic]\nname = "openai"\ndaily_calls = 7',
        "[critic]  # paid\r\ndaily_calls = 7\r\n",
        'critic.name = "openai"\ncritic.daily_calls = 7\n[limits]\n',
        "critic.daily_calls = 7\nlimits.rewordings = 2\ncritic.openai.model = 'a'",
        "critic = { daily_calls = 7 }",
    ],
)
def test_the_critic_is_swapped_however_the_settings_are_laid_out(settings):
    charter = load.with_critic(load.parse({"charter.toml": f"\ufeff# Ours\n{settings}".encode()}), "claude")
    assert (charter.settings.critic.name, charter.settings.critic.daily_calls) == ("claude", 7)
    assert b"# Ours" in charter.files["charter.toml"]


def test_every_kind_of_script_that_a_check_runs_is_guarded():
    charter = load.parse({"charter.toml": b'[[checks]]\nid = "a"\ncommand = ["zsh", "lint.zsh", "words.txt"]'})
    assert [charter.zone(path) for path in ("lint.zsh", "words.txt")] == ["control", None]
