"""The records of the input files, and the instances that they stand for.

Reading only finds the records, so that a resumed job passes over them quickly and a Beam job ships no image files.
"""

import contextlib
import gzip
import io
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any, NamedTuple

from estimator_export._base.files import storage
from estimator_export._base.files.paths import is_uri
from estimator_export._base.wire import binary, jsontext, mismatch
from estimator_export._base.wire.readers import csv_files, image_files, instance_files, tfrecord
from estimator_export._base.wire.signature import Content, Signature
from estimator_export.batch.input_files import InputFile
from estimator_export.errors import ConfigError, RequestError

BAD = "bad"
"""In place of a format: the record cannot be used."""
CUT_SHORT = "cut short"
"""In place of a format: neither the record nor any after it in its file can be read."""

_GZIP_ERRORS = (EOFError, gzip.BadGzipFile, zlib.error)
_LONGEST_FIRST_LINE = 2**24  # A file of annotations may be one line of a gigabyte.


class RawRecord(NamedTuple):
    """One record, not yet parsed."""

    source: str
    position: int
    """The line's or the record's number in its file, from 1."""
    format: str
    data: Any
    """The line, the bytes, the `InputFile` of an image, or the reason why it is bad."""

    def __str__(self) -> str:
        return self.source if self.format == "image" else f"{self.source}, position {self.position}"


class RecordReader:
    """How one job reads its files for one signature.

    Raises:
        ConfigError: no record of some format could fit the signature.
    """

    def __init__(self, signature: Signature, formats: set[str], *, skip_header: bool) -> None:
        self._start = os.getcwd()  # noqa: PTH109  A worker may be in another folder.
        self._skip_header = skip_header
        self._input = _string_input(signature)
        self._takes_features = bool(signature.record_inputs)
        self._content = signature.inputs[self._input].content if self._input else Content()
        self._layout = image_files.layout(signature) if "image" in formats else None
        if self._layout and self._layout.is_clip:
            raise ConfigError(
                f"An instance of signature {signature.key!r} is a clip of several files. Write one for each folder, "
                "and give the job that file: estimator-export request MODEL FOLDER... > clips.jsonl"
            )
        if not self._input and formats & {"lines", "tf-record"}:
            inputs = ", ".join(f"{name!r} ({info})" for name, info in signature.inputs.items())
            raise ConfigError(
                f"A {'TFRecord record' if 'tf-record' in formats else 'line of text or CSV'} is one string, but "
                f"signature {signature.key!r} takes {inputs}. Give the instances as JSON lines, or choose a signature "
                "with one string input (--signature-name)."
            )

    def with_known_format(self, source: InputFile) -> InputFile:
        """Decides what a `text` file is. gcloud has that name for JSON lines too."""
        if source.format != "text":
            return source
        if not self._input:
            return source._replace(format="json")
        source = source._replace(format="lines")
        first = next((record.data for record in self.read([source]) if record.format == "lines"), "")
        with contextlib.suppress(RequestError):
            value = jsontext.loads(first)
            if self._takes_features and isinstance(value, dict):  # No line of text is a serialized record.
                return source._replace(format="json")
            if isinstance(value, str) or binary.is_wrapper(value) or (isinstance(value, dict) and self._input in value):
                raise ConfigError(
                    f"{source.path} could be plain text or JSON lines, which give different predictions. "
                    "Give --data-format json to parse each line, or --data-format lines to pass it as it is."
                )
        return source

    def check_heads(self, sources: Iterable[InputFile]) -> None:
        """Refuses CSV files whose first lines show that the model would misread them."""
        if self._skip_header or self._content.kind == "csv":
            heads = (
                (source.path, _first_lines(self._locate(source.path), source.gzip, csv_files.HEAD))
                for source in sources
                if source.format == "lines"
            )
            csv_files.check_heads(heads, self._content, skip_header=self._skip_header)

    def check_unchanged(self, source: InputFile) -> None:
        """Stops the job if a file is not the one that it began with."""
        if storage.has_changed(source.entry._replace(path=self._locate(source.path))):
            raise ConfigError(
                f"{source.path} has changed since the job began, so the results would mix old and new records. "
                "When nothing writes to the input any more, start again with --overwrite."
            )

    def read(self, sources: Iterable[InputFile], meter: "Meter | None" = None) -> Iterator[RawRecord]:
        """The records of some files, in order."""
        meter = meter or Meter()
        for source in sources:
            if source.format == "image":
                yield RawRecord(source.path, 1, "image", source)
            else:
                if damage := self._gzip_damage(source):
                    yield RawRecord(source.path, 1, CUT_SHORT, damage)
                else:
                    with self._open(source.path) as stored:
                        meter.source, meter.stream = source, stored
                        yield from self._records(source, gzip.GzipFile(fileobj=stored) if source.gzip else stored)
                self.check_unchanged(source)
            meter.source, meter.stream = None, None
            meter.passed += source.size

    def instance(self, record: RawRecord) -> tuple[object, object]:
        """What the model gets for a record, and how Vertex AI's results would show that.

        Raises:
            RequestError: the record is bad.
        """
        if record.format == "json":
            instance = _parse(record.data)
            return instance, instance
        if record.format == "lines":
            return {self._input: _text(record.data)}, record.data
        if record.format == "tf-record":
            return {self._input: record.data}, record.data
        if record.format == "image":
            assert self._layout
            return self._layout.instance(self._image(record.data), record.source), record.source
        raise RequestError(record.data)

    def _locate(self, path: str) -> str:
        return path if is_uri(path) else os.path.join(self._start, path)  # noqa: PTH118

    def _open(self, path: str) -> IO[bytes]:
        return storage.open_file(self._locate(path))

    def _gzip_damage(self, source: InputFile) -> str | None:
        """Why no record of a gzip file can be used. Its checksum comes last, so it is read once for that alone."""
        if source.gzip and not source.size:
            return "The file has 0 bytes, which no gzip file has. Copy it again."
        if source.gzip and source.format != "tf-record":  # There, each record has a checksum of its own.
            try:
                with self._open(source.path) as stored, gzip.GzipFile(fileobj=stored) as stream:
                    while stream.read(2**20):
                        pass
            except EOFError:  # A file that is only cut short is right as far as it goes.
                pass
            except (gzip.BadGzipFile, zlib.error):
                return "None of the file's records is used: it fails its checksum, is damaged or is not gzip."
        return None

    def _image(self, source: InputFile) -> bytes:
        try:
            with self._open(source.path) as stream:
                data = stream.read()
        except (FileNotFoundError, PermissionError) as error:  # Any other fault is the disk's or the network's.
            raise RequestError(f"The file cannot be read: {error.strerror}.") from error
        self.check_unchanged(source)
        return data

    def _records(self, source: InputFile, stream: Any) -> Iterator[RawRecord]:
        records = _tf_records(source, stream) if source.format == "tf-record" else self._lines(source, stream)
        record = RawRecord(source.path, 0, BAD, None)
        try:
            for record in records:
                yield record
        except _GZIP_ERRORS:
            reason = "Nothing from here on can be read: the file is damaged, cut short or not gzip."
            yield RawRecord(source.path, record.position + 1, CUT_SHORT, reason)

    def _lines(self, source: InputFile, stream: IO[bytes]) -> Iterator[RawRecord]:
        is_json = source.format == "json"
        header = self._skip_header and not is_json
        body = csv_files.Body(self._content, None if header else source.path)
        last = 0
        for number, line in instance_files.lines(stream):
            if not line or (is_json and line.isspace()):
                continue
            if header:
                header = False
            else:
                # An empty string may have been meant, so a gap in text is reported. Blank lines at the end are not.
                blanks = () if is_json else range(last + 1, number)
                for blank in blanks:
                    yield RawRecord(source.path, blank, BAD, "The line is blank. Each line is one instance.")
                if not is_json and (reason := body.why_not_data(line)):
                    yield RawRecord(source.path, number, BAD, reason)
                else:
                    yield RawRecord(source.path, number, source.format, line)
            last = number


class Meter:
    """Which file is being read, and how many of the inputs' stored bytes have been."""

    def __init__(self) -> None:
        self.passed = 0
        self.source: InputFile | None = None
        self.stream: IO[bytes] | None = None

    def __int__(self) -> int:
        return self.passed + (self.stream.tell() if self.stream and self.stream.seekable() else 0)


def describe(batch: Sequence[RawRecord]) -> str:
    """Where a batch came from."""
    return str(batch[0]) if len(batch) == 1 else f"the batch from {batch[0]} to {batch[-1]}"


def holds_instances(signature: Signature, source: InputFile) -> bool:
    """Whether a file of lines could be meant for a signature, as opposed to labels or notes."""
    name = _string_input(signature)
    if source.format != "json" and name:
        return signature.inputs[name].content.kind not in ("image", "example")
    try:
        instance = _parse("".join(_first_lines(source.path, source.gzip, 1)))
    except RequestError:  # Labels in one JSON value may span lines. JSON lines that do not parse show nothing.
        return storage.name_of(source.path).lower().removesuffix(".gz").endswith((".jsonl", ".ndjson"))
    if isinstance(instance, dict) and "instances" in instance:
        return True
    features = {feature for info in signature.record_inputs.values() for feature in info.content.fields}
    if isinstance(instance, dict) and features and features >= instance.keys():
        return True
    values = mismatch.named(signature, instance).values()
    return any(map(binary.is_wrapper, values)) or not mismatch.explain(signature, instance)


def _first_lines(path: str, is_gzip: bool, count: int) -> list[str]:
    """The first lines that are not empty. Damage is left for the job to report."""
    found: list[str] = []
    with storage.open_file(path) as stored, contextlib.suppress(*_GZIP_ERRORS):
        stream: Any = gzip.GzipFile(fileobj=stored) if is_gzip else stored
        while len(found) < count and (start := stream.readline(_LONGEST_FIRST_LINE)):
            found += [line for _, line in instance_files.lines(io.BytesIO(start)) if line]
    return found[:count]


def _string_input(signature: Signature) -> str | None:
    """The input that takes a whole record, if the signature needs no other."""
    needed = list(signature.needed)
    if len(needed) != 1:
        return None
    info = signature.inputs[needed[0]]
    return needed[0] if info.dtype == "string" and mismatch.fits(info, ()) else None


def _tf_records(source: InputFile, stream: IO[bytes]) -> Iterator[RawRecord]:
    for position, data in enumerate(tfrecord.read(stream), 1):
        if isinstance(data, bytes):
            yield RawRecord(source.path, position, "tf-record", data)
        elif isinstance(data, tfrecord.ChecksumError):
            yield RawRecord(source.path, position, BAD, "The record fails its checksum.")
        else:
            hint = " For gzip, give --data-format tf-record-gzip." if position == 1 and not source.gzip else ""
            yield RawRecord(source.path, position, CUT_SHORT, f"Nothing from here on can be read: {data}.{hint}")


def _text(line: str) -> str:
    return instance_files.checked_text(line, "The line cannot be read")


def _parse(line: str) -> object:
    try:
        return jsontext.loads(_text(line))
    except jsontext.JsonError as error:
        raise RequestError(
            f"The line is not valid JSON at column {error.column} ({error.reason}). Each line must hold one whole "
            "instance; for text or CSV, give --data-format lines."
        ) from error
