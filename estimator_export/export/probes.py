"""Probe batches: a few distinct rows on which a new export is tried before it appears."""

import logging
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export.errors import Error
from estimator_export.inputs import ServingInputFn, Tensor
from estimator_export.runtime import independence, locate
from estimator_export.runtime.model import Model
from estimator_export.wire import examples
from estimator_export.wire.instances import Feeds
from estimator_export.wire.paths import is_uri
from estimator_export.wire.signature import Signature, TensorInfo

ROWS = 4

_log = logging.getLogger(__name__)


def described(serving_input_fn: Any, signature: Signature) -> Feeds | None:
    """The batch that one of our own `serving_input_fn`s makes for itself, if it is what this signature takes."""
    sample = serving_input_fn.sample(ROWS) if isinstance(serving_input_fn, ServingInputFn) else None
    if sample is not None and len(sample) == len(signature.inputs) == 1:  # Classify and regress rename their input.
        return dict(zip(signature.inputs, sample.values(), strict=True))
    return sample if sample is not None and sample.keys() == signature.inputs.keys() else None


def guessed(signature: Signature) -> Feeds | None:
    """A batch made from what the graph shows of the inputs. The model may well refuse it."""
    count = signature.fixed_batch or ROWS
    feeds = {}
    for name, info in signature.inputs.items():
        if (batch := _guess(name, info, (info.shape or (None,))[1:], count)) is None:
            return None
        feeds[name] = batch.reshape(()) if info.shape == () else batch
    return feeds


def _guess(name: str, info: TensorInfo, shape: tuple[int | None, ...], count: int) -> np.ndarray | None:
    content = info.content
    if info.shape is None or content.base64 or info.dtype.startswith("complex"):
        return None
    if content.kind == "other":
        return Tensor(shape, info.dtype, field=f"{name}_").sample(count)
    if any(size != 1 for size in shape):
        return None
    if content.kind == "image":
        size = content.image_size or (32, 32)
        pixels = np.random.default_rng(0).integers(0, 256, (count, *size, 3), np.uint8)
        rows = [tf.io.encode_png(image).numpy() for image in pixels]
    else:
        fields = {key: _guess(key, field, field.shape or (), count) for key, field in content.fields.items()}
        columns = {key: column for key, column in fields.items() if column is not None}
        if content.kind == "csv":
            rows = [
                content.delimiter.join(tf.compat.as_str_any(column[row]) for column in columns.values()).encode()
                for row in range(count)
            ]
        else:
            records = (
                {key: column[row : row + 1].ravel().tolist() for key, column in columns.items()} for row in range(count)
            )
            rows = [examples.serialize(record, content.fields) for record in records]
    return np.array(rows, object).reshape(count, *[1] * len(shape))


def certify_export(folder: locate.PathLike, serving_input_fn: Any) -> None:
    """Records, in an export that is not yet published, the signatures whose rows a server may batch.

    It never fails: with no descriptions to make a probe from, or an export that cannot be tried here, nothing is
    recorded, and a server then keeps requests apart.
    """
    if not isinstance(serving_input_fn, ServingInputFn) or is_uri(folder):
        return
    try:
        model = Model(folder)
        if (model.folder / "saved_model.pb").exists():
            probes = {key: described(serving_input_fn, signature) for key, signature in model.signatures.items()}
            independence.certify(model, {key: feeds for key, feeds in probes.items() if feeds is not None})
    except (Error, tf.errors.OpError) as error:
        _log.debug("The export's rows were not tested for independence: %s", error)
