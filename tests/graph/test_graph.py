"""Questions about a graph's tensors."""

import tensorflow as tf

from estimator_export._base.graph.flow import Frame
from estimator_export._base.graph.graph import Graph
from support import networks


def test_only_the_outputs_that_are_read_count_as_used():
    with tf.Graph().as_default() as graph:
        left, right = tf.unstack(tf.compat.v1.placeholder(tf.float32, [2]))
        awaited = tf.constant(1.0)
        with tf.control_dependencies([awaited]):
            result = right * 2
    scope, fed = Graph(graph.as_graph_def()).top, [left.name, right.name, awaited.name]
    assert scope.used([result.name], fed) == {right.name, awaited.name}
    assert scope.used([result.name], fed, by_value=True) == {right.name}


def test_a_1x_loop_is_known_by_its_form_and_not_by_its_name():
    with networks.old_control_flow(), tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, ())
        [result] = tf.while_loop(lambda one: one < 9, lambda one: [tf.sin(one, "inner")], [x], name="steps")
        tf.sin(result, "meanwhile")
    top = Frame.of(graph.as_graph_def())
    assert [top.in_loop(top.scope.nodes[name]) for name in ("steps/inner", "meanwhile")] == [True, False]


def test_a_constants_value_is_cast_as_the_graph_casts_it():
    with tf.Graph().as_default() as graph:
        flag = tf.cast(tf.cast(tf.constant(0.5), tf.int32), tf.bool)
    assert Frame.of(graph.as_graph_def()).constant(flag.name).tolist() is False
