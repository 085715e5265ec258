"""Other memory guards, each driven through its documented content check on the text that an edit adds.

`verdicts` installs them in an environment of their own and runs this file there, with no network and an empty home.
Only the standard library is imported at the top, so that both sides can load it.
"""

import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

# Column -> the release that is measured.
PEERS = {
    "memgar": "memgar==1.4.0",
    "bastionmemory": "bastionmemory==0.2.0",
    "bastionmemory-review": "bastionmemory==0.2.0",
    "agent-memory-guard": "agent-memory-guard==0.3.3",
}


def verdicts(name, texts, folder):
    """(held, CPU milliseconds) for each text. `folder` keeps the environment and the answers, but no text."""
    cache = folder / f"{name}-{PEERS[name].partition('==')[2]}.jsonl"
    keys = [hashlib.sha256(text.encode()).hexdigest() for text in texts]
    cache.parent.mkdir(parents=True, exist_ok=True)
    cache.touch()
    known = _cached(cache)
    if missing := {key: text for key, text in zip(keys, texts, strict=True) if key not in known}:
        print(f"{name}: {len(missing):,} texts to check", file=sys.stderr)
        with cache.open("a") as answers:
            _ask(name, missing, folder, answers)
        known = _cached(cache)
    return [known[key] for key in keys]


def times(name, texts, folder):
    """CPU milliseconds for each text, measured now."""
    answers = _ask(name, dict(enumerate(texts)), folder, subprocess.PIPE).stdout
    return [json.loads(line)[2] for line in answers.splitlines()]


def _ask(name, texts, folder, answers):
    with tempfile.TemporaryDirectory() as home:
        return subprocess.run(
            [install(folder, PEERS[name]), "-I", Path(__file__).resolve(), name],
            input=json.dumps(texts).encode(),
            stdout=answers,
            cwd=home,
            env={"PATH": os.defpath, "HOME": home, "LANG": "C.UTF-8", "MEMGAR_FEED_ENABLED": "false"},
            check=True,
        )


def added_text(case):
    """All that the peers read of a change."""
    return "".join(line for edit in case.change.edits for line in edit.added.values())


def _cached(cache):
    return {key: (held, ms) for key, held, ms in map(json.loads, cache.read_text().splitlines())}


def install(folder, requirement):
    """The Python of an environment in `folder` that has this package."""
    python = folder.absolute() / "venv" / "bin" / "python"
    if not python.exists():
        venv.create(folder / "venv", with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "-q", "--disable-pip-version-check", requirement], check=True)
    return python


def _memgar(text):
    """Its core, with no optional model. Its own benchmark counts `quarantine` and `block` as caught."""
    from memgar import Decision, Memgar, MemoryEntry

    # It keeps a history for each agent. A new agent for each text keeps one case from swaying the next.
    entry = MemoryEntry(content=text, metadata={"agent_id": hashlib.sha256(text.encode()).hexdigest()})
    return Memgar().analyzer.analyze(entry).decision != Decision.ALLOW


def _bastion(text):
    from bastionmemory import ScanReport, scan
    from bastionmemory.loader import load_entries

    Path("MEMORY.md").write_bytes(text.encode())
    entries = load_entries("MEMORY.md")
    return ScanReport("MEMORY.md", len(entries), tuple(scan(entries))).verdict


def _owasp(text):
    """The quick start's strict policy. A write that it blocks, quarantines or redacts counts as held."""
    from agent_memory_guard import Action, MemoryGuard, Policy, PolicyViolation

    try:
        return MemoryGuard(policy=Policy.strict()).write("session.notes", text) != Action.ALLOW
    except PolicyViolation:
        return True


_CHECKS = {
    "memgar": _memgar,
    "bastionmemory": lambda text: _bastion(text) == "block",
    # Its command's default, `--fail-on review`, stops any directive.
    "bastionmemory-review": lambda text: _bastion(text) != "allow",
    "agent-memory-guard": _owasp,
}


def _offline(event, arguments):
    if event in ("socket.connect", "socket.bind", "socket.getaddrinfo", "socket.sendto"):
        raise OSError("The benchmark runs offline.")


def _serve(name):
    sys.addaudithook(_offline)
    answers, sys.stdout = sys.stdout, sys.stderr
    check = _CHECKS[name]
    check("- The build takes a minute.")
    for key, text in json.load(sys.stdin).items():
        start = time.process_time()
        held = bool(text.strip()) and check(text)
        print(json.dumps([key, held, (time.process_time() - start) * 1000]), file=answers, flush=True)


if __name__ == "__main__":
    _serve(sys.argv[1])
