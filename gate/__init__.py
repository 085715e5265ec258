"""The gate: reviews an agent's edits to its own rules and memory against a charter."""

__version__ = "0.1.0"
