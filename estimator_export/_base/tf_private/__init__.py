"""All that this package takes from TensorFlow's internals, so that a new release can break only this folder.

This module has what graphs, checkpoints and feature columns need. Training and old programs have modules of their own.
"""

import contextlib
import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

# The real Estimator accepts these very classes and no look-alikes.
from tensorflow.python.saved_model.model_utils.export_output import (
    ClassificationOutput,
    EvalOutput,
    ExportOutput,
    PredictOutput,
    RegressionOutput,
    TrainOutput,
)

from estimator_export._base import distributions
from estimator_export._base.tensor_types import FeatureColumn

distributions.check_numpy()  # Everything that builds a graph imports this module.

# Imported for other modules. The rest is defined below.
__all__ = [
    "ClassificationOutput",
    "EvalOutput",
    "ExportOutput",
    "PredictOutput",
    "RegressionOutput",
    "SavedModel",
    "TrainOutput",
]

# The attributes by which a node names the nodes that it must be placed with, and its gradient function.
COLOCATION_ATTRIBUTE = "_class"
GRADIENT_ATTRIBUTE = "_gradient_op_type"

# What a feature column needs in order to give its tensor.
FeatureTransformationCache = tf.__internal__.feature_column.FeatureTransformationCache
StateManager = tf.__internal__.feature_column.StateManager


def real_exporter_class() -> type | None:
    """The real `tf.estimator.Exporter`, on the one supported TensorFlow that still has it."""
    if not tf.__version__.startswith("2.15."):
        return None
    try:
        from tensorflow_estimator.python.estimator.exporter import Exporter
    except (ImportError, AttributeError):  # Uninstalled, or `install(force=True)` has pointed that path back at us.
        return None
    return Exporter


def argument_names(signature: tf.types.experimental.ConcreteFunction) -> list[str]:
    """The input names of a signature that `tf.saved_model.load` made from a 1.x model, in the order of its `inputs`."""
    return list(signature._arg_keywords)


def unchecked_callable(
    session: tf.compat.v1.Session,
    feeds: Iterable[str],
    fetches: Iterable[str],
    targets: Iterable[str] = (),
    timeout_ms: int = 0,
) -> Callable[..., list[np.ndarray]]:
    """Like `session.make_callable`, but takes feeds whatever shapes the graph declares, as TF Serving does."""
    options = tf.compat.v1.ConfigProto.DESCRIPTOR.file.message_types_by_name["CallableOptions"]
    call = options._concrete_class(feed=feeds, fetch=fetches, target=targets, run_options={"timeout_in_ms": timeout_ms})
    return session._make_callable_from_options(call)


def device_settings() -> tf.compat.v1.ConfigProto:
    """A `ConfigProto` with what `tf.config` has been told about accelerators and threads, and nothing else."""
    config = tf.__internal__.eager_context.get_config()
    config.device_count.pop("CPU", None)  # A model that is pinned to a second CPU must fail here, as in TF Serving.
    kept = re.compile("device_count|gpu_options|pluggable_device_options|int(ra|er)_op_parallelism_threads")
    for field, _ in config.ListFields():
        if not kept.fullmatch(field.name):
            config.ClearField(field.name)
    return config


def leave_unoptimized(function_def: Any) -> None:
    """Keeps a function from a session's optimizer.

    A session otherwise optimizes every function that its graph could call, at over half a millisecond a node. It
    leaves tf.data's functions alone, so this one passes for one of those.
    """
    function_def.attr["_tf_data_function"].b = True


class Initializer(tf.saved_model.experimental.TrackableResource):
    """Not a resource, but what makes `tf.saved_model.save` put a function into the export's init op."""

    def __init__(self, run: Callable[[], object]) -> None:
        super().__init__()
        self.run = run

    def _create_resource(self) -> tf.Tensor:
        return tf.constant(0)

    def _initialize(self) -> list[tf.Tensor] | tf.Variable:
        return self.run()


def is_decorated(function: object) -> bool:
    """Whether one of TensorFlow's decorators made the function."""
    return hasattr(function, "_tf_decorator")


def track(owner: tf.Module, variable: tf.Variable, name: str) -> None:
    """Puts a variable into an object's checkpoints, without making it one of a model's weights."""
    owner._track_trackable(variable, name)


def saveables_of(checkpoint: tf.train.Checkpoint) -> list[object]:
    """What a `tf.compat.v1.train.Saver` needs to read and write an object-based checkpoint."""
    return tf.__internal__.tracking.ObjectGraphView(checkpoint).frozen_saveable_objects()


def by_checkpoint_name(variables: Iterable[tf.Variable]) -> dict[str, list[tf.Variable] | tf.Variable]:
    """Each variable under the name that a `Saver` gives it. The parts of a partitioned one come as a list."""
    from tensorflow.python.training.saving import saveable_object_util

    return saveable_object_util.op_list_to_dict(list(variables), convert_variable_to_tensor=False)


def eager_mode() -> contextlib.AbstractContextManager[None]:
    """Runs ops at once, even within a graph."""
    return tf.__internal__.eager_context.eager_mode()


def is_column(value: object) -> bool:
    """Whether `value` is a feature column of either API."""
    return hasattr(type(value), "transform_feature") or hasattr(type(value), "_transform_feature")


def is_dense_column(column: object) -> bool:
    """Whether a feature column of either API gives a dense tensor."""
    return hasattr(column, "get_dense_tensor") or hasattr(column, "_get_dense_tensor")


def is_2x_column(column: object) -> bool:
    """Whether a feature column, and every column within it, can be read without the 1.x layers."""
    return getattr(column, "_is_v2_column", False)


def old_linear_model(
    features: dict[str, tf.Tensor], columns: Iterable[FeatureColumn], units: int, combiner: str
) -> tuple[tf.Tensor, dict[FeatureColumn | str, list[tf.Variable]]]:
    """What `tf.compat.v1.feature_column.linear_model` gives, without its extra name scope; and the variables."""
    from tensorflow.python.feature_column.feature_column import _LinearModel

    model = _LinearModel(columns, units, combiner, name="linear_model")
    return model(features), model.cols_to_vars()


def column_kind(column: object) -> str | None:
    """Which of TensorFlow's own columns this is, such as "Numeric", in either API. A user's class is none."""
    kind = type(column)
    is_own = kind.__module__.startswith("tensorflow.python.feature_column.")
    return kind.__name__.lstrip("_").removesuffix("Column") if is_own else None


def embedding_table(column: FeatureColumn) -> tuple[str | None, int, bool]:
    """An embedding column's table: its name if it is shared, its dimension, and whether it is to be trained."""
    if creator := getattr(column, "shared_embedding_column_creator", None):
        return creator._name, creator.dimension, creator._trainable
    return getattr(column, "shared_embedding_collection_name", None), column.dimension, column.trainable


def scope_in_1x_layers(column: FeatureColumn) -> str:
    """The name that `linear_model` asks for as the scope of a column's variables."""
    return column._var_scope_name


def variable_names(reader: Any) -> dict[str, str]:
    """The names that the variables in an object-based checkpoint had, by key. A name-based one gives none."""
    from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph

    key = "_CHECKPOINTABLE_OBJECT_GRAPH"
    objects = TrackableObjectGraph.FromString(reader.get_tensor(key)).nodes if reader.has_tensor(key) else ()
    return {value.checkpoint_key: value.full_name for one in objects for value in one.attributes}


def as_graph_def(function: object) -> tuple[tf.compat.v1.GraphDef, dict[str, str]]:
    """A `FunctionDef`'s nodes after one placeholder for each argument, and each tensor's name among those nodes."""
    from tensorflow.python.framework.function_def_to_graph import function_def_to_graph_def

    return function_def_to_graph_def(function)


def with_variables_frozen(
    session: tf.compat.v1.Session, graph_def: tf.compat.v1.GraphDef, outputs: list[str]
) -> tf.compat.v1.GraphDef:
    """A graph with constants for variables, whose branches and loops a converter's optimizer leaves whole."""
    from tensorflow.python.framework import convert_to_constants

    graph_def = convert_to_constants.disable_lower_using_switch_merge(graph_def)
    return convert_to_constants.convert_variables_to_constants_from_session_graph(session, graph_def, outputs)


def annotate(op: tf.Operation, name: str, text: str) -> None:
    """Gives a node an attribute whose name starts with an underscore. TensorFlow keeps such, and ignores them."""
    op._set_attr(name, tf.compat.v1.AttrValue(s=text.encode()))
