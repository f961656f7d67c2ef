"""What every input description has in common."""

import abc
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export.errors import ConfigError
from estimator_export.inputs import advice


class Input(abc.ABC):
    """One field of a request, and the tensor-to-tensor function that makes a feature of it."""

    field: Any

    @property
    def request_spec(self) -> tf.TensorSpec:
        """The dtype and shape of one instance's value in a request."""
        return tf.TensorSpec((), tf.string)

    @property
    def default_value(self) -> np.ndarray | None:
        """The value of an instance that leaves the field out. `None` makes the field required."""
        return None

    @abc.abstractmethod
    def to_feature(self, batch: tf.Tensor) -> Any:
        """Turns a batch of request values into the model's feature."""

    @abc.abstractmethod
    def sample(self, count: int) -> np.ndarray | None:
        """A batch of synthetic request values, the same each time, or `None` if this input cannot make any."""


def check_field(field: object, owner: str) -> None:
    if not isinstance(field, str) or not field:
        raise ConfigError(f"{owner}: field must be the request's key, a string that is not empty, got {field!r}.")
    if field == "b64":
        raise ConfigError(f"{owner}: a field cannot be named 'b64'. {advice.b64_is_json_only()}")
