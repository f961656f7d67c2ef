"""The internals of sessions, hooks and strategies that training needs."""

import contextlib
import functools
import types
from collections.abc import Callable, Iterator, Sequence

import tensorflow as tf

from estimator_export._base.tensor_types import Listener
from estimator_export._base.tf_private import unchecked_callable


def flat_callable(
    session: tf.compat.v1.Session, tensors: list[str], ops: list[str]
) -> Callable[[tf.compat.v1.RunMetadata], list[object]]:
    """A function that runs the ops, fills in a `RunMetadata` and gives the tensors' values.

    It is quicker than what `session.make_callable` gives, and its errors show their op as `session.run`'s do.
    """
    call = session._do_call(unchecked_callable, session, [], tensors, ops)
    return functools.partial(session._do_call, lambda metadata: call(run_metadata=metadata))


def share_step_read(step: tf.Tensor) -> None:
    """Makes `step` the read of the global step that TensorFlow's hooks use in the current graph."""
    tf.compat.v1.add_to_collection("global_step_read_op_cache", step)


def summary_writer_initializers() -> list[tf.Operation]:
    """The ops that open what `tf.summary.create_file_writer` has made in the current graph."""
    return tf.compat.v1.get_collection("_SUMMARY_WRITER_V2")


@contextlib.contextmanager
def extra_listeners(hook: tf.compat.v1.train.CheckpointSaverHook, listeners: Sequence[Listener]) -> Iterator[None]:
    """Lends listeners to a `CheckpointSaverHook` that has already been made."""
    own = hook._listeners
    hook._listeners = [*own, *(listener for listener in listeners if listener not in own)]
    try:
        yield
    finally:
        hook._listeners = own


def iterator_saveables(external_state_policy: object) -> list[object]:
    """What a `tf.compat.v1.train.Saver` needs to save the position of every iterator in the current graph."""
    make = tf.compat.v1.data.experimental.make_saveable_from_iterator
    resources = tf.compat.v1.get_collection("iterators")
    return [make(types.SimpleNamespace(_iterator_resource=one), external_state_policy) for one in resources]


def optimizers_scale_loss(strategy: tf.distribute.Strategy) -> contextlib.AbstractContextManager[None]:
    """While this is open, a 1.x optimizer divides the loss by the number of replicas, unless the loss is a sum."""
    return strategy._scale_loss_for_estimator_enabled()


def knows_cluster(strategy: tf.distribute.Strategy) -> bool:
    """Whether a strategy for several machines has been told of them."""
    return bool(strategy.extended._cluster_spec)


def has_started_server(strategy: tf.distribute.Strategy) -> bool:
    """Whether the strategy started this task's server itself, as one that is made eagerly in a cluster does."""
    return getattr(strategy.extended, "_std_server_started", False)


def next_optionals(iterator: tf.distribute.DistributedIterator) -> list[tf.experimental.Optional]:
    """Each of this worker's replicas' next batch, if it has one. The public method makes up an empty batch instead."""
    return [offer for one in iterator._iterators for offer in one.get_next_as_optional_list()]


def reported_loss_reduction() -> tf.distribute.ReduceOp:
    """How the replicas' losses combine into the one that was minimised in the current graph."""
    scaled = tf.compat.v1.get_default_graph()._is_loss_scaled_by_optimizer
    return tf.distribute.ReduceOp.MEAN if scaled else tf.distribute.ReduceOp.SUM
