"""A request that an export answers, and that answer, in TF Serving's JSON."""

import contextlib
import dataclasses
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from estimator_export._base.runtime.model import Model
from estimator_export._base.wire import arrays, jsontext, replies, rows
from estimator_export._base.wire.dialects import TF_SERVING
from estimator_export._base.wire.instances import Feeds
from estimator_export._base.wire.signature import DEFAULT_SIGNATURE, Signature, TensorInfo


class Sample(NamedTuple):
    """The text of a request and of its reply."""

    request: bytes
    answer: bytes


def make(model: Model, signature: Signature, feeds: Feeds) -> Sample:
    """The sample for some feeds: in rows, which every platform takes, or else in columns."""
    feeds = feeds | _defaults(model, signature, feeds)
    outputs = model.run(signature, feeds)
    request: dict[str, object] = {} if signature.key == DEFAULT_SIGNATURE else {"signature_name": signature.key}
    columns = {name: _to_json(name, signature.inputs[name], array) for name, array in feeds.items()}
    if count := _count(signature, feeds):
        with contextlib.suppress(rows.NoRowsError):
            rows.check(signature, outputs, count)
            request["instances"] = [{name: column[row] for name, column in columns.items()} for row in range(count)]
            return _sample(request, {"predictions": replies.in_rows(outputs, TF_SERVING)})
    return _sample(request | {"inputs": columns}, {"outputs": replies.in_columns(outputs, TF_SERVING)})


def _sample(request: dict[str, object], reply: dict[str, Iterable[bytes]]) -> Sample:
    return Sample(jsontext.dumps(request) + b"\n", b"".join(replies.as_object(reply)) + b"\n")


def _defaults(model: Model, signature: Signature, feeds: Feeds) -> Feeds:
    """The graph's own values for the inputs that are left out, since TF Serving's API wants them all."""
    absent = {name: info for name, info in signature.inputs.items() if name not in feeds}
    return model.run(dataclasses.replace(signature, outputs=absent), feeds) if absent else {}


def _count(signature: Signature, feeds: Feeds) -> int:
    """The number of instances, or 0 if the feeds are not one row for each."""
    lengths = {len(array) if array.ndim else 0 for array in feeds.values()}
    return lengths.pop() if len(lengths) == 1 and not signature.series else 0


def _to_json(name: str, info: TensorInfo, array: np.ndarray) -> Any:
    is_binary = info.content.kind in ("image", "example") and not info.content.base64
    return arrays.to_json(array, f"{name}_bytes" if is_binary else name, short_floats=True)
