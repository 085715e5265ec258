"""Keeping the daemon small. glibc holds on to freed memory, in one pool for each thread."""

import ctypes
import gc

_libc = ctypes.CDLL(None)
_M_ARENA_MAX = -8


def share_pools() -> None:
    if hasattr(_libc, "malloc_trim"):
        _libc.mallopt(_M_ARENA_MAX, 2)


def settle() -> None:
    """What start-up has loaded stays for good, so the collector need never go through it again."""
    gc.collect()
    gc.freeze()


def give_back() -> None:
    """Return what loading the model, or a large change, has freed."""
    if hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)
