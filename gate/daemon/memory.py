"""Keeping the daemon small. glibc holds on to freed memory, in one pool for each thread."""

import ctypes

_libc = ctypes.CDLL(None)
_M_ARENA_MAX = -8


def share_pools() -> None:
    if hasattr(_libc, "malloc_trim"):
        _libc.mallopt(_M_ARENA_MAX, 2)


def give_back() -> None:
    """Return what loading the model, or a large change, has freed."""
    if hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)
