"""Whether what the log credits to an operator is what that operator signed for, and happened once.

Whoever can read the log's key can append entries. These checks keep them from speaking for an operator.
"""

from collections.abc import Callable
from typing import Any

from gate.charter import keys
from gate.core.change import canonical, digest
from gate.core.errors import Corrupt, Refused
from gate.ledger import convert, editions
from gate.ledger.records import Entry

# The orders that make a change of the operator's own, each with the way that the change is said to have come.
_WAYS = {"edit": "edit", "undo": "undo", "restore": "restore", "relock": "operate", "disconnect": "disconnect"}
_OUTCOMES = {"approve": "applied", "reject": "rejected", "redraw": "quarantined", "undo": "undone"}
_SIGNED_KINDS = ("seal", "operator", "erase", "recover", "fleet")


def concerns(entry: Entry) -> bool:
    """Whether `Authority` must see this entry."""
    if entry["kind"] != "change" or "order" in entry:
        return "order" in entry or entry["kind"] in _SIGNED_KINDS
    event, record = entry["event"], entry["record"]
    if record["decided_by"].startswith("operator:") and record["state"] in ("applied", "rejected"):
        return (event, record["state"]) != ("retry", "rejected")
    return event in ("approve", "undo") or record["state"] == "undone"


class Authority:
    def __init__(self, log: str, text: Callable[[str], bytes] | None) -> None:
        """`text` gives a stored text, where those are at hand."""
        self._log, self._text = log, text
        self._operators: dict[str, str] = {}
        self._fleet = editions.Lineage()
        self._redacted: set[str] = set()
        self.nonces: set[str] = set()
        # Orders are carried out one at a time. This is the latest, its last entry, and what it has done.
        self._nonce, self._seq = "", 0
        self._done: set[object] = set()

    def take(self, entry: Entry, previous: Entry | None) -> None:
        """Raises Corrupt. Call with each entry that `concerns` it, in order, and the one that it names as previous."""
        seq, by_fleet = entry["seq"], self._fleet.vouches(entry)
        if "order" in entry:
            self._check(entry, previous, entry["order"])
        elif entry["kind"] == "change" or (any(self._operators.values()) and not by_fleet):
            raise Corrupt(f"Entry {seq} needs an operator's signature and has none.")
        if entry["kind"] == "operator":
            self._operators[entry["name"]] = entry["key"]
        elif entry["kind"] == "erase":
            self._redacted.update(entry["erased"])

    def _check(self, entry: Entry, previous: Entry | None, order: Any) -> None:
        seq = entry["seq"]
        try:
            keys.check(order, self._log, self._operators)
        except Refused:
            raise Corrupt(f"Entry {seq} carries a signature that is no operator's.") from None
        if order["nonce"] not in self.nonces:
            self._nonce, self._done = order["nonce"], set()
            self.nonces.add(self._nonce)
        try:
            act = self._act(entry, previous, order["op"], order["args"])
        except KeyError:
            act = None
        if not act:
            raise Corrupt(f"Entry {seq} is not what its operator's order ({order['op']}) asks for.")
        if order["nonce"] != self._nonce or self._done & {act, "declined"}:
            raise Corrupt(f"Entry {seq} uses an operator's order that was used before.")
        self._done.add(act)
        self._seq = seq

    def _act(self, entry: Entry, previous: Entry | None, op: str, args: dict[str, Any]) -> object:
        """A name for the part of the order that this entry carries out. False if it is no part of it."""
        match entry["kind"]:
            case "change":
                return self._change(entry, previous, op, args)
            case "seal":
                # The first operator's enrolment seals the charter that is in force.
                first = op == "enrol" and len(self._operators) == 1
                return (op == "seal" or first) and args["files"] == entry["files"] and "seal"
            case "operator" if entry["key"]:
                return op == "enrol" and self._is_signed_for(entry, args["credentials"]) and "operator"
            case "operator":
                return op == "dismiss" and args["name"] == entry["name"] and "operator"
            case "baseline":
                named = op == ("release" if "released" in entry else "adopt") and args["root"] == entry["workspace"]
                # A seal or an adoption moves files in other workspaces too, in the same transaction.
                follows = op in ("seal", "adopt") and bool(self._done) and self._seq == entry["seq"] - 1
                return (named or follows) and entry["workspace"]
            case "recover":
                return op == "recover" and args["size"] == entry["seq"] and "recover"
            case "fleet" if entry["edition"]:
                return op == "join" and args == {"host": entry["host"], "edition": editions.pin(entry["edition"])}
            case "fleet":
                return op == "leave"
            case "declined":
                return not self._done and "declined"
        return op == entry["kind"] and (op, entry.get("workspace"))

    def _is_signed_for(self, entry: Entry, signed: str) -> bool:
        if self._text is None:
            return True
        boxes = {field: self._text(entry[field]).decode() for field in ("wrapped", "recovery")}
        return digest(canonical({"name": entry["name"], "key": entry["key"], **boxes})) == signed

    def _change(self, entry: Entry, previous: Entry | None, op: str, args: dict[str, Any]) -> object:
        record, event = entry["record"], entry["event"]
        if record["state"] != _OUTCOMES[event]:
            return False
        if event == "undo":
            return op == "undo" and args["id"] == record["id"] and "undone"
        if event != "redraw" and record["decided_by"] != f"operator:{entry['order']['operator']}":
            return False
        if previous:
            shown = previous["record"]
            asked = (op, event) in (("approve", "approve"), ("approve", "redraw"), ("reject", "reject"))
            named = args["id"] == record["id"] and args["shown"] == convert.shown(shown)
            partly = args.get("append") or args.get("content") or args.get("hunks") is not None
            return asked and named and (partly or self._agrees(record, shown["files"])) and "decided"
        if event != "approve" or record["origin"]["way"] != _WAYS[op]:
            return False
        match op:
            case "restore" | "relock" if args["workspace"] != record["workspace"]:
                return False
            case "restore":
                return self._agrees(record, args["files"]) and "written"
            case "relock":
                return _as_listed(record, args["files"]) and "written"
            case "disconnect":
                return record["workspace"], *(file["path"] for file in record["files"])
        return "written"

    def _agrees(self, record: Any, signed: list[Any]) -> bool:
        """Where a file had not moved on, it must get the text that was signed for, unless that was redacted."""
        got = {file["path"]: file for file in record["files"]}
        return all(
            _text(got[file["path"]]) == _text(file) or _text(file) in self._redacted
            for file in signed
            if file["path"] in got and got[file["path"]]["before"] == file["before"] and "pulled" not in file
        )


def _as_listed(record: Any, signed: dict[str, Any]) -> bool:
    """Each file that the order lists must get that text. Others may come along, as links to them or as imports."""
    listed = [file for file in record["files"] if file["path"] in signed]
    return bool(listed) and all(_text(file) == _text({"after": signed[file["path"]]}) for file in listed)


def _text(file: Any) -> str | None:
    return file["after"]["digest"] if file["after"] else None
