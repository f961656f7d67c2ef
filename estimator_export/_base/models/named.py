"""From whatever an `outputs` function returned to the flat dict of tensors that a signature needs."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from estimator_export.errors import ConfigTypeError, Error, ExportError

BARE_OUTPUT = "output"

_WHY = (
    "A signature returns a flat dict of tensors with one row per instance, and the server makes each instance's JSON "
    "object from those rows. Python runs once, at export, and never sees a prediction. For labelled results use "
    "estimator_export.label_scores(labels), top_k(labels, k) or ctc_text(vocabulary, blank=...)."
)

# What TensorFlow or Python says when code treats a graph's tensor as if it had a value.
_NEEDS_A_VALUE = re.compile(
    r"symbolic (`?tf\.)?Tensor|Tensor' object (has no attribute '(numpy|tolist|item|argmax)'|cannot be interpreted)"
    r"|(indices must be integers or slices|a (real )?number), not '?\w*Tensor|Tensor is unhashable"
)


def apply_outputs(outputs: Callable[[Any], Any] | None, predictions: object) -> dict[str, tf.Tensor]:
    """Calls an `outputs` function on a model's predictions (`None` keeps them) and checks the result."""
    if outputs is None:
        return named_outputs(predictions, "The model")
    if not callable(outputs):
        raise ConfigTypeError(
            f"outputs must be a function from predictions to a dict of tensors, got {_kind(outputs)}. {_WHY}"
        )
    try:
        result = outputs(predictions)
    except Error:
        raise
    except (AttributeError, NotImplementedError, TypeError) as error:
        if _NEEDS_A_VALUE.search(str(error)):
            raise ExportError(f"The outputs function reads or loops over the predictions in Python. {_WHY}") from error
        raise
    return named_outputs(result)


def named_outputs(result: object, source: str = "The outputs function") -> dict[str, tf.Tensor]:
    """Gives `result` as a signature's outputs, or says why it cannot be. A bare tensor is named `output`."""
    if isinstance(result, tuple) and hasattr(result, "_asdict"):
        result = result._asdict()
    if not isinstance(result, Mapping):
        return {BARE_OUTPUT: _tensor(result, f"{source} returned")}
    if not result:
        raise ExportError(f"{source} returned an empty dict. {_WHY}")
    for name in result:
        if not isinstance(name, str) or not name:
            raise ExportError(
                f"{source} returned a dict with the key {name!r}, but an output's name is a string. {_WHY}"
            )
    return {name: _tensor(value, f"{source} returned, under {name!r},") for name, value in result.items()}


def _tensor(value: object, returned: str) -> tf.Tensor:
    if isinstance(value, tf.Tensor | tf.Variable):
        return tf.convert_to_tensor(value)
    if isinstance(value, tf.SparseTensor):
        fix = "JSON has no form for it: convert it with tf.sparse.to_dense."
    elif isinstance(value, tf.RaggedTensor):
        fix = "Pad it with .to_tensor(), and return .row_lengths() as another output."
    elif isinstance(value, list | tuple) and value and all(isinstance(item, tf.Tensor) for item in value):
        fix = f"Give each tensor a name of its own in a dict. {_WHY}"
    else:
        fix = _WHY
    raise ExportError(f"{returned} {_kind(value)}, which a signature cannot hold. {fix}")


def _kind(value: object) -> str:
    if value is None:
        return "None"
    if isinstance(value, list | tuple) and value:
        return f"a list of {_noun(value[0])}s"
    return f"a {_noun(value)}"


def _noun(value: object) -> str:
    nouns = {str | bytes: "Python string", int | float: "Python number", Mapping: "dict", tf.Tensor: "tensor"}
    return next((noun for kind, noun in nouns.items() if isinstance(value, kind)), type(value).__name__)
