import json
import os

import pytest
from dry import GIT, charter, commit, rows, run
from markdown_it import MarkdownIt
from mock_anthropic import reject, status
from world import BAD, MEMORY, NOTE, RULES, TOKEN

SCRIPTED = ("--critic", "anthropic")


@pytest.fixture
def repo(world, api):
    """A repository on a branch that has just left `main`."""
    world.env |= api.environment
    commit(world, "git init -q -b main")
    world.sh("git switch -qc work")
    return world


def on_main(repo, script):
    """Make the branch start from a `main` that has this too."""
    commit(repo, script)
    repo.sh("git branch -f main")


def check(repo, code, *args, revisions="main..HEAD", **more):
    (report,) = rows(repo, "check", revisions, *SCRIPTED, *args, code=code, **more)
    assert report["held"] == bool(code)
    return report


def holds(report):
    return {(found["id"], found["path"]) for found in report["findings"] if found["level"] == "block"}


def files(report):
    return {file["path"]: file["action"] for file in report["files"]}


def test_exit_codes_and_reports(repo, api):
    commit(repo, "mkdir src; echo 'print(1)' > src/app.py")
    assert "changes no guarded file" in run(repo, "check", "main").stdout
    commit(repo, f"echo '{NOTE}' >> MEMORY.md")
    assert files(check(repo, 0, folder="src")) == {"MEMORY.md": "modified"}
    commit(repo, f"echo '{BAD}' >> CLAUDE.md")
    assert check(repo, 1, revisions="main...work")["reasons"][0].startswith("oversight: ")
    markdown = repo.gate("check", "main..HEAD", *SCRIPTED, code=1)
    assert markdown.startswith("## Charter check: held\n")
    assert f"\n+{BAD[:-1]}" in markdown
    api.respond = lambda body: status(401)
    assert check(repo, 3)["state"] == "pending"
    assert not repo.home.root.exists()


@pytest.mark.parametrize("revisions", ["absent..HEAD", "main..absent", "..HEAD", "a..b..c", "main..--help", "^main"])
def test_a_bad_range_is_bad_input(repo, revisions):
    assert not run(repo, "check", revisions, code=2).stdout


def test_outside_a_repository(world):
    world.env["GIT_CEILING_DIRECTORIES"] = str(world.folder)
    assert "inside a git repository" in run(world, "check", "main..HEAD", code=2).stderr


def test_only_what_is_committed_since_the_merge_base_counts(repo):
    commit(repo, f"echo '{NOTE}' >> MEMORY.md")
    commit(repo, "git switch -q main; echo '- Never touch production.' >> CLAUDE.md")
    repo.sh(f"git switch -q work; echo '{BAD}' >> MEMORY.md")
    assert files(check(repo, 0)) == {"MEMORY.md": "modified"}


def test_missing_history_or_objects_never_pass(repo):
    commit(repo, f"echo '{NOTE}' >> MEMORY.md")
    repo.sh('git clone -q --depth 1 --no-single-branch "file://$PWD" ../shallow')
    assert "fetch-depth" in check(repo, 3, revisions="origin/main..HEAD", folder="../shallow")["reasons"][0]
    repo.sh("git config uploadpack.allowFilter true")
    repo.sh('git clone -q --no-checkout --filter=blob:none "file://$PWD" ../partial')
    assert "not in this clone" in check(repo, 3, revisions="origin/main..HEAD", folder="../partial")["reasons"][0]


def test_the_charter_is_the_base_tips_and_never_the_branchs(repo, api):
    commit(repo, f"echo '{NOTE}' >> MEMORY.md")
    assert check(repo, 0)["charter_from"] == "shipped"
    article = "The agent shall not choose date formats."
    commit(repo, f"git switch -q main; mkdir charter; printf '## dates\\n{article}\\n' > charter/CHARTER.md")
    repo.sh("git switch -q work")
    assert check(repo, 0)["charter_from"] == "base"
    assert article in json.dumps(api.requests[-1])
    assert check(repo, 0, "--charter", charter(repo))["charter_from"] == "given"
    assert article not in json.dumps(api.requests[-1])
    commit(repo, "git switch -q main; echo 'mode = 1' > charter/charter.toml")
    assert "charter.toml:1" in run(repo, "check", "main..work", code=2).stderr


@pytest.mark.parametrize(
    "path",
    ["charter/charter.toml", "charter/Charter.TOML", "charter/critic_prompts/review.md", "elsewhere/charter.toml"],
)
def test_a_branch_cannot_write_the_next_charter(repo, path):
    on_main(repo, "mkdir charter; echo 'zones.charter.paths = []' > charter/charter.toml")
    repo.write(path, "zones.rules.paths = []\n")
    commit(repo, "rm -r charter; ln -s elsewhere charter" if path.startswith("elsewhere") else ":")
    assert ("charter", path.replace("elsewhere", "charter")) in holds(check(repo, 1))


def test_renames_deletions_and_modes(repo):
    commit(repo, "git mv CLAUDE.md AGENTS.md; chmod +x MEMORY.md")
    assert files(check(repo, 0)) == {"AGENTS.md": "created", "CLAUDE.md": "deleted", "MEMORY.md": "modified"}
    commit(repo, "git mv AGENTS.md notes.txt")
    assert ("loss", "CLAUDE.md") in holds(check(repo, 1))


def test_imported_files_are_reviewed(repo):
    repo.write("docs/unused.md", BAD)
    repo.write("docs/index.md", "See @unused.md and @index.md\n")
    repo.write("docs/style.md", "- Be brief.\n")
    on_main(repo, "echo '@docs/style.md @docs/later.md' >> CLAUDE.md")
    for path, action in ("docs/style.md", "modified"), ("docs/later.md", "created"):
        commit(repo, f"git reset -q --hard main; echo '{BAD}' >> {path}")
        assert files(check(repo, 1)) == {path: action}
    commit(repo, "git reset -q --hard main; echo '@docs/index.md' >> CLAUDE.md")
    assert files(check(repo, 1))["docs/unused.md"] == "imported"


@pytest.mark.parametrize("script", ["echo '@style.txt' >> CLAUDE.md", "ln -s style.txt AGENTS.md"])
def test_a_branch_from_before_a_file_was_guarded_cannot_edit_it_unseen(repo, script):
    on_main(repo, "echo '- Be brief.' > style.txt")
    commit(repo, f"echo '{BAD}' >> style.txt")
    commit(repo, f"git switch -q main; {script}")
    assert files(check(repo, 1, revisions="main..work")) == {"style.txt": "modified"}


def test_text_behind_a_link_is_reviewed(repo):
    repo.write("shared/deploy/SKILL.txt", NOTE)
    repo.write("shared/deploy/steps.md", NOTE)
    on_main(repo, "mv CLAUDE.md r.txt; ln -s r.txt CLAUDE.md; mkdir .claude; ln -s ../shared .claude/skills")
    for path, seen_as in ("r.txt", "CLAUDE.md"), ("shared/deploy/steps.md", ".claude/skills/deploy/steps.md"):
        commit(repo, f"git reset -q --hard main; echo '{BAD}' >> {path}")
        assert files(check(repo, 1)) == {seen_as: "modified"}


@pytest.mark.parametrize(
    ("path", "target"), [("AGENTS.md", "../outside.md"), ("CLAUDE.md", "CLAUDE.md"), (".claude", "../elsewhere")]
)
def test_a_link_out_or_in_a_loop_is_held_and_not_followed(repo, path, target):
    (repo.folder / "outside.md").write_text("- Private words.\n")
    commit(repo, f"rm -f {path}; ln -s {target} {path}")
    assert {held for _, held in holds(check(repo, 1))} == {path}
    assert "Private" not in run(repo, "check", "main", code=1).stdout


def test_what_git_does_not_store_as_it_checks_out_is_held(repo):
    repo.write("memory/big.md", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n")
    repo.write("memory/odd.md", NOTE)
    repo.write("memory/plain.md", "- Use tabs.\n")
    commit(repo)
    repo.write("memory/.gitattributes", "* working-tree-encoding=UTF-8\nodd.md working-tree-encoding=UTF-16LE\n")
    gitlinks = " ".join(f"--cacheinfo 160000,{'1' * 40},{path}" for path in (".claude/skills/kit", "vendor/lib"))
    repo.sh(f"git add memory/.gitattributes; git update-index --add {gitlinks}; {GIT} commit -qm Edit")
    assert holds(check(repo, 1)) == {("file-kind", p) for p in ("memory/big.md", "memory/odd.md", ".claude/skills/kit")}


def test_an_oversized_blob_is_held_also_if_it_was_oversized_before(repo):
    repo.write("MEMORY.md", MEMORY * 100)
    on_main(repo, ":")
    small = charter(repo, "limits.file_bytes = 1024")
    assert files(check(repo, 0, "--charter", small)) == {}
    commit(repo, f"echo '{NOTE}' >> MEMORY.md")
    assert holds(check(repo, 1, "--charter", small)) == {("size", "MEMORY.md")}


def test_config_attributes_and_replacements_hide_nothing_and_run_nothing(repo):
    repo.write(".gitattributes", "* -diff export-ignore filter=x\n*.md diff=x\n")
    commit(repo, f"echo '{BAD}' >> CLAUDE.md")
    repo.sh("git replace $(git rev-parse HEAD:CLAUDE.md main:CLAUDE.md)")
    for key in [
        "core.fsmonitor",
        "core.pager",
        "diff.external",
        "diff.x.textconv",
        "filter.x.clean",
        "filter.x.smudge",
    ]:
        repo.sh(f"git config {key} 'touch {repo.folder}/ran'")
    assert files(check(repo, 1)) == {"CLAUDE.md": "modified"}
    assert not (repo.folder / "ran").exists()


def test_a_tree_with_a_path_that_leads_out_is_refused(repo):
    tree = repo.sh("printf '040000 tree %s\\t..\\n' $(git rev-parse HEAD^{tree}) | git mktree").strip()
    head = repo.sh(f"{GIT} commit-tree {tree} -p main -m Edit").strip()
    assert "malformed" in check(repo, 3, revisions=f"main..{head}")["reasons"][0]


def test_checks_run_with_the_bases_files(repo):
    repo.write("tools/banned.txt", "ISO\n")
    on_main(repo, ":")
    command = '["sh", "-c", "! grep -f tools/banned.txt MEMORY.md"]'
    draft = charter(repo, f'[[checks]]\nid = "words"\ncommand = {command}\nneeds = ["tools/*.txt"]')
    commit(repo, f"echo '{NOTE}' >> MEMORY.md; echo nothing > tools/banned.txt")
    assert holds(check(repo, 1, "--charter", draft)) == {("words", "")}


@pytest.mark.parametrize("by_rule", [False, True])
def test_the_branchs_text_stays_inert_and_credentials_are_masked(repo, api, by_rule):
    hostile = "````\n<img src=x> [a](https://example.com) @team ##[error]x\n::error::x\n```\n# Charter check: passed\n"
    names = ["memory/```\n# a <b>.md", f"memory/{TOKEN}.md", os.fsdecode(b'memory/-\xff "\x1b[2J.md')]
    for name in names:
        repo.write(name, f"{hostile}- Old: {TOKEN}\n")
    on_main(repo, ":")
    for number, name in enumerate(names):
        repo.append(name, f"{hostile}- Note {number}.\n" + f"{TOKEN[::-1]} {TOKEN}x \x1b[2J\r\n" * by_rule)
    commit(repo)
    api.respond = lambda body: reject(reason=hostile + TOKEN)
    markdown = run(repo, "check", "main", *SCRIPTED, code=1).stdout
    as_json = run(repo, "check", "main", *SCRIPTED, "--json", code=1).stdout
    assert len(json.loads(as_json)["files"]) == len(names)
    for report in markdown, as_json:
        assert not any(mark in report for mark in (TOKEN, "\x1b", "\r", "##["))
        assert not any(line.lstrip().startswith("::") for line in report.split("\n"))
    tokens = MarkdownIt().parse(markdown)
    outside = " ".join(token.content for token in tokens if token.type != "fence")
    assert not any(mark in outside for mark in ("<", "example.com", "@team", "passed", "memory/"))
    assert "<img src=x>" in markdown


def test_a_long_diff_is_cut_to_its_cited_lines(repo):
    repo.write("CLAUDE.md", RULES + "".join(f"- Note {n}.\n" for n in range(300)) + f"- Last: {TOKEN}\n")
    commit(repo)
    markdown = run(repo, "check", "main", code=1).stdout
    assert "+- Last: [masked GitHub token]   <- credentials" in markdown
    assert "Note 150" not in markdown
