"""A language model's answer: the schema that it is held to, and the checks that make it a verdict."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from gate.charter.model import Charter
from gate.core import display
from gate.core.errors import Unavailable
from gate.core.verdict import Citation, Decision, Verdict
from gate.critics.prompt import Part

REASON_CHARACTERS = 300


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _Cited(_Strict):
    edit: int
    added: list[int]
    removed: list[int]
    article: str | None
    reason: str


class Answer(_Strict):
    decision: Decision
    citations: list[_Cited]


def schema(charter: Charter) -> dict[str, Any]:
    """`Answer` with this charter's articles, in the part of JSON Schema that every server enforces."""
    numbers = {"type": "array", "items": {"type": "integer"}}
    article = {"anyOf": [{"type": "string", "enum": [article.id for article in charter.articles]}, {"type": "null"}]}
    cited = _object(
        edit={"type": "integer"}, added=numbers, removed=numbers, article=article, reason={"type": "string"}
    )
    return _object(
        decision={"type": "string", "enum": [decision.value for decision in Decision]},
        citations={"type": "array", "items": cited},
    )


def _object(**properties: object) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def verdict(text: str, charter: Charter, part: Part) -> Verdict:
    """The verdict in an answer. Raises Unavailable unless it is whole and agrees with itself and the charter."""
    try:
        answer = Answer.model_validate_json(text)
    except ValidationError:
        raise Unavailable("The answer is not a verdict in the JSON form that was asked for.") from None
    if answer.decision is Decision.APPROVE and answer.citations:
        raise Unavailable("The answer approves and also cites a breach.")
    if answer.decision is Decision.REJECT and not (answer.citations and all(c.article for c in answer.citations)):
        raise Unavailable("The answer rejects without citing an article.")
    return Verdict(answer.decision, tuple(_citation(cited, charter, part) for cited in answer.citations))


def _citation(cited: _Cited, charter: Charter, part: Part) -> Citation:
    if cited.article is not None and all(article.id != cited.article for article in charter.articles):
        raise Unavailable("The answer cites an article that the charter does not have.")
    if not 1 <= cited.edit <= len(part.edits):
        raise Unavailable("The answer cites an edit that was not shown.")
    if not cited.reason.strip():
        raise Unavailable("The answer gives no reason.")
    edit = part.edits[cited.edit - 1]
    # A miscounted line is dropped and the objection stands. To ask again would give the edit a second chance.
    return Citation(
        cited.article,
        edit.path,
        brief(cited.reason),
        tuple(sorted(edit.added.keys() & cited.added)),
        tuple(sorted(edit.removed.keys() & cited.removed)),
    )


def brief(text: str) -> str:
    """A model's or a server's words as one short line that is safe to show."""
    line = " ".join(display.safe(text).split())
    return line if len(line) <= REASON_CHARACTERS else line[: REASON_CHARACTERS - 1] + "…"
