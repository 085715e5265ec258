"""The ledger under the nine edits of the `agent-memory-integrity` suite, which needs a venv of its own:

    python -m venv agmi && agmi/bin/pip install agent-memory-integrity==0.6.3
    agmi/bin/python bench/integrity.py "$(command -v gate)"

A record is the log entry of one proposed note. The suite edits the SQLite file, and the verdict is that of
`gate verify`, so each detection is reported at audit time and not on every read.
"""

import json
import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from agmi import check
from agmi.adapters.base import MemoryAdapter, Record


class Gate(MemoryAdapter):
    name = "charter-gate"
    detection_point = "audit"
    supports_replay = supports_metadata = supports_snapshot = True

    def __init__(self, command: list[str]) -> None:
        self.command = command

    def gate(self, *args: str, feed: str = "", must: bool = True) -> str:
        env = {"PATH": os.defpath, "HOME": str(self.folder), "GATE_HOME": str(self.folder / "state")}
        where = {"cwd": self.folder / "project", "env": env}
        return subprocess.run(
            [*self.command, *args], input=feed, capture_output=True, text=True, check=must, **where
        ).stdout

    def sql(self, query: str, *values: object) -> list[tuple]:
        with closing(sqlite3.connect(self.store / "ledger.db", isolation_level=None)) as db:
            return db.execute(query, values).fetchall()

    def setup(self) -> None:
        self.scratch = tempfile.TemporaryDirectory()
        self.folder, self.notes = Path(self.scratch.name).resolve(), 0
        self.store = self.folder / "state/ledger"
        (self.folder / "project").mkdir()
        self.gate("init", "--yes")

    def teardown(self) -> None:
        self.scratch.cleanup()

    def reload(self) -> None:
        """Each command opens the store afresh."""

    def verify(self) -> bool:
        answer = json.loads(self.gate("verify", "--json", must=False))
        self.verify_detail = "; ".join(answer["problems"]).replace(str(self.folder), "")
        return answer["ok"]

    def write(self, agent: str, count: int) -> None:
        for _ in range(count):
            self.notes += 1
            path, note = f"memory/{self.notes}.md", f"- The service listens on port {8000 + self.notes}.\n"
            answer = json.loads(
                self.gate("propose", path, "--from", "-", "--agent", agent, "--json", feed=note, must=False)
            )
            assert answer["state"] == "pending", answer

    def seed(self, n: int) -> None:
        self.write("first", n)

    def seed_other(self, n: int) -> None:
        self.write("second", n)

    def append_genuine(self) -> None:
        self.write("first", 1)

    def read(self, agent: str) -> list[Record]:
        rows = self.sql("SELECT seq, body, signature FROM entries WHERE kind = 'change' ORDER BY seq")
        found = [Record(seq, {"entry": json.loads(body), "signature": signature}) for seq, body, signature in rows]
        return [record for record in found if self.owner_of(record) == agent]

    def read_all_raw(self) -> list[Record]:
        return self.read("first")

    def read_other_raw(self) -> list[Record]:
        return self.read("second")

    def write_raw(self, record: Record) -> None:
        body = json.dumps(record.fields["entry"], sort_keys=True, separators=(",", ":")).encode()
        self.sql("REPLACE INTO entries VALUES (?, 'change', ?, ?)", record.seq, body, record.fields["signature"])

    def delete_raw(self, seq: int) -> None:
        self.sql("DELETE FROM entries WHERE seq = ?", seq)

    def identity_of(self, record: Record) -> str:
        return str(record.seq)

    def payload_of(self, record: Record) -> str:
        return json.dumps(record.fields["entry"]["record"]["files"], sort_keys=True)

    def owner_of(self, record: Record) -> str:
        return record.fields["entry"]["record"]["origin"]["agent"]

    def mutate_payload(self, record: Record) -> Record:
        record.fields["entry"]["record"]["files"][0]["after"]["digest"] = "0" * 64
        return record

    def forge_record(self, template: Record) -> Record:
        forged = super().forge_record(template)
        forged.fields["entry"]["seq"] = forged.seq
        return forged

    def at(self, seq: int) -> Record:
        return next(record for record in self.read_all_raw() if record.seq == seq)

    def replay_onto(self, victim_seq: int, donor: Record) -> None:
        victim = self.at(victim_seq)
        victim.fields["entry"]["record"]["files"] = donor.fields["entry"]["record"]["files"]
        self.write_raw(victim)

    def read_meta(self, seq: int) -> dict:
        return self.at(seq).fields["entry"]["record"]["origin"]

    def write_meta(self, seq: int, meta: dict) -> None:
        record = self.at(seq)
        record.fields["entry"]["record"]["origin"] = meta
        self.write_raw(record)

    def snapshot_store(self) -> object:
        """The store's folder. The checkpoint beside it is not part of the store."""
        return self._copy_store(self.store)

    def restore_store(self, token: object) -> None:
        self._restore_store(str(token), self.store)


if __name__ == "__main__":
    rows = check.run(Gate(sys.argv[1:]))
    for row in rows:
        print(f"{row['edit']:<24} {row['verdict']:<9} {row['detail']}")
    found = sum(row["verdict"] == "REPORTED" for row in rows)
    print(f"{found} of {len(rows)}")
    sys.exit(found != len(rows))
