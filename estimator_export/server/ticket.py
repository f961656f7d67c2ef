"""One request's time and memory, from its first byte to the last of its reply."""

import asyncio
import concurrent.futures
import math
import time
from collections.abc import Callable
from typing import TypeVar

from estimator_export.runtime.engines.base import Code
from estimator_export.server.budget import Budget, Claim
from estimator_export.server.failures import Refusal

T = TypeVar("T")

LARGE_BODY = 200_000
LARGE_OUTPUT = 40_000
"""In bytes. Beyond these, converting is long work."""
# They share the interpreter lock, so more would be no faster. Each has working memory that the budget does not see.
_CONVERTERS = concurrent.futures.ThreadPoolExecutor(2, "convert")


class Ticket:
    """What every step of a request is given, so that any of them ends when the request does."""

    def __init__(self, budget: Budget) -> None:
        self.memory = Claim(budget)
        self.deadline = math.inf
        """When the answer is due, on `time.monotonic`."""
        self.ended: Refusal | None = None
        self._awaited: asyncio.Future | None = None
        self._timer: asyncio.TimerHandle | None = None

    def __enter__(self) -> "Ticket":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_clock()
        self.memory.close()

    def start_clock(self, seconds: float) -> None:
        """Ends the request if it has no answer in this time."""
        if seconds < math.inf:
            self.deadline = min(self.deadline, time.monotonic() + seconds)
            self._timer = asyncio.get_running_loop().call_later(seconds, self._time_out, seconds)

    def stop_clock(self) -> None:
        """For when the answer is there."""
        if self._timer:
            self._timer.cancel()

    def hang_up(self) -> None:
        """Ends the request, since its client has left."""
        self._end(Refusal(Code.CANCELLED, "The client hung up."))

    async def wait(self, future: "asyncio.Future[T]") -> T:
        """A future's result. If the request ends first, the future is cancelled and the reason raised."""
        self._awaited = future
        if self.ended:
            future.cancel()
        try:
            return await future
        except asyncio.CancelledError:
            if self.ended:
                raise self.ended from None
            raise
        finally:
            self._awaited = None

    async def convert(self, is_long: bool, work: Callable[[], T]) -> T:
        """Does long work on another thread, so that other clients are still heard. Short work is quicker in place."""
        if not is_long:
            return work()
        return await self.wait(asyncio.get_running_loop().run_in_executor(_CONVERTERS, work))

    def _time_out(self, seconds: float) -> None:
        self._end(Refusal(Code.UNAVAILABLE, f"The model gave no answer within {seconds:g} s."))

    def _end(self, reason: Refusal) -> None:
        self.ended = self.ended or reason
        if self._awaited:
            self._awaited.cancel()
