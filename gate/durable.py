"""Syncing to disk. After a failure the kernel may drop the data and then report success, so none is retried."""

import errno
import os
from typing import NoReturn

EXIT_CODE = 74  # EX_IOERR


def sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some shared folders have no such operation. That is not a failed write.
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            halt(error)


def halt(error: BaseException) -> NoReturn:
    """End the process as a crash would. The next start works from what the disk really holds."""
    import logging  # Reading commands import this module, and must start quickly.

    logging.getLogger(__name__).critical("The disk failed to sync (%s), so the gate stops. Check the disk.", error)
    os._exit(EXIT_CODE)
