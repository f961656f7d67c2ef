"""Layer state moves once in each step, whoever runs its updates, and also if the program runs none."""

import importlib

import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from estimator_export import estimator

v1 = tf.compat.v1
ROWS = np.float32([6, 10]).reshape(2, 1, 1, 1)
AFTER_THREE_STEPS = 8 * (1 - 0.5**3)


def trained(folder, layers, hooks=lambda updates: [], steps=3):
    """A model whose `train_op` only counts. `layers` gives the output and the updates."""

    def model_fn(features, mode):
        output, updates = layers(features)
        count = v1.train.get_global_step().assign_add(1)
        return estimator.EstimatorSpec(mode, loss=tf.reduce_sum(output), train_op=count, training_hooks=hooks(updates))

    return estimator.Estimator(model_fn, folder).train(lambda: tf.data.Dataset.from_tensors(ROWS).repeat(), steps=steps)


def keras_2(rows):
    layer = tf_keras.layers.BatchNormalization(momentum=0.5, name="norm", fused=False)
    return layer(rows, training=True), layer.updates


@pytest.mark.parametrize("library", ["keras", "tf_keras"])
def test_statistics_that_train_op_leaves_out_move_unless_the_layer_is_frozen_or_unused(tmp_path, library):
    def layers(rows):
        norm = importlib.import_module(library).layers.BatchNormalization
        norm(momentum=0.5, name="unused")(v1.placeholder(tf.float32, [2, 1]), training=True)
        live = norm(momentum=0.5, name="live")(rows, training=True)
        return live + norm(momentum=0.5, name="frozen")(rows, training=False), []

    model = trained(tmp_path, layers)
    means = [model.get_variable_value(f"{name}/moving_mean")[0] for name in ("live", "frozen", "unused")]
    assert means == [AFTER_THREE_STEPS, 0, 0]
    assert model.get_variable_value("live/moving_variance") > 3


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("old_control_flow", [False, True])
def test_a_training_flag_that_is_a_tensor_decides(tmp_path, fused, old_control_flow):
    def layers(rows):
        norm = tf_keras.layers.BatchNormalization
        outputs = [
            norm(momentum=0.5, name=name, fused=fused)(rows, training=v1.placeholder_with_default(name == "on", []))
            for name in ("on", "off")
        ]
        return sum(outputs), []

    if old_control_flow:
        v1.disable_control_flow_v2()
    try:
        model = trained(tmp_path, layers)
    finally:
        v1.enable_control_flow_v2()
    assert [model.get_variable_value(f"{name}/moving_mean")[0] for name in ("on", "off")] == [AFTER_THREE_STEPS, 0]


@pytest.mark.parametrize("alone", [False, True])
def test_updates_that_a_hook_runs_are_not_run_twice(tmp_path, alone):
    class Updating(v1.train.SessionRunHook):
        def __init__(self, updates):
            self.updates = updates

        def before_run(self, run_context):
            if not alone:
                return v1.train.SessionRunArgs(self.updates)
            run_context.session.run(self.updates)
            return None

    model = trained(tmp_path, keras_2, lambda ops: [Updating(ops)])
    assert model.get_variable_value("norm/moving_mean") == [AFTER_THREE_STEPS]


@pytest.mark.skipif(tf.__version__.startswith("2.15."), reason="TensorFlow 2.15 has no Keras 3")
def test_keras_3_dropout_draws_a_new_mask_in_each_step(tmp_path):
    import keras

    masks = set()

    def layers(rows):
        mask = keras.layers.Dropout(0.5)(tf.ones([64]), training=True)
        return tf.numpy_function(lambda value: masks.add(value.tobytes()) or value, [mask], tf.float32), []

    trained(tmp_path, layers, steps=2000)  # The seed's update must never overtake the step that reads it.
    assert len(masks) == 2000


def in_a_function(update, mean):
    return tf.function(lambda value: update(value).read_value())(mean)


def in_two_branches(update, mean):
    inner, outer = (v1.placeholder_with_default(True, []) for _ in range(2))
    return tf.cond(outer, lambda: tf.cond(inner, lambda: update(mean).read_value(), lambda: mean), lambda: mean)


@pytest.mark.parametrize(
    ("place", "old_control_flow"), [(in_a_function, False), (in_two_branches, False), (in_two_branches, True)]
)
def test_an_update_is_found_at_any_depth(tmp_path, place, old_control_flow):
    def layers(rows):
        moving = v1.get_variable("moving_mean", initializer=0.0)
        mean = tf.reduce_mean(rows)
        tf.function(lambda value: moving.assign(value).read_value())(mean)  # A reset, which nobody runs.
        return rows - mean, [place(lambda value: moving.assign_sub((moving - value) * 0.5), mean)]

    if old_control_flow:
        v1.disable_control_flow_v2()
    try:
        assert trained(tmp_path, layers).get_variable_value("moving_mean") == AFTER_THREE_STEPS
    finally:
        v1.enable_control_flow_v2()


def test_a_training_flag_that_a_hook_feeds_decides(tmp_path):
    feeds = {}

    def layers(rows):
        flag = v1.placeholder_with_default(False, [])
        feeds[flag] = True
        return tf_keras.layers.BatchNormalization(momentum=0.5, name="norm", fused=False)(rows, training=flag), []

    model = trained(tmp_path, layers, lambda _: [v1.train.FeedFnHook(lambda: feeds)])
    assert model.get_variable_value("norm/moving_mean") == [AFTER_THREE_STEPS]
