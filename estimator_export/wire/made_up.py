"""A made-up request that fits a signature, to show users and to warm a model up."""

import dataclasses
import math
import shlex
import struct
import zlib
from collections.abc import Iterable
from typing import Any

from estimator_export.wire import binary, dtypes, examples, jsontext, rows
from estimator_export.wire.signature import DEFAULT_SIGNATURE, Content, Signature, TensorInfo

_MAX_VALUES = 10_000_000
_IMAGE_SIZE = (32, 32)
LONGEST_SHOWN = 2_000
"""The longest request that is worth printing whole."""


def instance(signature: Signature) -> dict[str, Any] | None:
    """One instance, or `None` if an input is too large or of a kind that JSON cannot carry."""
    if not signature.inputs:
        return None
    for info in signature.inputs.values():
        plain = info.name and info.dtype in dtypes.DTYPES and not info.dtype.startswith("complex")
        if not plain or math.prod(size or 1 for size in info.shape or ()) > _MAX_VALUES:
            return None
    inputs = dict(signature.inputs)
    if signature.method.endswith(("/classify", "/regress")):  # Where no graph is at hand, this shows a tf.Example.
        unknown = {name: info for name, info in inputs.items() if info.content.kind == "other"}
        inputs |= {name: dataclasses.replace(info, content=Content("example")) for name, info in unknown.items()}
    return {name: _tensor(name, info, (info.shape or ())[1:]) for name, info in inputs.items()}


def request(signature: Signature, *, columns: bool = False) -> dict[str, Any] | None:
    """A request body, with its instances in rows or, for TF Serving, in `columns`."""
    if (row := instance(signature)) is None:
        return None
    count = signature.fixed_batch or 1
    body: dict[str, Any] = {} if signature.key == DEFAULT_SIGNATURE else {"signature_name": signature.key}
    if not columns:
        return body | {"instances": [row] * count}
    inputs = {name: value if signature.inputs[name].shape == () else [value] * count for name, value in row.items()}
    return body | {"inputs": inputs}


def rest_request(signature: Signature) -> dict[str, Any] | None:
    """A request in the form that TF Serving can answer: columns, if an input or an output has no batch axis."""
    tensors = [*signature.inputs.values(), *signature.outputs.values()]
    unbatched = any(info.shape == () for info in tensors) or any(
        rows.lacks_batch_axis(signature, name) for name in signature.outputs
    )
    return request(signature, columns=unbatched)


def curl(signature: Signature, url: str, model: str) -> str | None:
    """A shell command that sends `rest_request` to a URL. A long request comes from `inspect`, given `model`."""
    if (body := rest_request(signature)) is None:
        return None
    if len(text := jsontext.dumps(body).decode()) <= LONGEST_SHOWN:
        return shlex.join(["curl", "-d", text, url])
    inspect = ["estimator-export", "inspect", model, "--signature-name", signature.key, "--format", "request"]
    return f"{shlex.join(inspect)} | {shlex.join(['curl', '-d', '@-', url])}"


def _tensor(name: str, info: TensorInfo, shape: Iterable[int | None]) -> Any:
    value = _scalar(name, info.dtype, info.content)
    for size in reversed(list(shape)):
        value = [value] * (1 if size is None else size)
    return value


def _scalar(name: str, dtype: str, content: Content) -> Any:
    if dtype != "string":
        return False if dtype == "bool" else 0 if "int" in dtype else 0.0
    if content.kind == "csv":
        return content.delimiter.join("0" * len(content.fields))  # Which fits a column of any type.
    if content.kind == "example":
        features = {
            key: _tensor(key, info, [math.prod(size or 1 for size in info.shape or ())])
            for key, info in content.fields.items()
        }
        data = examples.serialize(features, content.fields)
    elif content.kind == "image" or name.endswith("_bytes"):
        data = _black_png(*content.image_size or _IMAGE_SIZE)
    else:
        return "text"
    wrapped = binary.wrap(data)
    return wrapped["b64"].replace("+", "-").replace("/", "_") if content.base64 else wrapped


def _black_png(height: int, width: int) -> bytes:
    def chunk(kind: bytes, body: bytes) -> bytes:
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)  # 8-bit RGB.
    pixels = zlib.compress(bytes(height * (1 + 3 * width)), 9)  # Each row starts with its filter's number.
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
