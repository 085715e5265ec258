import pytest
from hypothesis import given
from hypothesis import strategies as st

from gate.core import diff, patch
from gate.core.change import Change, Edit, Version, Zone
from gate.core.errors import BadInput, Conflict
from gate.core.lifecycle import NEXT, Event, State
from gate.core.merge import merge
from gate.core.stale import with_true_base

texts = st.text(alphabet=["a", "b", "-", "+", " ", "\n", "\n", "\x0c", "\u2028", "é"], max_size=40)


def edit(old, new):
    return Edit("CLAUDE.md", Zone.RULES, Version(old.encode()), Version(new.encode()))


@given(texts, texts)
def test_hunks_lead_from_one_text_to_the_other(old, new):
    assert "".join(diff.apply(diff.split(old), edit(old, new).hunks)) == new


@given(texts, texts)
def test_our_own_diff_applies_as_a_patch(old, new):
    if old != new:
        (file,) = patch.parse("".join(edit(old, new).unified()).encode())
        assert file.apply(old) == new


def test_a_large_file_changed_at_both_ends_has_a_small_diff():
    old = [f"line {n}\n" if n % 3 else "\n" for n in range(60_000)]
    new = ["first\n", *old[:30_000], *old[30_002:], "last\n"]
    hunks = diff.hunks(old, new)
    assert diff.apply(old, hunks) == new
    assert sum(len(hunk.added) + len(hunk.removed) for hunk in hunks) == 4


@given(st.lists(st.sampled_from(["keep", "ours", "theirs", "drop ours", "drop theirs", "add both"]), max_size=8))
def test_a_merge_keeps_both_sides_edits_or_says_that_it_cannot(plan):
    base, ours, theirs, wanted = [], [], [], []
    for n, step in enumerate(plan):
        line = f"line {n}\n"
        base.append(line)
        mine = {"ours": [f"ours {n}\n"], "drop ours": [], "add both": [line, f"ours {n}\n"]}.get(step, [line])
        other = {"theirs": [f"theirs {n}\n"], "drop theirs": [], "add both": [line, f"theirs {n}\n"]}.get(step, [line])
        ours += mine
        theirs += other
        wanted += [*mine, other[1]] if step == "add both" else other if mine == [line] else mine
    assert sorted(diff.split(merge("".join(base), "".join(ours), "".join(theirs)))) == sorted(wanted)


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "merged"),
    [
        ("a\n", "a\nb\n", "a\nc\n", "a\nb\nc\n"),
        ("a", "a\nb", "a\nc", "a\nb\nc"),
        ("", "b\n", "c\n", "b\nc\n"),
        ("a\nb\n", "A\nb\n", "a\nB\n", "A\nB\n"),
        ("a\n", "a\nb\nc\n", "a\nc\n", "a\nb\nc\n"),
        ("a\r\n", "a\r\nb\r\n", "a\r\nc\r\n", "a\r\nb\r\nc\r\n"),
        ("a\nb\n", "a\r\nb\r\n", "a\n", "a\r\n"),
    ],
)
def test_merges(base, ours, theirs, merged):
    assert merge(base, ours, theirs) == merged


def test_two_edits_of_one_line_conflict_unless_forced():
    with pytest.raises(Conflict, match="line 2"):
        merge("a\nb\nc\n", "a\nours\nc\nd\n", "a\ntheirs\nc\n")
    assert merge("a\nb\nc\n", "a\nours\nc\nd\n", "a\ntheirs\nc\n", force=True) == "a\ntheirs\nc\nd\n"


def test_the_same_text_has_one_fingerprint_wherever_other_lines_stand():
    same = [edit("a\n", "a\nx\n"), edit("a\nb\n", "a\nb\nx\n"), edit("a", "a\nx")]
    assert len({Change((one,)).fingerprint for one in same}) == 1
    assert Change((edit("a\n", "a\ny\n"),)).fingerprint != Change((same[0],)).fingerprint


def test_only_a_passed_review_or_an_operator_applies_a_change():
    ways_in = {(state, event) for (state, event), after in NEXT.items() if after is State.APPLIED}
    assert {state for state, event in ways_in if event is not Event.APPROVE} == {None, State.PENDING}
    assert {event for _, event in ways_in} == {Event.PASS, Event.APPROVE}


PATCH = "--- a/x.md\n+++ b/x.md\n@@ -1,3 +1,3 @@\n a\n \n-b\n+c\n"


@pytest.mark.parametrize(
    "saved",
    [
        PATCH,
        "\ufeff" + PATCH,
        PATCH.replace("\n", "\r\n"),
        PATCH[:-1],
        PATCH + "\n\n",
        PATCH.replace("\n \n", "\n\n"),
        f"Subject: x\n\n- a note\n---\n{PATCH}-- \n2.39.5\n",
    ],
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_patch_as_people_save_it_applies(saved, ending):
    (file,) = patch.parse(saved.encode())
    assert file.target == "x.md"
    assert file.apply("top\na\n\nb\n".replace("\n", ending)) == "top\na\n\nc\n".replace("\n", ending)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a unified diff"),
        ("*** Begin Patch\n*** Update File: x.md\n+a\n*** End Patch\n", "not a unified diff"),
        (PATCH + "+one more\n", "past the length"),
        (PATCH + "+++ smuggled\n", "past the length|cannot be read"),
        (PATCH.replace("-1,3", "-1,9"), "cannot be read"),
        (PATCH.replace("\n", "\r"), "lone CR"),
        ("".join(f"\x1b[1m{line}\x1b[m\n" for line in PATCH.splitlines()), "colour codes"),
        (PATCH.replace("b/x.md", r'"b/\q.md"'), "backslash"),
        (PATCH.replace("b/x.md", r'"b/\777.md"'), "backslash"),
        ("@@ -1 +1 @@\n-a\n+b\n", "cannot be read"),
        ("diff --git a/x b/x\nindex 1..2 100644\nBinary files a/x and b/x differ\n", "binary"),
        ("diff --git a/x b/x\nnew file mode 120000\n--- /dev/null\n+++ b/x\n@@ -0,0 +1 @@\n+/etc\n", "link"),
    ],
)
def test_a_bad_patch_names_its_fault(text, cause):
    with pytest.raises(BadInput, match=cause):
        patch.parse(text.encode())


@pytest.mark.parametrize(("quoted", "name"), [(r"caf\303\251 x", "café x"), (r"é\t\"a\"\\n", 'é\t"a"\\n')])
def test_a_quoted_name_is_read_as_git_wrote_it(quoted, name):
    (file,) = patch.parse(PATCH.replace("a/x.md", f'"a/{quoted}"').replace("b/x.md", f'"b/{quoted}"').encode())
    assert (file.source, file.target) == (name, name)


@pytest.mark.parametrize(
    ("hunk", "result"),
    [
        ("@@ -1 +1 @@\n-a\n+b\n", "\ufeffb\n"),
        ("@@ -1 +1,2 @@\n+b\n a\n", "\ufeffb\na\n"),
        ("@@ -1 +1 @@\n-\ufeffa\n+a\n", "a\n"),
    ],
)
def test_a_bom_stays_first_unless_the_patch_names_it(hunk, result):
    (file,) = patch.parse(f"--- a/x.md\n+++ b/x.md\n{hunk}".encode())
    assert file.apply("\ufeffa\n") == result


@pytest.mark.parametrize(
    ("landed", "write", "is_stale"),
    [
        ([(1, "- Worker 1 is done.\n")], "- Worker 2 is done.\n", True),
        ([(1, "- The bulid is slow.\n")], "- The build is slow.\n", False),
        ([(30, "- The port is 8080.\n")], "- The port is 9090.\n", False),
        ([(30, "- The port is 8080.\n")], "- Invoices go out monthly.\n", True),
        ([(200, "- The port is 8080.\n")], "- Invoices go out monthly.\n", False),
        ([(200, "- Worker 1 is done.\n"), (100, "- Worker 2 is done.\n")], "- Worker 3 is done.\n", True),
    ],
)
def test_a_stale_write_is_told_from_a_correction(landed, write, is_stale):
    text, recent = "# Notes\n", []
    for age, line in landed:
        recent.append((age, edit(text, text + line)))
        text += line
    assert (with_true_base(edit(text, "# Notes\n" + write), recent).old.text == "# Notes\n") == is_stale
