"""Runs a job on Apache Beam. It writes the same files as a run in this process, with the rows in the same order."""

import dataclasses
import re
import uuid
from collections.abc import Iterable, Iterator, Sequence

import apache_beam as beam
from apache_beam.ml.inference.base import RunInference

from estimator_export._base.files import storage
from estimator_export.batch import runners
from estimator_export.batch.input_files import InputFile
from estimator_export.batch.job import KINDS, MOST_FAILURES_IN_A_ROW, Job, JobPlan, Lines, Tally
from estimator_export.batch.output import OutputFolder, State
from estimator_export.batch.records import RawRecord
from estimator_export.batch.scorer import Scorer
from estimator_export.batch.transform import Handler
from estimator_export.errors import Error

SHARD_RECORDS = 10_000
"""A worker sorts a shard in memory, so these are smaller than those of a run in this process."""
_PART_BYTES = 64 * 2**20
_OUR_ERROR = re.compile(r"estimator_export\.[\w.]+Error: (.*?)(?: \[while running .*)?$", re.MULTILINE)


# Elements are dataclasses so that Beam pickles them. Its coder for `str` refuses a line that is not UTF-8.
@dataclasses.dataclass(frozen=True)
class _Part:
    """Files that one worker reads in turn."""

    number: int
    sources: list[InputFile]


@dataclasses.dataclass(frozen=True)
class _Batch:
    shard: tuple[int, int]
    number: int
    records: list[RawRecord]

    def __len__(self) -> int:
        return len(self.records)


@dataclasses.dataclass(frozen=True)
class _Shard:
    position: tuple[int, int]
    name: str
    tally: Tally


def run(
    plan: JobPlan,
    output: OutputFolder,
    runner: str,
    flags: Sequence[str],
    *,
    resume: bool = False,
    overwrite: bool = False,
) -> Tally:
    """Runs a job and waits for its end. Beam keeps no checkpoints, so a resumed job predicts every record again."""
    with (
        runners.pipeline(runner, flags) as pipeline,
        output.claim({**plan.identity, "runner": "beam"}, resume=resume, overwrite=overwrite) as state,
    ):
        if state.stage != "predicting":
            output.publish(state)
            return state.tally
        _try_first_records(plan)
        _ = (
            pipeline
            | "Files" >> beam.Create(list(_parts(plan.sources)))
            | "Read" >> beam.FlatMap(_read, plan.job)
            | "Spread" >> beam.Reshuffle()
            | "Predict" >> RunInference(_BatchHandler(plan.job))
            | "Gather" >> beam.GroupByKey()
            | "Write" >> beam.Map(_write, output)
            | "Count" >> beam.combiners.ToList()
            | "Publish" >> beam.Map(_publish, output, state.identity)
        )
        try:
            ending = pipeline.run().wait_until_finish()
        except Exception as error:  # Each runner has its own, with a worker's traceback as the text.
            ours = _OUR_ERROR.findall(str(error))
            reason = ours[-1] if ours else (str(error).strip() or repr(error)).splitlines()[-1]
            raise Error(f"The Beam job failed: {reason}") from error
        finished = output.load()
        if not finished or finished.stage != "done":
            raise Error(
                f"The Beam job ended in the state {ending}, and {output.folder} holds no finished results. "
                "The workers must see the same files as this machine."
            )
        return finished.tally


def _try_first_records(plan: JobPlan) -> None:
    """Predicts here until one record succeeds, so that a job that cannot work starts no workers."""
    scorer, tally = Scorer(plan.job.model), Tally()
    for batch in plan.job.batches(plan.job.reader.read(plan.sources)):
        tally += plan.job.process(scorer, batch).tally
        plan.job.check_error_rate(tally)
        if tally.results or tally.failed >= MOST_FAILURES_IN_A_ROW:
            return


def _parts(sources: Iterable[InputFile]) -> Iterator[_Part]:
    part, size = _Part(0, []), 0
    for source in sources:
        if size >= _PART_BYTES or len(part.sources) >= SHARD_RECORDS:
            yield part
            part, size = _Part(part.number + 1, []), 0
        part.sources.append(source)
        size += 0 if source.format == "image" else source.size
    yield part


def _read(part: _Part, job: Job) -> Iterator[_Batch]:
    for number, records in enumerate(job.batches(job.reader.read(part.sources))):
        yield _Batch((part.number, number * job.batch_size // SHARD_RECORDS), number, records)


class _BatchHandler(Handler):
    def __init__(self, job: Job) -> None:
        super().__init__(job.model)
        self._job = job

    def should_skip_batching(self) -> bool:
        return True

    def run_inference(self, batch: _Batch, model: Scorer, inference_args: object = None) -> list[object]:
        return [(batch.shard, (batch.number, self._job.process(model, batch.records)))]


def _write(group: tuple[tuple[int, int], Iterable[tuple[int, Lines]]], output: OutputFolder) -> _Shard:
    position, batches = group
    ordered = [lines for _, lines in sorted(batches, key=lambda batch: batch[0])]
    name = uuid.uuid4().hex  # A runner may try a shard twice, even at the same time. It passes on one of them.
    for kind in KINDS:
        storage.write(output.draft(name, kind), b"".join(lines.text[kind] for lines in ordered))
    return _Shard(position, name, sum((lines.tally for lines in ordered), Tally()))


def _publish(shards: list[_Shard], output: OutputFolder, identity: dict[str, object]) -> None:
    state = output.load()
    if not state or state.identity != identity:
        raise Error(f"{output.folder} is not the folder in which this job began, or another job has taken it.")
    if state.stage == "predicting":  # Otherwise the runner is trying this step again.
        shards = sorted(shards, key=lambda shard: shard.position)
        tally = sum((shard.tally for shard in shards), Tally())
        state = State(identity, tally=tally, shards=[shard.name for shard in shards])
    output.publish(state)
