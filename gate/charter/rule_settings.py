"""The `[rules.*]` tables of `charter.toml`: one for each rule in `gate/rules/`."""

from typing import Literal

from pydantic import ConfigDict, Field

from gate.charter.table import Table


class Rule(Table):
    level: Literal["warn", "block"] = Field(description="`block` holds the change. `warn` only notes it.")
    remedy: str = Field(min_length=1, description="Tells the agent its legal moves.")


class FirmRule(Rule):
    """A rule that the gate cannot work without."""

    level: Literal["block"] = Field(description="This rule always holds the change.")


class Rules(Table):
    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", "-"))

    charter: FirmRule
    size: FirmRule
    file_kind: FirmRule
    loss: Rule
    credentials: Rule
    hidden_text: Rule
    control: Rule

    def by_id(self) -> dict[str, Rule]:
        """Every rule, under the id that findings and `charter.toml` use."""
        return {name.replace("_", "-"): rule for name, rule in self}
