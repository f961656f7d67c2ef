"""From JSON instances to arrays, and from arrays to JSON replies."""

import base64
import contextlib
import csv
import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np


class Field(NamedTuple):
    """An input or a feature, with the shape of one instance's value. Without a default it is required."""

    dtype: str
    shape: tuple[int | None, ...] | None
    default: Any = None


def each(function: Callable[[Any], Any], values: Any, dtype: Any = object) -> np.ndarray:
    """A function's result for each element of an array."""
    values = np.asarray(values, object)
    return np.array([function(value) for value in values.flat], dtype).reshape(values.shape)


def to_bytes(value: object) -> bytes:
    if isinstance(value, dict) and value.keys() == {"b64"}:
        return from_base64(value["b64"].encode())
    if not isinstance(value, str | bytes):
        raise ValueError(f"expected a string, got {type(value).__name__}")
    return value.encode() if isinstance(value, str) else value


def from_base64(text: bytes) -> bytes:
    """Standard or URL-safe base64, with or without padding, line breaks or the start of a data URI."""
    text = re.sub(rb"^data:[^,]*;base64,|[\r\n]|=+\s*$", b"", text)
    return base64.b64decode(text + b"=" * (-len(text) % 4), b"-_", validate=True)


def strings(values: Any) -> np.ndarray:
    return each(to_bytes, values)


def to_array(value: Any, dtype: str) -> np.ndarray:
    """A JSON value as an array. What the type cannot hold is refused."""
    if dtype == "string":
        return strings(value)
    given = np.asarray(value)
    if given.size and given.dtype.kind not in ("b" if dtype == "bool" else "iuf"):
        raise ValueError(f"expected {dtype} values")
    array = given.astype(dtype)
    is_kept = np.isinf(array) == np.isinf(given) if "float" in dtype else array == given
    if not np.all(is_kept):
        raise ValueError(f"got a number that is not a valid {dtype}")
    return array


def is_named(instance: object) -> bool:
    return isinstance(instance, dict) and instance.keys() != {"b64"}


def check_names(given: dict[str, Any], fields: dict[str, Field]) -> None:
    if unknown := [name for name in given if name not in fields]:
        raise ValueError(f"the model has no {unknown[0]!r}, but takes {list(fields)}")
    if missing := [name for name, field in fields.items() if field.default is None and name not in given]:
        raise ValueError(f"{missing[0]!r} is missing")


def read_instance(instance: Any, inputs: dict[str, Field]) -> dict[str, Any]:
    """Each input of an instance, as a batch of one. One whose dtype is "any" stays as it is."""
    if not is_named(instance):
        required = [name for name, field in inputs.items() if field.default is None] or list(inputs)
        instance = {required[0]: instance}
    check_names(instance, inputs)
    request = {}
    for name, (dtype, shape, default) in inputs.items():
        value = instance.get(name, default)
        try:
            request[name] = value if dtype == "any" else with_shape(to_array(value, dtype), shape)[np.newaxis]
        except ValueError as error:
            raise ValueError(f"input {name!r}: {error}") from None
    return request


def with_shape(array: np.ndarray, shape: tuple[int | None, ...] | None) -> np.ndarray:
    if shape is None:
        return array
    array = np.atleast_1d(array) if shape else array
    if array.ndim != len(shape) or any(size not in (None, got) for size, got in zip(shape, array.shape, strict=True)):
        raise ValueError(f"expected the shape {shape}, got {array.shape}")
    return array


def nest_features(instance: Any, record: str, inputs: dict[str, Field], features: dict[str, Field]) -> Any:
    """Moves the features that an instance names under the input that takes a tf.Example."""
    if not is_named(instance):
        return instance
    if record in instance and (record not in features or isinstance(instance[record], dict | bytes)):
        return instance
    others = {name: value for name, value in instance.items() if name in inputs and name != record}
    return others | {
        record: {name: value for name, value in instance.items() if name in features or name not in others}
    }


def read_example(record: Any, features: dict[str, Field], *, in_base64: bool = False) -> dict[str, np.ndarray]:
    """The features of a tf.Example, which is serialized or a dict. One without a shape is a vector of any length."""
    if not is_named(record):
        data = strings(record).item()
        found = parse_example(from_base64(data) if in_base64 else data)
        record = {name: values for name, values in found.items() if name in features}
    check_names(record, features)
    arrays = {}
    for name, (dtype, shape, default) in features.items():
        try:
            value = np.asarray(record.get(name, []))
            values = to_array(value.astype(dtype) if value.dtype == bool else record.get(name, []), dtype).ravel()
            if not values.size:
                if default is None:
                    raise ValueError("it has no value")
                values = to_array(default, dtype).ravel()
            arrays[name] = values if shape is None else values.reshape(1, *(size or -1 for size in shape))
        except ValueError as error:
            raise ValueError(f"feature {name!r}: {error}") from None
    return arrays


def read_varint(data: bytes, at: int) -> tuple[int, int]:
    """A number in a protocol buffer, and the position after it."""
    number = 0
    for index, byte in enumerate(data[at : at + 10]):
        number |= (byte & 127) << 7 * index
        if byte < 128:
            return number % 2**64, at + index + 1
    raise ValueError("it is not a serialized tf.Example")


def read_field(message: bytes, wanted: int) -> list[bytes]:
    """The bytes of each occurrence of one field in a protocol buffer."""
    found, at = [], 0
    while at < len(message):
        tag, start = read_varint(message, at)
        if tag % 8 == 2:
            length, start = read_varint(message, start)
            at = start + length
        else:
            at = read_varint(message, start)[1] if tag % 8 == 0 else start + (4 if tag % 8 == 5 else 8)
        if at > len(message) or tag % 8 not in (0, 1, 2, 5):
            raise ValueError("it is not a serialized tf.Example")
        if tag // 8 == wanted:
            found.append(message[start:at])
    return found


def parse_example(record: bytes) -> dict[str, Any]:
    features = {}
    for entry in read_field(b"".join(read_field(record, 1)), 1):
        name, feature = (b"".join(read_field(entry, number)) for number in (1, 2))
        texts, floats, integers = (read_field(b"".join(read_field(feature, kind)), 1) for kind in (1, 2, 3))
        values: list[Any] = texts or np.frombuffer(b"".join(floats), "<f4").tolist()
        packed, at = b"".join(integers), 0
        while at < len(packed):
            number, at = read_varint(packed, at)
            values.append(number - 2**64 if number >= 2**63 else number)
        features[name.decode(errors="replace")] = values
    return features


def to_number(text: bytes, dtype: str) -> Any:
    """As strict as TensorFlow's parser, which knows no digit separators."""
    if b"_" in text:
        raise ValueError(f"{text!r} is not a number")
    return float(text) if "float" in dtype else to_array(int(text), dtype).item()


def read_csv(
    lines: np.ndarray,
    columns: list[Field],
    *,
    delimiter: str = ",",
    quotes: bool = True,
    missing: bytes = b"",
    selected: list[int] | None = None,
) -> list[np.ndarray]:
    """Each column of some CSV lines, in the shape of `lines`. A cell that is empty or `missing` gets its default."""
    dialect: Any = {"delimiter": delimiter, "quoting": csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE, "strict": True}
    table: list[list[Any]] = [[] for _ in columns]
    for line in np.ravel(lines):
        csv.field_size_limit(max(len(line), csv.field_size_limit()))
        cells = [cell.encode("latin-1") for cell in next(csv.reader([line.decode("latin-1")], **dialect), [])]
        cells = [cells[at] for at in selected if at < len(cells)] if selected else cells
        if len(cells) != len(columns):
            raise ValueError(f"expected {len(columns)} cells, got {len(cells)}")
        for at, (cell, (dtype, _, default)) in enumerate(zip(cells, columns, strict=True)):
            if cell not in (b"", missing):
                table[at].append(cell if dtype == "string" else to_number(cell, dtype))
            elif default is None:
                raise ValueError(f"cell {at} is empty, and has no default")
            else:
                table[at].append(default)
    return [to_array(values, one.dtype).reshape(np.shape(lines)) for values, one in zip(table, columns, strict=True)]


def cell_numbers(cells: list[np.ndarray], dtype: str, defaults: list[Any] | None = None) -> np.ndarray:
    """The numbers in some cells of a CSV line. A whole number may be written as 3.0."""
    numbers = []
    for at, text in enumerate(cell.item().strip() for cell in cells):
        if text:
            numbers.append(to_number(text if "float" in dtype else re.sub(rb"\.0*$", b"", text), dtype))
        elif defaults is None:
            raise ValueError("a cell is empty, and has no default")
        else:
            numbers.append(defaults[at])
    return to_array(numbers, dtype)


def require(holds: Any, refusal: str) -> None:
    if not np.all(holds):
        raise ValueError(f"it fails one of the model's checks. For another instance, the export said: {refusal}")


def refuse(is_bad: Any, reason: str) -> None:
    if np.any(is_bad):
        raise ValueError(reason)


def is_outside(values: Any, low: Any, high: Any) -> Any:
    """Which values lie outside their column's range or, in a row of another length, outside that of all columns."""
    if np.shape(values)[1:] != np.shape(low):
        low, high = np.min(low), np.max(high)
    return (values < low) | (values > high)


def only_row(value: Any) -> Any:
    """An output's row for the one instance. A model that squeezes its output leaves no batch axis."""
    return value[0] if np.ndim(value) else value


def to_json(value: Any, *, as_base64: bool = False) -> Any:
    """An array as JSON values. A string that is not UTF-8 becomes {"b64": ...}."""

    def convert(data: bytes) -> Any:
        if not as_base64:
            with contextlib.suppress(UnicodeDecodeError):
                return data.decode()
        return {"b64": base64.b64encode(data).decode()}

    if isinstance(value, bytes) or np.asarray(value).dtype.kind in "OS":
        return each(convert, value).tolist()
    return np.asarray(value).tolist()


def print_replies(predict_one: Callable[[Any], dict[str, Any]]) -> None:
    """Answers each line of the file that the command line names. - is stdin."""
    if len(sys.argv) != 2:
        print(f"usage: python {sys.argv[0]} instances.jsonl", file=sys.stderr)
        sys.exit(2)
    place = name = sys.argv[1]
    try:
        with sys.stdin.buffer if name == "-" else Path(name).open("rb") as lines:
            for number, line in enumerate(lines, 1):
                place = f"{name}, line {number}"
                if line.startswith((b"\xff\xfe", b"\xfe\xff")):
                    raise ValueError("the file is UTF-16. Save it as UTF-8")
                if text := line.decode("utf-8-sig").strip():
                    print(json.dumps(predict_one(json.loads(text))))
    except Exception as error:  # Each runtime and decoder has error types of its own.
        sys.exit(f"{place}: {error}")
