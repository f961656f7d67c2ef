"""Graph functions that are traced once per process and then called from any graph, or eagerly."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

# Only the passes that take needless identities out of loops. All of them would take half a millisecond a node.
_PASSES = {"optimizers": ["pruning", "dependency"], "meta_optimizer_iterations": "ONE", "disable_tfg_optimizer": True}
_CONFIG = tf.compat.v1.ConfigProto(graph_options={"rewrite_options": _PASSES}).SerializeToString()


class Traced:
    """A function that must be stateless and capture no tensor, traced for tensors like `specs`.

    A plain `tf.function` would trace again for each v1 graph, and keep that graph alive. Inside this one, control flow
    is TensorFlow 2's whatever the caller's is.

    A loop that calls one belongs directly in another traced function, not in a branch of `tf.cond`: TensorFlow can put
    such a call in the wrong frame when it inlines the branch.
    """

    def __init__(self, function: Callable[..., object], *specs: tf.TensorSpec) -> None:
        self._function, self.specs = function, specs

    @functools.cached_property
    def concrete(self) -> tf.types.experimental.ConcreteFunction:
        with tf.Graph().as_default():
            return tf.function(self._function, autograph=False).get_concrete_function(*self.specs)

    def add_to_graph(self) -> str:
        """Puts the function in the current graph's library, and gives its name there."""
        self.concrete.add_to_graph()
        return self.concrete.name.decode()

    @property
    def dtypes(self) -> list[tf.DType]:
        return [output.dtype for output in self.concrete.outputs]

    def as_results(self, tensors: Sequence[tf.Tensor]) -> Any:
        """The outputs of an op that called the function, with the shapes and the structure that it gives them."""
        for tensor, output in zip(tensors, self.concrete.outputs, strict=True):
            tensor.set_shape(output.shape)
        return tf.nest.pack_sequence_as(self.concrete.structured_outputs, tensors)

    def __call__(self, *arguments: tf.Tensor) -> Any:
        return self.as_results(
            tf.raw_ops.PartitionedCall(args=arguments, Tout=self.dtypes, f=self.add_to_graph(), config_proto=_CONFIG)
        )

    def only_if(self, needed: Any, *arguments: tf.Tensor) -> Any:
        """Calls the function if `needed` is true. Otherwise the results are zeros, with no length on any open axis.

        Unlike `tf.cond` this is never inlined, so the function gets its kernels only once it is needed. Its own loops
        run one iteration at a time.
        """
        results = tf.raw_ops.StatelessIf(
            cond=needed,
            input=arguments,
            Tout=self.dtypes,
            then_branch=self.add_to_graph(),
            else_branch=self._instead.add_to_graph(),
            output_shapes=[output.shape for output in self.concrete.outputs],
        )
        return self.as_results(results)

    @functools.cached_property
    def _instead(self) -> "Traced":
        def zeros(*unused: tf.Tensor) -> list[tf.Tensor]:
            return [tf.zeros([n or 0 for n in out.shape.as_list()], out.dtype) for out in self.concrete.outputs]

        return Traced(zeros, *self.specs)


def switch(index: tf.Tensor, branches: Sequence[Callable[[], tf.Tensor]], default: tf.Tensor) -> tf.Tensor:
    """The result of the branch that `index` names, or `default` if there is none.

    LiteRT has no op for `tf.switch_case`. The conditions follow one another, since every level of nested functions
    doubles the time that tf.data takes to prepare a dataset.
    """
    result = default
    for number, branch in enumerate(branches):
        result = tf.cond(tf.equal(index, number), branch, lambda earlier=result: earlier)
    return result
