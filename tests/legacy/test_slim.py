"""tf.contrib's slim, opt, image and tfprof, and the tf-slim package on its own."""

import textwrap

import pytest
import tensorflow as tf

from estimator_export.errors import ConfigError
from estimator_export.legacy.contrib import image_transforms, matching, moving_average, update_rules
from support import warm
from support.paths import DATA
from support.recorded import assert_as_recorded

v1 = tf.compat.v1
PROGRAM = DATA / "slim" / "program.py"


def run_source(source, folder, *flags):
    (folder / "main.py").write_text(textwrap.dedent(source))
    warm.run_command(*flags, "main.py", cwd=folder)


@pytest.mark.parametrize(
    "part",
    [
        "predicted",
        "reference_variables",
        *(pytest.param(part, marks=pytest.mark.long) for part in ("resumed", "resource_variables", "images")),
    ],
)
def test_a_slim_checkpoint_the_optimizers_and_the_image_ops_give_what_1_15_gave(part):
    assert_as_recorded(warm.run_command("--tf1", PROGRAM, part), PROGRAM.with_name(f"{part}.json"))


def test_tf_slims_batch_normalization_works_without_tf1(tmp_path):
    source = """
        import numpy as np, tensorflow.compat.v1 as tf, tf_slim as slim

        with tf.Graph().as_default(), tf.Session() as session:
            training = tf.placeholder(tf.bool, [])
            pixels = tf.reshape([1.0, 3.0], [2, 1, 1, 1])
            normalized = slim.flatten(slim.batch_norm(pixels, decay=0.5, epsilon=1e-4, is_training=training))
            session.run(tf.global_variables_initializer())
            got, _ = session.run([normalized, tf.get_collection(tf.GraphKeys.UPDATE_OPS)], {training: True})
            np.testing.assert_allclose(got, [[-1], [1]], atol=1e-3)
            assert session.run(slim.get_unique_variable("BatchNorm/moving_mean")) == 1
            np.testing.assert_allclose(session.run(normalized, {training: False}), [[0], [2 / 1.5**0.5]], atol=1e-3)
        """
    run_source(source, tmp_path)


def test_without_tf_slim_its_names_give_the_install_command_and_ours_still_work(tmp_path):
    source = """
        import sys, pytest, estimator_export
        sys.modules["tf_slim"] = None
        estimator_export.install(tf1=True)
        import tensorflow as tf

        assert not hasattr(tf.contrib, "slim") and not hasattr(tf.contrib.framework, "arg_scope")
        with pytest.raises(ImportError, match="needs the tf-slim package.*safe_install slim"):
            import tensorflow.contrib.slim
        with pytest.raises(AttributeError, match="safe_install slim"):
            tf.contrib.layers.conv2d
        tf.contrib.layers.fully_connected(tf.zeros([1, 2]), 3)
        assert [v.op.name for v in tf.global_variables()] == ["fully_connected/weights", "fully_connected/biases"]
        """
    run_source(source, tmp_path)


def test_a_swapping_saver_takes_partitioned_variables_and_needs_both_of_each_pair(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        weights = v1.get_variable("w", [2], initializer=v1.ones_initializer(), partitioner=v1.fixed_size_partitioner(2))
        optimizer = moving_average.MovingAverageOptimizer(v1.train.GradientDescentOptimizer(1.0), 0.5)
        with pytest.raises(RuntimeError, match="Call minimize"):
            optimizer.swapping_saver()
        step = optimizer.minimize(tf.reduce_sum(weights))
        with pytest.raises(ConfigError, match="also needs w/part_0/ExponentialMovingAverage"):
            optimizer.swapping_saver({"w": weights})
        session.run(v1.global_variables_initializer())
        session.run(step)
        saved = optimizer.swapping_saver().save(session, str(tmp_path / "model"), write_meta_graph=False)
    assert tf.train.load_variable(saved, "w").tolist() == [0.5, 0.5]
    assert tf.train.load_variable(saved, "w/ExponentialMovingAverage").tolist() == [0, 0]


def test_matching_takes_ties_in_row_order_and_an_empty_matrix():
    assert [part.numpy().tolist() for part in matching.bipartite_match(tf.ones([3, 2]), -1)] == [[0, 1, -1], [0, 1]]
    assert [part.numpy().tolist() for part in matching.bipartite_match(tf.ones([0, 2]), 0.0)] == [[], [-1, -1]]


def test_bad_arguments_are_refused():
    with pytest.raises(TypeError, match="known rank"):
        image_transforms.rotate(tf.ones([4]), 1.0)
    with pytest.raises(TypeError, match="Expected 8 numbers"):
        image_transforms.transform(tf.ones([4, 4]), tf.ones([8, 9]))
    with pytest.raises(ConfigError, match="0 or more"):
        update_rules.LARSOptimizer(0.1, momentum=-1)


def test_minimize_decays_only_the_variables_that_it_is_given(tmp_path):
    source = """
        import tensorflow as tf
        kept, decayed = tf.Variable(1.0), tf.Variable(1.0)
        step = tf.contrib.opt.MomentumWOptimizer(0.5, 0.0, 0.9).minimize(kept + decayed, decay_var_list=[decayed])
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            session.run(step)
            assert session.run([kept, decayed]) == [1, 0.5]
    """
    run_source(source, tmp_path, "--tf1")
