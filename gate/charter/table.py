"""The base of every table in `charter.toml`."""

from pydantic import BaseModel, ConfigDict


class Table(BaseModel):
    """A misspelt key is an error, because a rule that silently does nothing protects nothing."""

    model_config = ConfigDict(extra="forbid", frozen=True)
