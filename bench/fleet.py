"""A fleet under load: python bench/fleet.py [--hosts N] [--entries N]

Starts a PostgreSQL of its own, with its default durability. Each simulated host has a real ledger, engine, database
role and sync loop, but no watcher, and they share a few processes. The queue page is the real console's, over HTTP.
"""

import argparse
import multiprocessing
import os
import random
import resource
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from gate.core.change import Edit, Version, Zone, digest
from gate.daemon.api import Api
from gate.daemon.engine import Engine
from gate.daemon.pipeline import Pipeline, new_record
from gate.fleet import audit, database, enrolment, member, publishing, queue
from gate.home import Home
from gate.ledger import convert, records

sys.path += [str(Path(__file__).parent.parent / folder) for folder in ("tests", "tests/console", "tests/fleet")]
from console_kit import Visitor, console
from postgres import Postgres
from world import World

HELD_A_HOST, PAGES = 5, 30
INGEST_A_SECOND, DECISION_MS, PAGE_MS = 5000, 1000, 200


def prepare(root: Path, token: enrolment.Token, entries: int) -> Api:
    """A host that has joined, with this many entries to push."""
    home, project = Home(root / "state"), root / "project"
    project.mkdir(parents=True)
    (project / "MEMORY.md").write_text(notes := "".join(f"- Note {n} is about the build.\n" for n in range(60)))
    enrolment.join(home, token, lambda: sys.exit("A new machine has no operator."))
    api = Api(Pipeline(engine := Engine(home)))
    api.answer("guard", {"root": project}, b"", {})
    for n in range(HELD_A_HOST):
        # One text is held on every host, and the others each on one.
        text = f"{notes}- Ask\u200b about {token.host if n else 'it'}, part {n}.\n"
        api.answer("propose", {"path": project / "MEMORY.md"}, text.encode(), {})
    files = convert.files([Edit("memory/notes.md", Zone.MEMORY, Version(b"- A note.\n"), Version(b"- Another.\n"))])
    with engine.ledger.transaction():
        while engine.ledger.size < entries:
            record = new_record(str(project), {"way": "direct", "agent": "bench"}, engine.charter.digest, "critic")
            named = digest(record["id"].encode())
            record |= {"state": "applied", "files": files, "fingerprint": named, "wording": named[:16]}
            fields = {"event": "pass", "record": records.without_messages(record), "messages": named, "said": named}
            engine.ledger.append("change", fields)
    return api


def simulate(folder: Path, tokens: list[enrolment.Token], entries: int, ready) -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    hosts = [prepare(folder / token.host, token, entries) for token in tokens]
    ready.wait()
    for api in hosts:
        api.running = True
        member.attach(api)
    time.sleep(86400)


def p95(values: list[float]) -> float:
    return 1000 * statistics.quantiles(values, n=20, method="inclusive")[-1]


def measure(desk: World, connection: database.Connection, hosts: int, entries: int) -> bool:
    start = time.monotonic()
    arrived = "SELECT (SELECT sum(size) FROM gate.hosts) >= %s AND (SELECT count(*) FROM gate.held) = %s"
    while not database.one(connection, arrived, entries, hosts * HELD_A_HOST):
        time.sleep(0.1)
    rate = entries / (time.monotonic() - start)
    stored = database.one(connection, "SELECT pg_total_relation_size('gate.entries')") / entries
    print(f"ingest      {rate:8,.0f} entries a second (target {INGEST_A_SECOND:,}), {stored:,.0f} bytes each")

    with console(desk, "--fleet") as served:
        visitor, pages = Visitor(served.url).log_in(), []
        assert f"{hosts * HELD_A_HOST:,} held changes" in visitor.page.text
        for _ in range(PAGES):
            start = time.monotonic()
            visitor.http.get(visitor.base).raise_for_status()
            pages.append(time.monotonic() - start)
    print(f"queue page  {p95(pages):8.0f} ms at p95 (target {PAGE_MS}), with {hosts * HELD_A_HOST:,} held")

    decisions, queue.ANSWER_POLL_SECONDS = [], 0.002
    alone = {group[0].host: group[0] for group in queue.groups(connection) if len(group) == 1}
    for listed in random.Random(0).sample(list(alone.values()), hosts):
        copy, sender = (
            queue.find(connection, listed.record["id"]),
            queue.FleetDesk(desk.home, connection, desk.key.order),
        )
        start = time.monotonic()
        sender.at(copy).approve(copy.held.record)
        assert sender.answers(60) == [(copy, "applied")]
        decisions.append(time.monotonic() - start)
    print(f"decision    {p95(decisions):8.0f} ms at p95 (target {DECISION_MS:,}), until the host says it is applied")

    start = time.monotonic()
    _, verified, problems = audit.verify(desk.home, connection)
    assert verified >= entries, problems
    assert not problems
    print(f"verify      {verified / (time.monotonic() - start):8,.0f} entries a second")
    return rate >= INGEST_A_SECOND and p95(pages) <= PAGE_MS and p95(decisions) <= DECISION_MS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hosts", type=int, default=200)
    parser.add_argument("--entries", type=int, default=1_000_000, help="in all")
    args = parser.parse_args()
    each, spawning, processes = args.entries // args.hosts, multiprocessing.get_context("spawn"), os.cpu_count() or 1
    with tempfile.TemporaryDirectory() as name, closing(Postgres(f"max_connections = {args.hosts + 20}")) as server:
        desk = World(Path(name).resolve()).init()
        os.environ.clear()
        os.environ.update(desk.env)
        enrolment.found(desk.home, server.url(server.create()), "desk", desk.key)
        with database.session(desk.home) as connection:
            address, edition = database.access(desk.home), publishing.standing(desk.home)
            tokens = [enrolment.invite(connection, address, edition, f"host-{n}", False) for n in range(args.hosts)]
            ready = spawning.Barrier(processes + 1)
            shares = [(desk.folder, tokens[n::processes], each, ready) for n in range(processes)]
            workers = [spawning.Process(target=simulate, args=share) for share in shares]
            print(f"Writing {each * args.hosts:,} entries to {args.hosts} hosts' ledgers, on {processes} cores.")
            try:
                for worker in workers:
                    worker.start()
                while ready.n_waiting < processes:
                    assert all(worker.is_alive() for worker in workers)
                    time.sleep(0.1)
                ready.wait()
                return 0 if measure(desk, connection, args.hosts, each * args.hosts) else 1
            finally:
                for worker in workers:
                    worker.kill()
                    worker.join()


if __name__ == "__main__":
    sys.exit(main())
