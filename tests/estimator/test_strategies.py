import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from estimator_export import estimator
from support.regression import X, Y, make, once, scalars, serving_input_fn

v1 = tf.compat.v1


def linear(api, reduction, devices=None):
    def model_fn(features, labels, mode):
        y = features["x"] @ v1.get_variable("weights", initializer=tf.zeros_initializer(), shape=[3, 1])
        if mode == api.ModeKeys.PREDICT:
            return api.EstimatorSpec(mode, y)
        if devices is not None:
            devices.append(tf.DeviceSpec.from_string(y.device).device_index)
        loss = v1.losses.mean_squared_error(labels, y, reduction=reduction)
        if mode == api.ModeKeys.EVAL:
            return api.EstimatorSpec(
                mode, loss=loss, eval_metric_ops={"mae": v1.metrics.mean_absolute_error(labels, y)}
            )
        train_op = v1.train.GradientDescentOptimizer(0.01).minimize(loss, v1.train.get_global_step())
        return api.EstimatorSpec(mode, loss=loss, train_op=train_op)

    return model_fn


def batches(size):
    return lambda: tf.data.Dataset.from_tensor_slices(({"x": X}, Y)).batch(size).repeat()


def mirrored():
    tf.config.set_soft_device_placement(True)  # The eager runtime has no second CPU; only the sessions do.
    return tf.distribute.MirroredStrategy(["/cpu:0", "/cpu:1"], tf.distribute.ReductionToOneDevice())


@pytest.mark.parametrize("reduction", [v1.losses.Reduction.SUM, v1.losses.Reduction.SUM_OVER_BATCH_SIZE])
def test_two_replicas_train_like_one_with_twice_the_batch(tmp_path, reduction):
    devices = []
    alone = make(tmp_path / "alone", model_fn=linear(estimator, reduction)).train(batches(8), steps=6)
    shared = make(tmp_path / "shared", model_fn=linear(estimator, reduction, devices), train_distribute=mirrored())
    shared.train(batches(4), steps=6)
    assert devices == [0, 1]
    assert shared.get_variable_names() == alone.get_variable_names()
    np.testing.assert_allclose(shared.get_variable_value("weights"), alone.get_variable_value("weights"), rtol=1e-5)
    assert scalars(shared.model_dir, "loss") == pytest.approx(scalars(alone.model_dir, "loss"))


@pytest.mark.parametrize(
    ("strategy", "steps"), [(mirrored, 5), (lambda: tf.distribute.OneDeviceStrategy("/cpu:0"), 10)]
)
def test_train_and_evaluate_exports_under_a_strategy(tmp_path, strategy, steps):
    model_fn = linear(estimator, v1.losses.Reduction.SUM_OVER_BATCH_SIZE)
    metrics, (export,) = estimator.train_and_evaluate(
        make(tmp_path, model_fn=model_fn, train_distribute=strategy(), eval_distribute=strategy()),
        estimator.TrainSpec(batches(4), 3, [estimator.StepCounterHook()]),
        estimator.EvalSpec(batches(4), steps, exporters=estimator.FinalExporter("final", serving_input_fn)),
    )
    assert metrics == pytest.approx(make(tmp_path, model_fn=model_fn).evaluate(once))
    assert tf.saved_model.contains_saved_model(export.decode())


@pytest.mark.parametrize("size", [3, 8, 16, 64])
def test_replicas_count_each_example_of_an_evaluation_once(tmp_path, size):
    def input_fn():
        return tf.data.Dataset.from_tensor_slices(({"x": X}, Y)).batch(size)

    model_fn = linear(estimator, v1.losses.Reduction.SUM_OVER_BATCH_SIZE)
    alone = make(tmp_path, model_fn=model_fn).train(once, steps=1).evaluate(input_fn)
    assert make(tmp_path, model_fn=model_fn, eval_distribute=mirrored()).evaluate(input_fn) == pytest.approx(alone)


@pytest.mark.oracle
def test_mirrored_training_matches_the_real_one(tmp_path):
    results = []
    for name, api in {"ours": estimator, "real": tf.estimator}.items():
        model_fn = linear(api, v1.losses.Reduction.SUM_OVER_BATCH_SIZE)
        model = make(tmp_path / name, api, model_fn, train_distribute=mirrored()).train(batches(4), steps=6)
        results.append((model.get_variable_value("weights").tolist(), scalars(model.model_dir, "loss")))
    assert results[0] == results[1]


def test_replicas_share_the_callers_keras_optimizer(tmp_path):
    def fours():
        return tf.data.Dataset.from_tensors(({"x": [[1.0]]}, [[4.0]])).repeat()

    optimizer = tf_keras.optimizers.legacy.SGD(0.25)
    config = estimator.RunConfig(tmp_path, train_distribute=mirrored())
    model = estimator.BaselineRegressor(optimizer=optimizer, config=config).train(fours, steps=1)
    optimizer.learning_rate = 0.125
    assert model.train(fours, steps=1).get_variable_value("baseline/bias") == [2.5]


def test_batch_norm_is_updated_on_every_replica(tmp_path, caplog):
    def model_fn(features, labels, mode):
        layer = tf_keras.layers.BatchNormalization(name="norm", momentum=0.5)
        loss = tf.reduce_mean(layer(features["x"], training=True) ** 2)
        train_op = v1.train.GradientDescentOptimizer(0.01).minimize(loss, v1.train.get_global_step())
        return estimator.EstimatorSpec(mode, loss=loss, train_op=tf.group(train_op, layer.updates))

    model = make(tmp_path, model_fn=model_fn, train_distribute=mirrored()).train(batches(4), steps=1)
    np.testing.assert_allclose(model.get_variable_value("norm/moving_mean"), X[:8].mean(axis=0) / 2, rtol=1e-5)
    assert "does not update" not in caplog.text
