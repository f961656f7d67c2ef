"""Runs a job in this process, streaming, with checkpoints from which it can be resumed."""

import collections
import contextlib
import itertools
import json
import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO

from estimator_export._base.files import storage, writing
from estimator_export.batch.job import KINDS, Job, JobPlan, Lines, Tally
from estimator_export.batch.output import OutputFolder, State
from estimator_export.batch.records import Meter, RawRecord
from estimator_export.batch.scorer import Scorer
from estimator_export.errors import ConfigError, Error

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
        try:
            if state.stage == "predicting":
                _predict(plan, scorer, output, state, progress)
                output.check(state)
            output.publish(state)
        except OSError as error:
            reason = ": ".join(str(part) for part in (error.filename, error.strerror or error) if part)
            raise Error(
                f"The job that writes to {output.folder} stopped: {reason}. When that is put right, finish it with "
                "--resume, and without --overwrite."
            ) from error
        return state.tally


def _predict(plan: JobPlan, scorer: Scorer, output: OutputFolder, state: State, progress: Progress | None) -> None:
    meter = Meter()
    records = plan.job.reader.read(plan.sources, meter)

    def check_input() -> None:
        """The reader checks a file at its end. Without this, a checkpoint could keep rows of a changed one."""
        if meter.source:
            plan.job.reader.check_unchanged(meter.source)

    with contextlib.closing(_Shards(output, state, check_input)) as shards:
        last_done = collections.deque(itertools.islice(records, state.tally.records), maxlen=1)
        if last_done and not shards.ends_with(last_done[0]):
            raise ConfigError(
                f"The job in {output.folder} cannot be resumed, because its input no longer gives the same records. "
                "Start again with --overwrite in place of --resume."
            )
        for lines in _in_order(plan.job, scorer, records):
            shards.add(lines)
            plan.job.check_error_rate(state.tally)
            if progress:
                progress(state.tally, int(meter))
        shards.checkpoint()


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

    def __init__(self, output: OutputFolder, state: State, check_input: Callable[[], None]) -> None:
        self._output, self._state = output, state
        self._check_input = check_input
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

    def ends_with(self, record: RawRecord) -> bool:
        """Whether a record is the last that has a result, or the last that failed."""
        for kind in ("index", "errors"):
            with storage.open_file(self._output.draft(self._state.shards[-1], kind)) as stream:
                for origin in map(json.loads, collections.deque(stream, maxlen=1)):
                    if (origin["source"], origin["position"]) == (record.source, record.position):
                        return True
        return False

    def checkpoint(self) -> None:
        self._check_input()
        for stream in self._streams.values():
            writing.sync(stream)
        self._output.save(self._state)
        self._due = time.monotonic() + CHECKPOINT_SECONDS

    def close(self) -> None:
        with contextlib.ExitStack() as stack:  # On a full disk, each may fail.
            while self._streams:
                stack.push(self._streams.popitem()[1])

    def _open(self) -> None:
        for kind, size in self._state.sizes.items():
            path = Path(self._output.draft(self._state.shards[-1], kind))
            path.parent.mkdir(exist_ok=True)
            path.touch()
            os.truncate(path, size)
            self._streams[kind] = path.open("ab")
