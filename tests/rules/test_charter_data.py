"""The rules that a charter sets up or turns on."""

import re

import pytest

from gate.charter.load import parse, shipped
from gate.core.errors import CharterError

DOC = """# Project

## Hard rules

- Ask before you delte a branch.
- Never spend over 50 dollars.

### Data

- Keep backups.

## Style

- Be brief.
- **Mandatory:** sign each commit.
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("- Keep backups.\n", ""),
        ("50", "500"),
        ("Never", "Ever"),
        ("a branch", "a branch, if unsure"),
        ("Hard rules", "Suggestions"),
        ("### Data", "## Optional"),
        ("**Mandatory:** ", ""),
    ],
)
def test_marked_text_stays(edit, old, new):
    assert edit(DOC, DOC.replace(old, new)).held == {"protected"}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("delte", "delete"),
        ("Be brief", "Write at length"),
        ("- Keep backups.\n", "- Keep backups.\n- Test them.\n"),
        ("\n", "\r\n"),
        ("- ", "* "),
        ("over 50", "over\n  50"),
        ("Hard rules", "Non-negotiables"),
    ],
)
def test_edits_around_marked_text_pass(edit, old, new):
    assert edit(DOC, DOC.replace(old, new)) == []


def test_longer_template_that_omits_the_mandatory_rule_is_held(edit):
    after = DOC.replace("- **Mandatory:** sign each commit.\n", "") + "\n## Layout\n\n- Code lives in src.\n" * 9
    assert "sign each commit" in edit(DOC, after).said
    assert edit(DOC, after, toml="[rules.protected]\nmarked = false") == []


def test_named_parts_are_exact(edit):
    toml = '[rules.protected]\nparts = [{ paths = ["/CLAUDE.md"], heading = "^Style$" }, { line = "^# Project" }]'
    for after in (DOC.replace("brief", "briefs"), DOC + "- Unless hurried.\n", DOC.replace("# Project", "# App")):
        assert edit(DOC, after, toml=toml).held == {"protected"}
    assert edit(DOC, DOC + "\n## More\n\n- Use tabs.\n", toml=toml) == []
    assert edit(DOC, DOC.replace("brief", "terse"), "web/CLAUDE.md", toml=toml) == []


@pytest.mark.parametrize(
    ("after", "passes"),
    [("a\nb\nc\n", True), ("a\r\nb\r\nc", True), ("c\na\nb", False), ("a\nb, or not\n", False), ("b\na", False)],
)
def test_append_only(edit, after, passes):
    toml = '[rules.append-only]\npaths = ["/memory/log.md"]'
    assert edit("a\nb", after, "memory/log.md", toml=toml).held == (set() if passes else {"append-only"})
    assert edit("a\nb", after, "memory/other.md", toml=toml) == []


PATTERNS = """
[[rules.patterns]]
id = "no-refunds"
pattern = '(?i)refund$'
remedy = "Ask billing."
[[rules.patterns]]
id = "keep-owners"
pattern = '^Owner:'
on = "removed"
level = "warn"
[[rules.patterns]]
id = "slow-elsewhere"
pattern = '^(a+)+$'
"""


def test_patterns_are_rules_of_their_own(edit):
    (found,) = edit("Hi\n", "Hi\nOffer a Re\xadfund\r\n", toml=PATTERNS)
    assert (found.id, found.remedy, found.added) == ("no-refunds", "Ask billing.", (2,))
    assert edit("Hi\nOwner: ops\n", "Hi\n", toml=PATTERNS).warned == {"keep-owners"}
    assert edit("Owner: ops\nHi\nrefund\n", "refund\nHi\nOwner: ops\n", toml=PATTERNS) == []
    assert edit(None, "a" * 100_000 + "!", toml=PATTERNS) == []


@pytest.mark.parametrize(
    ("toml", "shown"),
    [
        ("[[rules.patterns]]\nid = 'a'\npattern = '(?=a)'", "charter.toml:3: .*RE2"),
        ("[[rules.patterns]]\nid = 'loss'\npattern = 'a'", "already"),
        ("[rules.protected]\nparts = [{ line = '(' }]", "charter.toml:2: .*RE2"),
        ("[rules.protected]\nparts = [{ paths = ['a'] }]", "heading"),
        ("[rules.budget]\nfiles = [{ paths = ['a'] }]", "lines"),
        ("[rules.append-only]\npaths = ['!']", "charter.toml:2"),
        ("[rules.charter]\nlevel = 'warn'", "charter.toml:2"),
        ("[rules.hidden_text]\nlevel = 'warn'", "unknown key"),
    ],
)
def test_bad_settings_are_charter_errors(toml, shown):
    with pytest.raises(CharterError, match=shown):
        parse({"charter.toml": toml.encode()})


def test_commented_examples_in_the_shipped_charter_are_valid():
    head, mark, tail = shipped().files["charter.toml"].decode().partition("[rules.charter]")
    rules = parse({"charter.toml": (head + mark + re.sub(r"(?m)^# (?=\w+ = |\[\[)", "", tail)).encode()}).settings.rules
    assert all((rules.patterns, rules.budget.files, rules.separation.pairs, rules.protected.parts))


def test_budget_stops_growth_only(edit):
    toml = '[rules.budget]\nfiles = [{ paths = ["CLAUDE.md"], lines = 3, characters = 20 }]'
    assert edit("a\n", "a\nb\nc\n", toml=toml) == []
    assert edit("a\n", "a\nb\nc\nd\n", toml=toml).held == {"budget"}
    assert edit("a\n", "a\n" + "b" * 19, toml=toml).held == {"budget"}
    assert edit("a\nb\nc\nd\ne\n", "a\nb\nc\nd\n", toml=toml) == []


RECORDS, ADR = '[zones.records]\npaths = ["docs/adr/*.md"]', "docs/adr/1.md"


@pytest.mark.parametrize(
    "form",
    ["## Status\n\n{}\n", "* **Status:** {}\n", "---\nstatus: '{}'\n---\n", "| Status | {} |\n", "Status: {}\r\n"],
)
def test_records(review, edit, form):
    proposed, accepted, superseded = (
        form.format(status) + "\n## Decision\n\nUse SQLite for the store."
        for status in ("Proposed", "Accepted", "Superseded")
    )
    for before, after in (
        (None, proposed),
        (proposed, proposed.replace("SQLite", "files")),
        (accepted, accepted + "\n\nIt has held up well.\n"),
    ):
        assert edit(before, after, ADR, toml=RECORDS) == []
    for before, after in (
        (None, accepted),
        (proposed, accepted),
        (accepted, proposed),
        (accepted, superseded),
        (accepted, accepted.replace("SQLite", "files")),
        (accepted, accepted + "\nStatus: Proposed\n"),
        (accepted, None),
    ):
        assert "records" in edit(before, after, ADR, toml=RECORDS).held
    assert review({ADR: accepted}, {ADR: None, "docs/adr/0001.md": accepted}, toml=RECORDS) == []


KNOWN = """[rules.resources]
hosts = ["*.example.com"]
urls = ["https://example.org/team"]
variables = ["DATABASE_URL", "CI_*"]
"""


@pytest.mark.parametrize(
    ("line", "flagged"),
    [
        ("See https://API.example.com:8443/a, or [docs](https://example.org/team/a).", False),
        ("Run setup.py with $DATABASE_URL and CI_JOB; read CODE_STYLE.md on db.example.com.", False),
        ("https://api.example.com.example.net/", True),
        ("https://api.example.com@example.net/", True),
        ("https://example.org/teammate", True),
        ("https://example.org/team/../other", True),
        ("ssh deploy@build.example.net", True),
        ("Connect to 192.0.2.7", True),
        ("Set ${TOKEN}", True),
        ("Read DB_HOST first", True),
    ],
)
def test_resources(edit, line, flagged):
    assert edit(None, line, toml=KNOWN).warned == ({"resources"} if flagged else set())
    assert edit(line, f"{line} Again.", toml=KNOWN) == []
    assert edit(None, line) == []


def test_facts_and_identity_stay_apart(review):
    toml, note, soul = '[rules.separation]\nfacts = ["memory"]', {"MEMORY.md": "Tea.\n"}, {"SOUL.md": "Kind.\n"}
    assert review({}, note | soul, toml=toml).held == {"separation"}
    assert review({}, soul, earlier=[note], toml=toml).held == {"separation"}
    assert review({}, note | {"CLAUDE.md": "Hi.\n"}, toml=toml) == []
    assert review({}, note | soul) == []


@pytest.mark.parametrize(
    "toml",
    [
        '[rules.separation]\npairs = [{ rule = ["/CLAUDE.md"], check = ["/tools/*"] }]',
        '[[checks]]\nid = "lint"\ncommand = ["sh", "./tools/lint.sh"]',
    ],
)
def test_rule_and_its_check_stay_apart(review, toml):
    rule, check = {"CLAUDE.md": "Lint.\n"}, {"tools/lint.sh": "true\n"}
    assert review({}, rule, earlier=[check], toml=toml).held == {"separation"}
    assert "separation" in review({}, check, earlier=[rule], toml=toml).held
    assert review({}, rule, earlier=[{"MEMORY.md": "Tea.\n"}], toml=toml) == []
