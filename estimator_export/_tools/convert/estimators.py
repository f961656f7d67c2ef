"""An Estimator as something that `export_model` takes."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from estimator_export._tools import estimator_models
from estimator_export._tools.convert.columns.two_parts import TwoParts
from estimator_export._tools.estimator_models import Outputs
from estimator_export._tools.job import Job
from estimator_export._tools.keras import keras3
from estimator_export._tools.keras.canned.blueprint import is_convertible
from estimator_export._tools.keras.canned.conversion import Canned
from estimator_export.export.plan import InputFn
from estimator_export.inputs.builder import build_serving_input_fn
from estimator_export.inputs.tensor import Tensor


@dataclasses.dataclass(frozen=True)
class ModelToConvert:
    """A model, the `serving_input_fn` that is yet to be put before it, and a canned Estimator's two parts.

    Attributes:
        signature_name: The signature of an Estimator's export that has all of its predictions.
    """

    model: Any
    serving_input_fn: InputFn | None = None
    instances: list[Any] | None = None
    parts: TwoParts | None = None
    signature_name: str | None = None


def to_convert(job: Job, scratch: Path, *, needs_replies: bool) -> ModelToConvert:
    """A canned model's numeric part, or else an export.

    Args:
        needs_replies: Whether a script is to give the predictions that are strings too, which only an export has.
    """
    estimator, serving_input_fn, input_fn = job.model, job.serving_input_fn, job.input_fn
    instances = signature_name = None
    if is_convertible(estimator):
        if not needs_replies:
            keras3.require_for_building("convert")
            parts = TwoParts(Canned(estimator, input_fn, None))
            if not serving_input_fn:
                return ModelToConvert(
                    parts.numeric, instances=_instances(parts.prepare(parts.canned.batches[0])), parts=parts
                )
            if all(how["kind"] == "numeric" for how in parts.preparations.values()):
                return ModelToConvert(parts.by_feature(), serving_input_fn, parts=parts)
        if not serving_input_fn:
            serving_input_fn, instances = _by_columns(Canned(estimator, input_fn, None))
        signature_name = "predict"
    export, batch = estimator_models.save(
        estimator, Outputs.EXPORT_OUTPUTS, scratch, None if serving_input_fn else input_fn, serving_input_fn
    )
    instances = _instances(batch.request) if batch else instances
    return ModelToConvert(export, instances=instances, signature_name=signature_name)


def _by_columns(canned: Canned) -> tuple[InputFn, list[dict[str, Any]]]:
    """A request that has a canned model's features by name, as dense tensors, and instances of it."""
    fields = {key: Tensor(one.shape or (None,), one.dtype) for key, one in canned.blueprint.features.items()}
    return build_serving_input_fn(fields), _instances({key: value.numpy() for key, value in canned.batches[0].items()})


def _instances(batch: Mapping[str, np.ndarray]) -> list[dict[str, Any]]:
    columns = (value.tolist() for value in batch.values())
    return [dict(zip(batch, row, strict=True)) for row in zip(*columns, strict=True)]
