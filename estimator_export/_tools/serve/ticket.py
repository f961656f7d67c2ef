"""One request's time and memory, from its first byte to the last of its reply."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from estimator_export._base.runtime.engines.base import Code
from estimator_export._tools.serve.budget import Budget, Claim
from estimator_export._tools.serve.failures import Refusal

T = TypeVar("T")

Runner = Callable[["Ticket", Callable[[], Any]], Awaitable[Any]]
"""Does a request's work on another thread."""

_LARGE_BODY = 200_000
_LARGE_OUTPUT = 40_000
"""In bytes. Converting less is quicker in place. More goes to another thread, so that other clients are still heard."""


class Ticket:
    """What every step of a request is given, so that any of them ends when the request does."""

    def __init__(self, budget: Budget, reader: Runner, writer: Runner) -> None:
        self.memory = Claim(budget)
        self.loop = asyncio.get_running_loop()
        self._reader, self._writer = reader, writer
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
            self._timer = self.loop.call_later(seconds, self._time_out, seconds)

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

    async def read(self, work: Callable[[], T], *, may_grow: bool = False) -> T:
        """Converts the body, which is what the request now holds."""
        return await self._reader(self, work) if may_grow or self.memory.size > _LARGE_BODY else work()

    async def write(self, work: Callable[[], T]) -> T:
        """Converts the outputs, which are what the request now holds."""
        return await self._writer(self, work) if self.memory.size > _LARGE_OUTPUT else work()

    def _time_out(self, seconds: float) -> None:
        self._end(Refusal(Code.UNAVAILABLE, f"The model gave no answer within {seconds:g} s."))

    def _end(self, reason: Refusal) -> None:
        self.ended = self.ended or reason
        if self._awaited:
            self._awaited.cancel()
