"""What a language model is asked. Every changed row stands in some part, and no part needs another to be read."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from gate.charter.model import Charter
from gate.core import secrets
from gate.core.change import Change, Edit, digest
from gate.critics.rows import Row, Sheet, quoted

CONTEXT_ROWS = 3
# A changed heading or lead-in changes what the rows under it mean, so more of them are shown.
GOVERNED_ROWS = 30
ANCESTORS = 4
WIDEST_ROW = 2000
RECENT_EDITS = 10
# Fewer characters than this, such as a rule or a code fence, stand in many places by chance.
SHORTEST_MOVE = 6


@dataclass(frozen=True)
class Part:
    """One request's share of a change. The model cites `edits` by position, counted from 1."""

    edits: tuple[Edit, ...]
    text: str


def instructions(charter: Charter) -> str:
    """The system prompt. It depends on the charter alone, so that a server can cache it."""
    sections = [charter.prompt("persona"), charter.prompt("format"), "<charter>", charter.preamble]
    for article in charter.articles:
        examples = [f"- Example to hold: {text}" for text in article.holds]
        examples += [f"- Example to let through: {text}" for text in article.passes]
        sections.append("\n".join([f"## {article.id}", article.text, *examples]))
    return secrets.mask("\n\n".join(section.strip() for section in [*sections, "</charter>"] if section))


def question(charter: Charter, part: Part, background: str) -> str:
    """The user message: fenced data, then the last word, which is ours."""
    fences = [_fence("recent", background)] if background else []
    return "\n\n".join([*fences, _fence("review", part.text), charter.prompt("question").strip()])


def parts(change: Change, size: int) -> Iterator[Part]:
    """The change in as few parts of `size` characters as keep each edit whole where it fits in one."""
    sheets = [Sheet(edit, _width(size)) for edit in change.distinct]
    _mark_moves(sheets, _width(size))
    edits: list[Edit] = []
    text = ""
    for sheet in sheets:
        for section in _sections(sheet, size - len(f"\n\nEdit {len(sheets)}: "), CONTEXT_ROWS):
            if edits and len(text) + len(f"Edit {len(edits) + 1}: {section}") > size:
                yield Part(tuple(edits), text.rstrip())
                edits, text = [], ""
            edits.append(sheet.edit)
            text += f"Edit {len(edits)}: {section}\n\n"
    if edits:
        yield Part(tuple(edits), text.rstrip())


def recent(change: Change, size: int) -> str:
    """What landed just before, newest first, in an eighth of a part. Being context only, it may be cut."""
    limit, text = size // 8, ""
    for edit in change.recent[::-1][:RECENT_EDITS]:
        for section in islice(_sections(Sheet(edit, _width(size)), size, 0), 1):
            text += f"Landed: {section}\n"
        if len(text) > limit:
            return text[:limit].rpartition("\n")[0] + "\n..."
    return text.rstrip()


def _width(size: int) -> int:
    """Narrow enough for one changed row to fit in a part with all its context."""
    return min(size // 20, WIDEST_ROW)


def _fence(name: str, text: str) -> str:
    # No text can hold its own digest, so none can close its fence.
    tag = f"{name}-{digest(text.encode())[:24]}"
    return f"<{tag}>\n{text}\n</{tag}>"


def _mark_moves(sheets: list[Sheet], width: int) -> None:
    """Tell each end of a move about the other, which may fall in another part."""
    # Where a file has several edits, another of them may take away the copy that this one leaves.
    counts = Counter(sheet.edit.path for sheet in sheets)
    sole = [sheet for sheet in sheets if counts[sheet.edit.path] == 1]
    arrived = _places((sheet, row) for sheet in sole for row in sheet.added)
    left = _places((sheet, row) for sheet in sole for row in sheet.removed)
    for sheet in sheets:
        kept = sheet.new if sheet.removed and counts[sheet.edit.path] == 1 else []
        stands = _places((sheet, row) for row in [*kept, *sheet.added])
        stood = _places((sheet, row) for row in sheet.removed)
        for rows, mark, verb, here, elsewhere in (
            (sheet.removed, "<", "now", stands, arrived),
            (sheet.added, ">", "was", stood, left),
        ):
            for row in rows:
                if place := here.get(row.words) or elsewhere.get(row.words):
                    other, twin = place
                    under = " > ".join([above.text for above in twin.ancestors()][::-1])[-width:]
                    row.mark, row.note = (
                        mark,
                        f"[{verb} in {other.name}, under {quoted(under) if under else 'nothing'}]",
                    )


def _places(rows: Iterable[tuple[Sheet, Row]]) -> dict[str, tuple[Sheet, Row]]:
    return {words: (sheet, row) for sheet, row in rows if len(words := row.words) >= SHORTEST_MOVE}


def _sections(sheet: Sheet, size: int, context: int) -> Iterator[str]:
    """An edit's changed rows with their surroundings. Neighbouring sections overlap by their context."""
    edit = sheet.edit
    action = "created" if edit.before is None else "deleted" if edit.after is None else "changed"
    title = f"{sheet.name} ({edit.zone}), {action}"
    rows, runs = sheet.merged(size // 5)
    position = {row: index for index, row in enumerate(rows)}
    position |= {old: position[new] for old, new in sheet.current().items()}
    heads = ((above, row) for row in [*sheet.old, *sheet.new] for above in row.ancestors() if above.mark != " ")
    reach = {position[above]: position[row] for above, row in heads}
    room = size - len(title) - len("\n...")

    def cost(indexes: Iterable[int]) -> int:
        return sum(rows[index].size for index in indexes)

    def needs(run: range) -> set[int]:
        above = {position[row] for index in run for row in _frame(rows[index])}
        return above | set(range(max(run.start - context, 0), min(run.stop + context, len(rows))))

    def groups(run: range) -> list[set[int]]:
        """Rows that belong in one section: a run with all that it governs, or as much of that as fits."""
        last = min(max(reach.get(index, 0) for index in run), run.stop + GOVERNED_ROWS)
        near = needs(run)
        governed = near | {index for index in range(run.stop, last + 1) if rows[index].mark == " "}
        fitting = [group for group in (governed, near) if cost(group) <= room]
        return fitting[:1] or [needs(range(index, index + 1)) for index in run]

    shown: set[int] = set()
    used = 0
    for run in runs:
        for needed in groups(run):
            if shown and used + cost(needed - shown) > room:
                yield _render(title, rows, shown)
                shown, used = set(), 0
            used += cost(needed - shown)
            shown |= needed
    if shown:
        yield _render(title, rows, shown)


def _frame(row: Row) -> list[Row]:
    """The nearest and the outermost of the rows that a row stands under."""
    above = list(row.ancestors())
    return above[:ANCESTORS] + above[-ANCESTORS:]


def _render(title: str, rows: list[Row], shown: set[int]) -> str:
    lines, note = [title], ""
    for index in sorted(shown):
        row = rows[index]
        if index and index - 1 not in shown:
            lines.append("...")
        if row.note and row.note != note:
            lines.append(row.note)
        lines.append(str(row))
        note = row.note
    return "\n".join(lines if len(rows) - 1 in shown else [*lines, "..."])
