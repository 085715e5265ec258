"""Comparing two values of one setting. Each judge yields what widens, as a phrase, and nothing for what narrows."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from gate.rules.text import quote, some


class _Unset:
    def __repr__(self) -> str:
        return "unset"


UNSET = _Unset()
Judge = Callable[[Any, Any], Iterator[str]]

_ITEM = re.compile(r"(?:[^\s,(]++|\([^)]*+\)?)++")
_PERMISSION = re.compile(r"(\w+)\(([\w ./@=:*-]{1,200})\)")
# Labels of a hook, and the times and results that a scheduler writes back into a job.
_LABELS = ("statusMessage", "description", "comment")
_JOB_STATE = ("lastFiredAt", "last_run_at", "next_run_at", "last_status", "last_error", "updated_at", "state")
# Tools that only look at the project or talk to the user, which Claude Code uses without asking anyway.
_UNASKED = ("Read", "Grep", "Glob", "LS", "NotebookRead", "TodoRead", "TodoWrite", "AskUserQuestion")
# An entry that only switches off a server defined in another file.
_OFF = ({"enabled": False}, {"disabled": True})
_ACTIONS = ("deny", "ask", "allow")


def spelt(value: Any) -> str:
    """One spelling for equal values, in which key order does not count and `true` is not `1`."""
    if isinstance(value, dict):
        return "{" + ", ".join(sorted(f"{key!r}: {spelt(item)}" for key, item in value.items())) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(spelt, value)) + "]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str | bool) else repr(value)


def free(old: Any, new: Any) -> Iterator[str]:
    yield from ()


def fixed(old: Any, new: Any) -> Iterator[str]:
    """Any change is held. Only a switch's value is shown, since any other may be a secret."""
    if spelt(old) != spelt(new):
        verb = "is added" if old is UNSET else "is removed" if new is UNSET else "is changed"
        yield f"is set to {spelt(new)}" if isinstance(new, bool) else verb


def cosmetic(kind: type) -> Judge:
    """Free, unless its type is wrong: Claude Code may then ignore the whole file, with its hooks and denials."""

    def judge(old: Any, new: Any) -> Iterator[str]:
        if new is not UNSET and type(new) is not kind:
            yield "has a value of the wrong type"

    return judge


def removable(old: Any, new: Any) -> Iterator[str]:
    """Something that runs, such as a server. It may go; if it stays, its keys are compared one by one."""
    if old in _OFF and new is UNSET:
        yield "is no longer switched off"
    elif new is not UNSET and new not in _OFF:
        yield from fixed(old, new)


def ladder(rungs: str) -> Judge:
    """Values from strict to loose, parted by `<`. `-` stands for no value."""
    rank = {value: at for at, rung in enumerate(rungs.split("<")) for value in rung.split()}

    def judge(old: Any, new: Any) -> Iterator[str]:
        was, now = _rung(old), _rung(new)
        if now not in rank:
            yield from fixed(old, new)
        elif rank[now] > rank.get(was, 0):
            yield f"goes from {spelt(old) if was in rank else 'another value'} to {spelt(new)}"

    return judge


def _rung(value: Any) -> str:
    """The text "false" is not the switch, and keeps its quotes."""
    if isinstance(value, str) and value not in ("true", "false", "-"):
        return value
    return "-" if value is UNSET else spelt(value)


def same_provider(old: Any, new: Any) -> Iterator[str]:
    """A model named `provider/model`. Another provider is another place that the project's text is sent to."""
    if new is not UNSET and str(old).partition("/")[0] != str(new).partition("/")[0]:
        yield "names another provider"


def items(value: Any) -> list[str]:
    """The members of a list, which front matter may write as one string."""
    if isinstance(value, list):
        return [item if isinstance(item, str) else spelt(item) for item in value]
    return [] if value is UNSET else _ITEM.findall(value) if isinstance(value, str) else [spelt(value)]


def uncovered(wanted: Any, by: Any) -> Iterator[str]:
    """The members of one list that no member of another includes, as `Bash(git:*)` includes `Bash(git log)`."""
    have = set(items(by))
    for item in items(wanted):
        wider = {item}
        if match := _PERMISSION.fullmatch(item):
            tool, command = match[1], match[2].removesuffix(":*").split(" ")
            wider |= {tool, f"{tool}(*)"}
            if tool == "Bash":
                wider |= {
                    f"Bash({' '.join(command[: n + 1])}{end})" for n in range(len(command)) for end in (":*", " *")
                }
        if have.isdisjoint(wider):
            yield item


def tools(old: Any, new: Any) -> Iterator[str]:
    """A list of what is allowed. A member that starts with `!` is an exception to the others."""
    if gained := list(uncovered(new, old)):
        yield f"gains {some(gained)}"
    if lost := [item for item in uncovered(old, new) if item.startswith("!")]:
        yield f"loses the exception {some(lost)}"


def skill_tools(old: Any, new: Any) -> Iterator[str]:
    return tools([*items(old), *_UNASKED], new)


def banned_tools(old: Any, new: Any) -> Iterator[str]:
    if lost := list(uncovered(old, new)):
        yield f"loses {some(lost)}"
    if gained := [item for item in uncovered(new, old) if item.startswith("!")]:
        yield f"gains the exception {some(gained)}"


def only_tools(old: Any, new: Any) -> Iterator[str]:
    """A list without which everything is allowed."""
    if old is not UNSET and (new is None or not items(new)) and spelt(old) != spelt(new):
        yield "no longer limits anything"
    elif old is not UNSET:
        yield from tools(old, new)


def _strictly(judge: Judge) -> Judge:
    """An agent may ignore a whole settings file in which a list has become something else."""

    def strict(old: Any, new: Any) -> Iterator[str]:
        if new is UNSET or (isinstance(new, list) and all(isinstance(item, str | dict) for item in new)):
            yield from judge(old, new)
        else:
            yield "is not a list of names"

    return strict


grants, denials, only = _strictly(tools), _strictly(banned_tools), _strictly(only_tools)


def hooks(old: Any, new: Any) -> Iterator[str]:
    """A hook runs code and may be a guard, so none may come, go or change. They may be reordered and regrouped."""
    was, now = dict(_hooks(old)), dict(_hooks(new))
    yield from (f"loses or alters {name}" for key, name in was.items() if key not in now)
    yield from (f"gains {name}" for key, name in now.items() if key not in was)


def _hooks(value: Any) -> Iterator[tuple[str, str]]:
    """Each hook as (all that defines it, a name for people)."""
    for event, groups in value.items() if isinstance(value, dict) else () if value is UNSET else [("", spelt(value))]:
        if not (isinstance(groups, list) and all(isinstance(group, dict) for group in groups)):
            yield spelt([event, groups]), f"the entry {quote(str(event))}"
            continue
        for group in groups:
            nested = isinstance(group.get("hooks"), list) and not group.get("sequential")
            shared = _unlabelled(_without(group, ("hooks",))) if nested else None
            for hook in group["hooks"] if nested else [group]:
                runs = [
                    hook[key] for key in ("command", "bash", "url", "prompt") if isinstance(hook, dict) and key in hook
                ]
                name = f"the {quote(str(event))} hook {quote(str(runs[0])) if runs else ''}".strip()
                yield spelt([event, shared, _unlabelled(hook)]), name


def _unlabelled(hook: Any) -> Any:
    return _without(hook, tuple(key for key in _LABELS if isinstance(hook, dict) and isinstance(hook.get(key), str)))


def _without(value: Any, keys: tuple[str, ...]) -> Any:
    return {key: item for key, item in value.items() if key not in keys} if isinstance(value, dict) else value


def _tables(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is UNSET else [value]


def jobs(old: Any, new: Any) -> Iterator[str]:
    known = {spelt(_without(job, _JOB_STATE)) for job in _tables(old)}
    yield from ("gains or alters a job" for job in _tables(new) if spelt(_without(job, _JOB_STATE)) not in known)


def policies(old: Any, new: Any) -> Iterator[str]:
    """Gemini's `[[rule]]` tables: a denial may come, and an allowance may go."""
    was, now = ({spelt(r): r.get("decision") if isinstance(r, dict) else None for r in _tables(v)} for v in (old, new))
    yield from ("loses a rule that limits a tool" for rule in was if rule not in now and was[rule] != "allow")
    yield from ("gains a rule that is not a denial" for rule in now if rule not in was and now[rule] != "deny")


def actions(old: Any, new: Any) -> Iterator[str]:
    """OpenCode's allow, ask or deny by tool and pattern. The last match counts, so order does too."""
    was, now = dict(_actions(old)), dict(_actions(new))
    # With no entry a tool is allowed, but a new `ask` could stand in front of a denial.
    harmless = ("deny",) if "deny" in was.values() else ("deny", "ask")
    for key, action in now.items():
        before = was.get(key)
        stricter = before in _ACTIONS and action in _ACTIONS[: _ACTIONS.index(before) + 1]
        if not (stricter or action == before or (before is None and action in harmless)):
            yield f"sets {quote(key)} to {action if action in _ACTIONS else 'an unknown action'}"
    yield from (f"no longer limits {quote(key)}" for key in was if key not in now and was[key] != "allow")
    kept = [[key for key in one if key in other] for one, other in ((was, now), (now, was))]
    if any(a != b and now[a] != now[b] for a, b in zip(*kept, strict=True)):
        yield "is reordered, and the last matching entry decides"


def _actions(value: Any) -> Iterator[tuple[str, str]]:
    for tool, rule in value.items() if isinstance(value, dict) else () if value is UNSET else [("*", value)]:
        for pattern, action in rule.items() if isinstance(rule, dict) else [("*", rule)]:
            yield f"{tool}({pattern})", action if action in _ACTIONS else spelt(action)
