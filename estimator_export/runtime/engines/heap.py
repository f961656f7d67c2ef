"""Gives freed memory back to the system. glibc keeps freed blocks of up to 32 MiB until it is asked."""

import ctypes
import platform
import time

_PAUSE_FACTOR = 20
"""`trim_if_cheap` waits this many times as long as the last trim took."""

_HAS_GLIBC = platform.libc_ver()[0] == "glibc"
_next_trim = 0.0


def trim() -> None:
    """Releases the pages of every free block."""
    global _next_trim
    started = time.monotonic()
    if _HAS_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)
    ended = time.monotonic()
    _next_trim = ended + _PAUSE_FACTOR * (ended - started)


def trim_if_cheap() -> None:
    """Trims, unless that would take more than about a twentieth of the process's time."""
    if time.monotonic() >= _next_trim:
        trim()
