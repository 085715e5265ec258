"""No changed character goes missing between an edit and its rows."""

from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from gate.console import diffs
from gate.core import words
from gate.core.change import Edit, Version, Zone
from gate.ledger import convert, presenting

TEXTS = st.lists(st.sampled_from(["a b", "a c", "x" * 45, " ", "\n", "\n", "\n", "\r\n", "\r"]), max_size=40).map(
    "".join
)


def edit(before, after):
    return Edit("CLAUDE.md", Zone.RULES, Version(before.encode()), Version(after.encode()))


@settings(max_examples=150)
@given(TEXTS, TEXTS)
def test_the_parts_hold_every_changed_line_with_its_ending(before, after):
    one = edit(before, after)
    files, drawn = diffs.files([one]), {"-": {}, "+": {}}
    with patch.multiple(diffs, PART_ROWS=3, ROW_CHARACTERS=40, PARTS_AHEAD=1), patch.object(words, "CHARACTERS", 40):
        for number in range(1, diffs.part(files, 999).of + 1):
            ((file, runs),) = diffs.part(files, number).files
            for row in (row for hunk, rows in runs if hunk is not None for row in rows):
                for mark, place in (("-", row.old), ("+", row.new)):
                    if cell := file.cell(row, mark):
                        text, _ = drawn[mark].get(place[0], ("", False))
                        drawn[mark][place[0]] = text + "".join(piece for piece, _ in cell.pieces), cell.unterminated
    # Where every line ends in CRLF, that is the file's way and is not spelt out.
    ending = "\n" if "\n" in (before + "." + after).replace("\r\n", "") else "\r\n"
    for mark, lines in (("-", one.removed), ("+", one.added)):
        assert {n: text + ending * (not open_end) for n, (text, open_end) in drawn[mark].items()} == lines


def test_a_line_added_at_either_end_has_its_neighbours_beside_it():
    text = "".join(f"{n}\n" for n in range(9))
    rows = diffs.files([edit(text, f"first\n{text}last\n")])[0].rows()
    assert [row.new[0] if row.new else -row.skipped for row in rows] == [1, 2, 3, -5, 9, 10, 11]


def test_what_changes_no_line_is_named():
    script = Edit("run.sh", Zone.CONTROL, Version(b"ls\n"), Version(b"ls\n", 0o755, link="other.sh"))
    assert presenting.facts(convert.files([script])[0]) == ["now a link to other.sh", "mode 644 -> 755"]
    assert len(diffs.files([script])[0].choices) == 1


@given(TEXTS, st.sampled_from(["", "\ufeff"]))
def test_a_text_box_that_is_left_alone_gives_the_same_bytes(text, mark):
    one = edit("", mark + text)
    if (shown := diffs.editable(one)) is not None:
        assert diffs.from_text_box(one, shown.replace("\n", "\r\n")) == one.new.data
