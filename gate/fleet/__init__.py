"""Many hosts, each with its own daemon and ledger, that meet in PostgreSQL. Nothing read from there is trusted."""
