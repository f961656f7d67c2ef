"""Small things that programs written for tf.estimator rely on."""

import json
import logging
import pickle
import re

import numpy as np
import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export import estimator
from estimator_export._base import keras_private
from estimator_export.estimator._common.keras_support import keras2
from estimator_export.estimator._heads import v1 as v1_heads
from estimator_export.estimator._hooks.input_pipeline import CheckpointInputPipelineHook
from estimator_export.estimator._keras.model_to_estimator import model_to_estimator
from support import warm

v1 = tf.compat.v1
X = [tf.feature_column.numeric_column("x")]


def fours():
    return tf.data.Dataset.from_tensors(({"x": [[1.0]]}, [[4.0]])).repeat()


def counting():
    return tf.data.Dataset.range(1, 100).map(lambda number: {"x": [tf.cast(number, tf.float32)]})


def adding(features, mode):
    """Adds up its input in the variable `total`."""
    total = v1.get_variable("total", initializer=0.0)
    loss = tf.reduce_sum(features["x"])
    step = tf.group(total.assign_add(loss), v1.train.get_global_step().assign_add(1))
    return estimator.EstimatorSpec(mode, {"y": features["x"] + total}, loss, step)


class SetRate(estimator.SessionRunHook):
    def __init__(self, optimizer, rate):
        self._optimizer, self._rate = optimizer, rate

    def begin(self):
        self._assign = self._optimizer.learning_rate.assign(self._rate)

    def after_create_session(self, session, coord):
        session.run(self._assign)


def test_the_callers_own_keras_optimizer_trains(tmp_path):
    """A step at the rate r takes the bias 2r of its way to 4."""
    optimizer = keras2().optimizers.legacy.SGD(0.5)
    model = estimator.BaselineRegressor(tmp_path, optimizer=optimizer)
    optimizer.learning_rate = 0.25
    assert model.train(fours, steps=1).get_variable_value("baseline/bias") == [2]
    assert model.get_variable_value(optimizer.iterations.name) == 1
    optimizer.learning_rate = 0.125  # The checkpoint holds the old rate.
    assert model.train(fours, steps=1).get_variable_value("baseline/bias") == [2.5]
    assert model.train(fours, [SetRate(optimizer, 0.0)], steps=1).get_variable_value("baseline/bias") == [2.5]
    assert optimizer.learning_rate == 0.125


def test_a_converted_optimizer_has_the_rate_that_was_set_last(tmp_path):
    optimizer = keras2().optimizers.experimental.SGD(0.5)
    model = estimator.BaselineRegressor(tmp_path, optimizer=optimizer)
    optimizer.learning_rate = 0.25
    assert model.train(fours, steps=1).get_variable_value("baseline/bias") == [2]


def test_an_optimizer_outlives_a_failed_run_and_keeps_its_own_variables(tmp_path):
    class Failing(estimator.SessionRunHook):
        def begin(self):
            raise InterruptedError

    optimizer, weight = keras2().optimizers.legacy.Nadam(0.5), tf.Variable(0.0)
    optimizer.apply_gradients([(1.0, weight)])
    own = optimizer.weights[:]
    model = estimator.BaselineRegressor(tmp_path, optimizer=optimizer)
    with pytest.raises(InterruptedError):
        model.train(fours, [Failing()])
    assert model.train(fours, steps=1).get_variable_value("baseline/bias") > 0
    assert list(map(id, optimizer.weights)) == list(map(id, own))
    optimizer.apply_gradients([(1.0, weight)])
    assert optimizer.iterations == 2


def test_one_optimizer_serves_both_halves_and_counts_each_step_once(tmp_path):
    optimizer = keras2().optimizers.legacy.SGD(0.5)
    model = estimator.DNNLinearCombinedRegressor(tmp_path, X, optimizer, X, optimizer, [1])
    model.train(fours, [SetRate(optimizer, 0.0)], steps=1)
    names = ["global_step", "dnn/logits/bias", "linear/linear_model/bias_weights"]
    assert [model.get_variable_value(name) for name in names] == [1, 0, 0]


def build(model, mode):
    with tf.Graph().as_default():
        v1.train.create_global_step()
        return model.model_fn({"x": tf.ones([1, 1])}, tf.ones([1, 1]), mode, model.config)


def test_a_1x_optimizer_is_given_only_what_the_original_gave(tmp_path):
    class Whole(v1.train.GradientDescentOptimizer):
        def minimize(self, loss, global_step):
            return super().minimize(loss, global_step)

    class Half(v1.train.GradientDescentOptimizer):
        def minimize(self, loss, var_list):
            return super().minimize(loss, var_list=var_list)

    build(estimator.v1.LinearRegressor(X, tmp_path, optimizer=Whole(0.1)), "train")
    build(estimator.v1.BaselineRegressor(tmp_path, optimizer=Whole(0.1)), "train")
    build(estimator.v1.DNNLinearCombinedRegressor(tmp_path, X, Half(0.1)), "train")


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda head: estimator.DNNEstimator(head, [1], X), ["optimizer", "trainable_variables", "update_ops"]),
        (lambda head: estimator.LinearEstimator(head, X), ["optimizer", "trainable_variables"]),
        (lambda head: estimator.DNNLinearCombinedEstimator(head, None, X), ["train_op_fn"]),
        (lambda head: estimator.BaselineEstimator(head), ["train_op_fn"]),
    ],
)
def test_a_head_gets_the_same_arguments_in_every_mode(make, expected):
    class Head(estimator.RegressionHead):
        def create_estimator_spec(self, features, mode, logits, labels, **arguments):
            assert sorted(arguments) == expected
            assert arguments.get("update_ops", []) == []
            return estimator.EstimatorSpec(mode, logits, tf.constant(0.0), tf.no_op())

    for mode in ("train", "eval", "infer"):
        build(make(Head()), mode)


def test_a_head_need_not_take_what_it_has_no_use_for(tmp_path):
    class Head(estimator.RegressionHead):
        def create_estimator_spec(self, features, mode, logits, labels):
            return super().create_estimator_spec(features, mode, logits, labels)

    build(estimator.DNNEstimator(Head(), [1], X, tmp_path), "infer")


@pytest.mark.parametrize("base", [estimator.Head, v1_heads._Head])
def test_a_head_may_give_a_tpu_spec_alone(base):
    class Head(base):
        name = logits_dimension = loss_reduction = loss = predictions = metrics = update_metrics = None

    class TPUHead(Head):
        def _create_tpu_estimator_spec(self, features, mode, logits, *args, **kwargs):
            return estimator.v1.tpu.TPUEstimatorSpec(mode, logits)

    with tf.Graph().as_default():
        assert isinstance(TPUHead().create_estimator_spec({}, "infer", tf.ones([1])), estimator.EstimatorSpec)
        with pytest.raises(NotImplementedError, match="Head must implement create_estimator_spec"):
            Head().create_estimator_spec({}, "infer", tf.ones([1]))


@pytest.mark.parametrize(
    ("tf_config", "given", "expected"),
    [
        ({"eval_session_master": "e", "session_master": "s"}, {}, "e"),
        ({"eval_session_master": "e"}, {"master": "m"}, "e"),
        ({"eval_session_master": "e"}, {"evaluation_master": ""}, ""),
        ({"session_master": "s"}, {}, "s"),
        ({"cluster": {"chief": [""]}, "task": {"type": "evaluator", "index": 0}}, {"master": "m"}, ""),
    ],
)
def test_where_a_tpu_config_evaluates(monkeypatch, tf_config, given, expected):
    monkeypatch.setenv("TF_CONFIG", json.dumps(tf_config))
    assert estimator.v1.tpu.RunConfig(**given).evaluation_master == expected


def test_a_tpu_config_reads_its_job_name_and_filters_no_devices(monkeypatch):
    task = {"cluster": {"chief": [""], "worker": [""]}, "task": {"type": "worker", "index": 0}}
    monkeypatch.setenv("TF_CONFIG", json.dumps({**task, "service": {"tpu_worker_job_name": "pod"}}))
    config = estimator.v1.tpu.RunConfig()
    assert (config.tpu_config.tpu_job_name, config.session_config) == ("pod", None)
    assert estimator.v1.tpu.TPUConfig(tpu_job_name="given").tpu_job_name == "given"


def keras_model():
    x = keras2().Input((1,), name="x")
    model = keras2().Model(x, keras2().layers.Dense(1)(x))
    model.compile(keras2().optimizers.legacy.SGD(), "mse")
    return model


def test_a_keras_model_is_still_usable_once_converted(tmp_path):
    model = keras_model()
    weights = model.get_weights()
    build(model_to_estimator(model, model_dir=tmp_path), "infer")
    model_to_estimator(model, model_dir=tmp_path)
    np.testing.assert_equal(model.get_weights(), weights)


def test_keras_opens_its_session_with_the_estimators_config(tmp_path):
    config = estimator.RunConfig(tmp_path, session_config=v1.ConfigProto(device_count={"CPU": 2, "GPU": 0}))
    with tf.Graph().as_default():
        model_to_estimator(keras_model(), config=config)
        session = keras_private.internal_module(keras2(), ["backend"]).get_session()
        assert len(session.list_devices()) == 2
    keras2().backend.clear_session()


def test_features_may_be_wrappers_of_tensors(tmp_path):
    class Unconvertible:
        def __init__(self, tensor):
            self.tensor = tensor

    class Wrapper(Unconvertible):
        pass

    def serving_input_fn(wrap=Wrapper):
        x = v1.placeholder(tf.float32, [None])
        return estimator.export.ServingInputReceiver({"x": wrap(x)}, {"x": x})

    tf.register_tensor_conversion_function(Wrapper, lambda value, *args, **kwargs: value.tensor)
    export = (
        estimator.Estimator(adding, tmp_path).train(counting, steps=1).export_saved_model(tmp_path, serving_input_fn)
    )
    assert ee.Predictor(export.decode()).predict([{"x": 2}]) == [{"y": 3}]
    with tf.Graph().as_default(), pytest.raises(ee.ConfigError, match="must be a Tensor"):
        serving_input_fn(Unconvertible)


def test_the_input_resumes_where_it_stopped(tmp_path):
    model = estimator.Estimator(adding, config=estimator.RunConfig(tmp_path, save_checkpoints_steps=2))
    for steps in (3, 2):
        model.train(counting, [CheckpointInputPipelineHook(model)], steps)
    assert model.get_variable_value("total") == 1 + 2 + 3 + 4 + 5
    assert sorted(path.stem for path in tmp_path.glob("input*.index")) == [f"input.ckpt-{n}" for n in (0, 2, 3, 5)]
    with pytest.raises(ee.ConfigError, match="external_state_policy must be one of"):
        CheckpointInputPipelineHook(model, "skip")


def test_old_programs_find_the_hook_that_saves_the_input():
    program = """
import tensorflow as tf
for api in (tf, tf.compat.v1, tf.compat.v2):
    assert issubclass(api.data.experimental.CheckpointInputPipelineHook, tf.estimator.SessionRunHook)
"""
    warm.python("-c", program, before_import="import estimator_export; estimator_export.install(force=True)")


@pytest.mark.oracle
def test_the_input_resumes_from_what_the_real_hook_saved(tmp_path):
    model = estimator.Estimator(adding, tmp_path)
    for hook in (tf.data.experimental.CheckpointInputPipelineHook, CheckpointInputPipelineHook):
        model.train(counting, [hook(model)], steps=2)
    assert model.get_variable_value("total") == 1 + 2 + 3 + 4


def test_the_log_has_the_lines_that_scrapers_read(tmp_path, caplog):
    caplog.set_level(logging.INFO, "estimator_export")
    model = estimator.Estimator(adding, config=estimator.RunConfig(tmp_path, log_step_count_steps=2))
    model.train(counting, steps=3).evaluate(counting, steps=2)
    assert "loss = 1.0, step = 0" in caplog.messages
    assert re.search(r"loss = 3.0, step = 2 \([0-9.]+ sec\)", caplog.text)
    assert "Evaluation [2/2]" in caplog.messages
    assert "Saving dict for global step 3: global_step = 3, loss = 1.5" in caplog.messages


def test_a_models_evaluation_hook_knows_its_step_and_the_last_one(tmp_path):
    seen = []

    class Watcher(estimator.SessionRunHook):
        def after_run(self, run_context, run_values):
            [step] = run_context.session.run(v1.get_collection(v1.GraphKeys.EVAL_STEP))
            seen.append((step, run_context.stop_requested))

    def model_fn(self=None, features=None, mode=None):  # An unbound method's `self` is let pass.
        return adding(features, mode)._replace(evaluation_hooks=[Watcher()])

    estimator.Estimator(model_fn, tmp_path).evaluate(counting, steps=2)
    assert seen == [(1, False), (2, True)]


def test_errors_have_the_originals_types_as_well_as_ours(tmp_path):
    def check(ours, original, message, call):
        with pytest.raises(ours, match=message) as caught:
            call()
        assert isinstance(caught.value, original)
        assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)

    warm = estimator.Estimator(adding, tmp_path, warm_start_from=tmp_path / "absent")
    check(ee.ConfigError, tf.errors.NotFoundError, "^Cannot warm-start", lambda: warm.train(counting))

    file = tmp_path / "model.h5"
    check(ee.ModelError, OSError, "does not exist", lambda: model_to_estimator(keras_model_path=file))
    file.write_text("no model")
    check(ee.ModelError, OSError, "cannot load", lambda: model_to_estimator(keras_model_path=file))

    model = estimator.Estimator(adding, tmp_path)
    model.evaluate(counting, steps=1)
    hook = estimator.experimental.stop_if_lower_hook(model, "los", 0)
    check(ee.ConfigError, KeyError, "^Early stopping watches 'los'", lambda: model.train(counting, [hook]))
