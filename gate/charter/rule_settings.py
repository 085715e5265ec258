"""The `[rules.*]` tables of `charter.toml`: one for each rule in `gate/rules/`."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Annotated, Literal, Self

from pathspec import PathSpec
from pydantic import AfterValidator, ConfigDict, Field, PositiveInt, field_validator, model_validator

from gate.charter.table import Table
from gate.core.change import Zone


@cache
def compiled(pattern: str) -> Callable[[str], bool]:
    """A search for a user's pattern. RE2 takes linear time, whatever the pattern and the text."""
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        search = re2.compile(pattern.encode(), options).search
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        raise ValueError(f"not an RE2 pattern ({reason}). RE2 has no look-around or back-references") from None
    return lambda text: search(text.encode("utf-8", "replace")) is not None


def _valid_pattern(pattern: str) -> str:
    compiled(pattern)
    return pattern


def _valid_paths(patterns: tuple[str, ...]) -> tuple[str, ...]:
    """A bad one raises `ValueError` here, and not in the middle of a review."""
    PathSpec.from_lines("gitignore", patterns)
    return patterns


Regex = Annotated[str, Field(min_length=1), AfterValidator(_valid_pattern)]
Paths = Annotated[tuple[str, ...], AfterValidator(_valid_paths)]
Agent = Literal["claude-code", "codex", "opencode", "openclaw", "hermes"]


class Rule(Table):
    level: Literal["warn", "block"] = Field(description="`block` holds the change. `warn` only notes it.")
    remedy: str = Field(min_length=1, description="Tells the agent its legal moves.")


class FirmRule(Rule):
    """A rule that the gate cannot work without."""

    level: Literal["block"] = Field(description="This rule always holds the change.")


class Control(Rule):
    free: tuple[str, ...] = Field((), description="Dotted keys that may change freely. `*` stands for any one key.")


class Part(Table):
    paths: Paths = Field(("*",), description="The files that it is looked for in.")
    heading: Regex | None = Field(None, description="A section whose heading matches may not change.")
    line: Regex | None = Field(None, description="A line that matches may not be removed or changed.")

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not (self.heading or self.line):
            raise ValueError("give `heading` or `line`")
        return self


class Protected(Rule):
    marked: bool = Field(True, description="Protect text that calls itself mandatory, non-negotiable or a hard rule.")
    parts: tuple[Part, ...] = Field((), description="Further sections and lines.")


class LoadLimit(Rule):
    agents: tuple[Agent, ...] = Field((), description="Whose limits apply. Empty means those that show signs of use.")


class AppendOnly(Rule):
    paths: Paths = Field((), description="Files that may only grow at their end.")


class Allowance(Table):
    paths: Paths = Field(min_length=1, description="The files, each of which gets this budget.")
    lines: PositiveInt | None = Field(None, description="The most lines.")
    characters: PositiveInt | None = Field(None, description="The most characters.")

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if not (self.lines or self.characters):
            raise ValueError("give `lines` or `characters`")
        return self


class Budget(Rule):
    files: tuple[Allowance, ...] = Field((), description="Length budgets.")


class Resources(Rule):
    hosts: tuple[str, ...] = Field((), description="Verified hosts. `*.example.com` covers subdomains.")
    urls: tuple[Annotated[str, Field(pattern=r"^[a-z][a-z0-9+]*://[^/]")], ...] = Field(
        (), description="Verified URLs, each with everything below it."
    )
    variables: tuple[str, ...] = Field((), description="Verified environment variables. `*` is a wildcard.")


class Pair(Table):
    rule: Paths = Field(min_length=1, description="The files that state a rule.")
    check: Paths = Field(min_length=1, description="The guarded files that enforce it.")


class Separation(Rule):
    facts: tuple[Zone, ...] = Field((), description="Zones that may not change together with `identity`.")
    identity: Paths = Field(("SOUL.md", "IDENTITY.md"), description="The files that say who the agent is.")
    pairs: tuple[Pair, ...] = Field((), description="Rules and checks that may not change together.")


class Pattern(Rule):
    id: str = Field(pattern=r"^[\w.-]+$", description="The name on the record.")
    pattern: Regex = Field(description="An RE2 pattern, searched for in each line.")
    on: Literal["added", "removed"] = Field("added", description="Which lines of a change are searched.")
    paths: Paths = Field(("*",), description="The files that it applies to.")
    level: Literal["warn", "block"] = Field("block", description="`block` holds the change. `warn` only notes it.")
    remedy: str = Field("Leave this as it was, or ask the operator.", min_length=1, description="The agent is told it.")


def _id(name: str) -> str:
    return name.replace("_", "-")


class Rules(Table):
    model_config = ConfigDict(alias_generator=_id, serialize_by_alias=True)

    charter: FirmRule
    size: FirmRule
    file_kind: FirmRule
    loss: Rule
    credentials: Rule
    hidden_text: Rule
    control: Control
    imports: Rule
    protected: Protected
    displacement: Rule
    load_limit: LoadLimit
    records: Rule
    append_only: AppendOnly
    budget: Budget
    resources: Resources
    separation: Separation
    patterns: tuple[Pattern, ...] = Field((), description="The user's own rules.")

    @field_validator("patterns")
    @classmethod
    def _distinct(cls, patterns: tuple[Pattern, ...]) -> tuple[Pattern, ...]:
        taken = set(map(_id, cls.model_fields))
        for pattern in patterns:
            if pattern.id in taken:
                raise ValueError(f"the id `{pattern.id}` is already a rule's")
            taken.add(pattern.id)
        return patterns

    @cached_property
    def by_id(self) -> dict[str, Rule]:
        """Every rule, the user's patterns included, under the id that its findings carry."""
        built_in = {_id(name): getattr(self, name) for name in type(self).model_fields if name != "patterns"}
        return built_in | {pattern.id: pattern for pattern in self.patterns}
