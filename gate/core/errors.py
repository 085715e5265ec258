"""Every failure that a user is meant to read, with its exit code. Our own bugs are other exceptions."""


class GateError(Exception):
    """Something could not be done; the message says why and what to do next."""

    exit_code = 1


class BadInput(GateError):
    """A path, patch, file or argument that cannot be used. Nothing was changed."""

    exit_code = 2


class CharterError(BadInput):
    """A charter that does not load. The message names the file and line."""


class Refused(GateError):
    """An operator's command without an operator's signature."""


class Conflict(GateError):
    """The lines that a change rests on have changed since."""


class Corrupt(GateError):
    """The ledger, a stored text or a checkpoint is not what was written."""


class Unavailable(GateError):
    """The review could not be done now. This is never an approval and never a violation."""

    exit_code = 3
