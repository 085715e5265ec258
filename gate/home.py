"""Where the gate keeps its state. Light enough for any command to import."""

import os
from pathlib import Path

from gate.core.errors import BadInput, Corrupt


class Home:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.charter = root / "charter"
        self.store = root / "ledger" / "ledger.db"
        # Outside the store's folder, so that a cut, older or deleted store shows against it.
        self.checkpoint = root / "checkpoint"
        self.log_key = root / "log.key"
        self.socket = root / "run" / "gate.sock"
        self.lock = root / "run" / "lock"

    @classmethod
    def find(cls) -> "Home":
        if named := os.environ.get("GATE_HOME"):
            return cls(Path(named).expanduser().resolve())
        import platformdirs

        return cls(platformdirs.user_state_path("charter-gate").resolve())

    @property
    def is_set_up(self) -> bool:
        return self.store.exists() or self.checkpoint.exists()

    def require_set_up(self) -> None:
        if self.store.exists():
            return
        if self.checkpoint.exists():
            raise Corrupt(f"The ledger {self.store} has been deleted: only its checkpoint is left.")
        raise BadInput(f"The gate is not set up in {self.root}. Run `gate guard` in your project.")

    def make(self) -> None:
        for folder in (self.root, self.store.parent, self.socket.parent):
            folder.mkdir(0o700, parents=True, exist_ok=True)
