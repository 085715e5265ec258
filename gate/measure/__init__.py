"""Dry runs of the real review, over cases, a ledger or a git history. Nothing here writes to a workspace."""
