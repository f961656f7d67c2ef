"""What Keras 3 needs of the process."""

import logging
import warnings

import keras
import tensorflow as tf

from estimator_export._base.tensor_types import KerasModel
from estimator_export.errors import ConfigError

v1 = tf.compat.v1
_log = logging.getLogger(__name__)

_OLDEST = (3, 11)
"""Before it, `ops.convert_to_tensor` turns a symbolic tensor of strings into floats."""


def require(purpose: str) -> None:
    """Refuses a process that has no Keras 3 on TensorFlow."""
    if keras.__version__.startswith("2."):
        raise ConfigError(f"{purpose} needs Keras 3, and Keras {keras.__version__} is installed. Use TensorFlow 2.16+.")
    if (backend := keras.backend.backend()) != "tensorflow":
        raise ConfigError(f"Keras runs on {backend} in this process. Set KERAS_BACKEND=tensorflow for {purpose}.")


def require_for_building(purpose: str) -> None:
    """Also refuses a Keras whose symbolic ops cannot hold the models that we build."""
    require(purpose)
    if tuple(map(int, keras.__version__.split(".")[:2])) < _OLDEST:
        oldest = ".".join(map(str, _OLDEST))
        raise ConfigError(
            f"{purpose} needs Keras {oldest} or later, and Keras {keras.__version__} is installed. "
            f"Run: pip install 'keras>={oldest}'"
        )


def functional(inputs: object, outputs: object) -> KerasModel:
    """The model between some symbolic tensors."""
    with warnings.catch_warnings():
        # A feature's key may hold a slash, which its layer's name cannot. Keras warns, and then goes by the key.
        warnings.filterwarnings("ignore", "When providing `inputs` as a dict")
        return keras.Model(inputs, outputs)


def run_eagerly(purpose: str) -> None:
    """Ends a 1.x program's graph mode, provided that it has built nothing in the default graph."""
    if tf.executing_eagerly():
        return
    advice = f"{purpose} needs eager execution. Call it outside any graph, session or tf.function."
    if v1.get_default_graph().get_operations():
        raise ConfigError(advice)
    try:
        v1.reset_default_graph()
    except AssertionError:  # The caller is inside `with graph.as_default()`.
        raise ConfigError(advice) from None
    _log.warning("%s needs TensorFlow 2 behaviour, and has switched it on for the rest of the process.", purpose)
    v1.enable_v2_behavior()
