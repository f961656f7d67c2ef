"""Synthetic instances that fit a signature: a blank one to show and to warm up with, distinct ones to test with."""

import dataclasses
import math
import shlex
import zlib
from typing import Any

import numpy as np

from estimator_export._base.checks import sample_images, sample_values
from estimator_export._base.wire import arrays, binary, csv_lines, dtypes, examples, jsontext
from estimator_export._base.wire.signature import DEFAULT_SIGNATURE, Content, Shape, Signature, TensorInfo

_MAX_VALUES = 10_000_000
_IMAGE_SIDE = 32
_OPEN_LENGTH = 3
_SAMPLE_RATE = 16_000
KNOWN_READERS = ("", "StringToNumber", "DecodeWav")
LONGEST_SHOWN = 2_000
"""The longest request that is worth printing whole."""


def instance(signature: Signature) -> dict[str, Any] | None:
    """One blank instance as JSON values, or `None` if an input is too large or the graph does not show its form."""
    if not (inputs := _blank_inputs(signature)):
        return None
    return {
        name: _tensor(name, info, (info.shape or ())[info.content.kind != "series" :], None)
        for name, info in inputs.items()
        if name in signature.needed or info.shape == () or signature.has_batch_axis(info)
    }


def distinct_instances(signature: Signature, count: int) -> list[dict[str, Any]]:
    """Instances that differ from each other, or none if the signature does not show enough of an input."""
    inputs = _inputs(signature)
    if not inputs or any(info.shape is None for info in inputs.values()):
        return []
    return [
        {name: _tensor(name, info, closed((info.shape or ())[1:]), row) for name, info in inputs.items()}
        for row in range(count)
    ]


def closed(shape: Shape) -> tuple[int, ...]:
    """A shape with a small length for each open axis."""
    return tuple(_OPEN_LENGTH if size is None else size for size in shape)


def varied(name: str, dtype: str, shape: tuple[int, ...], row: int) -> np.ndarray:
    """One row's value. It is the same each time, and goes by the name, so that swapped inputs give another answer."""
    seed, size = zlib.crc32(name.encode()), math.prod(shape)
    values: Any
    if dtype == "string":
        values = [f"{name}{index}".encode() for index in range(row * size, (row + 1) * size)]
    elif "float" in dtype:
        values = np.random.default_rng([seed, row]).random(size)
    else:  # 0 and 1 are in range for any embedding or lookup.
        values = (np.random.default_rng(seed).integers(0, 2, size) + row) % 2
    return np.array(values, dtypes.to_numpy(dtype)).reshape(shape)


def request(signature: Signature, *, columns: bool = False) -> dict[str, Any] | None:
    """A request body, with its instances in rows or, for TF Serving, in `columns`."""
    if (row := instance(signature)) is None:
        return None
    body: dict[str, Any] = {} if signature.key == DEFAULT_SIGNATURE else {"signature_name": signature.key}
    if not columns:
        return body | {"instances": [row] * (1 if signature.series else signature.fixed_batch or 1)}
    inputs = {}
    for name, info in _blank_inputs(signature).items():
        shape = (None,) if info.shape is None else info.shape
        if shape[:1] == (None,) and info.content.kind != "series":
            shape = (signature.fixed_rows or 1, *shape[1:])
        inputs[name] = _tensor(name, info, shape, None)
    return body | {"inputs": inputs}


def rest_request(signature: Signature) -> dict[str, object] | None:
    """A request in the form that TF Serving can answer: columns, if an input or an output has no batch axis."""
    unbatched_input = not all(map(signature.has_batch_axis, signature.inputs.values()))
    return request(signature, columns=bool(unbatched_input or signature.series or signature.unbatched))


def curl(signature: Signature, url: str, model: str) -> str | None:
    """A shell command that sends `rest_request` to a URL. A long request comes from `inspect`, given `model`."""
    if (body := rest_request(signature)) is None:
        return None
    if len(text := jsontext.dumps(body).decode()) <= LONGEST_SHOWN:
        return shlex.join(["curl", "-d", text, url])
    inspect = ["estimator-export", "inspect", model, "--signature-name", signature.key, "--format", "request"]
    return f"{shlex.join(inspect)} | {shlex.join(['curl', '-d', '@-', url])}"


def _inputs(signature: Signature) -> dict[str, TensorInfo]:
    """A signature's inputs, or none if JSON cannot carry one of them."""
    inputs = dict(signature.inputs)
    if any(not info.name or info.dtype not in dtypes.DTYPES or "complex" in info.dtype for info in inputs.values()):
        return {}
    if signature.method.endswith(("/classify", "/regress")):  # Where no graph is at hand, this shows a tf.Example.
        unknown = {name: info for name, info in inputs.items() if info.content.kind == "other"}
        inputs |= {name: dataclasses.replace(info, content=Content("example")) for name, info in unknown.items()}
    return inputs


def _blank_inputs(signature: Signature) -> dict[str, TensorInfo]:
    """A signature's inputs, or none if no blank value of one of them is likely to be accepted."""
    inputs = _inputs(signature)
    for info in inputs.values():
        sizes = (size or _open_length(info) for size in (info.shape or ())[1:])
        if info.content.reader not in KNOWN_READERS or math.prod(sizes) * (signature.fixed_rows or 1) > _MAX_VALUES:
            return {}
    return inputs


def _tensor(name: str, info: TensorInfo, shape: Shape, row: int | None) -> Any:
    """An input's value in one of several distinct rows or, for no row, a blank one."""
    value: Any
    if info.content.reader == "StringToNumber":
        value = str(row or 0)
    elif info.content.reader == "DecodeWav":
        value = binary.wrap(_wav(name, row))
    elif info.dtype == "string" and (info.content.kind != "other" or name.endswith("_bytes")):
        value = _encoded(name, info.content, row)
    elif row is not None:
        return varied(name, info.dtype, closed(shape), row)
    else:
        value = {"string": "text", "bool": False}.get(info.dtype, 0 if "int" in info.dtype else 0.0)
    for size in reversed(shape):
        value = [value] * (_open_length(info) if size is None else size)
    return value


def _open_length(info: TensorInfo) -> int:
    return 1 if info.dtype == "string" else info.content.length or 1


def _encoded(name: str, content: Content, row: int | None) -> Any:
    """A CSV line, a `tf.Example` or an image file."""
    if content.kind == "csv":
        return csv_lines.join((_cell(key, info, row) for key, info in content.fields.items()), content.delimiter)
    if content.kind == "example":
        features = {key: _feature(key, info, row) for key, info in content.fields.items()}
        values = {key: arrays.from_json(value, content.fields[key].dtype) for key, value in features.items()}
        steps = 1 if row is None else _OPEN_LENGTH
        lists = {key: np.split(values.pop(key), steps) for key in content.lists}
        data = examples.from_arrays(values, lists)
    else:
        shape = (*(content.image_size or (content.length or _IMAGE_SIDE,) * 2), 3)
        pixels = np.zeros(shape, np.uint8) if row is None else varied(name, "float32", shape, row) * 255
        data = sample_images.file_for(content, pixels)
    return content.as_sent(data)


def _wav(name: str, row: int | None) -> bytes:
    """One second of silence or, for a row, of noise."""
    levels = np.zeros(_SAMPLE_RATE) if row is None else varied(name, "float32", (_SAMPLE_RATE,), row) - 0.5
    return sample_values.wav(levels[:, np.newaxis], _SAMPLE_RATE)


def _cell(name: str, info: TensorInfo, row: int | None) -> str:
    if row is None:
        return "0"  # Which fits a column of any type.
    value = varied(name, info.dtype, (), row).item()
    return value.decode() if isinstance(value, bytes) else str(value)


def _feature(name: str, info: TensorInfo, row: int | None) -> list[object]:
    shape = info.shape or ()
    count = math.prod(size or 1 for size in (shape if row is None else closed(shape)))
    values = _tensor(name, info, (count,), row)
    return values.tolist() if isinstance(values, np.ndarray) else values
