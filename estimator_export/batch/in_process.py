"""Runs a job in this process, streaming, with checkpoints from which it can be resumed."""

import collections
import contextlib
import itertools
import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO

from estimator_export.batch import storage
from estimator_export.batch.job import KINDS, Job, JobPlan, Lines, Tally
from estimator_export.batch.output import OutputFolder, State
from estimator_export.batch.records import Meter, RawRecord
from estimator_export.batch.scorer import Scorer

SHARD_RECORDS = 100_000
"""A shard ends with the batch that brings it to this many records."""
CHECKPOINT_SECONDS = 2.0

Progress = Callable[[Tally, int], object]
"""Is told the tally so far, and how many bytes of input have been read."""


def run(
    plan: JobPlan,
    output: OutputFolder,
    *,
    resume: bool = False,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Tally:
    """Runs a job to its end, and gives the tally of all of it, whatever part was done before."""
    scorer = Scorer(plan.job.model)
    with output.claim({**plan.identity, "runner": None}, resume=resume, overwrite=overwrite) as state:
        if state.stage == "predicting":
            meter = Meter()
            remaining = itertools.islice(plan.job.reader.read(plan.sources, meter), state.tally.records, None)
            with contextlib.closing(_Shards(output, state)) as shards:
                for lines in _in_order(plan.job, scorer, remaining):
                    shards.add(lines)
                    plan.job.check_hope(state.tally)
                    if progress:
                        progress(state.tally, int(meter))
                shards.checkpoint()
        output.publish(state)
        return state.tally


def _in_order(job: Job, scorer: Scorer, records: Iterable[RawRecord]) -> Iterator[Lines]:
    """Works on two batches at once, so that the model runs one while Python parses or formats the other."""
    threads = 1 if scorer.stateful else 2
    pending: collections.deque[Future[Lines]] = collections.deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for batch in job.batches(records):
            pending.append(pool.submit(job.process, scorer, batch))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


class _Shards:
    """Appends to the last shard. Whatever was written after the stored checkpoint is dropped when it is opened."""

    def __init__(self, output: OutputFolder, state: State) -> None:
        self._output, self._state = output, state
        self._streams: dict[str, IO[bytes]] = {}
        self._due = 0.0
        if state.shards:
            self._open()

    def add(self, lines: Lines) -> None:
        state = self._state
        if not state.shards or state.records_in_shard >= SHARD_RECORDS:
            self.checkpoint()
            self.close()
            state.shards.append(f"{len(state.shards):05}")
            state.sizes, state.records_in_shard, self._due = dict.fromkeys(KINDS, 0), 0, 0.0
            self._open()
        for kind, text in lines.text.items():
            state.sizes[kind] += self._streams[kind].write(text)
        state.tally += lines.tally
        state.records_in_shard += lines.tally.records
        if time.monotonic() >= self._due:
            self.checkpoint()

    def checkpoint(self) -> None:
        for stream in self._streams.values():
            storage.sync(stream)
        self._output.save(self._state)
        self._due = time.monotonic() + CHECKPOINT_SECONDS

    def close(self) -> None:
        while self._streams:
            self._streams.popitem()[1].close()

    def _open(self) -> None:
        for kind, size in self._state.sizes.items():
            path = Path(self._output.draft(self._state.shards[-1], kind))
            path.parent.mkdir(exist_ok=True)
            path.touch()
            if path.stat().st_size < size:
                self.close()
                raise self._output.lost(str(path))
            os.truncate(path, size)
            self._streams[kind] = path.open("ab")
