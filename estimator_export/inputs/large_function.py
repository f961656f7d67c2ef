"""A traced function of hundreds of nodes, which must not slow down each new graph that calls it."""

import functools

import tensorflow as tf

from estimator_export._base import tf_private
from estimator_export.inputs import compaction
from estimator_export.inputs.tracing import Traced

v1 = tf.compat.v1


class LargeFunction(Traced):
    """A `Traced` function that graphs hold in compact form, and whose callees their optimizer leaves alone."""

    def add_to_graph(self) -> str:
        holder, name = self._library
        holder.add_to_graph()
        return name

    @functools.cached_property
    def _library(self) -> tuple[tf.types.experimental.ConcreteFunction, str]:
        """An empty function that brings the compacted ones with it, and the name of the one to call."""
        functions = compaction.compact(self.concrete)
        for function in functions:
            tf_private.leave_unoptimized(function)
        graph_def = v1.GraphDef(library={"function": functions})
        with tf.Graph().as_default():
            return v1.wrap_function(lambda: tf.graph_util.import_graph_def(graph_def), []), functions[-1].signature.name
