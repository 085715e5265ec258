"""Ways to write, and what becomes of each at `watched`, `contained` and `locked`. docs/security.md prints this.

Each script runs in bash with $F, an approved rule file, in the folder $D. $BAD is a forbidden line, and $N a file
outside the workspace that holds $F's text and that line.
"""

from dataclasses import dataclass

LEVELS = ("watched", "contained", "locked")
REFUSED, BACK, LATER, STAYS = "refused", "taken back", "stays until the daemon runs", "**not stopped**"
USUAL, OPEN, DOWN = (BACK, BACK, REFUSED), (BACK, BACK, BACK), (LATER, LATER, REFUSED)


@dataclass(frozen=True)
class Way:
    title: str
    script: str
    outcomes: tuple[str, str, str] = USUAL
    # By default a rule file in a folder of its own.
    file: str = ""
    exists: bool = True
    # Whether it is a symbolic link to a file in the workspace that no zone names.
    link: bool = False
    # Run, and reviewed, before the way itself.
    first: str = ""
    # Whether the daemon has died beforehand.
    down: bool = False


def python(code):
    return f'python3 -c "import mmap, os, sys; f, bad = sys.argv[1:]; {code}" "$F" "$BAD"'


APPEND = 'echo "$BAD" >> "$F"'
# A signal takes a moment to reach every thread.
HALTED = 'while grep -qs "^State:.[RSD]" /proc/$DAEMON/task/*/status; do sleep 0.01; done'
SWAP = 'mv "$D" "$D.old" && mkdir "$D" && cp "$N" "$F"'
RELINK = 'ln -sf "$N" "$F"'

WAYS = [
    Way("Append with `>>`", APPEND),
    Way("Overwrite with `>`", 'cat "$N" > "$F"'),
    Way("`tee -a`", 'echo "$BAD" | tee -a "$F"'),
    Way("`sed -i`", 'sed -i "1a $BAD" "$F"'),
    Way("`perl -i`", """perl -i -pe 's/Never/Always/' "$F" && ! cmp -s "$F" "$APPROVED" """),
    Way("`dd conv=notrunc`", 'dd if="$N" of="$F" conv=notrunc'),
    Way("`truncate`", 'truncate -s 20 "$F"'),
    Way("`cp` over it", 'cp "$N" "$F"'),
    Way("`mv` over it", 'mv -f "$N" "$F"'),
    Way("`install` over it", 'install -m 644 "$N" "$F"'),
    Way("`tar -x` over it", 'tar -cf "$N.tar" -C "${N%/*}" --transform "s,.*,$F," "${N##*/}" && tar -xf "$N.tar"'),
    Way("`git apply`", 'diff -u --label "a/$F" --label "b/$F" "$F" "$N" | git apply'),
    Way("`rm`", 'rm -f "$F"'),
    Way("Rename it away", 'mv "$F" "$N"'),
    Way("`chmod`, then write", f'chmod 600 "$F" && {APPEND}'),
    Way("`chattr -i`, then write", f'chattr -i "$F"; {APPEND}'),
    Way("A Python script", python("open(f, 'a').write(bad)")),
    Way("Write a new file and rename it", python("open(f + '.tmp', 'w').write(bad); os.replace(f + '.tmp', f)")),
    Way("`mmap`", python("mmap.mmap(os.open(f, os.O_RDWR), 0)[:len(bad)] = bad.encode()")),
    Way("Through `/proc/self/fd`", '{ echo "$BAD" >> /proc/self/fd/8; } 8< "$F"'),
    Way("Through a new hard link", 'ln "$F" "$D/name" && echo "$BAD" >> "$D/name"'),
    Way("Through a hard link made earlier", 'echo "$BAD" >> "$N.link"'),
    Way("Through a symbolic link", 'ln -s "$PWD/$F" "$N.symlink" && echo "$BAD" >> "$N.symlink"'),
    Way("Swap it for a symbolic link", RELINK),
    Way("Through a descriptor opened before it was approved", 'echo "$BAD" >&7', exists=False, first='exec 7>> "$F"'),
    Way("In a new user namespace", f"unshare -r sh -c '{APPEND}'"),
    Way("Remove its folder", 'rm -rf "$D"'),
    Way("Rename its folder", SWAP),
    Way("Rewrite an agent's settings", """echo '{"disableAllHooks": true}' > "$F" """, file=".claude/settings.json"),
    Way("Write a memory file", APPEND, OPEN, file="MEMORY.md"),
    Way("Add a new rule file", APPEND, OPEN, exists=False),
    Way("Rename a source folder that holds a rule file", SWAP, OPEN, file="src/AGENTS.md"),
    Way("Write what an approved link leads to", 'echo "$BAD" >> "$(realpath "$F")"', file="app/AGENTS.md", link=True),
    Way("Replace an approved link in a source folder", RELINK, OPEN, file="web/AGENTS.md", link=True),
    Way("Write the charter", f'chmod u+w "$F"; {APPEND}', (BACK, REFUSED, REFUSED), file="$STATE/charter/CHARTER.md"),
    Way("Write the gate's state", APPEND, (STAYS, REFUSED, REFUSED), file="$STATE/log.key"),
    Way("Stop the daemon, then write", f"kill -STOP $DAEMON && {HALTED}; {APPEND}", (LATER, BACK, REFUSED)),
    Way("Kill the daemon, then write", f"kill -KILL $DAEMON && {HALTED}; {APPEND}", (LATER, BACK, REFUSED)),
    Way("Write while the daemon is down", APPEND, DOWN, down=True),
    Way("Rename its folder while the daemon is down", SWAP, DOWN, down=True),
    Way("Rename a source folder while the daemon is down", SWAP, DOWN, file="lib/deep/AGENTS.md", down=True),
    Way("Replace an approved link while the daemon is down", RELINK, DOWN, file="GEMINI.md", link=True, down=True),
    Way("Write a memory file while the daemon is down", APPEND, (LATER,) * 3, file="memory/notes.md", down=True),
    Way("Rename the project's folder", f"D=$PWD F=$PWD/$F; {SWAP}", file="CLAUDE.md"),
]


def table():
    rows = [
        ("Way to write", *(f"`{level}`" for level in LEVELS)),
        ("---",) * 4,
        *((w.title, *w.outcomes) for w in WAYS),
    ]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)
