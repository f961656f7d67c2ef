"""TF Serving's `PredictionLog` and reply messages as rows."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from estimator_export._base.models.predictor import Row
from estimator_export._base.wire import arrays, dtypes, rows, tensor_protos
from estimator_export._base.wire.messages import Message
from estimator_export._base.wire.serving import serving_protos
from estimator_export._base.wire.signature import show_shape
from estimator_export.errors import RequestError

_EXPECTED = "Expected a PredictionLog, a PredictResponse or the serialized bytes of one"
_REPLIES = {
    "PredictResponse": "predict_log",
    "ClassificationResponse": "classify_log",
    "RegressionResponse": "regress_log",
    "MultiInferenceResponse": "multi_inference_log",
}


def decode_prediction_log(log: object) -> list[Any]:
    """Gives a row for each instance in a log, as `Predictor.predict` would. It fits `beam.FlatMap` as it is.

    A classify log gives `classes` and `scores`, a regress log `outputs`, and a multi-inference log one such row under
    each signature's name. A complex number is `[real, imaginary]`.

    Args:
        log: a `PredictionLog`, a `PredictResponse` or the serialized bytes of either. A `(key, log)` pair gives
            `(key, row)` pairs.

    Returns:
        The rows, each a dict of JSON values.

    Raises:
        RequestError: the message is none of those, is damaged, or has outputs that cannot be split into rows.

    Examples:
        >>> from tensorflow_serving.apis.predict_pb2 import PredictResponse
        >>> response = PredictResponse(outputs={"fare": tf.make_tensor_proto([3.0, 8.0])})
        >>> ee.decode_prediction_log(response.SerializeToString())
        [{'fare': 3.0}, {'fare': 8.0}]
    """
    if isinstance(log, tuple) and len(log) == 2:
        return [(log[0], row) for row in decode_prediction_log(log[1])]
    message = _from_bytes(bytes(log)) if isinstance(log, bytes | bytearray | memoryview) else _from_message(log)
    if not _holds_reply(message):
        raise RequestError("The log holds no predict, classify, regress or multi-inference response.")
    kind = message.WhichOneof("kind")
    entry = getattr(message, kind)
    if kind == "predict_log":
        return _predict_rows(entry)
    if kind == "multi_inference_log":
        return _multi_inference_rows(entry.response.results)
    return _result_rows(entry.response.result)


def _from_message(message: Any) -> Message:
    """Our own `PredictionLog` for a message of any package's classes."""
    name = getattr(getattr(message, "DESCRIPTOR", None), "name", None)
    log = serving_protos.PredictionLog()
    if name == "PredictionLog":
        log.MergeFromString(message.SerializeToString())
    elif name in _REPLIES:
        getattr(log, _REPLIES[name]).response.MergeFromString(message.SerializeToString())
    else:
        raise RequestError(f"{_EXPECTED}, got {arrays.describe(message)}.")
    return log


def _from_bytes(data: bytes) -> Message:
    """Bytes do not say which message they are, but neither of the two holds a reply when it is read as the other."""
    with contextlib.suppress(DecodeError):
        if _holds_reply(log := serving_protos.PredictionLog.FromString(data)):
            return log
    with contextlib.suppress(DecodeError):
        response = serving_protos.PredictResponse.FromString(data)
        if response.outputs and all(tensor.dtype for tensor in response.outputs.values()):
            return _from_message(response)
    raise RequestError(f"{_EXPECTED}, got {len(data)} bytes that hold no response. Pass one whole record at a time.")


def _holds_reply(log: Message) -> bool:
    return bool(
        log.predict_log.response.outputs
        or log.classify_log.response.HasField("result")
        or log.regress_log.response.HasField("result")
        or log.multi_inference_log.response.results
    )


def _predict_rows(entry: Message) -> list[Row]:
    outputs = {name: _to_array(name, tensor) for name, tensor in sorted(entry.response.outputs.items())}
    asked = {tensor.tensor_shape.dim[0].size for tensor in entry.request.inputs.values() if tensor.tensor_shape.dim}
    given = {len(array) if array.ndim else 1 for array in outputs.values()}
    # A request of scalars alone is one instance. With no request in the log, only the outputs can tell.
    one_instance = asked <= {1} if entry.request.inputs else given == {1}
    if one_instance:  # Its outputs need no batch axis.
        outputs = {name: array if array.shape[:1] == (1,) else array[np.newaxis] for name, array in outputs.items()}
    elif len(given) > 1 or (asked and not given <= asked):
        shapes = ", ".join(f"{name!r} is {show_shape(array.shape)}" for name, array in outputs.items())
        request = f" for a request of {max(asked)}" if asked else ""
        raise RequestError(f"The log's outputs do not have one row per instance: {shapes}{request}.")
    return list(rows.from_outputs({name: _as_pairs(array) for name, array in outputs.items()}))


def _to_array(name: str, tensor: Any) -> np.ndarray:
    if (dtype := dtypes.from_number(tensor.dtype)).startswith("q"):  # A quantized type is stored as its integers.
        tensor.dtype = dtypes.DTYPES[dtype.removeprefix("q")].number
    try:
        return tensor_protos.to_array(tensor)
    except RequestError as error:
        raise RequestError(f"Output {name!r} of the log cannot be decoded: {error}.") from error


def _as_pairs(array: np.ndarray) -> np.ndarray:
    return np.stack([array.real, array.imag], axis=-1) if array.dtype.kind == "c" else array


def _result_rows(result: Message) -> list[Row]:
    """The rows of a classification or a regression, under the output names that those signatures have."""
    if result.DESCRIPTOR.name == "RegressionResult":
        return [{"outputs": regression.value} for regression in result.regressions]
    return [
        {"classes": [one.label for one in example.classes], "scores": [one.score for one in example.classes]}
        for example in result.classifications
    ]


def _multi_inference_rows(results: Sequence[Message]) -> list[Row]:
    heads = {
        result.model_spec.signature_name: _result_rows(getattr(result, kind))
        for result in results
        if (kind := result.WhichOneof("kind"))
    }
    if len(heads) < len(results) or len({len(head) for head in heads.values()}) > 1:
        raise RequestError("The log's results do not each have their own signature name and one row per example.")
    return [dict(zip(heads, values, strict=True)) for values in zip(*heads.values(), strict=True)]
