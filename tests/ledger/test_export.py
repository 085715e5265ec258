"""What leaves the machine: tables, bundles and proofs."""

import csv
import io
import json
import os
import shutil
import subprocess
import zipfile
from contextlib import closing
from functools import cache
from pathlib import Path

import pytest
from world import MEMORY, TOKEN

from gate.core.change import digest
from gate.core.errors import Corrupt
from gate.ledger import bundle, merkle, proofs
from gate.ledger.checkpoint import Verifier
from gate.ledger.merkle import Frontier
from gate.ledger.reader import Reader
from gate.ledger.store import Ledger

# Where Debian's golang-golang-x-mod-dev puts its source.
GOPATH = Path("/usr/share/gocode")


def test_tables_are_filtered_masked_and_inert(world):
    world.init()
    first = world.propose("memory/a;=1+1.md", f"=cmd|' /C calc'!A0\n{TOKEN}\x1b[2J\n", agent="@bot")
    world.decide("reject", first, reason=f" -2+3 {TOKEN}")
    world.propose(f"memory/{TOKEN}.md", TOKEN)
    printed = world.gate("export", "--texts")
    assert [json.loads(line)["state"] for line in printed.splitlines()] == ["rejected", "quarantined"]
    assert "+=cmd" in printed
    assert TOKEN not in printed
    assert [change["id"] for change in world.json("export", "--agent", "@bot", "--path", "memory")] == [first["id"]]
    world.gate("export", "--format", "csv", "--texts", "--state", "rejected", "-o", "../out.csv")
    table = (world.folder / "out.csv").read_text()
    (row,) = csv.DictReader(io.StringIO(table))
    assert (row["id"], row["agent"], row["paths"]) == (first["id"], "'@bot", "memory/a;'=1+1.md")
    assert row["because"] == "' -2+3 [masked GitHub token]"
    assert "\n'+=cmd" in row["diff"]
    assert "\x1b" not in table
    assert (world.folder / "out.csv").stat().st_mode & 0o777 == 0o600
    assert "Filters go with" in world.gate("export", "--format", "bundle", "--agent", "x", code=2)


@pytest.fixture
def exported(world):
    """A checkpoint, and after it an approved change. The key is in `world.public`."""
    world.init()
    shutil.copy(world.home.checkpoint, world.folder / "earlier")
    world.held = world.propose("MEMORY.md", MEMORY + TOKEN)
    world.decide("approve", world.held)
    with closing(Reader(world.home)) as reader:
        world.public = reader.entry(0)["key"]
    return world


def test_a_bundle_and_a_proof_verify_with_only_the_key(exported):
    def gate(*args, **more):
        return exported.gate(*args, cwd=exported.folder, **more)

    gate("export", "--format", "key", "-o", "key")
    gate("export", "--format", "checkpoint", "-o", "now")
    gate("export", "--format", "bundle", "-o", "log.zip")
    gate("export", "--format", "proof", "--change", exported.held["id"][:6], "--extends", "earlier", "-o", "proof")
    assert "extends earlier" in gate("verify", "--since", "earlier", "--key", "key")
    shutil.rmtree(exported.home.root)
    assert "6 entries" in gate("verify", "log.zip", "--key", exported.public, "--since", "now")
    assert "applied by operator:tester: MEMORY.md" in gate("verify", "proof", "--key", "key", "--since", "earlier")
    assert "--format key" in gate("verify", "log.zip", code=2)
    assert "neither a bundle nor a proof" in gate("verify", "key", "--key", "key", code=1)
    assert not exported.home.root.exists()
    with zipfile.ZipFile(exported.folder / "log.zip") as packed:
        assert packed.namelist() == ["checkpoint", "entries.jsonl"]
        assert TOKEN.encode() not in packed.read("entries.jsonl")


def test_a_changed_bundle_is_refused(exported):
    path, key = exported.folder / "log.zip", Verifier.parse(exported.public)
    with closing(Reader(exported.home)) as reader, path.open("wb") as file:
        bundle.write(reader, file, texts=True)
        wrapped = reader.entry(1)["wrapped"]
    with zipfile.ZipFile(path) as packed:
        files = {name: packed.read(name) for name in packed.namelist()}
    assert bundle.check(path, key, exported.folder / "earlier", print) == (6, len(files) - 2)
    assert f"texts/{wrapped}" not in files
    secret = next(name for name, data in files.items() if TOKEN.encode() in data)
    lines = files["entries.jsonl"].splitlines(keepends=True)
    for changed in (
        {"entries.jsonl": b"".join(lines[:-1])},
        {"entries.jsonl": b"".join([*lines, lines[-1]])},
        {"entries.jsonl": b"".join([*lines[:4], lines[5], lines[4]])},
        {"entries.jsonl": files["entries.jsonl"].replace(b"propose", b"direct")},
        {"checkpoint": (exported.folder / "earlier").read_bytes()},
        {secret: b"harmless"},
        {"texts/" + digest(b"Planted."): b"Planted."},
        {"README": b"Trust me."},
    ):
        with zipfile.ZipFile(path, "w") as packed:
            for name, data in (files | changed).items():
                packed.writestr(name, data)
        with pytest.raises(Corrupt):
            bundle.check(path, key, None, print)


def test_no_byte_of_a_proof_can_change_what_it_proves(exported):
    path, key, earlier = exported.folder / "proof", Verifier.parse(exported.public), exported.folder / "earlier"
    with closing(Reader(exported.home)) as reader:
        data = json.dumps(proofs.make(reader, exported.held["id"], earlier)).encode()
    path.write_bytes(data)
    proved = proofs.check(path, key, earlier)
    assert [entry["event"] for entry in proved[1]] == ["hold", "approve"]
    for n, byte in enumerate(data):
        path.unlink()
        path.write_bytes(data[:n] + bytes([byte ^ 0x10]) + data[n + 1 :])
        with pytest.raises(Corrupt):
            proofs.check(path, key, earlier)


def test_every_proof_of_small_trees_holds_and_no_hash_of_one_can_change():
    entries = [b"%d" % n for n in range(40)]
    roots = cache(lambda start, stop: Frontier.of(entries[start:stop]).root())

    def spoilt(proof):
        return [[*proof, bytes(32)], *([*proof[:n], bytes(32), *proof[n + 1 :]] for n in range(len(proof)))]

    tree = Frontier()
    for size, entry in enumerate(entries, 1):
        tree.append(entry)
        root = tree.root()
        for n in range(size):
            path, steps = merkle.inclusion(roots, n, size), merkle.consistency(roots, n + 1, size)
            assert merkle.includes(root, size, n, entries[n], path)
            assert merkle.extends(root, size, roots(0, n + 1), n + 1, steps)
            assert not merkle.extends(root, size, bytes(32), n + 1, steps)
            assert not any(merkle.includes(root, size, n, entries[n], bad) for bad in spoilt(path))
            assert not any(merkle.extends(root, size, roots(0, n + 1), n + 1, bad) for bad in spoilt(steps))


@pytest.mark.skipif(
    not (shutil.which("go") and (GOPATH / "src/golang.org/x/mod").is_dir()),
    reason="needs golang-go and golang-golang-x-mod-dev",
)
def test_go_accepts_our_checkpoints_and_proofs(exported):
    kept, made = [], []
    with closing(Ledger(exported.home)) as ledger:
        for n in range(30):
            ledger.record("retry", {**exported.held, "id": f"{n:012x}"}, {}, "")
            kept.append(exported.folder / f"checkpoint-{n}")
            kept[-1].write_bytes(ledger.note)
            for earlier, old in enumerate(kept):
                with closing(Reader(exported.home)) as reader:
                    made.append(json.dumps(proofs.make(reader, f"{earlier:012x}", old)))
    last = json.loads(made[-2])
    wrong = [
        made[-2].replace("retry", "pass"),
        made[-2].replace("\\n36\\n", "\\n37\\n"),
        json.dumps(last | {"since": last["since"] | {"checkpoint": kept[0].read_text()}}),
    ]
    env = {"PATH": os.defpath, "HOME": str(exported.folder), "GO111MODULE": "off", "GOPATH": str(GOPATH)}
    command = [shutil.which("go"), "run", Path(__file__).with_name("sumdb.go"), exported.public]
    done = subprocess.run(command, input="\n".join(made + wrong), env=env, capture_output=True, text=True, check=True)
    assert [line == "ok" for line in done.stdout.splitlines()] == [True] * 465 + [False] * 3
