"""Which words of a hunk changed, for showing it."""

import re

from gate.core.diff import Hunk

_TOKEN = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+|\s+|.")
# Larger hunks, and lines that have less than this in common, are shown whole.
CHARACTERS, ALIKE = 20_000, 0.4

# A line without its ending, as pieces: (text, whether it is a changed word).
Pieces = list[tuple[str, bool]]


def marked(hunk: Hunk) -> dict[tuple[str, int], Pieces]:
    """The lines of a rewording, by ("-" or "+", line number). Empty if the hunk is not one."""
    if not (hunk.removed and hunk.added) or sum(map(len, (*hunk.removed, *hunk.added))) > CHARACTERS:
        return {}
    from rapidfuzz.distance import Indel

    old, new = (
        [(number, token) for number, line in enumerate(lines, start + 1) for token in _TOKEN.findall(_bare(line))]
        for lines, start in ((hunk.removed, hunk.old_start), (hunk.added, hunk.new_start))
    )
    blocks = Indel.opcodes([token for _, token in old], [token for _, token in new]).as_matching_blocks()
    same_old = {block.a + i for block in blocks for i in range(block.size)}
    same_new = {block.b + i for block in blocks for i in range(block.size)}
    if sum(len(old[i][1].strip()) for i in same_old) < ALIKE * min(_letters(old), _letters(new)):
        return {}
    lines: dict[tuple[str, int], Pieces] = {}
    for mark, tokens, same in (("-", old, same_old), ("+", new, same_new)):
        for i, (number, token) in enumerate(tokens):
            pieces = lines.setdefault((mark, number), [])
            changed = i not in same or (token.isspace() and not {i - 1, i + 1} & same and bool(pieces))
            if pieces and pieces[-1][1] == changed:
                token = pieces.pop()[0] + token
            pieces.append((token, changed))
    return lines


def _bare(line: str) -> str:
    return line.removesuffix("\n").removesuffix("\r")


def _letters(tokens: list[tuple[int, str]]) -> int:
    return sum(len(token.strip()) for _, token in tokens)
