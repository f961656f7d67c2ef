"""Graph functions that are traced once per process and then called from any graph, or eagerly."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

# A session optimizes every function that its graph could call before its first run, at about a millisecond an op: two
# seconds for the image decoder, to no gain. These attributes keep a body out of its caller and out of that pass (which
# leaves tf.data's functions alone), so that it is only prepared when first called.
_PREPARED_ON_FIRST_CALL = {"_noinline": True, "_tf_data_function": True}


def trace(function: Callable[..., Any], *specs: tf.TensorSpec) -> Callable[..., Any]:
    """Traces `function`, which must be stateless and capture no tensor, for tensors like `specs`.

    A plain `tf.function` would trace again for each v1 graph, and keep that graph alive. Inside the result, control
    flow is TensorFlow 2's whatever the caller's is.

    A loop that calls the result belongs directly in another traced function, not in a branch of `tf.cond`: TensorFlow
    can put such a call in the wrong frame when it inlines the branch.
    """
    with tf.Graph().as_default():
        wrapped = tf.function(function, autograph=False, experimental_attributes=_PREPARED_ON_FIRST_CALL)
        concrete = wrapped.get_concrete_function(*specs)
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True

    def call(*arguments: tf.Tensor) -> Any:
        concrete.add_to_graph()
        dtypes = [output.dtype for output in concrete.outputs]
        results = tf.raw_ops.PartitionedCall(
            args=list(arguments), Tout=dtypes, f=concrete, config_proto=config.SerializeToString()
        )
        for result, output in zip(results, concrete.outputs, strict=True):
            result.set_shape(output.shape)
        return tf.nest.pack_sequence_as(concrete.structured_outputs, results)

    return call


def traced(*specs: tf.TensorSpec) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Decorates a function so that its first call applies `trace`."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        concrete = functools.cache(lambda: trace(function, *specs))
        return functools.wraps(function)(lambda *args: concrete()(*args))

    return decorate
