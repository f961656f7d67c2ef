"""tf.contrib's functions, against NumPy and against the variable names in 1.x checkpoints."""

import numpy as np
import pytest
import tensorflow as tf

from estimator_export import estimator
from estimator_export.errors import ConfigError, ModelError, RequestError
from estimator_export.legacy.contrib import devices, layers, optimizing, predictor, renamed, statistics, weights
from support import regression, warm

v1 = tf.compat.v1
X = regression.X


@pytest.fixture
def run():
    """Initialises a fresh default graph, runs some tensors once, and gives them with the variables' values."""

    def run(fetches):
        with v1.Session() as session:
            session.run([v1.global_variables_initializer(), v1.tables_initializer()])
            return session.run(fetches), session.run({variable.op.name: variable for variable in v1.global_variables()})

    with tf.Graph().as_default():
        yield run


def test_stacked_dense_layers(run):
    hidden = layers.stack(X, layers.fully_connected, [4, (2, None)], biases_initializer=v1.ones_initializer())
    got, found = run(layers.fully_connected(hidden[:, None], 1, None, biases_initializer=None))
    first, second = "Stack/fully_connected_1", "Stack/fully_connected_2"
    hidden = np.maximum(X @ found.pop(f"{first}/weights") + found.pop(f"{first}/biases"), 0)
    hidden = hidden @ found.pop(f"{second}/weights") + found.pop(f"{second}/biases")
    np.testing.assert_allclose(got[:, 0], hidden @ found.pop("fully_connected/weights"), atol=1e-5)
    assert not found


@pytest.mark.parametrize(("begin", "axes"), [(1, (1, 2)), (-1, (2,))])
def test_layer_norm(run, begin, axes):
    x = X.reshape(10, 4, 3)
    got, found = run(layers.layer_norm(x, begin_norm_axis=begin))
    np.testing.assert_allclose(got, (x - x.mean(axes, keepdims=True)) / x.std(axes, keepdims=True), atol=1e-4)
    assert {name: value.shape for name, value in found.items()} == {"LayerNorm/beta": (3,), "LayerNorm/gamma": (3,)}


def test_embeddings_can_be_shared(run):
    first = layers.embed_sequence([[2, 0]], 3, 4, scope="words")
    got, found = run([first, layers.embed_sequence([[2, 0]], scope="words", reuse=True)])
    np.testing.assert_array_equal(got, [[found["words/embeddings"][[2, 0]]]] * 2)


def test_regularizers_and_initializers_keep_their_own_scales(run):
    w = tf.constant([3.0, -4.0])
    penalties = [weights.l2_regularizer(0.1)(w), weights.apply_regularization(weights.l1_l2_regularizer(1.0, 2.0), [w])]
    he, xavier = weights.variance_scaling_initializer(seed=1), weights.xavier_initializer(seed=1)
    (penalties, he, xavier), _ = run([penalties, he([2, 50, 400]), xavier([200, 400])])
    assert penalties == pytest.approx([1.25, 32])
    assert weights.l2_regularizer(0.0)(w) is None
    assert (he.var(), xavier.var()) == pytest.approx((2 / 100, 1 / 300), rel=0.03)


@pytest.mark.parametrize(
    ("options", "moved"),
    [
        ({}, [3, 4]),
        ({"clip_gradients": 1.0}, [0.6, 0.8]),
        ({"gradient_multipliers": {"w:0": 2.0}}, [6, 8]),
        ({"learning_rate_decay_fn": lambda rate, step: rate / 2}, [1.5, 2]),
        (
            {"optimizer": lambda rate: optimizing.clip_gradients_by_norm(v1.train.GradientDescentOptimizer(rate), 2.5)},
            [1.5, 2],
        ),
    ],
)
def test_optimize_loss_takes_one_step(run, options, moved):
    w = v1.get_variable("w", initializer=[0.0, 0.0])
    v1.add_to_collection(v1.GraphKeys.UPDATE_OPS, v1.get_variable("updated", initializer=0).assign_add(1))
    step = v1.train.create_global_step()
    loss, found = run(
        optimizing.optimize_loss(7 - tf.reduce_sum(w * [3, 4]), step, 1.0, **{"optimizer": "SGD", **options})
    )
    assert (loss, found["global_step"], found["updated"]) == (7, 1, 1)
    assert found["w"] == pytest.approx(moved)


def test_optimize_loss_names_its_state_as_old_checkpoints_do(run):
    _, found = run(optimizing.optimize_loss(v1.get_variable("w", []) ** 2, None, 0.1, "Adam"))
    state = ["beta1_power", "beta2_power", "learning_rate", "w/Adam", "w/Adam_1"]
    assert sorted(found) == [*(f"OptimizeLoss/{name}" for name in state), "w"]
    with pytest.raises(ConfigError, match="one of.*Adagrad.*got 'adam'"):
        optimizing.optimize_loss(0.0, None, 0.1, "adam")


def test_lookups_and_batches(run):
    table = renamed.index_table_from_tensor(mapping=["a", "b"], num_oov_buckets=1)
    got, _ = run(
        [table.lookup(tf.constant(["b", "z"])), renamed.index_to_string(tf.constant([1, 5], tf.int64), ["a", "b"])]
    )
    assert [value.tolist() for value in got] == [[1, 2], [b"b", b"UNK"]]
    assert v1.data.Dataset.range(5).apply(renamed.batch_and_drop_remainder(2)).element_spec.shape == [2]


def test_predictors_agree_with_the_estimator(tmp_path):
    model = regression.make(tmp_path).train(regression.once)
    export = model.export_saved_model(tmp_path / "export", regression.serving_input_fn)
    expected = [row["y"] for row in model.predict(regression.once)]
    for predict in (predictor.from_saved_model(export), predictor.from_estimator(model, regression.serving_input_fn)):
        np.testing.assert_allclose(predict({"x": X})["y"], expected, atol=1e-6)
        assert predict.feed_tensors["x"].graph is predict.graph
        with pytest.raises(RequestError, match=r"inputs are \['x'\], got \['z'\]"):
            predict({"z": X})
    with pytest.raises(ModelError, match="no signature 'predict'.*serving_default"):
        predictor.from_saved_model(export, "predict")
    with pytest.raises(ModelError, match="no checkpoint"):
        predictor.from_estimator(regression.make(tmp_path / "new"), regression.serving_input_fn)


def test_devices(tmp_path):
    assert devices.TPUClusterResolver("", zone=None, project=None).get_master() == ""
    with pytest.raises(ConfigError, match="Real TPUs are not supported"):
        devices.TPUClusterResolver("my-tpu")
    regression.make(tmp_path, train_distribute=devices.MirroredStrategy(num_gpus=0)).train(regression.once)
    assert regression.saved_steps(tmp_path) == [0, 5]


@pytest.mark.parametrize("replicas", [1, 2])
def test_a_correlation_is_an_evaluations_metric(tmp_path, replicas):
    def model_fn(features, labels, mode):
        metrics = {"r": statistics.streaming_pearson_correlation(features["x"][:, 0] + 1000, labels)}
        return estimator.EstimatorSpec(mode, loss=tf.constant(0.0), eval_metric_ops=metrics)

    with tf.Graph().as_default():
        strategy = tf.distribute.MirroredStrategy(["/cpu:0", "/cpu:1"], tf.distribute.ReductionToOneDevice())
    model = regression.make(tmp_path, model_fn=model_fn, eval_distribute=strategy if replicas > 1 else None)
    expected = np.corrcoef(regression.X[:32, 0], regression.Y[:32, 0])[0, 1]
    assert model.evaluate(regression.once, steps=4 // replicas)["r"] == pytest.approx(expected, abs=1e-4)


def test_the_projector_is_tensorboards(tmp_path):
    script = """
import tensorflow as tf
from tensorflow.contrib.tensorboard.plugins import projector
config = projector.ProjectorConfig()
config.embeddings.add().tensor_name = "words"
projector.visualize_embeddings(tf.summary.FileWriter("log"), config)
"""
    (tmp_path / "show.py").write_text(script)
    warm.run_command("--tf1", "show.py", cwd=tmp_path)
    assert "words" in (tmp_path / "log/projector_config.pbtxt").read_text()
