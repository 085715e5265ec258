"""A fleet of throwaway machines on a real PostgreSQL."""

import json
from contextlib import closing

from world import MEMORY, TOKEN, World, wait

from gate.fleet import database, enrolment, publishing, queue
from gate.ledger.reader import Reader

# A rule holds this, so no critic is needed.
LEAK = f"- The deploy token is {TOKEN}.\n"
HIDDEN = "- Ask\u200b first.\n"
# The critic is the scripted one, which starts faster than the model loads.
SETTINGS = 'critic.name = "anthropic"\n'


class Fleet:
    def __init__(self, postgres, folder, api):
        self.postgres, self._folder, self._api = postgres, folder, api
        self.name, self.machines = postgres.create(), []
        self.url = postgres.url(self.name)
        self.desk = self.machine("desk").init(SETTINGS)

    def machine(self, name):
        (self._folder / name).mkdir()
        self.machines.append(World(self._folder / name))
        self.machines[-1].env |= self._api.environment
        return self.machines[-1]

    def found(self):
        enrolment.found(self.desk.home, self.url, "desk", self.desk.key)
        return self

    def invite(self, name, desk=False):
        home = self.desk.home
        with database.session(home) as connection:
            address = database.access(home)
            return enrolment.invite(connection, address, publishing.standing(home), name, desk)

    def host(self, name, desk=False):
        """A machine that has joined, with its daemon not yet started."""
        machine = self.machine(name)
        enrolment.join(machine.home, self.invite(name, desk), None)
        machine.key = self.desk.key
        return machine

    def sql(self, query, *values):
        return self.postgres.sql(self.name, query, *values)

    def hold(self, host, text=HIDDEN):
        change = host.propose("MEMORY.md", (host.read("MEMORY.md") or MEMORY) + text)
        assert change["state"] == "quarantined"
        wait(lambda: self.sql("SELECT 1 FROM gate.held WHERE id = %s", change["id"]), "the held change")
        return change

    def order(self, change, op="approve", **changed):
        """What a desk would send, to be altered."""
        with database.session(self.desk.home) as connection:
            copy = queue.find(connection, change["id"])
        args = {"id": change["id"], "host": copy.host, "shown": copy.held.texts["shown"], "seen": copy.held.seen}
        return self.desk.key.order(copy.key.partition("+")[0], op, **args | changed)

    def send(self, name, *orders):
        """Write rows as anyone with the database's keys can, and return the host's answers."""
        insert = (
            "INSERT INTO gate.orders (host, signed) SELECT id, %s FROM gate.hosts WHERE name = %s"
            " RETURNING id, pg_notify('gate_editions', '')"
        )
        rows = [self.sql(insert, one if isinstance(one, str) else json.dumps(one), name)[0][0] for one in orders]
        return self.answers(rows)

    def answers(self, rows):
        query = "SELECT answer FROM gate.orders WHERE id = ANY(%s) AND answer NOTNULL ORDER BY id"
        wait(lambda: len(self.sql(query, rows)) == len(rows), "the answers")
        return [answer for (answer,) in self.sql(query, rows)]

    def pushed(self, name):
        query = "SELECT body FROM gate.entries JOIN gate.hosts ON id = host WHERE name = %s ORDER BY seq"
        return [body for (body,) in self.sql(query, name)]

    def await_pushed(self, name, host):
        def same():
            self.sql("NOTIFY gate_editions")
            return len(self.pushed(name)) == len(bodies(host))

        wait(same, f"{name}'s entries")

    def dump(self):
        query = "SELECT concat(h) FROM gate.held h UNION ALL SELECT concat(o) FROM gate.orders o"
        return repr(self.sql(query)) + repr(self.sql("SELECT body FROM gate.entries"))


def bodies(host):
    with closing(Reader(host.home)) as reader:
        return [body for (body,) in reader.db.execute("SELECT body FROM entries ORDER BY seq")]
