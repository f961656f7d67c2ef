"""Gives freed memory back to the system. glibc keeps freed blocks of up to 32 MiB until it is asked."""

import ctypes
import platform

_HAS_GLIBC = platform.libc_ver()[0] == "glibc"


def trim() -> None:
    """Releases the pages of every free block."""
    if _HAS_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)
