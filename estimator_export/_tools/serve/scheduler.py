"""Runs a model's requests on a few threads, merging those that wait together.

An idle model takes a request at once, with whatever else is already waiting and fits it. So batches form only when the
model is the bottleneck. Under such a load, `Pacing` says how large they get.
"""

import asyncio
import dataclasses
import math
import threading
import time
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import loky

from estimator_export._base.runtime import deadline
from estimator_export._base.runtime.engines.base import Code
from estimator_export._base.runtime.faults import RunError
from estimator_export._base.runtime.isolation import isolate
from estimator_export._tools.serve.backlog import Backlog, Entry
from estimator_export._tools.serve.failures import Refusal
from estimator_export._tools.serve.pacing import Pacing
from estimator_export._tools.serve.settings import Batching
from estimator_export._tools.serve.ticket import Ticket

CORES: int = loky.cpu_count()
"""Those that this process may use, within its affinity and its container's quota."""
_FULL_LOAD = max(1, CORES // 2)
"""So many calls keep the cores busy. One more would only split a batch, and pay a call's fixed cost twice."""
THREADS = max(2, _FULL_LOAD)
_LONGEST_MERGED_SECONDS = 0.25
_CALLS_IN_A_TIMEOUT = 10
_SHORT_CALL_SECONDS = 0.05
_TOO_BUSY = "The queue is full: another request could not be answered in time. Try again shortly."
_TOO_LATE = "The model gave no answer: the request waited until too little time was left. Try again shortly."
_TIMER_ERROR_SECONDS = 0.01
_SHORTEST_TIMER_SECONDS = 0.001


class Part(NamedTuple):
    """The rows of one request that may share a call with others."""

    kind: Hashable
    """Equal for the parts that can share one."""
    rows: int
    content: Any
    run_together: Callable[[Sequence["Part"]], Sequence[object]]
    """Gives each part's result, from one call of the model."""


@dataclasses.dataclass(eq=False, kw_only=True, slots=True)
class _Job(Entry):
    alone: Callable[[], Any]
    part: Part | None
    answer: asyncio.Future


class Scheduler:
    """The queue and the threads of one model, whichever of its versions a request is for, or of other long work."""

    def __init__(self, most_waiting: int, batching: Batching, observe_batch: Callable[[int], None]) -> None:
        self._most_waiting, self._most_rows = most_waiting, batching.rows
        self._observe_batch = observe_batch
        self._threads = threads = batching.threads or THREADS
        self._full_load = batching.threads or _FULL_LOAD
        self.has_short_calls = False
        """Whether converting a request takes a time that counts beside the model's own."""
        self._row_seconds = 0.0
        """What each row of the last call took that could have been merged."""
        self._running_rows = 0
        self._pacing = Pacing(threads, self._most_rows)
        self._backlog: Backlog[_Job] = Backlog(threads)
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._looks_again_at = math.inf
        for _ in range(threads):
            threading.Thread(target=self._work, daemon=True).start()

    def __len__(self) -> int:
        return len(self._backlog)

    @property
    def is_stuck(self) -> bool:
        """Whether no thread is left that could take a request."""
        with self._lock:
            return self._backlog.is_stuck(time.monotonic())

    def check_room(self, due: float) -> None:
        """Refuses a request that could not wait, or not be answered by `due`. It costs next to nothing."""
        with self._lock:
            self._check_room(due, time.monotonic())

    def _check_room(self, due: float, now: float) -> None:
        if len(self._backlog) >= self._most_waiting:
            raise Refusal(Code.UNAVAILABLE, f"The queue is full, at {self._most_waiting} requests. Try again shortly.")
        if not self._backlog.has_time_for(due, now):
            raise Refusal(Code.UNAVAILABLE, _TOO_BUSY)

    async def run(self, ticket: Ticket, alone: Callable[[], object], part: Part | None = None) -> Any:
        """The result of `alone()`, or the same outputs cut from a batch that `part` joined."""
        now, due = time.monotonic(), ticket.deadline
        if part and part.rows >= self._most_rows:
            part = None
        share = min(part.rows / self._rows_for(due - now), 1) if part else 1
        job = _Job(arrived=now, deadline=due, share=share, alone=alone, part=part, answer=ticket.loop.create_future())
        with self._lock:
            self._check_room(due, now)
            self._backlog.add(job)
            self._wake_when_needed(now)
        try:
            return await ticket.wait(job.answer)
        finally:
            if job.answer.cancelled():
                self._withdraw(job)

    def _wake_when_needed(self, now: float) -> None:
        """Wakes a free thread, but not while a batch gathers: to wake one costs as much as a small request."""
        if not (pause := self._pause(now)):
            self._changed.notify()
        elif now + pause < self._looks_again_at - _SHORTEST_TIMER_SECONDS:
            self._looks_again_at = now + pause
            asyncio.get_running_loop().call_later(max(pause, _SHORTEST_TIMER_SECONDS), self._look_again)

    def _look_again(self) -> None:
        with self._lock:
            self._looks_again_at = math.inf
            if self._backlog:
                self._wake_when_needed(time.monotonic())

    def _rows_for(self, time_left: float) -> int:
        """The most rows in a merged call. A slow model gains little from merging, and a long call misses deadlines."""
        seconds = min(_LONGEST_MERGED_SECONDS, time_left / _CALLS_IN_A_TIMEOUT)
        if self._row_seconds * self._pacing.rows <= seconds or not self._row_seconds:
            return self._pacing.rows
        return max(1, int(seconds / self._row_seconds))

    def _withdraw(self, job: _Job) -> None:
        with self._lock:
            if _is_due(job):
                self._backlog.remove(job)
            else:
                self._backlog.abandon(job, time.monotonic())

    def _work(self) -> None:
        while True:
            self._answer(self._take())  # No name holds the jobs, or an idle thread would keep an old version loaded.

    def _take(self) -> list[_Job]:
        with self._lock:
            while (pause := self._pause(time.monotonic()) if self._backlog else None) != 0:
                self._changed.wait(pause)
            now = time.monotonic()
            _send([(job, Refusal(Code.UNAVAILABLE, _TOO_LATE)) for job in self._backlog.drop_late(now)])
            jobs = [self._backlog.next(now)]
            if first := jobs[0].part:
                room = self._rows_for(jobs[0].deadline - now) - first.rows
                for job in self._backlog:
                    if job is not jobs[0] and job.part and job.part.kind == first.kind and job.part.rows <= room:
                        jobs.append(job)
                        if not (room := room - job.part.rows):
                            break
            self._backlog.begin(jobs, now)
            self._running_rows += _rows(jobs)
            if self._backlog:
                self._changed.notify()
            return jobs

    def _pause(self, now: float) -> float:
        """How long a free thread leaves a batch that is still forming."""
        return self._backlog.time_to_gather(self._full_load, now, self._pacing.wait(now))

    def _answer(self, jobs: list[_Job]) -> None:
        """A merged batch's error goes to nobody. Only a request that fails alone gets one, about its own rows."""
        finished = 0
        for answered, outcome in isolate(jobs, _run_in_time, Exception):
            self._observe_batch(len(answered))
            if (finished := finished + len(answered)) == len(jobs):
                with self._lock:  # Before the answer leaves, so that its client's next request finds a free thread.
                    self._finish(jobs)
            if isinstance(outcome, RunError) and outcome.code == Code.DEADLINE_EXCEEDED and _is_due(answered[0]):
                continue  # The request's own clock tells its client.
            _send(list(zip(answered, [outcome] if isinstance(outcome, Exception) else outcome, strict=False)))

    def _finish(self, jobs: list[_Job]) -> None:
        now = time.monotonic()
        self._backlog.finish(jobs[0], now)
        self.has_short_calls = 0 < self._backlog.usual_seconds < _SHORT_CALL_SECONDS
        if count := _rows(jobs):
            started = jobs[0].started or now
            self._row_seconds = (now - started) / count
            self._pacing.finish(count, self._running_rows + _rows(self._backlog), started, now)
            self._running_rows -= count


def _rows(jobs: Iterable[_Job]) -> int:
    return sum(job.part.rows for job in jobs if job.part)


def _is_due(job: _Job) -> bool:
    return time.monotonic() > job.deadline - _TIMER_ERROR_SECONDS


def _run_in_time(jobs: Sequence[_Job]) -> Sequence[object]:
    """Runs jobs until the last of them is due. It gives no results if nobody waits for them any more."""
    if not (deadlines := [job.deadline for job in jobs if not job.answer.done() and job.deadline > time.monotonic()]):
        return []
    with deadline.until(max(deadlines)):
        return _run(jobs)


def _run(jobs: Sequence[_Job]) -> Sequence[object]:
    """Each job's result, from one call of the model."""
    if len(jobs) == 1:
        return [jobs[0].alone()]
    parts = [job.part for job in jobs if job.part]
    return parts[0].run_together(parts)


def _send(results: list[tuple[_Job, Any]]) -> None:
    if results and not (loop := results[0][0].answer.get_loop()).is_closed():
        loop.call_soon_threadsafe(_settle, results)


def _settle(results: list[tuple[_Job, Any]]) -> None:
    for job, result in results:
        if job.answer.done():
            continue
        if isinstance(result, Exception):
            job.answer.set_exception(result)
        else:
            job.answer.set_result(result)
