"""The `[rules.*]` tables of `charter.toml`: one for each file in `gate/rules/`."""

from typing import Literal

from pydantic import Field

from gate.charter.table import Table


class Rule(Table):
    level: Literal["warn", "block"] = Field(description="`block` holds the change. `warn` only notes it.")
    remedy: str = Field(min_length=1, description="Tells the agent its legal moves.")


class Rules(Table):
    pass
