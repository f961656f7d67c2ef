"""Classify and regress signatures, whose inputs and outputs TF Serving fixes."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

import tensorflow as tf

from estimator_export._base.models.base import Outputs
from estimator_export._base.tensor_types import Tensors
from estimator_export.errors import ExportError
from estimator_export.outputs import apply_outputs, label_scores
from estimator_export.translator.preprocessing import Preprocessor

CLASSIFY = tf.saved_model.CLASSIFY_METHOD_NAME
REGRESS = tf.saved_model.REGRESS_METHOD_NAME


def takes_examples(preprocessor: Preprocessor) -> bool:
    specs = list(preprocessor.specs.values())
    return preprocessor.parses_examples and len(specs) == 1 and specs[0].dtype == tf.string


def renamed_input(preprocessor: Preprocessor) -> Preprocessor:
    """The preprocessor with its one input under the name that both methods require."""
    ((name, spec),) = preprocessor.specs.items()
    return dataclasses.replace(
        preprocessor,
        specs={"inputs": spec},
        defaults={},
        receive=lambda tensors: preprocessor.receive({name: tensors["inputs"]}),
    )


def classification(choice: bool | Iterable[str] | Outputs) -> Outputs:
    """The `outputs` function of a classify signature, from `export_model`'s `classify`."""
    labels = None if choice is True or callable(choice) else choice
    by_label = None if labels is None else label_scores(labels)  # type: ignore[arg-type]

    def outputs(predictions: Tensors) -> dict[str, tf.Tensor]:
        if by_label:
            columns = by_label(predictions)
            scores = tf.stack(list(columns.values()), axis=1)
            results = {"scores": scores, "classes": tf.tile([list(columns)], [tf.shape(scores)[0], 1])}
        else:
            results = _chosen(choice, predictions, "classify", ("scores", "classes"))
        for name, tensor in results.items():
            fits = tensor.dtype == tf.string if name == "classes" else tensor.dtype.is_floating
            if not fits or tensor.shape.rank not in (None, 2):
                kind = "strings" if name == "classes" else "floats"
                raise ExportError(f"classify: {name!r} must be {kind} of shape [batch, classes], got {_shown(tensor)}.")
        if len(results) == 2 and not results["scores"].shape.is_compatible_with(results["classes"].shape):
            raise ExportError(f"classify: 'scores' and 'classes' must have one shape, got {_shown(*results.values())}.")
        return {name: tensor if name == "classes" else tf.cast(tensor, tf.float32) for name, tensor in results.items()}

    return outputs


def regression(choice: bool | Outputs) -> Outputs:
    """The `outputs` function of a regress signature, from `export_model`'s `regress`."""

    def outputs(predictions: tf.Tensor) -> dict[str, tf.Tensor]:
        value = _chosen(choice, predictions, "regress", ("outputs",))["outputs"]
        one_each = value.shape.is_compatible_with([None]) or value.shape.is_compatible_with([None, 1])
        if not value.dtype.is_floating or not one_each:
            raise ExportError(
                f"regress: the output must be floats of shape [batch] or [batch, 1], got {_shown(value)}."
            )
        return {"outputs": tf.cast(value, tf.float32)}

    return outputs


def _chosen(choice: Any, predictions: Tensors, method: str, names: tuple[str, ...]) -> dict[str, tf.Tensor]:
    """The results under the method's own names. A lone tensor takes the first name."""
    result = choice(predictions) if callable(choice) else predictions
    if isinstance(result, Mapping) and result and result.keys() <= set(names):
        return apply_outputs(None, result)
    if len(tensors := tf.nest.flatten(result)) != 1:
        given = list(result) if isinstance(result, Mapping) else f"{len(tensors)} outputs"
        raise ExportError(
            f"{method} needs one tensor, or a dict with no keys but {list(names)}, and got {given}. "
            f"Choose: {method}=lambda predictions: predictions[NAME] (--output NAME)."
        )
    return apply_outputs(None, {names[0]: tensors[0]})


def _shown(*tensors: tf.Tensor) -> str:
    return " and ".join(f"{tensor.dtype.name} {tensor.shape}" for tensor in tensors)
