"""Classify and regress: `tf.Example` records in, and outputs of a fixed form out. Both APIs use these."""

from collections.abc import Sequence

import numpy as np

from estimator_export.errors import RequestError
from estimator_export.server.servable import Servable
from estimator_export.wire import arrays, protos
from estimator_export.wire.instances import Feeds
from estimator_export.wire.signature import Signature, show_shape

_NEEDS = {
    "classify": "string 'classes', float32 'scores' or both",
    "regress": "one float32 output called 'outputs'",
}


def with_context(records: list[bytes], context: bytes, max_bytes: int) -> list[bytes]:
    """Adds the context's features to each record, whose own features win."""
    if not context:
        return records
    if len(context) * len(records) > max_bytes:
        raise RequestError(f"With the context added to each, the examples pass the limit of {max_bytes:,} bytes.")
    return [protos.Example.FromString(context + record).SerializeToString() for record in records]


async def classify(servable: Servable, signature: Signature, records: Sequence[bytes]) -> list[list[tuple[str, float]]]:
    """For each record, its labels and scores. A label is empty, or a score 0, where the model gives none."""
    dtypes = {name: info.dtype for name, info in signature.outputs.items()}
    fits = bool(dtypes) and dtypes.items() <= {"classes": "string", "scores": "float32"}.items()
    outputs = await _run("classify", servable, signature, records, fits)
    shapes = {array.shape for array in outputs.values()}
    if len(shapes) > 1 or len(shape := shapes.pop()) != 2:
        raise RequestError(f"Classify needs outputs of one shape, [batch, classes], but {_shapes(signature, outputs)}.")
    labels, scores = (
        outputs.get("classes", np.full(shape, b"", object)),
        outputs.get("scores", np.zeros(shape, np.float32)),
    )
    return [
        [(label.decode(errors="backslashreplace"), score) for label, score in zip(*row, strict=True)]
        for row in zip(labels, arrays.to_json(scores, short_floats=True), strict=True)
    ]


async def regress(servable: Servable, signature: Signature, records: Sequence[bytes]) -> list[float]:
    """For each record, its number."""
    fits = {name: info.dtype for name, info in signature.outputs.items()} == {"outputs": "float32"}
    outputs = await _run("regress", servable, signature, records, fits)
    if outputs["outputs"].shape[1:] not in ((), (1,)):
        raise RequestError(
            f"Regress needs an output of shape [batch] or [batch, 1], but {_shapes(signature, outputs)}."
        )
    return arrays.to_json(outputs["outputs"].ravel(), short_floats=True)


async def _run(method: str, servable: Servable, signature: Signature, records: Sequence[bytes], fits: bool) -> Feeds:
    if not fits or {name: info.dtype for name, info in signature.inputs.items()} != {"inputs": "string"}:
        raise RequestError(
            f"Signature {signature.key!r} cannot {method}: that needs one string input called 'inputs', and "
            f"{_NEEDS[method]}. It takes {list(signature.inputs)} and gives {list(signature.outputs)}. Use predict."
        )
    if not records:
        raise RequestError("The request holds no examples.")
    return await servable.run(signature, {"inputs": np.fromiter(records, object, len(records))}, len(records))


def _shapes(signature: Signature, outputs: Feeds) -> str:
    shapes = ", ".join(f"{name!r} {show_shape(array.shape)}" for name, array in outputs.items())
    return f"signature {signature.key!r} gave {shapes}"
