"""`to_keras` on an Estimator with a `model_fn` of its own, and on exports whose Estimator is gone."""

import ast
import contextlib
import itertools
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export import estimator
from estimator_export._tools.estimator_models import predictions
from estimator_export._tools.keras.canned.blueprint import numeric_predictions
from support import commands, graphs, networks, regression, warm
from support.networks import dense, weight
from support.random_models import RandomModel

pytestmark = pytest.mark.skipif(keras.__version__.startswith("2."), reason="needs Keras 3")
v1, fc = tf.compat.v1, tf.feature_column

X = np.random.default_rng(0).normal(size=(6, 4, 3)).astype("float32")


def input_fn():
    return tf.data.Dataset.from_tensor_slices(({"x": X, "key": list("abcdef")}, X[:, 0, :1])).repeat().batch(6)


def trained(folder, network, input_fn=input_fn):
    def model_fn(features, labels, mode):
        y = network(features, mode == estimator.ModeKeys.TRAIN)
        if mode == estimator.ModeKeys.PREDICT:
            return estimator.EstimatorSpec(mode, {"y": y, "text": tf.as_string(y), "rows": tf.ones_like(tf.shape(y))})
        loss = tf.reduce_mean(tf.square(y - labels))
        train_op = v1.train.AdamOptimizer().minimize(loss, v1.train.get_global_step())
        return estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

    return estimator.Estimator(model_fn, folder).train(input_fn, steps=2)


def predicted(source, input_fn=input_fn):
    return next(source.predict(input_fn, ["y"], yield_single_examples=False))["y"]


def regularized(features, training):
    layers = networks.keras2().layers

    def dropout(x, rate, **options):  # Like most old code, it leaves no trace in the graph for prediction.
        return tf.nn.dropout(x, rate, **options) if training else x

    net = dense(dropout(features["x"], 0.1), 4, "first")
    net = tf.nn.relu(layers.BatchNormalization(momentum=0.8, name="moving")(net, training=training))
    net += dense(dropout(net, 0.2, noise_shape=[tf.shape(net)[0], 1, 4]), 4, "branch")
    net = networks.layer_norm(dropout(net, 0.3), "norm")
    net = layers.BatchNormalization(name="still")(net, training=False)
    return dense(dropout(tf.reduce_mean(net, 1), 0.4), 1, "top")


def dropouts(model):
    """Each dropout's rate, with the first layer that has weights after it."""
    order = [layer for layer in model.layers if layer.weights or hasattr(layer, "rate")]
    return {one.rate: after.name for one, after in itertools.pairwise(order) if hasattr(one, "rate")}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("model"), regularized)


def test_fit_goes_on_where_the_estimator_stopped(source):
    model = ee.to_keras(source, input_fn=input_fn)
    assert (list(model.input), list(model.output)) == (["x"], ["y"])
    np.testing.assert_allclose(model({"x": X})["y"], predicted(source), atol=1e-5)
    assert dropouts(model) == {0.1: "first", 0.2: "branch", 0.3: "norm", 0.4: "top"}
    assert [one.noise_shape for one in model.layers if getattr(one, "rate", 0) == 0.2] == [(None, 1, None)]
    assert model.get_layer("moving").momentum == 0.8
    [total] = [one for one in model.layers if isinstance(one, keras.layers.Add)]
    assert not any(one.output is part for one in model.layers if hasattr(one, "rate") for part in total.input)
    before = [model.get_layer(name).moving_mean.numpy() for name in ("moving", "still")]
    model({"x": X}, training=True)
    after = [model.get_layer(name).moving_mean.numpy() for name in ("moving", "still")]
    assert list(map(np.array_equal, before, after)) == [False, True]


@pytest.mark.long
def test_the_training_graph_is_built_again_if_none_was_saved(tmp_path):
    source = trained(tmp_path, regularized)
    for file in Path(source.model_dir).glob("*.meta"):
        file.unlink()
    assert sorted(dropouts(ee.to_keras(source, input_fn=input_fn))) == [0.1, 0.2, 0.3, 0.4]


def test_an_export_takes_the_features_by_their_names_and_a_training_graph(source, tmp_path):
    def serving_input_fn():
        line = v1.placeholder(tf.string, [None])
        cells = tf.stack(tf.io.decode_csv(line, [[0.0]] * 12), 1)
        return ee.ServingInputReceiver({"x": tf.reshape(cells / 10, [-1, 4, 3])}, {"line": line})

    source = estimator.Estimator(
        lambda features, mode: estimator.EstimatorSpec(mode, {"y": regularized(features, False)}), source.model_dir
    )
    model = ee.to_keras(source.export_saved_model(tmp_path, serving_input_fn), training_graph=source.model_dir)
    np.testing.assert_allclose(model({"x": X})["y"], predicted(source), atol=1e-5)
    assert sorted(dropouts(model)) == [0.1, 0.2, 0.3, 0.4]


@pytest.mark.long
@pytest.mark.parametrize("is_old", [True, False])
def test_dropout_around_recurrent_cells_is_kept_and_that_on_their_state_is_refused(tmp_path, is_old):
    def network(features, training):
        cells = networks.cells()
        keep = {"input_keep_prob": 0.9, "output_keep_prob": 0.8, "state_keep_prob": 0.7} if training else {}
        stack = cells.MultiRNNCell(
            [cells.GRUCell(3), networks.cells("legacy_cell_wrappers").DropoutWrapper(cells.LSTMCell(2), **keep)]
        )
        return dense(v1.nn.dynamic_rnn(stack, features["x"], dtype=tf.float32)[0][:, -1], 1, "top")

    with networks.old_control_flow() if is_old else contextlib.nullcontext():
        source = trained(tmp_path, network)
        with pytest.raises(ee.ConfigError, match="no place for it") as refusal:
            ee.to_keras(source, input_fn=input_fn)
        [name] = advised_rates(refusal)
        model = ee.to_keras(source, input_fn=input_fn, dropout_rates={name: 0})
    assert dropouts(model) == {0.1: "rnn_multi_rnn_cell_cell_1_lstm_cell", 0.2: "top"}


def advised_rates(refusal):
    return ast.literal_eval(str(refusal.value).partition("dropout_rates=")[2].rstrip("."))


def test_a_dropout_whose_rate_was_fed_is_refused_until_the_rate_is_given(tmp_path):
    def network(features, _):
        keep = v1.placeholder_with_default(1.0, (), "keep_prob")
        return dense(tf.nn.dropout(dense(features["x"][:, 0], 4, "first"), 1 - keep), 1, "top")

    source = trained(tmp_path, network)
    with pytest.raises(ee.ConfigError, match="fed at run time") as refusal:
        ee.to_keras(source, input_fn=input_fn)
    [name] = advised_rates(refusal)
    assert dropouts(ee.to_keras(source, input_fn=input_fn, dropout_rates={name: 0.4})) == {0.4: "top"}
    flags = ["--training-graph", source.model_dir, "--dropout-rate", name, "0.25"]
    export = source.export_saved_model(tmp_path / "export", ee.build_serving_input_fn({"x": ee.Tensor((4, 3))}))
    done = commands.invoke("convert", export.decode(), tmp_path / "model.keras", *flags)
    assert done.exit_code == 0, done.stderr
    assert dropouts(keras.saving.load_model(tmp_path / "model.keras")) == {0.25: "top"}
    for rates, words in (({"other": 0.4}, "no dropout 'other'"), ({name: 1}, "rates from 0")):
        with pytest.raises(ee.ConfigError, match=words):
            ee.to_keras(source, input_fn=input_fn, dropout_rates=rates)


@pytest.mark.parametrize("only_in_prediction", [tf.identity, tf.nn.softmax])
def test_a_dropout_after_the_last_layer_is_kept(tmp_path, only_in_prediction):
    def network(features, training):
        logits = dense(features["x"][:, 0], 8, "top")
        return tf.nn.dropout(logits, 0.5) if training else only_in_prediction(logits)

    source = trained(tmp_path, network)
    model = ee.to_keras(source, input_fn=input_fn)
    assert [layer.rate for layer in model.layers if hasattr(layer, "rate")] == [0.5]
    np.testing.assert_allclose(model({"x": X})["y"], predicted(source), atol=1e-5)
    assert not np.allclose(model({"x": X}, training=True)["y"], predicted(source), atol=1e-3)


@pytest.mark.parametrize(
    "dropout",
    [
        lambda x, noise: tf.where(noise < 0.25, tf.zeros_like(x), x / 0.75),
        lambda x, noise: tf.where(noise >= 0.25, x / 0.75, tf.zeros(tf.shape(x))),
        lambda x, noise: x / 0.75 * tf.cast(~(noise < 0.25), tf.float32),
    ],
)
def test_a_dropout_written_by_hand_is_kept_whichever_side_its_mask_marks(tmp_path, dropout):
    def network(features, training):
        hidden = dense(features["x"][:, 0], 4, "first")
        return dense(dropout(hidden, tf.random.uniform(tf.shape(hidden))) if training else hidden, 1, "top")

    assert dropouts(ee.to_keras(trained(tmp_path, network), input_fn=input_fn)) == {0.25: "top"}


def test_noise_after_the_last_layer_is_refused(tmp_path):
    def network(features, training):
        return networks.keras2().layers.GaussianNoise(0.1)(dense(features["x"][:, 0], 1, "top"), training=training)

    with pytest.raises(ee.ConfigError, match="Without the dropout at 'gaussian_noise"):
        ee.to_keras(trained(tmp_path, network), input_fn=input_fn)


def test_further_keys_do_not_shift_the_features(source, monkeypatch, tmp_path):
    """Keras 3.15 and earlier take a dict's values by position."""
    monkeypatch.setattr(keras, "__version__", "3.15.1")
    model = ee.to_keras(source, input_fn=input_fn)
    monkeypatch.setattr("keras.src.models.functional._match_expected_structure", lambda _, given: given, raising=False)
    batch = {"a_weight": X + 1, "x": X}
    np.testing.assert_allclose(model(batch)["y"], predicted(source), atol=1e-5)
    np.testing.assert_allclose(model.predict(batch, verbose=0)["y"], predicted(source), atol=1e-5)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(loaded(batch)["y"], predicted(source), atol=1e-5)


def test_a_keras_that_would_mix_up_the_features_neither_loads_nor_writes_the_file(tmp_path, monkeypatch):
    def slashed():
        return tf.data.Dataset.from_tensors(({"trip/km": X[:, 0]}, X[:, 0, :1])).repeat()

    source = trained(tmp_path, lambda features, _: dense(features["trip/km"], 1, "top"), slashed)
    ee.to_keras(source, input_fn=slashed).save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(loaded({"trip/km": X[:, 0]})["y"], predicted(source, slashed), atol=1e-5)
    assert [type(layer).__name__ for layer in loaded.layers] == ["InputLayer", "Dense", "Identity"]

    monkeypatch.setattr(keras, "__version__", "3.15.1")
    monkeypatch.delattr(keras.layers, "TernaryDense")
    monkeypatch.delitem(keras.src.api_export.REGISTERED_NAMES_TO_OBJS, "keras.layers.TernaryDense")
    with pytest.raises((TypeError, ValueError), match="TernaryDense"):
        keras.saving.load_model(tmp_path / "model.keras")
    with pytest.raises(ee.ConfigError, match=r"would mix up this model's features.*keras>=3\.16"):
        ee.to_keras(source, input_fn=slashed)


def test_features_keep_the_form_that_input_fn_gave(tmp_path):
    def pairs():
        return tf.data.Dataset.from_tensors(((X, tf.range(6)), X[:, 0, :1])).repeat()

    def network(features, _):
        return dense(features[0][:, 0] + tf.gather(weight("table", 6, 3), features[1]), 1, "top")

    source = trained(tmp_path, network, pairs)
    model = ee.to_keras(source, input_fn=pairs)
    np.testing.assert_allclose(model((X, np.arange(6, dtype="int32")))["y"], predicted(source, pairs), atol=1e-5)


@pytest.mark.long
def test_feature_columns_in_a_model_fn_convert(tmp_path):
    tags = fc.categorical_column_with_vocabulary_list("tags", ["a", "b", "c"], num_oov_buckets=1)
    age = fc.numeric_column("age", normalizer_fn=lambda x: x / 10)
    columns = [
        fc.embedding_column(tags, 2),
        fc.indicator_column(fc.crossed_column([tags, fc.bucketized_column(age, [2, 4])], 5)),
        age,
    ]

    def batch():
        return {"tags": tf.sparse.from_dense([["a", "z"], ["", ""], ["c", ""]]), "age": tf.constant([15.0, 30, 45])}

    def rows():
        return tf.data.Dataset.from_tensors((batch(), [[1.0], [0], [1]])).repeat()

    source = trained(
        tmp_path, lambda features, _: dense(v1.feature_column.input_layer(features, columns), 1, "top"), rows
    )
    np.testing.assert_allclose(ee.to_keras(source, input_fn=rows)(batch())["y"], predicted(source, rows), atol=1e-5)


def test_a_canned_export_needs_no_estimator(tmp_path):
    city = fc.categorical_column_with_vocabulary_list("city", ["Oslo", "Lima"], num_oov_buckets=1)
    km = fc.numeric_column("km")
    wide, deep = [fc.crossed_column([city, fc.bucketized_column(km, [1, 2])], 7)], [fc.embedding_column(city, 2), km]
    rows = {"city": ["Oslo", "Lima", "Rome"], "km": [0.5, 1.5, 3.0]}
    source = estimator.DNNLinearCombinedClassifier(
        tmp_path, wide, dnn_feature_columns=deep, dnn_hidden_units=[3], batch_norm=True
    )
    source.train(lambda: (rows, [0, 1, 1]), steps=3)
    parse = estimator.export.build_parsing_serving_input_receiver_fn(fc.make_parse_example_spec(wide + deep))
    model = ee.to_keras(source.export_saved_model(tmp_path / "export", parse))
    got = model({key: tf.constant(values) for key, values in rows.items()})
    assert sorted(got) == ["class_ids", "logistic", "logits", "probabilities"]
    expected = next(source.predict(lambda: tf.data.Dataset.from_tensors(rows), yield_single_examples=False))
    np.testing.assert_allclose(got["logits"], expected["logits"], atol=1e-5)


@pytest.mark.long
@pytest.mark.parametrize("seed", range(140, 146))
def test_random_columns_agree_when_read_from_the_graph(tmp_path, seed):
    random = RandomModel(seed, tmp_path)
    inner = random.estimator

    def model_fn(features, mode, config):
        return inner.model_fn(features, None, mode, config)

    batch = random.batch("mixed")

    def rows():
        return tf.nest.map_structure(lambda part: tf.constant(part.numpy()), batch, expand_composites=True)

    model = ee.to_keras(estimator.Estimator(model_fn, inner.model_dir), input_fn=rows)
    expected = numeric_predictions(predictions(inner, None, batch))
    got = model({key: value for key, value in batch.items() if key in model.input})
    assert got.keys() == expected.keys()
    for key, values in got.items():
        np.testing.assert_allclose(values, expected[key], rtol=1e-5, atol=1e-5, err_msg=key)


OLD_PROGRAM = """
import numpy as np, tensorflow as tf, estimator_export as ee

def input_fn():
    return tf.data.Dataset.from_tensors(({"x": np.ones([2, 3], "float32")}, np.ones([2, 1], "float32")))

def model_fn(features, labels, mode):
    hidden = tf.layers.dense(features["x"], features["x"].shape[1].value)
    hidden = tf.layers.dropout(hidden, 0.25, training=mode == "train")
    y = tf.layers.dense(tf.contrib.layers.layer_norm(hidden), 1, name="top")
    if mode == "infer":
        return tf.estimator.EstimatorSpec(mode, {"y": tf.digamma(y)})
    loss = tf.losses.mean_squared_error(labels, y)
    train_op = tf.train.AdamOptimizer().minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

trained = tf.estimator.Estimator(model_fn, "model").train(input_fn)
try:
    ee.to_keras(trained, input_fn=input_fn)
except ee.ConfigError:
    model = ee.to_keras(trained, input_fn=input_fn, fetches={"y": "top/BiasAdd"})
print([type(layer).__name__ for layer in model.layers])
"""


@pytest.mark.long
def test_a_1x_program_can_try_again_after_a_refusal(tmp_path):
    (tmp_path / "old.py").write_text(OLD_PROGRAM)
    done = warm.run_command("--tf1", "old.py", cwd=tmp_path)
    assert str(["InputLayer", "Dense", "Dropout", "LayerNormalization", "Dense", "Identity"]) in done.stdout


@pytest.mark.parametrize("is_canned", [False, True])
def test_the_checkpoint_before_the_first_step_is_not_converted(tmp_path, is_canned):
    canned = ee.estimator.DNNRegressor([2], [tf.feature_column.numeric_column("x", (3,))], str(tmp_path))
    source = canned if is_canned else regression.make(tmp_path)
    with pytest.raises(ee.ConfigError, match="gave no batch"):
        source.train(lambda: regression.once().take(0))
    with pytest.raises(ee.ModelError, match="before the first training step"):
        ee.to_keras(source, input_fn=regression.once)


@pytest.mark.parametrize("probe", [[[1.0, 2.0], [1.0, 2.0, 3.0], [4.0, 5.0]], np.ones((2, 3), "float32")])
def test_a_probe_may_have_several_lengths_or_be_an_array(tmp_path, probe):
    export = graphs.elementwise(tmp_path / "1", lambda x: tf.reduce_sum(x * v1.Variable(2.0), 1), "float32", None)
    assert ee.to_keras(export, probe=probe)({"x": np.ones((1, 4), "float32")})["y"] == 8


def test_a_slices_length_may_become_minus_one_only_for_some_requests(tmp_path):
    def total(x):
        return tf.reduce_sum(tf.slice(x, [0, 0], [-1, tf.where(tf.shape(x)[1] > 4, 4, -1)]) * v1.Variable(2.0), 1)

    model = ee.to_keras(graphs.elementwise(tmp_path / "1", total, "float32", None))
    assert [float(model({"x": np.ones((1, length), "float32")})["y"][0]) for length in (3, 6)] == [6, 8]


@pytest.mark.parametrize("reverse", [False, True])
def test_an_exclusive_sum_keeps_small_values_before_a_large_one(tmp_path, reverse):
    def sums(x):
        return tf.cumsum(x * v1.Variable(1.0), -1, exclusive=True, reverse=reverse)

    model, order = ee.to_keras(graphs.elementwise(tmp_path / "1", sums, "float32", 3)), -1 if reverse else 1
    assert np.array(model({"x": np.float32([[1.5, 2, 1e9][::order]])})["y"])[0, ::order].tolist() == [0, 1.5, 3.5]
