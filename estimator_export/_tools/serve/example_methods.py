"""Classify and regress: `tf.Example` records in, and outputs of a fixed form out. Both APIs use these."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from estimator_export._base.wire import arrays, protos, replies
from estimator_export._base.wire.instances import Feeds
from estimator_export._base.wire.signature import Signature, show_shape
from estimator_export._tools.serve.budget import size_of
from estimator_export._tools.serve.servable import Servable
from estimator_export._tools.serve.ticket import Ticket
from estimator_export.errors import RequestError

_NEEDS = {
    "classify": "string 'classes', float32 'scores' or both",
    "regress": "one float32 output called 'outputs'",
}


def to_feeds(ticket: Ticket, records: list[bytes], context: bytes, max_bytes: int) -> Feeds:
    """Adds the context's features to each record, whose own features win. The request then holds only the result."""
    if len(context) * len(records) > max_bytes:
        raise RequestError(f"With the context added to each, the examples pass the limit of {max_bytes:,} bytes.")
    whole = (protos.Example.FromString(context + record).SerializeToString() for record in records)
    array = np.fromiter(whole if context else records, object, len(records))
    ticket.memory.replace(size_of([array]))
    return {"inputs": array}


async def classify(ticket: Ticket, servable: Servable, signature: Signature, feeds: Feeds) -> Iterator[list[Any]]:
    """Each record's labels and scores, a few records at a time. What the model lacks is empty, or 0."""
    dtypes = {name: info.dtype for name, info in signature.outputs.items()}
    fits = bool(dtypes) and dtypes.items() <= {"classes": "string", "scores": "float32"}.items()
    outputs = await _run("classify", ticket, servable, signature, feeds, fits)
    shapes = {array.shape for array in outputs.values()}
    if len(shapes) > 1 or len(shape := shapes.pop()) != 2:
        raise RequestError(f"Classify needs outputs of one shape, [batch, classes], but {_shapes(signature, outputs)}.")
    labels, scores = (
        outputs.get("classes", np.full(shape, b"", object)),
        outputs.get("scores", np.zeros(shape, np.float32)),
    )

    def some(start: int, stop: int) -> list[list[tuple[str, float]]]:
        return [
            [(label.decode(errors="backslashreplace"), score) for label, score in zip(*row, strict=True)]
            for row in zip(labels[start:stop], arrays.to_json(scores[start:stop], short_floats=True), strict=True)
        ]

    return itertools.starmap(some, replies.spans(len(scores), scores.size))


async def regress(ticket: Ticket, servable: Servable, signature: Signature, feeds: Feeds) -> Iterator[list[Any]]:
    """Each record's number, some records at a time."""
    fits = {name: info.dtype for name, info in signature.outputs.items()} == {"outputs": "float32"}
    outputs = await _run("regress", ticket, servable, signature, feeds, fits)
    if outputs["outputs"].shape[1:] not in ((), (1,)):
        raise RequestError(
            f"Regress needs an output of shape [batch] or [batch, 1], but {_shapes(signature, outputs)}."
        )
    values = outputs["outputs"].ravel()
    spans = replies.spans(len(values), len(values))
    return (arrays.to_json(values[start:stop], short_floats=True) for start, stop in spans)


async def _run(
    method: str, ticket: Ticket, servable: Servable, signature: Signature, feeds: Feeds, fits: bool
) -> Feeds:
    if not fits or {name: info.dtype for name, info in signature.inputs.items()} != {"inputs": "string"}:
        raise RequestError(
            f"Signature {signature.key!r} cannot {method}: that needs one string input called 'inputs', and "
            f"{_NEEDS[method]}. It takes {list(signature.inputs)} and gives {list(signature.outputs)}. Use predict."
        )
    if not (count := len(feeds["inputs"])):
        raise RequestError("The request holds no examples.")
    return await servable.run(ticket, signature, feeds, count)


def _shapes(signature: Signature, outputs: Feeds) -> str:
    shapes = ", ".join(f"{name!r} {show_shape(array.shape)}" for name, array in outputs.items())
    return f"signature {signature.key!r} gave {shapes}"
