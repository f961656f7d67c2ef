"""Everything that this package takes from TensorFlow's internals, so that a new release can break only this file."""

import contextlib
import functools
import operator
import re
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import tensorflow as tf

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

__all__ = [  # Imported for other modules. The rest is defined below.
    "ClassificationOutput",
    "EvalOutput",
    "ExportOutput",
    "PredictOutput",
    "RegressionOutput",
    "TrainOutput",
    "lookup_ops",
    "model_utils",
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

# Internal names that 1.x programs import, and that have since moved to other modules: their public successors.
_MOVED = {
    "framework.ops": {"IndexedSlices": "IndexedSlices", "Tensor": "Tensor"},
    "ops.array_ops": {"stack": "stack", "unstack": "unstack"},
    "ops.control_flow_ops": {"Assert": "Assert", "case": "case", "cond": "cond", "while_loop": "while_loop"},
    "util.nest": {"is_sequence": "nest.is_nested"},
}
_COLUMN_KINDS = (
    "Bucketized Crossed Embedding HashedCategorical IdentityCategorical Indicator Numeric VocabularyFileCategorical "
    "VocabularyListCategorical WeightedCategorical"
)


def restore_tf1_internals() -> None:
    """Puts back the internals that 1.x programs rely on, in those modules that this TensorFlow still has."""
    for path, names in _MOVED.items():
        if module := sys.modules.get(f"tensorflow.python.{path}"):
            for name, successor in names.items():
                vars(module).setdefault(name, operator.attrgetter(successor)(tf.compat.v1))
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


def argument_names(signature: Any) -> list[str]:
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

    def __init__(self, run: Callable[[], Any]) -> None:
        super().__init__()
        self.run = run

    def _create_resource(self) -> tf.Tensor:
        return tf.constant(0)

    def _initialize(self) -> Any:
        return self.run()


def is_decorated(function: Any) -> bool:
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
def extra_listeners(hook: tf.compat.v1.train.CheckpointSaverHook, listeners: Sequence[Any]) -> Iterator[None]:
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


def is_column(value: Any) -> bool:
    """Whether `value` is a feature column of either API."""
    return hasattr(type(value), "transform_feature") or hasattr(type(value), "_transform_feature")


def is_dense_column(column: Any) -> bool:
    """Whether a feature column of either API gives a dense tensor."""
    return hasattr(column, "get_dense_tensor") or hasattr(column, "_get_dense_tensor")


def is_2x_column(column: Any) -> bool:
    """Whether a feature column, and every column within it, can be read without the 1.x layers."""
    return getattr(column, "_is_v2_column", False)


def old_linear_model(features: Any, columns: Any, units: int, combiner: str) -> tuple[tf.Tensor, dict[Any, list[Any]]]:
    """What `tf.compat.v1.feature_column.linear_model` gives, without its extra name scope; and the variables."""
    from tensorflow.python.feature_column.feature_column import _LinearModel

    model = _LinearModel(columns, units, combiner, name="linear_model")
    return model(features), model.cols_to_vars()


def is_trainable_shared_embedding(column: Any) -> bool:
    """Whether a feature column comes from the 2.x `shared_embeddings`, and was asked to be trained."""
    return getattr(getattr(column, "shared_embedding_column_creator", None), "_trainable", False)
