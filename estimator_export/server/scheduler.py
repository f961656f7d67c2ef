"""Runs a model's requests on a few threads, merging those that wait together.

Nothing is ever held back to fill a batch. A free thread takes a request at once, with whatever else is already
waiting and fits it, so batches form only when the model is the bottleneck.
"""

import asyncio
import bisect
import collections
import dataclasses
import itertools
import os
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from estimator_export.errors import Instance, located
from estimator_export.runtime.engines.base import Code
from estimator_export.runtime.isolation import isolate
from estimator_export.runtime.model import Model
from estimator_export.server.failures import Refusal
from estimator_export.server.settings import Limits
from estimator_export.wire import mismatch, rows
from estimator_export.wire.instances import Feeds, take
from estimator_export.wire.signature import Signature

MAX_MERGED_ROWS = 64
THREADS = max(2, (os.cpu_count() or 1) // 2)


@dataclasses.dataclass(frozen=True)
class Mergeable:
    """The rows of one request that may share a batch with others."""

    model: Model
    signature: Signature
    feeds: Feeds
    count: int
    kind: Hashable
    """Equal for the requests that can be stacked."""

    @classmethod
    def of(cls, model: Model, signature: Signature, feeds: Feeds) -> "Mergeable | None":
        """`None` unless each input plainly has one row per instance: any other shape could mix callers' values."""
        counts = {len(array) if array.ndim else 0 for array in feeds.values()}
        if len(counts) != 1 or not 0 < (count := counts.pop()) < MAX_MERGED_ROWS:
            return None
        if not all(mismatch.fits(signature.inputs[name], array.shape[1:]) for name, array in feeds.items()):
            return None
        shapes = frozenset((name, array.shape[1:]) for name, array in feeds.items())
        return cls(model, signature, feeds, count, (model, signature.key, tuple(signature.outputs), shapes))


@dataclasses.dataclass(eq=False)
class _Job:
    alone: Callable[[], Any]
    part: Mergeable | None
    answer: asyncio.Future


class Scheduler:
    """The queue and the threads of one model, whichever of its versions a request is for."""

    def __init__(self, limits: Limits, observe_batch: Callable[[int], None]) -> None:
        self._limits = limits
        self._observe_batch = observe_batch
        self._waiting: collections.deque[_Job] = collections.deque()
        self._changed = threading.Condition()
        for _ in range(THREADS):
            threading.Thread(target=self._work, daemon=True).start()

    def __len__(self) -> int:
        return len(self._waiting)

    async def run(self, alone: Callable[[], Any], part: Mergeable | None = None) -> Any:
        """The result of `alone()`, or the same outputs cut from a batch that `part` joined."""
        if len(self._waiting) >= self._limits.queue:
            raise Refusal(Code.UNAVAILABLE, f"The queue is full, at {self._limits.queue} requests. Try again shortly.")
        loop = asyncio.get_running_loop()
        job = _Job(alone, part, loop.create_future())
        with self._changed:
            self._waiting.append(job)
            self._changed.notify()
        timer = loop.call_later(self._limits.seconds, self._expire, job)
        try:
            return await job.answer
        finally:
            timer.cancel()

    def _expire(self, job: _Job) -> None:
        with self._changed:
            if job in self._waiting:
                self._waiting.remove(job)
        _settle([(job, Refusal(Code.UNAVAILABLE, f"The model gave no answer within {self._limits.seconds:g} s."))])

    def _work(self) -> None:
        while True:
            self._answer(self._take())  # No name holds the jobs, or an idle thread would keep an old version loaded.

    def _take(self) -> list[_Job]:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting)
            jobs = [self._waiting.popleft()]
            if first := jobs[0].part:
                room = MAX_MERGED_ROWS - first.count
                for job in list(self._waiting):
                    if job.part and job.part.kind == first.kind and job.part.count <= room:
                        self._waiting.remove(job)
                        jobs.append(job)
                        if not (room := room - job.part.count):
                            break
            return jobs

    def _answer(self, jobs: list[_Job]) -> None:
        """A merged batch's error goes to nobody. Only a request that fails alone gets one, about its own rows."""
        if not (jobs := [job for job in jobs if not job.answer.done()]):
            return
        for answered, outcome in isolate(jobs, _run, Exception):
            results = [outcome] if isinstance(outcome, Exception) else outcome
            self._observe_batch(len(answered))
            loop = answered[0].answer.get_loop()
            if not loop.is_closed():
                loop.call_soon_threadsafe(_settle, list(zip(answered, results, strict=True)))


def _run(jobs: Sequence[_Job]) -> list[Any]:
    """Each job's result, from one call of the model."""
    if len(jobs) == 1:
        return [jobs[0].alone()]
    parts = [job.part for job in jobs if job.part]
    model, signature = parts[0].model, parts[0].signature
    feeds = {name: np.concatenate([part.feeds[name] for part in parts]) for name in parts[0].feeds}
    bounds = [0, *itertools.accumulate(part.count for part in parts)]
    with located(lambda row: Instance(bisect.bisect(bounds, row) - 1)):  # The job that holds the row.
        outputs = model.run(signature, feeds)
    rows.check(signature, outputs, bounds[-1])
    return [take(outputs, start, stop) for start, stop in itertools.pairwise(bounds)]


def _settle(results: list[tuple[_Job, Any]]) -> None:
    for job, result in results:
        if job.answer.done():
            continue
        if isinstance(result, Exception):
            job.answer.set_exception(result)
        else:
            job.answer.set_result(result)
