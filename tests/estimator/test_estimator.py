"""Building an Estimator, and evaluating and predicting with one."""

import functools
import gc
import itertools
import sys
import weakref

import numpy as np
import psutil
import pytest
import tensorflow as tf
import tf_keras

import estimator_export as ee
from estimator_export import estimator
from support.regression import Recorder, X, Y, forever, make, model_fn_for, once, scalars, serving_input_fn

v1 = tf.compat.v1


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return make(tmp_path_factory.mktemp("trained")).train(forever, steps=20)


def by_hand(model):
    return np.tanh(X @ model.get_variable_value("hidden")) @ model.get_variable_value("top")


def test_evaluate_gives_the_mean_of_batch_losses_and_writes_events(trained):
    errors = (by_hand(trained) - Y).ravel()
    metrics = trained.evaluate(lambda: once().unbatch().batch(32), name="uneven")
    loss = (np.mean(errors[:32] ** 2) + np.mean(errors[32:] ** 2)) / 2
    assert metrics == pytest.approx({"loss": loss, "mae": np.abs(errors).mean(), "global_step": 20}, rel=1e-5)
    assert scalars(trained.eval_dir("uneven"), "mae") == {20: metrics["mae"]}


def test_evaluate_takes_steps_hooks_and_a_checkpoint(trained):
    hook = Recorder()
    metrics = trained.evaluate(forever, 2, [hook], f"{trained.model_dir}/model.ckpt-0")
    assert hook.calls == ["begin", "session", "before", 0, "before", 0, "end"]
    assert metrics["loss"] == pytest.approx(np.mean(hook.losses))


def test_predict_yields_rows_or_batches(trained):
    np.testing.assert_allclose([row["y"] for row in trained.predict(once)], by_hand(trained), atol=1e-5)
    assert [batch["y"].shape for batch in trained.predict(once, ["y"], yield_single_examples=False)] == [(8, 1)] * 5


def test_predictions_interleave_and_leave_the_caller_in_eager_mode(trained):
    first, second = trained.predict(forever), trained.predict(forever)
    assert [next(first)["y"] == next(second)["y"] for _ in range(10)] == [True] * 10
    assert tf.executing_eagerly()
    first.close()
    second.close()


def test_predictions_without_a_row_each_are_refused(trained):
    model = make(trained.model_dir, model_fn=model_fn_for(predictions=lambda f: {**f["predictions"], "n": tf.ones([])}))
    with pytest.raises(ValueError, match=r"'n': \(\)"):
        next(model.predict(once))
    with pytest.raises(ValueError, match=r"some of \['y', 'n'\]"):
        next(model.predict(once, ["z"]))


def test_an_untrained_variable_with_a_long_name_is_named(tmp_path):
    name = "dnn/input_from_feature_columns/input_layer/native_country_embedding/embedding_weights"

    def model_fn(features, mode):
        return estimator.EstimatorSpec(mode, features["x"] @ v1.get_variable(name, [3, 1]))

    with pytest.raises(ee.ModelError, match=f"untrained weights: '{name}'"):
        next(make(tmp_path, model_fn=model_fn).predict(once))


def test_an_untrained_model_answers_nothing(tmp_path):
    model = make(tmp_path)
    for act in (model.evaluate, lambda input_fn: next(model.predict(input_fn))):
        with pytest.raises(ee.ModelError, match="untrained weights: 'hidden', 'top'"):
            act(once)
    with pytest.raises(ValueError, match="Train the model first"):
        model.get_variable_names()


def test_the_checkpoint_before_the_first_step_answers_only_when_it_is_named(tmp_path):
    model = make(tmp_path)
    with pytest.raises(ee.ConfigError, match="gave no batch"):
        model.train(lambda: once().take(0))
    with pytest.raises(ee.ModelError, match="before the first training step"):
        next(model.predict(once))
    assert "y" in next(model.predict(once, checkpoint_path=model.latest_checkpoint()))
    with pytest.raises(ee.ModelError, match="before the first training step"):
        model.export_saved_model(tmp_path / "export", serving_input_fn)
    assert not list(tmp_path.glob("export/*"))
    model.export_saved_model(tmp_path / "export", serving_input_fn, checkpoint_path=model.latest_checkpoint())


def test_an_empty_evaluation_is_refused_and_an_endless_prediction_is_warned_about(trained, caplog):
    with pytest.raises(ee.Error, match="no batch"):
        trained.evaluate(lambda: once().take(0))
    next(trained.predict(lambda: {"x": tf.constant(X)}))
    assert "will not end" in caplog.text


def test_predictions_that_ignore_the_features_end_with_the_input(tmp_path):
    model = estimator.BaselineRegressor(tmp_path).train(lambda: tf.data.Dataset.from_tensors(({"x": [1.0]}, [3.0])))
    rows = model.predict(lambda: tf.data.Dataset.from_tensors({"x": [1.0, 2.0]}).repeat(3))
    assert len(list(itertools.islice(rows, 20))) == 6


def test_an_unknown_key_beside_known_ones_is_refused(trained):
    with pytest.raises(ee.ConfigError, match=r"got \['z'\] too"):
        next(trained.predict(once, ["y", "z"]))


@pytest.mark.parametrize(
    ("name", "method"), [("_train_model", "train"), ("_evaluate_run", "evaluate"), ("_extract_keys", "predict")]
)
def test_an_override_that_would_not_be_called_is_refused(trained, name, method):
    model = type("Mine", (estimator.Estimator,), {name: lambda *_: None})(model_fn_for(), trained.model_dir)
    with pytest.raises(ee.ConfigError, match=f"Mine overrides {name}"):
        list(getattr(model, method)(once))


def test_functions_get_what_they_name_and_their_own_params(tmp_path):
    seen = []

    def input_fn(scale, params, mode):
        seen.append((scale, mode, params["list"].pop()))
        return once()

    class Model:
        def __call__(self, config, features, params, mode, labels):
            seen.append((config.model_dir, params["list"].pop()))
            return model_fn_for()(features, labels, mode)

    make(tmp_path).train(once)
    model = estimator.Estimator(Model(), tmp_path, params={"list": [1]})
    model.evaluate(functools.partial(input_fn, scale=2), steps=1)
    assert seen == [(2, "eval", 1), (str(tmp_path), 1)]
    assert model.params == {"list": [1]}


def test_keras_2_metrics_work_and_add_metrics_extends_them(trained):
    def metric_fn(labels, predictions):
        metric = tf_keras.metrics.MeanAbsoluteError()
        metric.update_state(labels, predictions["y"])
        twice, nested = tf_keras.metrics.Sum(), Nested()
        twice.update_state(labels)
        twice.update_state(10 * labels)
        nested.update_state(labels)
        return {"keras_mae": metric, "twice": twice, "nested": nested}

    class Nested(tf_keras.metrics.Metric):
        def __init__(self):
            super().__init__()
            self.inner = tf_keras.metrics.Sum()

        def update_state(self, value):
            self.inner.update_state(value)

        def result(self):
            return self.inner.result()

    metrics = estimator.add_metrics(trained, metric_fn).evaluate(once)
    assert metrics["keras_mae"] == pytest.approx(metrics["mae"])
    assert (metrics["twice"], metrics["nested"]) == pytest.approx((11 * Y.sum(), Y.sum()), rel=1e-4)


def test_extended_estimators_still_give_params_to_input_fns(trained):
    model = estimator.Estimator(
        lambda features, labels, mode, params: model_fn_for()(features, labels, mode),
        trained.model_dir,
        params={"n": 2},
    )
    keyed = ee.forward_features(model, "x")
    rows = list(keyed.predict(lambda params: once().take(params["n"])))
    np.testing.assert_array_equal([row["x"] for row in rows], X[:16])


def test_forward_features_pads_sparse_ones_and_names_missing_ones(trained):
    def input_fn():
        return once().map(lambda x, y: {**x, "tags": tf.sparse.from_dense(tf.eye(8, 2))})

    assert next(ee.forward_features(trained, None, {"tags": -1}).predict(input_fn))["tags"].tolist() == [1, -1]
    for keys, message in {"tags": "sparse_default_values", "id": r"no feature 'id', only \['x', 'tags'\]"}.items():
        with pytest.raises(ValueError, match=message):
            next(ee.forward_features(trained, keys).predict(input_fn))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model_fn": None}, "must be a function"),
        ({"model_fn": lambda x: 0}, "parameter named 'features'"),
        ({"model_fn": lambda features, rate: 0}, r"also asks for \['rate'\]"),
        ({"params": {"a": 1}}, "no parameter named 'params'"),
        ({"config": {}}, "RunConfig"),
        ({"config": estimator.RunConfig("b")}, "Give it in one place"),
        ({"model_dir": "units=[8, 4]"}, "square brackets"),
        ({"model_dir": "runs\\a"}, "a backslash"),
        ({"warm_start_from": 3}, "a path or WarmStartSettings"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        estimator.Estimator(**{"model_fn": model_fn_for(), "model_dir": "a", **arguments})


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"loss": None}, "needs loss"),
        ({"loss": 1.0}, "loss must be a dense tensor"),
        ({"loss": lambda _: tf.ones([2])}, "must be a scalar"),
        ({"loss": tf.constant(1.0)}, "current graph"),
        ({"eval_metric_ops": lambda f: {"m": f["loss"]}}, r"\(value, update_op\) pair"),
        ({"eval_metric_ops": lambda f: {"m": tf_keras.metrics.Mean()}}, "update_state"),
        ({"eval_metric_ops": lambda f: {"loss": v1.metrics.mean(f["loss"])}}, "adds itself"),
        ({"scaffold": "x"}, "must be a Scaffold"),
    ],
)
def test_bad_specs_are_refused(trained, fields, message):
    with pytest.raises(ee.ConfigError, match=message):
        make(trained.model_dir, model_fn=model_fn_for(**fields)).evaluate(once)


@pytest.mark.parametrize("rounds", [3, pytest.param(50, marks=pytest.mark.long)])
def test_rounds_of_evaluate_and_export_leak_nothing(trained, tmp_path, rounds):
    graphs, process = weakref.WeakSet(), psutil.Process()

    def model_fn(features, labels, mode):
        graphs.add(v1.get_default_graph())
        return model_fn_for()(features, labels, mode)

    def after(count):
        for _ in range(count):
            model.evaluate(lambda: once().map(lambda x, y: (x, y + 1)))
            # With one of our builders, each export is also loaded and tried.
            model.export_saved_model(tmp_path, ee.build_serving_input_fn({"x": ee.Tensor((3,))}))
        gc.collect()
        # Bytes in use, since resident size steps by 8 MiB of freed blocks. Python's own blocks are at most 512 bytes.
        heap = psutil.heap_info()
        used = heap.heap_used + heap.mmap_used + 512 * sys.getallocatedblocks()
        return np.array([process.num_fds(), process.num_threads(), used / 2**20])

    model = make(trained.model_dir, model_fn=model_fn)
    before = after(2)
    files, threads, megabytes = after(rounds) - before
    print(f"{rounds} rounds: {files=} {threads=} {megabytes=} graphs={len(graphs)}")
    assert not graphs
    assert files <= 0
    assert threads <= 0
    assert megabytes < 2
