"""Frees the records that TensorFlow keeps of failed calls, 1 to 2 KiB each.

A failed call adds a reference to its rendezvous to the list `LocalRendezvous::aborted_rendezs_`. Only an inline C++
function, `ReleaseAbortedRendezvous`, empties that list. This does its work through what the Linux wheels export.
"""

import ctypes
import functools
import re
from ctypes import c_size_t, c_void_p
from pathlib import Path

from estimator_export._base.runtime.engines import c_api

_LIST = "_ZN10tensorflow15LocalRendezvous16aborted_rendezs_E"
_MUTEX = "_ZN10tensorflow15LocalRendezvous19aborted_rendezs_mu_E"
_DROP_REFERENCE = "_ZNSt10unique_ptrIN10tensorflow10RendezvousEN3tsl4core15RefCountDeleterEED2Ev"
_SESSION_VTABLE = "_ZTVN10tensorflow32RefCountedIntraProcessRendezvousE"
_DELETE = "_ZdlPv"
_POINTER = ctypes.sizeof(c_void_p)


class _Vector(ctypes.Structure):
    """A `std::vector`. With every field null, it is empty."""

    _fields_ = (("start", c_void_p), ("end", c_void_p), ("end_of_storage", c_void_p))


class _AbortedList:
    """TensorFlow's list, and the C++ functions that empty it. None of them releases the interpreter lock."""

    def __init__(self, path: Path) -> None:
        library = ctypes.PyDLL(str(path), mode=ctypes.RTLD_LOCAL)
        self._vector, self._mutex = c_void_p.in_dll(library, _LIST), c_void_p.in_dll(library, _MUTEX)
        self._lock, self._unlock = (library[name] for name in _mutex_functions(library, path))
        self._copy, self._fill = library["memcpy"], library["memset"]
        self._drop_reference, self._delete = library[_DROP_REFERENCE], library[_DELETE]
        # An object points past the two words with which its class's table of virtual functions begins.
        self._session_type = ctypes.addressof(c_void_p.in_dll(library, _SESSION_VTABLE)) + 2 * _POINTER

    def release(self) -> None:
        taken, size = _Vector(), c_size_t(ctypes.sizeof(_Vector))
        steps = [
            functools.partial(self._lock, self._mutex),
            functools.partial(self._copy, ctypes.byref(taken), self._vector, size),
            functools.partial(self._fill, self._vector, 0, size),
            functools.partial(self._unlock, self._mutex),
        ]
        # No Python code runs between the steps, so no other thread and no signal handler can find the mutex held.
        list(map(functools.partial.__call__, steps))
        for slot in range(taken.start or 0, taken.end or 0, _POINTER):
            rendezvous = c_void_p.from_address(slot).value
            # A cluster's rendezvous is of another class. It must stay, to give its error to late workers.
            if rendezvous and c_void_p.from_address(rendezvous).value == self._session_type:
                self._drop_reference(c_void_p(slot))
        self._delete(c_void_p(taken.start))


def release() -> None:
    """Drops the list's references. A call in flight has its own, so any thread may do this at any time."""
    if aborted := _aborted_list():
        aborted.release()


@functools.cache
def _aborted_list() -> _AbortedList | None:
    """`None` for a build of TensorFlow that does not export all the names."""
    path = c_api.find_library()
    try:
        return _AbortedList(path) if path else None
    except (AttributeError, ValueError, OSError):
        return None


def _mutex_functions(library: ctypes.CDLL, path: Path) -> tuple[str, str]:
    """The names of `lock` and `unlock`. Newer releases use Abseil's mutex, whose names hold Abseil's version."""
    if hasattr(library, "_ZN3tsl5mutex4lockEv"):
        return "_ZN3tsl5mutex4lockEv", "_ZN3tsl5mutex6unlockEv"
    options = (path.parent / "include/absl/base/options.h").read_text(encoding="utf-8")
    (version,) = re.findall(r"(?m)^#define ABSL_OPTION_INLINE_NAMESPACE_NAME (\w+)", options)
    mutex = f"_ZN4absl{len(version)}{version}5Mutex"
    if hasattr(library, f"{mutex}4lockEv"):
        return f"{mutex}4lockEv", f"{mutex}6unlockEv"
    return f"{mutex}4LockEv", f"{mutex}6UnlockEv"
