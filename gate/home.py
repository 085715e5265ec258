"""Where the gate keeps its state. Light enough for any command to import."""

import os
from pathlib import Path

from gate.core.errors import BadInput, Corrupt, Refused

SYSTEM = Path("/var/lib/charter-gate")


class Home:
    def __init__(self, root: Path, named: Path | None = None) -> None:
        self.root = root
        # As the user's settings spell it, before links are followed.
        self.named = named or root
        self.charter = root / "charter"
        self.store = root / "ledger" / "ledger.db"
        # Outside the store's folder, so that a cut, older or deleted store shows against it.
        self.checkpoint = root / "checkpoint"
        self.log_key = root / "log.key"
        # The address and password of this machine's role in its fleet's database.
        self.fleet = root / "fleet.json"
        self.socket = root / "run" / "gate.sock"
        self.lock = root / "run" / "lock"
        # A folder for each contained agent. The agent sees its own in the place of `run`, with its name in a file.
        self.agents = root / "run" / "agents"
        self.contained_as = root / "run" / "contained-as"
        # The background service's copy of a paid critic's key.
        self.credentials = root / "credentials"
        # Present while the system service has this home. Then nothing else writes it.
        self.system_mark = root / "system"
        # What the system service locks while its daemon is down.
        self.pins = root / "pins.json"

    @classmethod
    def find(cls) -> "Home":
        if chosen := os.environ.get("GATE_HOME"):
            named = Path(chosen).expanduser().absolute()
        elif os.path.exists(cls(SYSTEM).system_mark):
            named = SYSTEM
        else:
            named = cls.users_own()
        return cls(named.resolve(), named)

    @staticmethod
    def users_own() -> Path:
        import platformdirs

        return platformdirs.user_state_path("charter-gate")

    @property
    def is_contained(self) -> bool:
        """Whether this process runs under `gate run`, and so has the socket and the charter and nothing else."""
        return self.contained_as.exists()

    @property
    def is_system(self) -> bool:
        return self.system_mark.exists()

    @property
    def start_command(self) -> str:
        return "sudo systemctl start charter-gate" if self.is_system else "gate guard"

    def require_own(self) -> None:
        if self.is_system:
            raise Refused("The system service has this gate. `sudo gate service uninstall --system` removes it.")

    def require_keys(self) -> None:
        """For a command that handles the gate's own secrets."""
        if self.is_system and os.geteuid() != 0:
            raise Refused("Under the system service this needs root. Run it with sudo.")

    @property
    def is_set_up(self) -> bool:
        return self.is_system or self.store.exists() or self.checkpoint.exists() or self.is_contained

    def require_set_up(self) -> None:
        if self.is_contained:
            raise Refused("This needs the gate's state, which is out of reach under `gate run`. Ask the operator.")
        if self.is_system and not os.access(self.store, os.R_OK):
            raise Refused(
                "This needs the ledger, which only the group charter-gate can read. Join it and log in again."
            )
        if self.store.exists():
            return
        if self.checkpoint.exists():
            raise Corrupt(f"The ledger {self.store} has been deleted: only its checkpoint is left.")
        raise BadInput(f"The gate is not set up in {self.root}. Run `gate guard` in your project.")

    def make(self) -> None:
        for folder in (self.root, self.store.parent, self.socket.parent):
            folder.mkdir(0o700, parents=True, exist_ok=True)
