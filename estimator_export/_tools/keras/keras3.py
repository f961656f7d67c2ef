"""What Keras 3 needs of the process."""

import contextlib
import copy
import logging
import threading
import warnings
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, TypeAlias

import keras
import tensorflow as tf

from estimator_export._base.tensor_types import KerasModel
from estimator_export.errors import ConfigError

v1 = tf.compat.v1
if TYPE_CHECKING:
    Symbolic: TypeAlias = keras.KerasTensor
else:  # Keras 2 has no such class, and `convert` imports this module there too.
    Symbolic = object

_log = logging.getLogger(__name__)

_BEHAVIORS = ("v2_tensorshape", "control_flow_v2", "resource_variables", "tensor_equality")
_SWITCHED = threading.Event()
_OLDEST = (3, 11)
"""Before it, `ops.convert_to_tensor` turns a symbolic tensor of strings into floats."""
_READS_DICTS_BY_KEY = (3, 16)
"""Before it, a functional model takes the values of a dict by position, so a further key shifts the others."""
_GATE_NAME = "this_model_needs_keras_3_16_or_later"
_GATE = {
    "module": "keras.layers",
    "class_name": "TernaryDense",
    "config": {"name": _GATE_NAME, "units": 1},
    "name": _GATE_NAME,
    "inbound_nodes": [],
}
"""A layer that nothing calls. Keras 3.16 loads and drops it. An older Keras lacks its class, and fails."""


def require(purpose: str) -> None:
    """Refuses a process that has no Keras 3 on TensorFlow."""
    if keras.__version__.startswith("2."):
        raise ConfigError(f"{purpose} needs Keras 3, and Keras {keras.__version__} is installed. Use TensorFlow 2.16+.")
    if (backend := keras.backend.backend()) != "tensorflow":
        raise ConfigError(f"Keras runs on {backend} in this process. Set KERAS_BACKEND=tensorflow for {purpose}.")


def require_for_building(purpose: str) -> None:
    """Also refuses a Keras whose symbolic ops cannot hold the models that we build."""
    require(purpose)
    if _version() < _OLDEST:
        oldest = ".".join(map(str, _OLDEST))
        raise ConfigError(
            f"{purpose} needs Keras {oldest} or later, and Keras {keras.__version__} is installed. "
            f"Run: pip install 'keras>={oldest}'"
        )


def broadcast_add(first: Symbolic, second: Symbolic) -> Symbolic:
    """`keras.ops.add` for tensors of different shapes.

    Up to 3.13 at least, Keras adds a tensor such as `[n, 1]` as a bias, along any axis that happens to be `n` long.
    """
    return keras.ops.subtract(first, keras.ops.negative(second) if isinstance(second, keras.KerasTensor) else -second)


def functional(inputs: object, outputs: object) -> KerasModel:
    """The model between some symbolic tensors."""
    with warnings.catch_warnings():
        # A feature's key may hold a slash, which its layer's name cannot. Keras warns, and then goes by the key.
        warnings.filterwarnings("ignore", "When providing `inputs` as a dict")
        model = keras.Model(inputs, outputs)
    if _version() < _READS_DICTS_BY_KEY:
        by_position = model.call

        def call(given: object, training: bool | None = None, mask: object = None, **options: object) -> object:
            return by_position(_own(given, inputs), training, _own(mask, inputs), **options)

        model.call = call
    return model


def make_safe_to_save(model: KerasModel) -> None:
    """Keeps a saved copy of a model from taking a dict's values by position, in whichever Keras loads it.

    A Keras that reads dicts by key writes a file that no older one loads. An older one writes the inputs as a list,
    which every Keras picks out of a dict by their names.
    """
    if not _has_dict(model.input):
        return
    is_current = _version() >= _READS_DICTS_BY_KEY
    names = _listable_names(model.input)
    if not (names or is_current):
        needed = ".".join(map(str, _READS_DICTS_BY_KEY))
        raise ConfigError(
            f"Keras {keras.__version__} would mix up this model's features after loading it, since they are nested or "
            f"have a name that no layer can have, such as one with a slash. Run: pip install 'keras>={needed}'"
        )
    original = model.get_config

    def get_config() -> dict[str, object]:
        config = original()
        if is_current:
            return {**config, "layers": [*config["layers"], copy.deepcopy(_GATE)]}
        return {**config, "input_layers": [config["input_layers"][name] for name in names]}

    vars(model)["get_config"] = get_config


def _has_dict(inputs: object) -> bool:
    return isinstance(inputs, Mapping) or (isinstance(inputs, list | tuple) and any(map(_has_dict, inputs)))


def _listable_names(inputs: object) -> list[str]:
    """The keys of a flat dict of inputs that are all named after their keys. Any other inputs have none."""
    if not isinstance(inputs, Mapping):
        return []
    names = sorted(key for key, value in inputs.items() if tf.nest.flatten(value))
    return names if all(getattr(inputs[name], "name", None) == name for name in names) else []


def _own(given: object, inputs: object) -> object:
    """The entries of a dict, at any depth, that are among a model's inputs."""
    if isinstance(given, list | tuple) and isinstance(inputs, list | tuple) and len(given) == len(inputs):
        return tuple(map(_own, given, inputs))
    if not isinstance(given, Mapping) or not isinstance(inputs, Mapping):
        return given
    if missing := [key for key in inputs if key not in given and tf.nest.flatten(inputs[key])]:
        raise ConfigError(f"The model takes the feature {missing[0]!r}, but the batch has only {list(given)}.")
    return {key: _own(given.get(key, {}), inputs[key]) for key in inputs}


def _version() -> tuple[int, ...]:
    return tuple(map(int, keras.__version__.split(".")[:2]))


def run_eagerly(purpose: str) -> None:
    """Ends a 1.x program's graph mode, unless the caller is inside a graph or a session."""
    if tf.executing_eagerly():
        return
    advice = f"{purpose} needs eager execution. Call it outside any graph, session or tf.function."
    if v1.get_default_session():
        raise ConfigError(advice)
    try:
        v1.reset_default_graph()
    except AssertionError:  # The caller is inside `with graph.as_default()`.
        raise ConfigError(advice) from None
    _log.warning("%s needs TensorFlow 2 behaviour, and has switched it on for the rest of the process.", purpose)
    v1.enable_v2_behavior()
    _SWITCHED.set()


@contextlib.contextmanager
def as_the_program_began() -> Iterator[None]:
    """Lets a 1.x program's `model_fn` build its graph as it did before `run_eagerly`."""
    with contextlib.ExitStack() as stack:
        for behavior in _BEHAVIORS if _SWITCHED.is_set() else ():
            getattr(v1, f"disable_{behavior}")()
            stack.callback(getattr(v1, f"enable_{behavior}"))
        yield
