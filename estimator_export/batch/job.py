"""A batch job, and the step that both ways of running one share: from a batch of records to lines of output."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence

from estimator_export._base.files import storage
from estimator_export._base.models.batching import whole_calls
from estimator_export._base.wire import binary, jsontext
from estimator_export._base.wire.readers import instance_files
from estimator_export.batch import input_files, records
from estimator_export.batch.input_files import InputFile
from estimator_export.batch.records import RawRecord, RecordReader
from estimator_export.batch.scorer import BATCH_SIZE, PinnedModel, Scorer, pin
from estimator_export.errors import ConfigError, ModelError, RequestError

KINDS = ("index", "errors", "results")
"""The files of a shard, in the order in which they get their final names."""

MOST_FAILURES_IN_A_ROW = 1000
"""When this many records have failed and none has succeeded, the fault is the job's."""


@dataclasses.dataclass(frozen=True)
class Tally:
    """What has become of some records."""

    results: int = 0
    failed: int = 0
    cut_short: int = 0
    """Files of which an unknown number of records could not be read."""
    first_failure: str = ""

    @property
    def records(self) -> int:
        return self.results + self.failed

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            self.results + other.results,
            self.failed + other.failed,
            self.cut_short + other.cut_short,
            self.first_failure or other.first_failure,
        )


@dataclasses.dataclass(frozen=True)
class Lines:
    """What a batch adds to each of a shard's files."""

    text: dict[str, bytes]
    tally: Tally


@dataclasses.dataclass(frozen=True)
class Job:
    """All that a worker needs to know."""

    model: PinnedModel
    reader: RecordReader
    batch_size: int
    output_format: str
    max_error_rate: float

    def batches(self, stream: Iterable[RawRecord]) -> Iterator[list[RawRecord]]:
        """A stream in the job's batches."""
        return instance_files.batches(stream, self.batch_size)

    def process(self, scorer: Scorer, batch: Sequence[RawRecord]) -> Lines:
        """Gives every record either a result and an index line, or an error line."""
        instances, shown, unreadable = [], [], {}
        for number, record in enumerate(batch):
            try:
                instance, original = self.reader.instance(record)
            except RequestError as error:
                unreadable[number] = str(error)
            else:
                instances.append(instance)
                shown.append(original)
        try:
            answers = zip(scorer.score(instances), shown, strict=True)
        except ModelError as error:
            raise ModelError(f"{error} The job stopped at {records.describe(batch)}.") from error
        lines: dict[str, list[object]] = {kind: [] for kind in KINDS}
        first_failure = ""
        for number, record in enumerate(batch):
            answer, original = (unreadable[number], None) if number in unreadable else next(answers)
            origin = {"source": record.source, "position": record.position}
            if isinstance(answer, str):
                if (record.format, record.position) == ("lines", 1) and number not in unreadable:
                    answer += " If this line is a header, give --skip-header."
                lines["errors"].append({**origin, "reason": answer})
                first_failure = first_failure or f"{record}: {answer}"
                continue
            if self.output_format == "vertex":
                original = binary.wrap(original) if isinstance(original, bytes) else original
                answer = {"instance": original, "prediction": answer}
            lines["results"].append(answer)
            lines["index"].append(origin)
        cut_short = sum(batch[number].format == records.CUT_SHORT for number in unreadable)
        return Lines(
            {kind: b"\n".join([*map(jsontext.dumps, values), b""]) for kind, values in lines.items()},
            Tally(len(lines["results"]), len(lines["errors"]), cut_short, first_failure),
        )

    def check_error_rate(self, tally: Tally) -> None:
        """Stops a job whose inputs are plainly not for this model, unless any number of failures is allowed."""
        if tally.failed >= MOST_FAILURES_IN_A_ROW and not tally.results and self.max_error_rate < 1:
            raise RequestError(
                f"The first {tally.failed:,} records all failed, so the job stopped. Check --data-format and "
                f"--signature-name, or go on regardless with --max-error-rate 1.\n{tally.first_failure}"
            )

    def failure(self, tally: Tally) -> str | None:
        """Why a finished job counts as failed, if it does."""
        if tally.cut_short and self.max_error_rate < 1:
            return f"{tally.cut_short:,} input file(s) could not be read to the end, so records are missing."
        rate = tally.failed / tally.records
        if not rate <= self.max_error_rate:  # A limit of NaN allows nothing.
            return (
                f"{tally.failed:,} of {tally.records:,} records failed ({100 * rate:.3g}%), and --max-error-rate "
                f"allows {100 * self.max_error_rate:g}%. The others' results are written. To accept a share of "
                "failures, give a higher --max-error-rate."
            )
        return None


@dataclasses.dataclass(frozen=True)
class JobPlan:
    """A job and its files."""

    job: Job
    sources: list[InputFile]
    identity: dict[str, object]
    """All that decides the output. It is stored, and a job is resumed only if none of it has changed."""


def plan(
    model_dir: str,
    input_paths: Iterable[str],
    *,
    data_format: str | None = None,
    signature_name: str | None = None,
    batch_size: int = BATCH_SIZE,
    output_format: str = "ai-platform",
    skip_header: bool = False,
    max_error_rate: float = 0,
    imports: Iterable[str] = (),
    enable_batching: bool = False,
    is_output: Callable[[str], bool] = lambda _: False,
) -> JobPlan:
    """Finds the files and the model, and refuses what cannot work, before anything is written."""
    model = pin(model_dir, signature_name, imports, enable_batching=enable_batching)
    holds_instances = functools.partial(records.holds_instances, model.signature)
    found = input_files.find(input_paths, data_format, is_output, holds_instances)
    reader = RecordReader(model.signature, {source.format for source in found}, skip_header=skip_header)
    found = [reader.with_known_format(source) for source in found]
    reader.check_heads(found)
    if next(reader.read(found), None) is None:
        raise ConfigError(f"{found[0].path} holds no records{', nor does any other input' if found[1:] else ''}.")
    inputs = hashlib.sha256()
    for source in found:
        inputs.update(jsontext.dumps([source.path, source.size, source.modified]))
    batch_size = whole_calls(model.signature, batch_size)
    identity = {
        "input_files": inputs.hexdigest(),
        "model_version": storage.name_of(model.path),
        "model_files": model.digest,
        "signature_name": model.signature.key,
        "data_format": sorted({f"{one.format}-gzip" if one.gzip else one.format for one in found}),
        "batch_size": batch_size,
        "output_format": output_format,
        "skip_header": skip_header,
    }
    return JobPlan(Job(model, reader, batch_size, output_format, max_error_rate), found, identity)
