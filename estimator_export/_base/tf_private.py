"""Everything that this package takes from TensorFlow's internals, so that a new release can break only this file."""

import contextlib
import functools
import importlib
import operator
import re
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import tensorflow as tf

# tf.contrib.framework handed on the names of these three.
from tensorflow.python.framework import smart_cond

# tf.contrib.lookup and tf.contrib.summary were these very modules, and have no public successor with their arguments.
from tensorflow.python.ops import lookup_ops, summary_ops_v2

# tf.estimator's export_lib was made of these functions and tables.
from tensorflow.python.saved_model import model_utils

# The real Estimator accepts these very classes and no look-alikes.
from tensorflow.python.saved_model.model_utils.export_output import (
    ClassificationOutput,
    EvalOutput,
    ExportOutput,
    PredictOutput,
    RegressionOutput,
    TrainOutput,
)

# tf.contrib.tpu's loops, which run on any device.
from tensorflow.python.tpu import training_loop
from tensorflow.python.util import deprecation, nest

from estimator_export._base import distributions
from estimator_export._base.tensor_types import FeatureColumn, Listener

distributions.check_numpy()  # Everything that builds a graph imports this module.

__all__ = [  # Imported for other modules. The rest is defined below.
    "ClassificationOutput",
    "EvalOutput",
    "ExportOutput",
    "PredictOutput",
    "RegressionOutput",
    "TrainOutput",
    "deprecation",
    "lookup_ops",
    "model_utils",
    "nest",
    "smart_cond",
    "summary_ops_v2",
    "training_loop",
]

# TensorFlow loads each of these modules twice, under its public name and under `_api`, and nests them in one another.
ROOT_MODULE = re.compile(r"tensorflow(\._api\.v2)?(\.compat\.v[12])+|tensorflow")
SECTION_MODULE = re.compile(r"tensorflow\._api\.v2\.(?!compat\b|_)(.+)")
DATA_MODULE = re.compile(r"tensorflow\._api\.v2(\.compat\.v[12])*\.data\.experimental")

# The attributes by which a node names the nodes that it must be placed with, and its gradient function.
COLOCATION_ATTRIBUTE = "_class"
GRADIENT_ATTRIBUTE = "_gradient_op_type"

# What a feature column needs in order to give its tensor.
FeatureTransformationCache = tf.__internal__.feature_column.FeatureTransformationCache
StateManager = tf.__internal__.feature_column.StateManager

INTERNALS = "tensorflow.python"

# Internal names that old programs import: for each module that had them, the modules that have them now.
_MOVED_NAMES = {
    "data.ops.dataset_ops": {"data.ops.options": "Options"},
    "distribute.distribute_lib": {"distribute.distribute_utils": "get_loss_reduction"},
    "distribute.values": {
        "distribute.distribute_utils": "is_distributed_variable regroup select_replica value_container",
        "distribute.ps_values": "AggregatingVariable",
    },
    "eager.tape": {"eager.record": "could_possibly_record record_operation stop_recording"},
    "feature_column.feature_column_v2": {"feature_column.feature_column_v2_types": "FeatureColumn"},
    "framework.graph_util": {"framework.convert_to_constants": "convert_variables_to_constants"},
    "framework.graph_util_impl": {"framework.convert_to_constants": "convert_variables_to_constants"},
    "framework.ops": {
        "framework.indexed_slices": (
            "IndexedSlices IndexedSlicesValue convert_n_to_tensor_or_indexed_slices "
            "convert_to_tensor_or_indexed_slices internal_convert_n_to_tensor_or_indexed_slices "
            "internal_convert_to_tensor_or_indexed_slices"
        ),
        "framework.stack": "default_session",
        "framework.tensor": "Tensor disable_tensor_equality enable_tensor_equality",
        "framework.tensor_conversion": "convert_to_tensor_v2 convert_to_tensor_v2_with_dispatch",
        "framework.tensor_conversion_registry": "register_tensor_conversion_function",
    },
    "framework.tensor_util": {"ops.shape_util": "maybe_set_static_shape shape_tensor"},
    "ops.array_ops": {"ops.array_ops_stack": "stack unstack"},
    "ops.control_flow_ops": {
        "ops.cond": "cond cond_for_tf_v2",
        "ops.control_flow_assert": "Assert",
        "ops.control_flow_case": "case case_v2",
        "ops.control_flow_switch_case": "switch_case",
        "ops.while_loop": "while_loop while_loop_v2",
    },
    "ops.custom_gradient": {"ops.handle_data_util": "copy_handle_data"},
    "ops.gradients_util": {"eager.backprop_util": "IsTrainable"},
    "ops.math_ops": {"ops.bincount_ops": "bincount bincount_v1"},
    "ops.nn_impl": {"ops.nn_impl_distribute": "compute_average_loss scale_regularization_loss"},
    "ops.random_ops": {"ops.random_crop_ops": "random_crop"},
    "ops.variable_scope": {
        "ops.ref_variable": "default_variable_creator",
        "ops.resource_variable_ops": "default_variable_creator_v2",
        "ops.resource_variables_toggle": (
            "disable_resource_variables enable_resource_variables resource_variables_enabled"
        ),
    },
    "ops.variables": {"ops.ref_variable": "RefVariable", "ops.variable_v1": "VariableV1 is_variable_initialized"},
    "saved_model.utils_impl": {
        "saved_model.path_helpers": (
            "get_assets_dir get_or_create_assets_dir get_or_create_variables_dir get_variables_dir get_variables_path"
        )
    },
    "tpu.tpu": {"tpu.tpu_replication": "TPUReplicateContext outside_compilation"},
}
# Those whose spelling changed too, with their public successors.
_RENAMED = {"ops.variable_scope": {"variable": "Variable"}, "util.nest": {"is_sequence": "nest.is_nested"}}

# Internal modules that are gone, and the modules that have their names now.
MOVED_MODULES = {
    "distribute.distribution_strategy_context": ["distribute.distribute_lib"],
    "training.saving.functional_saver": ["checkpoint.functional_saver"],
    "training.tracking": [],
    "training.tracking.base": ["trackable.base"],
    "training.tracking.data_structures": ["trackable.data_structures"],
    "training.tracking.graph_view": ["checkpoint.graph_view"],
    "training.tracking.layer_utils": ["trackable.layer_utils"],
    "training.tracking.python_state": ["trackable.python_state"],
    "training.tracking.tracking": ["trackable.autotrackable", "trackable.resource", "trackable.asset"],
    "training.tracking.util": ["checkpoint.checkpoint"],
    "training.training_ops": ["ops.gen_training_ops"],
}

_COLUMN_KINDS = (
    "Bucketized Crossed Embedding HashedCategorical IdentityCategorical Indicator Numeric VocabularyFileCategorical "
    "VocabularyListCategorical WeightedCategorical"
)


def restore_moved_names() -> None:
    """Puts back the internals that old programs rely on, in those modules that this TensorFlow still has."""
    for path, homes in _MOVED_NAMES.items():
        for home, names in homes.items():
            found = _names_of(home)
            for name in filter(found.__contains__, names.split()):
                _names_of(path).setdefault(name, found[name])
    for path, successors in _RENAMED.items():
        for name, successor in successors.items():
            _names_of(path).setdefault(name, operator.attrgetter(successor)(tf.compat.v1))
    # tf-slim's batch normalization comes through this module, which looks for it where Keras 2 does not keep it.
    _names_of("layers.normalization")["normalization"] = tf.compat.v1.layers


def _names_of(path: str) -> dict[str, object]:
    try:
        return vars(importlib.import_module(f"{INTERNALS}.{path}"))
    except ModuleNotFoundError:
        return {}


def restore_tf1_column_classes() -> None:
    """Makes each feature column an instance of its private 1.x class too."""
    # Up to 1.12, tf.feature_column made the private classes, and programs sort their columns by them.
    old, new = (sys.modules.get(f"tensorflow.python.feature_column.feature_column{suffix}") for suffix in ("", "_v2"))
    for kind in _COLUMN_KINDS.split():
        private, public = getattr(old, f"_{kind}Column", None), getattr(new, f"{kind}Column", None)
        if private and public:
            private.register(public)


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
) -> Any:
    """Like `session.make_callable`, but takes feeds whatever shapes the graph declares, as TF Serving does."""
    options = tf.compat.v1.ConfigProto.DESCRIPTOR.file.message_types_by_name["CallableOptions"]
    call = options._concrete_class(feed=feeds, fetch=fetches, target=targets, run_options={"timeout_in_ms": timeout_ms})
    return session._make_callable_from_options(call)


def device_settings() -> Any:
    """A `ConfigProto` with what `tf.config` has been told about accelerators and threads, and nothing else."""
    config = tf.__internal__.eager_context.get_config()
    config.device_count.pop("CPU", None)  # A model that is pinned to a second CPU must fail here, as in TF Serving.
    kept = re.compile("device_count|gpu_options|pluggable_device_options|int(ra|er)_op_parallelism_threads")
    for field, _ in config.ListFields():
        if not kept.fullmatch(field.name):
            config.ClearField(field.name)
    return config


def flat_callable(session: tf.compat.v1.Session, tensors: list[str], ops: list[str]) -> Callable[[Any], list[Any]]:
    """A function that runs the ops, fills in a `RunMetadata` and gives the tensors' values.

    It is quicker than what `session.make_callable` gives, and its errors show their op as `session.run`'s do.
    """
    call = session._do_call(unchecked_callable, session, [], tensors, ops)
    return functools.partial(session._do_call, lambda metadata: call(run_metadata=metadata))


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


class SharedHashTable(lookup_ops.HashTable):
    """tf.contrib.lookup's `HashTable`. Tables of one `shared_name` are one table."""

    def __init__(
        self, initializer: Any, default_value: Any, shared_name: str | None = None, name: str | None = None
    ) -> None:
        self._chosen_name = shared_name
        super().__init__(initializer, default_value, name)

    def _create_resource(self) -> tf.Tensor:
        self._shared_name: str = self._chosen_name or self._shared_name
        return super()._create_resource()


def is_decorated(function: object) -> bool:
    """Whether one of TensorFlow's decorators made the function."""
    return hasattr(function, "_tf_decorator")


def share_step_read(step: tf.Tensor) -> None:
    """Makes `step` the read of the global step that TensorFlow's hooks use in the current graph."""
    tf.compat.v1.add_to_collection("global_step_read_op_cache", step)


def summary_writer_initializers() -> list[tf.Operation]:
    """The ops that open what `tf.summary.create_file_writer` has made in the current graph."""
    return tf.compat.v1.get_collection("_SUMMARY_WRITER_V2")


def track(owner: Any, variable: tf.Variable, name: str) -> None:
    """Puts a variable into an object's checkpoints, without making it one of a model's weights."""
    owner._track_trackable(variable, name)


def saveables_of(checkpoint: tf.train.Checkpoint) -> list[Any]:
    """What a `tf.compat.v1.train.Saver` needs to read and write an object-based checkpoint."""
    return tf.__internal__.tracking.ObjectGraphView(checkpoint).frozen_saveable_objects()


@contextlib.contextmanager
def extra_listeners(hook: tf.compat.v1.train.CheckpointSaverHook, listeners: Sequence[Listener]) -> Iterator[None]:
    """Lends listeners to a `CheckpointSaverHook` that has already been made."""
    own = hook._listeners
    hook._listeners = [*own, *(listener for listener in listeners if listener not in own)]
    try:
        yield
    finally:
        hook._listeners = own


def optimizers_scale_loss(strategy: tf.distribute.Strategy) -> contextlib.AbstractContextManager[None]:
    """While this is open, a 1.x optimizer divides the loss by the number of replicas, unless the loss is a sum."""
    return strategy._scale_loss_for_estimator_enabled()


class CustomUpdate:
    """Ahead of a 1.x optimizer among a class's bases, this sends the update of every variable through `update`."""

    def update(self, gradient: tf.Tensor | tf.IndexedSlices, variable: tf.Variable) -> Any:
        """The op that applies a tensor, or `IndexedSlices` with no repeated index. Here it is the optimizer's own."""
        optimizer: Any = super()
        sparse = isinstance(gradient, tf.IndexedSlices)
        if not hasattr(variable, "handle"):
            apply = optimizer._apply_sparse if sparse else optimizer._apply_dense
            return apply(gradient, variable)
        if sparse:
            return optimizer._resource_apply_sparse(gradient.values, variable, gradient.indices)
        return optimizer._resource_apply_dense(gradient, variable)

    def _apply_dense(self, grad: tf.Tensor | tf.IndexedSlices, var: tf.Variable) -> Any:
        return self.update(grad, var)

    _apply_sparse = _resource_apply_dense = _apply_dense

    def _resource_apply_sparse(self, grad: tf.Tensor, var: tf.Variable, indices: tf.Tensor) -> Any:
        return self.update(tf.IndexedSlices(grad, indices), var)


class CustomAdam(CustomUpdate, tf.compat.v1.train.AdamOptimizer):
    """The state of Adam, for its variants."""

    def settings(self, dtype: tf.DType) -> list[tf.Tensor]:
        """The learning rate, beta1, beta2 and epsilon."""
        return [tf.cast(value, dtype) for value in (self._lr_t, self._beta1_t, self._beta2_t, self._epsilon_t)]

    def powers(self, dtype: tf.DType) -> list[tf.Tensor]:
        """The betas, to the power of the number of this step."""
        return [tf.cast(power, dtype) for power in self._get_beta_accumulators() if power is not None]


class CustomAdamWithOnePower(CustomAdam):
    """The same, without the variable `beta2_power`."""

    def _create_non_slot_variable(self, initial_value: Any, name: str, colocate_with: Any) -> Any:
        return super()._create_non_slot_variable(initial_value, name, colocate_with) if name == "beta1_power" else None

    def _finish(self, update_ops: list[tf.Operation], name_scope: str) -> tf.Operation:
        power, _ = self._get_beta_accumulators()
        with tf.control_dependencies(update_ops):
            return tf.group(power.assign(power * self._beta1_t), name=name_scope)


def by_checkpoint_name(variables: Iterable[tf.Variable]) -> dict[str, list[tf.Variable] | tf.Variable]:
    """Each variable under the name that a `Saver` gives it. The parts of a partitioned one come as a list."""
    from tensorflow.python.training.saving import saveable_object_util

    return saveable_object_util.op_list_to_dict(list(variables), convert_variable_to_tensor=False)


def knows_cluster(strategy: tf.distribute.Strategy) -> bool:
    """Whether a strategy for several machines has been told of them."""
    return bool(strategy.extended._cluster_spec)


def has_started_server(strategy: tf.distribute.Strategy) -> bool:
    """Whether the strategy started this task's server itself, as one that is made eagerly in a cluster does."""
    return getattr(strategy.extended, "_std_server_started", False)


def next_optionals(iterator: Any) -> list[tf.experimental.Optional]:
    """Each of this worker's replicas' next batch, if it has one. The public method makes up an empty batch instead."""
    return [offer for one in iterator._iterators for offer in one.get_next_as_optional_list()]


def reported_loss_reduction() -> tf.distribute.ReduceOp:
    """How the replicas' losses combine into the one that was minimised in the current graph."""
    scaled = tf.compat.v1.get_default_graph()._is_loss_scaled_by_optimizer
    return tf.distribute.ReduceOp.MEAN if scaled else tf.distribute.ReduceOp.SUM


def behaves_as_tf2() -> bool:
    """False once `disable_v2_behavior` has been called."""
    return tf.__internal__.tf2.enabled()


def eager_mode() -> contextlib.AbstractContextManager[None]:
    """Runs ops at once, even within a graph."""
    return tf.__internal__.eager_context.eager_mode()


def iterator_saveables(external_state_policy: Any) -> list[Any]:
    """What a `tf.compat.v1.train.Saver` needs to save the position of every iterator in the current graph."""
    make = tf.compat.v1.data.experimental.make_saveable_from_iterator
    resources = tf.compat.v1.get_collection("iterators")
    return [make(types.SimpleNamespace(_iterator_resource=one), external_state_policy) for one in resources]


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
    features: dict[str, tf.Tensor], columns: Any, units: int, combiner: str
) -> tuple[tf.Tensor, dict[Any, list[Any]]]:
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


def learning_rate_of(optimizer: tf.compat.v1.train.Optimizer) -> object:
    """What one of TensorFlow's own 1.x optimizers was given as its rate. For another it may be `None`."""
    return getattr(optimizer, "_lr", getattr(optimizer, "_learning_rate", None))


def variable_names(reader: Any) -> dict[str, str]:
    """The names that the variables in an object-based checkpoint had, by key. A name-based one gives none."""
    from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph

    key = "_CHECKPOINTABLE_OBJECT_GRAPH"
    objects = TrackableObjectGraph.FromString(reader.get_tensor(key)).nodes if reader.has_tensor(key) else ()
    return {value.checkpoint_key: value.full_name for one in objects for value in one.attributes}


def as_graph_def(function: object) -> tuple[Any, dict[str, str]]:
    """A `FunctionDef`'s nodes after one placeholder for each argument, and each tensor's name among those nodes."""
    from tensorflow.python.framework.function_def_to_graph import function_def_to_graph_def

    return function_def_to_graph_def(function)


def with_variables_frozen(session: tf.compat.v1.Session, graph_def: tf.compat.v1.GraphDef, outputs: list[str]) -> Any:
    """A graph with constants for variables, whose branches and loops a converter's optimizer leaves whole."""
    from tensorflow.python.framework import convert_to_constants

    graph_def = convert_to_constants.disable_lower_using_switch_merge(graph_def)
    return convert_to_constants.convert_variables_to_constants_from_session_graph(session, graph_def, outputs)


def annotate(op: tf.Operation, name: str, text: str) -> None:
    """Gives a node an attribute whose name starts with an underscore. TensorFlow keeps such, and ignores them."""
    op._set_attr(name, tf.compat.v1.AttrValue(s=text.encode()))
