"""Questions about a graph's tensors."""

import tensorflow as tf

from estimator_export._base.graph.graph import Graph


def test_only_the_outputs_that_are_read_count_as_used():
    with tf.Graph().as_default() as graph:
        left, right = tf.unstack(tf.compat.v1.placeholder(tf.float32, [2]))
        awaited = tf.constant(1.0)
        with tf.control_dependencies([awaited]):
            result = right * 2
    scope, fed = Graph(graph.as_graph_def()).top, [left.name, right.name, awaited.name]
    assert scope.used([result.name], fed) == {right.name, awaited.name}
    assert scope.used([result.name], fed, by_value=True) == {right.name}
