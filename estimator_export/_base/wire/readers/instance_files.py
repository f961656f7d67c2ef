"""gcloud's three forms of instance file: JSON lines, text lines and one request."""

import contextlib
import dataclasses
import io
import itertools
import sys
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple, TypeVar

from estimator_export._base.files import uris
from estimator_export._base.wire import arrays, file_kinds, jsontext
from estimator_export._base.wire.signature import show_names
from estimator_export.errors import Instance, RequestError

T = TypeVar("T")

BATCH_SIZE = 100
"""The most that gcloud sent to a deployed model at once."""

_BYTE_ORDER_MARK = "\ufeff"


class Record(NamedTuple):
    """An instance and where it came from."""

    location: str
    instance: Any


@dataclasses.dataclass(frozen=True)
class InstanceFile:
    """The instances of one file. The line forms are read as they are asked for."""

    records: Iterable[Record]
    signature_name: str | None = None
    columns: object = None
    """The `inputs` of a request in TF Serving's columnar form, which has no records."""

    def first_batch(self) -> list[object]:
        """The first instances, to try a model on."""
        return [record.instance for record in itertools.islice(self.records, BATCH_SIZE)]


def read(
    *,
    json_instances: str | None = None,
    text_instances: str | None = None,
    json_request: str | None = None,
    allow_columns: bool = False,
) -> InstanceFile:
    """Opens the one file that is given. `-` is stdin."""
    if json_request is not None:
        return _read_request(json_request, allow_columns)
    if json_instances is not None:
        return InstanceFile(_at_least_one(_json_lines(json_instances), json_instances))
    assert text_instances is not None
    return InstanceFile(_at_least_one(_text_lines(text_instances), text_instances))


def batches(records: Iterable[T], size: int) -> Iterator[list[T]]:
    """A stream in lists of `size`, the last one shorter."""
    records = iter(records)
    while batch := list(itertools.islice(records, size)):
        yield batch


def read_lines(path: str) -> list[str]:
    """All the lines of a text file."""
    return [checked_text(line, location) for location, line in _located_lines(path)]


def read_json(path: str) -> Any:
    """A whole file as one JSON value."""
    text = "\n".join(read_lines(path))
    if not text.strip():
        raise RequestError(f"{name_of(path)} is empty.")
    try:
        return jsontext.loads(text)
    except jsontext.JsonError as error:
        hint = " For one instance a line, use --json-instances." if error.has_more_values else ""
        raise RequestError(f"{name_of(path)}, line {error.line}: {_not_json(error)}{hint}") from error


def lines(stream: IO[bytes]) -> Iterator[tuple[int, str]]:
    """Numbered lines, without line endings or byte order marks. Pass each through `checked_text` before use."""
    text = io.TextIOWrapper(stream, encoding="utf-8", errors="surrogateescape", newline="\n")
    try:
        first = text.readline()
        if not first:
            return
        # A carriage return alone ends a line only in a file with no line feed. Elsewhere it is part of an instance.
        head = [first] if first.endswith("\n") else first.removesuffix("\r").split("\r")
        for number, line in enumerate(itertools.chain(head, text), 1):
            yield number, line.removeprefix(_BYTE_ORDER_MARK).rstrip("\r\n")
    finally:
        if not stream.closed:
            text.detach()


def checked_text(line: str, location: str) -> str:
    """A line from `lines`, if it was UTF-8 text."""
    with contextlib.suppress(UnicodeEncodeError):
        if "\0" not in line and (line.isascii() or line.encode()):
            return line
    if image := file_kinds.image_format(line.encode(errors="surrogateescape")):
        raise RequestError(
            f"{location}: this is a {image} image, not a file of instances. "
            "Give it to `estimator-export local predict --images`."
        )
    raise RequestError(
        f"{location}: this is not UTF-8 text. Save the file as UTF-8, not as UTF-16 or a Windows code page."
    )


def json_line(line: str, location: str) -> object:
    """The instance on one line of a JSON lines file."""
    try:
        return jsontext.loads(checked_text(line, location))
    except jsontext.JsonError as error:
        hint = (
            "Each line must hold one whole instance; --json-request takes JSON that spans lines, --text-instances CSV."
        )
        raise RequestError(f"{location}: {_not_json(error)} {hint}") from error


def _not_json(error: jsontext.JsonError) -> str:
    return f"not valid JSON at column {error.column} ({error.reason})."


def name_of(path: str) -> str:
    """A file's name for a message."""
    return "stdin" if path == "-" else path


def _open(path: str) -> contextlib.AbstractContextManager[IO[bytes]]:
    if path == "-":
        return contextlib.nullcontext(sys.stdin.buffer)
    with uris.temporary_copies():  # An open file outlasts its name.
        return open(uris.local_file(path), "rb")  # noqa: PTH123


def _located_lines(path: str) -> Iterator[tuple[str, str]]:
    with _open(path) as stream:
        for number, line in lines(stream):
            yield f"{name_of(path)}, line {number}", line


def _json_lines(path: str) -> Iterator[Record]:
    return (Record(location, json_line(line, location)) for location, line in _located_lines(path) if line.strip())


def _text_lines(path: str) -> Iterator[Record]:
    blank = None
    for location, line in _located_lines(path):
        if not line:
            blank = blank or location
        elif blank:  # Skipping it would shift every later result by a line.
            raise RequestError(f"{blank}: the line is blank. Each line is one instance, so remove it.")
        else:
            yield Record(location, checked_text(line, location))


def _at_least_one(records: Iterator[Record], path: str) -> Iterator[Record]:
    first = next(records, None)
    if first is None:
        raise RequestError(f"{name_of(path)} holds no instances.")
    yield first
    yield from records


def _read_request(path: str, allow_columns: bool) -> InstanceFile:
    name, body = name_of(path), read_json(path)
    signature_name = body.get("signature_name") if isinstance(body, dict) else None
    if not isinstance(signature_name, str | None):
        raise RequestError(f'{name}: "signature_name" must be a string, got {arrays.describe(signature_name)}.')
    if allow_columns and isinstance(body, dict) and "instances" not in body and body.get("inputs") is not None:
        return InstanceFile([], signature_name, body["inputs"])
    if isinstance(body, list):
        raise RequestError(f'{name}: expected an object, got a list. Wrap it: {{"instances": [...]}}.')
    if not isinstance(body, dict) or "instances" not in body:
        got = f"the keys {show_names(body)}" if isinstance(body, dict) else arrays.describe(body)
        raise RequestError(
            f'{name}: expected {{"instances": [...]}}, got {got}. '
            'One instance a line goes to --json-instances; the columnar form, "inputs", goes only to a server.'
        )
    instances = body["instances"]
    if not isinstance(instances, list):
        raise RequestError(f'{name}: "instances" must be a list, got {arrays.describe(instances)}.')
    if not instances:
        raise RequestError(f"{name} holds no instances.")
    records = [Record(f"{name}, {Instance(index)}", instance) for index, instance in enumerate(instances)]
    return InstanceFile(records, signature_name)
