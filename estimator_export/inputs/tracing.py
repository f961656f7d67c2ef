"""Graph functions that are traced once per process and then called from any graph, or eagerly."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from estimator_export import _tf_private


class Traced:
    """A function that must be stateless and capture no tensor, traced for tensors like `specs`.

    A plain `tf.function` would trace again for each v1 graph, and keep that graph alive. Inside this one, control flow
    is TensorFlow 2's whatever the caller's is.

    A loop that calls one belongs directly in another traced function, not in a branch of `tf.cond`: TensorFlow can put
    such a call in the wrong frame when it inlines the branch.
    """

    def __init__(self, function: Callable[..., Any], *specs: tf.TensorSpec) -> None:
        self._function, self._specs = function, specs

    @functools.cached_property
    def concrete(self) -> Any:
        with tf.Graph().as_default():
            return _tf_private.prepared_on_first_call(self._function).get_concrete_function(*self._specs)

    def __call__(self, *arguments: tf.Tensor) -> Any:
        config = tf.compat.v1.ConfigProto()
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        self.concrete.add_to_graph()
        dtypes = [output.dtype for output in self.concrete.outputs]
        results = tf.raw_ops.PartitionedCall(
            args=list(arguments), Tout=dtypes, f=self.concrete, config_proto=config.SerializeToString()
        )
        for result, output in zip(results, self.concrete.outputs, strict=True):
            result.set_shape(output.shape)
        return tf.nest.pack_sequence_as(self.concrete.structured_outputs, results)


def switch(index: tf.Tensor, branches: Sequence[Traced], *arguments: tf.Tensor) -> list[tf.Tensor]:
    """Calls one of some functions, or the last if `index` is out of range.

    `tf.switch_case` would wrap each in one more function. In a v1 graph, every level of nested functions doubles the
    time that tf.data takes to prepare a dataset.

    It belongs in a traced function. Run eagerly, each nested branch would block one of TensorFlow's threads, and on a
    small machine none would be left to go on.
    """
    assert not tf.executing_eagerly()
    functions = [branch.concrete for branch in branches]
    for function in functions:
        function.add_to_graph()
    return tf.raw_ops.StatelessCase(
        branch_index=index,
        input=list(arguments),
        Tout=[output.dtype for output in functions[0].outputs],
        branches=functions,
        output_shapes=[[None] * output.shape.rank for output in functions[0].outputs],
    )


def traced(*specs: tf.TensorSpec) -> Callable[[Callable[..., Any]], Traced]:
    """Decorates a function so that it is a `Traced`."""
    return lambda function: Traced(function, *specs)
