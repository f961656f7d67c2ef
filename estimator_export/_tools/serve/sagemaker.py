"""SageMaker's requests as TF Serving's: their attributes, and bodies of JSON, JSON lines or CSV."""

import csv
import dataclasses
import io
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from estimator_export._base.runtime.engines.base import Code
from estimator_export._base.wire import jsontext, long_json
from estimator_export._base.wire.long_json import LongList
from estimator_export._base.wire.readers import csv_files, instance_files
from estimator_export._base.wire.readers.instance_files import Record
from estimator_export._base.wire.signature import DEFAULT_SIGNATURE, Signature, TensorInfo, show_names
from estimator_export._tools.serve.failures import Refusal
from estimator_export._tools.serve.servable import Servable
from estimator_export._tools.serve.ticket import Ticket
from estimator_export.errors import ConfigError, RequestError

JSON, JSON_LINES, CSV = "application/json", "application/jsonlines", "text/csv"
MOST_CELLS = 1_000_000
"""In one line of CSV."""

_CONTENT_TYPES = {
    JSON: JSON,
    JSON_LINES: JSON_LINES,
    "application/jsons": JSON_LINES,
    CSV: CSV,
    "": JSON,
    "application/x-www-form-urlencoded": JSON,  # What curl and urllib send when they are given no type.
}
_ATTRIBUTE = re.compile(r"\b(tfs-(?:model-name|model-version|method))=([^,]*)")
_METHODS = ("predict", "classify", "regress")
_REQUEST_KEYS = frozenset({"instances", "inputs", "examples"})
_INTEGER = re.compile(r"[-+]?[0-9]{1,20}")
_FLOAT = re.compile(r"[-+]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?|inf|infinity|nan)", re.IGNORECASE)
_BOOLEANS = {"true": True, "false": False}
_CLAIMED_AT_ONCE = 64 * 1024


@dataclasses.dataclass(frozen=True)
class Invocation:
    """What the headers of a request ask for."""

    model: str | None
    version: int | None
    method: str
    content_type: str
    reply_type: str


def read_headers(headers: Mapping[str, str]) -> Invocation:
    """Reads the content type, the accepted types and the custom attributes."""
    content_type = _media_type(headers.get("content-type", ""))
    if content_type not in _CONTENT_TYPES:
        raise Refusal(
            Code.INVALID_ARGUMENT,
            f"Unsupported Media Type: {show_names([content_type])}. Send {JSON}, {JSON_LINES} or {CSV}.",
            415,
        )
    pairs = _ATTRIBUTE.findall(headers.get("x-amzn-sagemaker-custom-attributes", ""))
    attributes = {name: value.strip() for name, value in pairs}
    version, method = attributes.get("tfs-model-version"), attributes.get("tfs-method") or "predict"
    if version and not re.fullmatch(r"[0-9]{1,19}", version):
        raise RequestError(f"tfs-model-version must be a number, got {show_names([version])}.")
    if method not in _METHODS:
        raise RequestError(f"tfs-method must be one of {show_names(_METHODS)}, got {show_names([method])}.")
    target = headers.get("x-amzn-sagemaker-target-model", "").removesuffix(".tar.gz")
    accepted = map(_media_type, headers.get("accept", "").split(","))
    return Invocation(
        attributes.get("tfs-model-name") or target or None,
        int(version) if version else None,
        method,
        _CONTENT_TYPES[content_type],
        next((one for one in accepted if one in (JSON, JSON_LINES)), JSON),  # A reply is always on one line.
    )


def as_model_error(refusal: Refusal) -> tuple[int, dict[str, object]]:
    """What SageMaker makes of a container's error, for a client that calls this server in SageMaker's place."""
    original = jsontext.dumps({"error": str(refusal)}).decode()
    return 424, {
        "__type": "ModelError",
        "Message": f"The model answered {refusal.http}: {refusal}",
        "OriginalStatusCode": refusal.http,
        "OriginalMessage": original,
    }


def parse(content_type: str, servable: Servable, ticket: Ticket, body: io.BytesIO) -> dict[str, Any]:
    """TF Serving's request for a body in one of SageMaker's forms."""
    with body:
        body.seek(0)
        if content_type == CSV:
            return {"instances": _listed(_csv_instances(body, servable.signature(None)), ticket)}
        if content_type == JSON:
            try:
                return _from_json(long_json.loads(body.getvalue()))
            except jsontext.JsonError as error:
                if not error.has_more_values:  # Otherwise it is JSON lines, which SageMaker takes under this type too.
                    raise
        instances = _listed(_json_lines(body), ticket)
    signature = servable.model.signatures.get(DEFAULT_SIGNATURE)
    first = next(iter(instances))
    keys = _REQUEST_KEYS.difference(signature.inputs if signature else ())
    if len(instances) == 1 and isinstance(first, dict) and keys.intersection(first):
        return first
    if len(instances) == 1 and signature and _is_whole_batch(first, signature):
        return {"instances": first}
    return {"instances": instances}


def _media_type(header: str) -> str:
    return header.partition(";")[0].strip().lower()


def _from_json(value: Any) -> dict[str, Any]:
    if isinstance(value, dict) and _REQUEST_KEYS.intersection(value):
        return value
    is_list_of_lists = isinstance(value, list | LongList) and isinstance(next(iter(value), None), list | LongList)
    return {"instances": value if is_list_of_lists else [value]}


def _is_whole_batch(value: Any, signature: Signature) -> bool:
    """Whether a list of lists has as many axes as the only input, and so one too many for an instance."""
    axes = 0
    while isinstance(value, list | LongList):
        value, axes = next(iter(value), None), axes + 1
    return axes > 1 and [len(info.shape or ()) for info in signature.inputs.values()] == [axes]


def _listed(instances: Iterable[bytes], ticket: Ticket) -> list[Any] | LongList:
    """The list of some JSON texts. It goes through text, in which a long list takes little memory."""
    text, claimed = bytearray(), 0
    for instance in instances:
        text += b"," if text else b"["
        text += instance
        if len(text) - claimed > _CLAIMED_AT_ONCE:
            ticket.memory.add(len(text) - claimed)  # Which also stops the work for a request that has ended.
            claimed = len(text)
    if not text:
        raise RequestError("The body holds no instances.")
    text += b"]"
    return long_json.loads(bytes(text))


def _lines(body: io.BytesIO) -> Iterator[Record]:
    for number, line in instance_files.lines(body):
        if line.strip():
            location = f"Line {number}"
            yield Record(location, instance_files.checked_text(line, location))


def _json_lines(body: io.BytesIO) -> Iterator[bytes]:
    for location, line in _lines(body):
        text = line.encode()
        try:
            long_json.loads(text)
        except jsontext.JsonError as error:
            reason = f"{location} is not one JSON value: {error.reason} at column {error.column}."
            raise RequestError(reason) from error
        yield text


def _csv_instances(body: io.BytesIO, signature: Signature) -> Iterator[bytes]:
    if len(signature.inputs) != 1:
        raise RequestError(
            f"CSV has no names, so it fits a signature with one input, but {signature.key!r} has "
            f"{show_names(signature.inputs)}. Send JSON."
        )
    (info,) = signature.inputs.values()
    lines = map(_within_limit, _lines(body))
    try:
        for line in csv_files.checked(lines, "The body", info.content) if info.content.kind == "csv" else lines:
            yield jsontext.dumps(_csv_instance(line, info))
    except ConfigError as error:
        raise RequestError(str(error)) from error


def _within_limit(line: Record) -> Record:
    if line.instance.count(",") >= MOST_CELLS:
        raise RequestError(f"{line.location} has more than the limit of {MOST_CELLS:,} cells. Send JSON.")
    return line


def _csv_instance(line: Record, info: TensorInfo) -> object:
    """A list of a line's cells, or its only cell. A model that parses CSV itself gets the line."""
    parses_lines = info.content.kind == "csv"
    try:
        cells = next(csv.reader([line.instance], strict=True))
    except csv.Error as error:
        if parses_lines:
            return line.instance
        raise RequestError(f"{line.location} is not a line of CSV: {error}.") from error
    if parses_lines:
        is_quoted_whole = len(cells) == 1 and len(info.content.fields) > 1
        return cells[0] if is_quoted_whole else line.instance
    values: list[Any] = cells
    if info.dtype != "string":
        values = [_number(cell.strip(), line.location, column) for column, cell in enumerate(cells, 1)]
    return values if len(values) > 1 else values[0]


def _number(cell: str, location: str, column: int) -> int | float | bool:
    if _INTEGER.fullmatch(cell):
        return int(cell)
    if _FLOAT.fullmatch(cell):
        return float(cell)
    if cell.lower() in _BOOLEANS:
        return _BOOLEANS[cell.lower()]
    if not cell:
        fault = "is empty. Give every value, with no comma at the end of a line"
    elif ";" in cell or "\t" in cell:
        fault = "holds a semicolon or a tab. Put commas between the cells, and points in the numbers"
    else:
        fault = "is not a plain number, such as -1234.5. Send no header, title or units"
    raise RequestError(f"{location}, cell {column} {fault}.")
