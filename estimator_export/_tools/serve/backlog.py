"""Which requests may wait for a model, and which of them runs next. It has no threads and no clock of its own.

Requests run in the order they came. Left at that, an overloaded server would always start the one that is about to
expire, and answer nobody. So the time that recent calls took is used to refuse, at once, what could not be in time.
A client's own timeout is not known over REST: it is learnt when one leaves from the front of the queue.
"""

import collections
import dataclasses
import math
from collections.abc import Iterator
from typing import Generic, TypeVar

_REMEMBERED_CALLS = 16
_MARGIN = 1.25
"""How much longer than expected a wait or a call may turn out."""
_STUCK_SECONDS = 2
_FULL = 1 - 1e-9
"""The shares that fill a call, less their rounding errors."""


@dataclasses.dataclass(eq=False, kw_only=True, slots=True)
class Entry:
    """A request in the backlog."""

    arrived: float
    deadline: float
    share: float = 1
    """The part of one call that it fills."""
    started: float | None = None


E = TypeVar("E", bound=Entry)


class Backlog(Generic[E]):
    """The waiting requests of one model, and the calls that its threads are in."""

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._waiting: collections.OrderedDict[E, None] = collections.OrderedDict()
        self._waiting_calls = 0.0
        self._first_deadline = math.inf
        """No waiting request is due earlier."""
        self._running: dict[E, float] = {}
        """The first request of each call, and the call's deadline."""
        self._durations: collections.deque[float] = collections.deque(maxlen=_REMEMBERED_CALLS)
        self.usual_seconds = self._slow = self._last_finish = 0.0
        self._patience, self._impatient_until = math.inf, -math.inf

    def __len__(self) -> int:
        return len(self._waiting)

    def __iter__(self) -> Iterator[E]:
        return iter(self._waiting)

    def has_time_for(self, deadline: float, now: float) -> bool:
        """Whether a new request is likely to be answered by its deadline. One that need not wait is always tried."""
        free = self._threads - len(self._running)
        if len(self._waiting) < free:
            return True
        busy_for = 0 if free else min(self.usual_seconds - (now - (entry.started or 0)) for entry in self._running)
        wait = max(busy_for, 0) + self.usual_seconds * self._waiting_calls / self._threads
        return now + _MARGIN * wait + self.usual_seconds < deadline

    def time_to_gather(self, full_load: int, now: float, wait: float) -> float:
        """How long the waiting requests may go on gathering: while they fill no call, and `full_load` calls run.

        A call that has taken twice the usual time is not waited for. With fewer calls, they gather only for `wait`.
        """
        if self._waiting_calls >= _FULL:
            return 0
        if len(self._running) < full_load:
            since = max(next(iter(self._waiting)).arrived, self._last_finish)
            return max(0, min(since + wait, self._first_deadline - 2 * self._slow) - now) if wait else 0
        return max(0, min((entry.started or 0) + 2 * self.usual_seconds - now for entry in self._running))

    def add(self, entry: E) -> None:
        self._first_deadline = min(self._first_deadline, entry.deadline) if self._waiting else entry.deadline
        self._waiting[entry] = None
        self._waiting_calls += entry.share

    def remove(self, entry: E) -> None:
        """Takes a request out, if it still waits."""
        if entry in self._waiting:
            del self._waiting[entry]
            self._waiting_calls = self._waiting_calls - entry.share if self._waiting else 0

    def abandon(self, entry: E, now: float) -> None:
        """Takes out a request whose client has left. If its turn had come, so would the next one's: too late."""
        had_its_turn = entry.started is not None or entry is next(iter(self._waiting), None)
        waited, stayed = (entry.started or now) - entry.arrived, now - entry.arrived
        if had_its_turn and waited > stayed / 4:
            self._patience = (stayed - self._slow) / 2
            self._impatient_until = now + max(1, 4 * self._slow)
        self.remove(entry)

    def drop_late(self, now: float) -> list[E]:
        """Takes out the oldest requests that have too little time left to run, as long as another one waits."""
        late = []
        while len(self._waiting) > 1:
            entry = next(iter(self._waiting))
            waited = now - entry.arrived
            if waited < self.usual_seconds / 4 or now + _MARGIN * self._slow + waited / 20 < entry.deadline:
                break
            self.remove(entry)
            late.append(entry)
        return late

    def next(self, now: float) -> E:
        """The request to run: the oldest or, while clients are giving up, the oldest whose client is likely to stay."""
        if now >= self._impatient_until:
            return next(iter(self._waiting))
        fresh = (entry for entry in self._waiting if now - entry.arrived < self._patience)
        return next(fresh, None) or next(reversed(self._waiting))

    def begin(self, entries: list[E], now: float) -> None:
        """Notes that one thread runs these requests."""
        for entry in entries:
            self.remove(entry)
            entry.started = now
        self._running[entries[0]] = max(entry.deadline for entry in entries)

    def finish(self, first: E, now: float) -> None:
        """Notes that the call which began with this request has returned."""
        self._last_finish = now
        deadline, started = self._running.pop(first), first.started or 0
        if now >= deadline and started - first.arrived < (now - started) / 10:
            return  # It had all its time and still did not end, which says nothing of other requests.
        self._durations.append(now - started)
        if ordinary := sorted(self._durations)[:-1]:  # One freak must not shut the door.
            self.usual_seconds, self._slow = sum(ordinary) / len(ordinary), ordinary[-1]

    def is_stuck(self, now: float) -> bool:
        """Whether every thread is in a call that has outlived its deadline, in an op that cannot be cancelled."""
        return sum(now > deadline + _STUCK_SECONDS for deadline in self._running.values()) == self._threads
