"""The memory that all the requests in flight may take together: their bodies, tensors and replies, in both APIs."""

import threading
from collections.abc import Iterable

import numpy as np

from estimator_export._base.runtime.engines.base import Code
from estimator_export._tools.serve.failures import Refusal

SMALL_BYTES = 64 * 1024
STRING_OVERHEAD = 64
"""What a `bytes` object and the reference to it take, beside its contents."""
_FOR_NEW_BODIES = 5 / 8
"""New requests fill only this much, so that those already admitted have room for their tensors and replies."""
_FOR_SMALL_REQUESTS = 1 / 8
"""Small requests may always take this much, so that a few large ones shut nobody out."""
_BESIDE_AN_OUTSIZED_REQUEST = 1 / 8
"""One request may outgrow the whole budget while the others hold no more than this. It could never run otherwise."""


class Budget:
    """Counts bytes, for any thread. Each request has a `Claim` on it."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.held = 0
        self._held_by_small = 0
        self._lock = threading.Lock()

    def change(self, claim: "Claim", new: int, *, is_arriving: bool = False) -> None:
        """Changes what one request holds, or refuses to."""
        with self._lock:
            old = claim.size
            if new > old and claim.is_closed:
                raise Refusal(Code.CANCELLED, "The request has ended.")
            if new > old and not self._has_room(old, new, is_arriving):
                raise Refusal(Code.UNAVAILABLE, "The server holds too many large requests. Try again shortly.")
            claim.size = new
            self.held += new - old
            if old <= SMALL_BYTES:
                self._held_by_small -= old
            if new <= SMALL_BYTES:
                self._held_by_small += new

    def _has_room(self, old: int, new: int, is_arriving: bool) -> bool:
        others = self.held - old
        if is_arriving:
            in_reserve = new <= SMALL_BYTES and self._held_by_small + new <= _FOR_SMALL_REQUESTS * self.limit
            return in_reserve or others + new <= _FOR_NEW_BODIES * self.limit
        return new <= SMALL_BYTES or others + new <= self.limit or others <= _BESIDE_AN_OUTSIZED_REQUEST * self.limit


class Claim:
    """What one request holds."""

    def __init__(self, budget: Budget) -> None:
        self.size = 0
        self._budget = budget
        self.is_closed = False

    def admit(self, size: int) -> None:
        """Adds a part of a new request."""
        self._budget.change(self, self.size + size, is_arriving=True)

    def add(self, size: int) -> None:
        """Adds what has been made from the request."""
        self._budget.change(self, self.size + size)

    def replace(self, size: int) -> None:
        """Holds `size` in place of everything, which the caller has let go of."""
        self._budget.change(self, size)

    def close(self) -> None:
        """Gives everything back. A thread that still works for the request is stopped at its next claim."""
        self.is_closed = True
        self._budget.change(self, 0)


def size_of(arrays: Iterable[np.ndarray]) -> int:
    """The memory that some tensors take."""
    size = 0
    for array in arrays:
        size += sum(map(len, array.flat)) + STRING_OVERHEAD * array.size if array.dtype.hasobject else array.nbytes
    return size
