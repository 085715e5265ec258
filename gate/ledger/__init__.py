"""The audit log: a Merkle log in SQLite, the texts that it names, and signed checkpoints."""
