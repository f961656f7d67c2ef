"""The arguments that `convert` and `to_keras` share."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from estimator_export._base.models.options import ModelOptions
from estimator_export._base.runtime.locate import PathLike
from estimator_export.export.plan import InputFn


@dataclasses.dataclass(frozen=True)
class Job:
    """A model, and how to open and check it. Each is the argument of `to_keras` with the same name."""

    model: Any
    options: ModelOptions
    probe: Sequence[object] | None
    tolerance: float
    serving_input_fn: InputFn | None = None
    input_fn: Callable[..., object] | None = None
    checkpoint_path: PathLike | None = None
    training_graph: PathLike | None = None
    dropout_rates: Mapping[str, float] | None = None

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "Job":
        """The job among a function's arguments."""
        given = {field.name: arguments[field.name] for field in dataclasses.fields(cls) if field.name in arguments}
        if isinstance(given.get("probe"), np.ndarray):
            given["probe"] = list(given["probe"])
        return cls(options=ModelOptions.among(arguments), **given)
