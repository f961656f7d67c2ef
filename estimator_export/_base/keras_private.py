"""Everything that this package takes from Keras's internals, so that a new release can break only this file.

No Keras is imported here. A function takes a model, or the package that the model comes from.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # This module is read before TensorFlow is imported, too.
    import tensorflow as tf

    from estimator_export._base.tensor_types import KerasLayer, KerasModel, Optimizer, Reuse, Tensors

# Models of Keras 3 and of Keras 2.


def all_layers(model: KerasLayer) -> list[KerasLayer]:
    """Unlike `model.layers`, this looks into inner models and into wrappers such as `TimeDistributed`."""
    return list(model._flatten_layers())


def inner_layers(layer: KerasLayer) -> list[KerasLayer]:
    """The layers directly within a model or any other layer."""
    return list(layer._flatten_layers(include_self=False, recursive=False))


def graph_of(model: KerasLayer) -> KerasLayer:
    """What knows a model's inputs and layer calls. A Keras 3 `Sequential` leaves that to a model within it."""
    return getattr(model, "_functional", None) or model


def layer_calls(model: Any) -> list[Any]:
    """The nodes of a Functional or built Sequential model. Any other model has none."""
    by_depth = getattr(graph_of(model), "_nodes_by_depth", None) or {}
    return [node for nodes in by_depth.values() for node in nodes]


def layer_of(node: Any) -> KerasLayer:
    """The layer that a node calls."""
    return node.operation if hasattr(node, "operation") else node.layer


def arguments_of(node: Any) -> list[tf.Tensor]:
    """The symbolic tensors that a node is called with."""
    return list(node.keras_inputs if hasattr(node, "keras_inputs") else node.input_tensors)


def layer_name(tensor: tf.Tensor) -> str:
    """The name of the layer that made a symbolic tensor."""
    return tensor._keras_history[0].name


# Keras 2 alone, and its 1.x engine.

# Internal modules from the time when Keras was part of TensorFlow, and where Keras 2 keeps their names.
_OLD_LAYER_MODULES = (
    "advanced_activations convolutional_recurrent cudnn_recurrent dense_attention embeddings local merge noise wrappers"
)
_OLD_OPTIMIZER_MODULES = "adadelta adagrad adam adamax ftrl gradient_descent nadam optimizer_v2 rmsprop"
MOVED_MODULES = {
    **{f"layers.{name}": [] for name in _OLD_LAYER_MODULES.split()},
    **{f"optimizer_v2.{name}": [f"optimizers.legacy.{name}"] for name in _OLD_OPTIMIZER_MODULES.split()},
    **{f"optimizers.{name}_v2": [f"optimizers.legacy.{name}"] for name in _OLD_OPTIMIZER_MODULES.split()},
    "engine.network": ["engine.functional"],
    "layers.normalization_v2": ["layers.normalization.batch_normalization"],
    "layers.recurrent_v2": ["layers.rnn.gru", "layers.rnn.lstm"],
    "optimizer_v1": ["optimizers.optimizer_v1"],
    "optimizer_v2": [],
    "optimizer_v2.learning_rate_schedule": ["optimizers.schedules.learning_rate_schedule"],
}


def is_keras_2(keras: ModuleType) -> bool:
    """Whether `tf.keras` is Keras 2, whose layers can build a graph."""
    return hasattr(keras.layers.Layer, "updates")


def internal_module(keras: ModuleType, parts: list[str]) -> ModuleType:
    """The module that was `keras.<parts>` before Keras hid its source."""
    package = keras.Model.__module__.partition(".")[0]
    return importlib.import_module(".".join([package, "src", *parts]))


def knows_inputs(model: KerasModel) -> bool:
    """Whether the model is a graph of layers that starts at `Input`s."""
    return model._is_graph_network


def is_initialized(weight: tf.Variable) -> bool:
    """Whether Keras has given a value to a weight in a graph."""
    return hasattr(weight, "_keras_initialized")


def initialize_variables(keras: ModuleType, session: tf.compat.v1.Session) -> None:
    """Initializes the variables that Keras made in the session's graph, which are in no collection."""
    keras.__internal__.backend.initialize_variables(session)


def has_made_variables(optimizer: Optimizer) -> bool:
    """Whether a legacy optimizer has variables, if only for its learning rate."""
    return bool(getattr(optimizer, "_hypers_created", False) or optimizer.weights)


def settings_of(optimizer: Optimizer) -> dict[str, object]:
    """A legacy optimizer's own table of its rate and the like. Its first step turns the numbers into variables."""
    return vars(optimizer).get("_hyper", {})


def set_variables_aside(optimizer: Optimizer, settings: dict[str, object]) -> dict[str, object]:
    """Makes a legacy optimizer as good as new, with these settings. Returns what `put_variables_back` needs."""
    state = vars(optimizer)
    before = dict(state)
    if "_hyper" in state:  # A wrapper may leave everything to the optimizer within it.
        state.update({name: None for name, value in before.items() if any(value is one for one in before["_weights"])})
        state.update(_hyper=settings, _hypers_created=False, _iterations=None, _slots={}, _slot_names=[], _weights=[])
        for name in filter(_is_tracking, before):
            del state[name]
    return before


def put_variables_back(optimizer: Optimizer, before: dict[str, object], is_of_graph: Callable[[object], bool]) -> None:
    """Undoes `set_variables_aside`, and drops what a graph has left in the optimizer. Other attributes stay."""
    state = vars(optimizer)
    replaced = ("_hyper", "_hypers_created", "_iterations", "_slots", "_slot_names", "_weights")
    for name in [name for name, value in state.items() if name in replaced or _is_tracking(name) or is_of_graph(value)]:
        del state[name]
    state.update({name: value for name, value in before.items() if name not in state})


def swap_iterations(optimizer: Optimizer, old: tf.Variable | None, new: tf.Variable | None) -> None:
    """Replaces a legacy optimizer's step counter if it is `old`, which the public setter refuses to do."""
    if "_iterations" in vars(optimizer) and optimizer._iterations is old:
        optimizer._iterations = new


def _is_tracking(attribute: str) -> bool:
    return attribute.startswith("_self_")


def use_current_engine(model: KerasLayer) -> None:
    """Making a layer in a graph moves its whole class to the 1.x engine. Making one eagerly moves the class back."""
    for kind in {type(layer) for layer in all_layers(model)}:
        kind.__new__(kind)


def as_legacy_optimizer(keras: ModuleType, optimizer: Optimizer) -> Optimizer:
    """The optimizer of the same name and settings in `optimizers.legacy`."""
    return keras.__internal__.optimizers.convert_to_legacy_optimizer(optimizer)


def compile_arguments(model: KerasModel) -> dict[str, Any]:
    """What `compile` was given."""
    return model._get_compile_args()


def clone_on(
    keras: ModuleType, model: KerasModel, inputs: Tensors | list[tf.Tensor] | None, custom_objects: dict[str, object]
) -> KerasModel:
    """A copy of the model in the current graph, built on `inputs` and not compiled."""
    if isinstance(inputs, dict) and isinstance(model, keras.Sequential):  # It starts with DenseFeatures.
        clone = keras.models.clone_model(model)
        clone._set_inputs(inputs)
        return clone
    models = keras.__internal__.models
    return models.clone_and_build_model(model, inputs, custom_objects=custom_objects, compile_clone=False)


def track_variable(keras: ModuleType, variable: tf.Variable) -> None:
    """Has Keras initialize a variable along with its own."""
    keras.__internal__.backend.track_variable(variable)


def finish_compiling(clone: KerasModel, sample_weights: list[tf.Tensor] | None, *, training: bool) -> None:
    """Weighs a compiled clone's loss and metrics, and adds their ops and those of training to the graph."""
    if sample_weights is not None:
        clone._compile_weights_loss_and_weighted_metrics(sample_weights)
    if training:
        clone._make_train_function()
    else:
        clone._make_test_function()


def compiled_metrics(clone: KerasModel) -> list[KerasLayer]:
    """The metric objects that `compile` made."""
    return clone._compile_metric_functions


def reuse_argument(reuse: Reuse) -> dict[str, object]:
    """The keyword by which a 1.x layer's constructor is told to share existing variables."""
    return {"_reuse": reuse}
