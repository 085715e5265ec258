"""A fleet's editions: its charter and operators, signed once for every host, and what they vouch for in a ledger.

An edition is an order whose `log` is the fleet's name. A `fleet` entry puts one in force, or with none leaves the
fleet. The `seal` and `operator` entries that carry it out name its version and need no order of their own.
"""

from gate.charter import keys
from gate.charter.keys import Order
from gate.core.change import canonical, digest
from gate.core.errors import Refused
from gate.ledger.reader import Reader
from gate.ledger.records import Entry


def in_force(reader: Reader) -> Entry | None:
    """The entry with this host's name and its edition, or None on a machine that is in no fleet."""
    return next((entry for entry in reader.entries("fleet")[-1:] if entry["edition"]), None)


def pin(edition: Order) -> str:
    return digest(canonical(edition))


def check(edition: Order, previous: Order) -> None:
    """Raise Refused unless one of the previous edition's operators signed this one as its successor."""
    before = previous["args"]["operators"]
    keys.check(edition, previous["log"], {name: operator["key"] for name, operator in before.items()})
    args = edition["args"]
    if edition["op"] != "edition" or (args["version"], args["after"]) != (
        previous["args"]["version"] + 1,
        pin(previous),
    ):
        raise Refused("This edition does not follow the one in force.")
    if not args["operators"]:
        raise Refused("The last operator cannot be removed: then anyone, an agent too, could enrol.")
    if any(name != edition["operator"] and before.get(name, now) != now for name, now in args["operators"].items()):
        raise Refused("Nobody replaces another operator's key.")


class Lineage:
    """Give it a ledger's entries in order."""

    def __init__(self) -> None:
        self._edition: Order | None = None

    def vouches(self, entry: Entry) -> bool:
        """Whether the fleet's signature covers an entry. It never covers joining or leaving."""
        previous = self._edition
        if entry["kind"] == "fleet":
            self._edition = entry["edition"]
        if not previous or not entry.get("edition") or "order" in entry:
            return False
        match entry["kind"]:
            case "fleet":
                try:
                    check(entry["edition"], previous)
                except Refused:
                    return False
                return True
            case "seal":
                return bool(previous["args"]["files"].items() <= entry["files"].items())
            case "operator":
                return bool(previous["args"]["operators"].get(entry["name"], {}).get("key", "") == entry["key"])
        return False


def vouches_for(reader: Reader, seal: Entry) -> bool:
    """Whether an unbroken line of editions leads from the joining of a fleet to this seal."""
    lineage = Lineage()
    for number, entry in enumerate(e for e in reader.entries("fleet") if e["seq"] < seal["seq"]):
        # Only a machine with no operator joins without an order, and it has one from then on.
        if not lineage.vouches(entry) and number and "order" not in entry:
            return False
    return lineage.vouches(seal)
