"""`export_model` on live models: binding, state, inference mode, methods and the check after export."""

import collections
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export._base.checks import compare
from estimator_export._base.runtime.model import Model
from support import graphs
from support.exports import assert_answers, each_keras, opened, ours, tf2_loader

v1 = tf.compat.v1

X = ee.build_serving_input_fn({"x": ee.Tensor((2,))})
ROWS = np.array([[1.0, 2.0], [3.0, -1.0]], np.float32)


def interface(folder, key="serving_default"):
    signature = Model(folder).signatures[key]
    return [{name: info.dtype for name, info in infos.items()} for infos in (signature.inputs, signature.outputs)]


def refused(words, model, base, *args, **options):
    with pytest.raises(ee.ExportError, match=words):
        ee.export_model(model, base, *args, **options)
    assert not Path(base).exists() or not list(Path(base).iterdir())


@each_keras
def test_a_list_of_inputs_is_bound_by_name_and_names_and_dtypes_are_kept(keras, tmp_path):
    zeta, alpha = keras.Input((1,), name="zeta"), keras.Input((1,), name="alpha")
    count = keras.Input((1,), name="count", dtype="int32")
    outputs = [keras.layers.Subtract(name="minus")([zeta, alpha]), keras.layers.Add(name="double")([count, count])]
    model = keras.Model([zeta, count, alpha], outputs)
    features = {"alpha": ee.Tensor(), "count": ee.Tensor((), "int32"), "zeta": ee.Tensor()}
    folder = ee.export_model(model, tmp_path, {"serving_default": ee.build_serving_input_fn(features), "own": None})
    feeds = {"alpha": [1.0], "zeta": [5.0], "count": np.array([3], np.int32)}
    assert_answers(folder, feeds, {"minus": [[4.0]], "double": [[6]]})
    assert interface(folder, "own") == [
        {"alpha": "float32", "count": "int32", "zeta": "float32"},
        {"double": "int32", "minus": "float32"},
    ]
    unnamed = ee.build_serving_input_fn({"a": ee.Tensor(), "count": ee.Tensor((), "int32"), "z": ee.Tensor()})
    refused("named like the model's input 'zeta', 'alpha'", model, tmp_path / "no", unnamed)


def branching(x, factor=2):
    return x * factor if tf.size(x) > 0 else x


class Scaler(tf.Module):
    def __call__(self, x, training=True):
        return x * (0.0 if training else 2.0)


class Declared(tf.Module):
    @tf.function(input_signature=[{"x": tf.TensorSpec([None, 2], tf.float64)}])
    def score(self, request):
        return request["x"] * 2


@pytest.mark.parametrize(
    "model",
    [
        lambda features: features["x"] * 2,
        lambda tensor: tensor * 2,
        lambda **features: features["x"] * 2,
        branching,
        Scaler(),
        Declared(),
        tf.function(lambda y: y * 2).get_concrete_function(tf.TensorSpec([None, 2])),
    ],
    ids=["dict", "bare", "keywords", "autograph", "training", "declared", "concrete"],
)
def test_each_way_of_taking_features(model):
    assert ee.to_tf_function(X, model)(x=ROWS)["output"].numpy().tolist() == (ROWS * 2).tolist()


def test_parameters_are_bound_by_name_and_odd_input_names_are_kept(tmp_path):
    fields = {"b": "sepal length", "a": "größe", "c": "class", "d": "image/encoded", "e": "image_encoded"}
    features = {name: ee.Tensor(field=field, default=7 if name == "b" else None) for name, field in fields.items()}

    def model(e, d, c, b, a):
        return collections.namedtuple("Result", "digits")(a * 10_000 + b * 1000 + c * 100 + d * 10 + e)

    predictor = ee.Predictor(ee.export_model(model, tmp_path, ee.build_serving_input_fn(features)))
    instance = {"größe": 1, "class": 3, "image/encoded": 4, "image_encoded": 5}
    assert predictor.predict([instance, {**instance, "sepal length": 2}]) == [{"digits": 17345}, {"digits": 12345}]


@each_keras
def test_untracked_state_is_found_and_stored_once_without_the_optimizer(keras, tmp_path):
    class Reader(keras.Model):
        def __init__(self):
            super().__init__()
            self.embedding, self.lstm = keras.layers.Embedding(20_000, 8), keras.layers.LSTM(2, dropout=0.5)

        def call(self, ids):
            return self.lstm(self.embedding(ids))

    reader, tokenizer = Reader(), keras.layers.TextVectorization(vocabulary=["good", "bad"], output_sequence_length=3)
    reader(np.zeros((1, 3), int))
    reader.compile("adam", "mse")
    reader.optimizer.build(reader.trainable_variables)
    seen = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.0)
    seen.insert(["bad"], [5.0])

    def model(text):
        return {"state": reader(tokenizer(text)), "seen": seen.lookup(text)}

    text = ee.build_serving_input_fn({"text": ee.Tensor((), "string")})
    folder = ee.export_model(model, tmp_path, {"serving_default": text, "second": text})
    assert_answers(folder, {"text": ["good bad", "bad"]}, model(tf.constant(["good bad", "bad"])))
    assert sum(file.stat().st_size for file in Path(folder, "variables").iterdir()) < 1.1 * 20_000 * 8 * 4


@each_keras
def test_dropout_and_batch_normalisation_are_in_inference_mode_or_refused(keras, tmp_path):
    dropout, normalise = keras.layers.Dropout(0.5), keras.layers.BatchNormalization()
    model = keras.Sequential([keras.Input((2,)), dropout, normalise])
    folder = ee.export_model(model, tmp_path / "valid", X, outputs=lambda y: {"y": y})
    assert_answers(folder, {"x": ROWS}, {"y": ROWS / np.sqrt(1.001, dtype="float32")}, loaders=[ours])

    wide = ee.build_serving_input_fn(ee.Tensor((64,)))
    refused("random numbers at node", lambda x: dropout(x, training=True), tmp_path / "no", wide)
    refused("moving_mean.*training mode", lambda x: normalise(x, training=True), tmp_path / "no", X)
    assert not normalise.moving_mean.numpy().any()


def test_training_mode_on_purpose_can_be_exported(tmp_path, monkeypatch):
    def noisy(x):
        return tf.nn.dropout(x, 0.5)

    refused("ESTIMATOR_EXPORT_ALLOW_TRAINING_MODE=1", noisy, tmp_path, X, allow_batch_dependence=True)
    assert Model(ee.export_model(noisy, tmp_path, X, tolerance=None)).stateful == {"serving_default"}
    monkeypatch.setenv("ESTIMATOR_EXPORT_ALLOW_TRAINING_MODE", "1")
    assert Model(ee.export_model(noisy, tmp_path, X)).stateful == {"serving_default"}


def test_a_file_that_the_graph_reads_becomes_an_asset_or_is_named(tmp_path):
    factor = tmp_path / "factor.txt"
    factor.write_text("3")

    def scaled(x, path=str(factor)):
        return x * tf.strings.to_number(tf.io.read_file(path))

    def reading():
        x = v1.placeholder(tf.float32, [None, 2])
        return ee.ServingInputReceiver({"x": scaled(x)}, {"x": x})

    refused("factor.txt', which is not part of the export", lambda x: scaled(x), tmp_path / "no", X)
    asset = tf.saved_model.Asset(str(factor))
    folders = [
        ee.export_model(lambda x: x, tmp_path / "receiver", reading),
        ee.export_model(lambda x: scaled(x, asset), tmp_path / "model", X),
    ]
    factor.unlink()
    assert [ee.Predictor(folder).predict([[1, 2]]) for folder in folders] == [[{"output": [3, 6]}]] * 2


def test_a_model_that_differs_when_traced_is_refused(tmp_path):
    refused("output 'output' differs by up to 1", lambda x: x + float(tf.executing_eagerly()), tmp_path, X)


def test_labels_may_differ_only_where_scores_are_tied(tmp_path):
    def model(gap):
        return lambda x: tf.ones_like(x) + ([gap, 0.0] if tf.executing_eagerly() else [0.0, gap])

    def best(scores):
        return {"class": tf.argmax(scores, axis=1)}

    assert ours(ee.export_model(model(1e-7), tmp_path / "tied", X, outputs=best), {"x": ROWS})["class"].all()
    refused("output 'class' differs in 4 of 4", model(0.1), tmp_path / "no", X, outputs=best)


@each_keras
def test_keras_models_that_were_built_by_a_call(keras):
    class Subclassed(keras.Model):
        def __init__(self, pick):
            super().__init__()
            self.pick, self.dense = pick, keras.layers.Dense(1)

        def call(self, inputs):
            return self.dense(self.pick(inputs))

    for model, example in [
        (keras.Sequential([keras.layers.Dense(1)]), ROWS),
        (Subclassed(lambda x: x), ROWS),
        (Subclassed(lambda features: features["x"]), {"x": ROWS}),
    ]:
        expected = model(example)
        (answer,) = ee.to_tf_function(X, model)(x=ROWS[:1]).values()
        (eager,) = opened(model).predict({"x": tf.constant(ROWS[:1])}).values()
        np.testing.assert_allclose([answer, eager], [expected[:1]] * 2, atol=1e-6)


def test_a_variable_that_loading_resets_is_named(tmp_path):
    weight = tf.Variable(3.0, name="weight")

    class Resetting(tf.saved_model.experimental.TrackableResource):
        def _create_resource(self):
            return tf.raw_ops.HashTableV2(key_dtype=tf.string, value_dtype=tf.int64, shared_name="resetting")

        def _initialize(self):
            return weight.assign(0.0)

    resource = Resetting()
    handle = resource.resource_handle

    def model(x):
        return x * weight + tf.cast(tf.raw_ops.LookupTableSizeV2(table_handle=handle), tf.float32)

    refused("does not hold the model's values for 'weight:0'", model, tmp_path, X)


def test_without_a_probe_the_variables_are_compared_and_a_given_probe_is_used(tmp_path, caplog):
    def numerals():
        text = v1.placeholder(tf.string, [None])
        return ee.ServingInputReceiver({"x": tf.strings.to_number(tf.strings.substr(text, 2, 9))}, {"text": text})

    def drifting(x):
        return x + float(tf.executing_eagerly())

    ee.export_model(drifting, tmp_path / "unprobed", numerals)
    assert "checked by its variables only" in caplog.text
    refused("differs by up to 1", drifting, tmp_path / "no", numerals, probe=["n=1", "n=2"])
    refused("probe does not fit", drifting, tmp_path / "no", numerals, probe=["one"])
    refused("random numbers", lambda x: tf.nn.dropout(x, 0.5), tmp_path / "no", numerals)
    refused("Warm-up", drifting, tmp_path / "no", numerals, warmup=True)


def test_rows_that_depend_on_each_other_are_refused_unless_meant(tmp_path, caplog):
    def mixing(predictions):
        return {"y": tf.cumsum(predictions["output"]), "constant": tf.constant(1)}

    valid = ee.export_model(lambda x: x * 2, tmp_path / "valid", X)
    assert not caplog.text
    refused("depends on the other instances", valid, tmp_path / "mixing", outputs=mixing)
    ee.export_model(valid, tmp_path / "mixing", outputs=mixing, allow_batch_dependence=True)
    assert "other instances" not in caplog.text
    assert "Output 'constant' is int32 [], with no batch axis" in caplog.text


def test_warm_up_requests_are_prediction_logs_that_the_export_accepts(tmp_path):
    from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

    folder = ee.export_model(lambda x: x * 2, tmp_path, X, probe=[{"x": row} for row in ROWS], warmup=True)
    (record,) = tf.data.TFRecordDataset(f"{folder}/assets.extra/tf_serving_warmup_requests").as_numpy_iterator()
    request = PredictionLog.FromString(record).predict_log.request
    feeds = {name: tf.make_ndarray(tensor) for name, tensor in request.inputs.items()}
    assert_answers(folder, feeds, {"output": ROWS * 2}, request.model_spec.signature_name, [ours])


def test_classify_and_regress_signatures(tmp_path):
    keyed = ee.build_serving_input_fn({"x": ee.Tensor((2,))}, passthrough=["key"])
    folder = ee.export_model(lambda x: x * 2, tmp_path / "both", keyed, classify=["a", "b"], regress=lambda p: p[:, 0])
    example = tf.train.Example()
    example.features.feature["x"].float_list.value.extend([1, 2])
    feeds = {"inputs": [example.SerializeToString()]}
    assert_answers(folder, feeds, {"scores": [[2.0, 4.0]], "classes": [["a", "b"]]}, "classification")
    assert_answers(folder, feeds, {"outputs": [2.0]}, "regression", [ours])
    with tf.Graph().as_default(), v1.Session() as session:
        signatures = v1.saved_model.load(session, ["serve"], folder).signature_def
    for key, method in {"classification": "classify", "regression": "regress"}.items():
        assert signatures[key].method_name == f"tensorflow/serving/{method}"
        assert v1.saved_model.is_valid_signature(signatures[key])

    refused(r"regress: .*float32 \(None, 2\)", lambda x: x, tmp_path / "no", X, regress=True)
    refused("classify: 'scores' must be floats", lambda x: x > 0, tmp_path / "no", X, classify=True)
    refused("classify needs one tensor", lambda x: {"p": x, "q": x}, tmp_path / "no", X, classify=True)
    refused("tf.Example", Declared(), tmp_path / "no", None, classify=True)


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        (lambda x: tf.numpy_function(np.abs, [x], tf.float32, name="absolute"), {}, "calls Python at node 'absolute'"),
        (lambda x: x, {"outputs": lambda p: [{"cat": p}]}, "list of dicts.*label_scores"),
        (lambda x: tf.matmul(x, tf.ones((3, 1))), {}, r"fails on .*float32 \(None, 2\)"),
        (tf.function(lambda x: x, input_signature=[tf.TensorSpec([None, 2], tf.int32)]), {}, "is int32.* is float32"),
    ],
)
def test_what_would_not_serve_is_refused(model, options, words, tmp_path):
    refused(words, model, tmp_path, X, **options)


def test_an_output_may_not_take_a_passthrough_name(tmp_path):
    keyed = ee.build_serving_input_fn({"x": ee.Tensor()}, passthrough=["key"])
    refused("'key' is to be passed through", lambda x: {"key": x}, tmp_path, keyed)


def test_an_integer_that_the_model_cannot_hold_is_refused_and_not_wrapped():
    model = tf.function(lambda n: n, input_signature=[tf.TensorSpec([None], tf.int32)])
    function = ee.to_tf_function(ee.build_serving_input_fn({"n": ee.Tensor((), "int64")}), model)
    assert function(n=np.array([7]))["output"] == 7
    with pytest.raises(tf.errors.InvalidArgumentError, match="outside int32"):
        function(n=np.array([2**32 + 7]))


def test_a_loaded_saved_model_is_a_model(tmp_path):
    def build():
        x = graphs.placeholder("string")
        return {"x": x}, {"y": tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [4]), 0).lookup(x)}

    loaded = tf.saved_model.load(str(graphs.save(tmp_path / "old", build)))
    folder = ee.export_model(loaded, tmp_path / "new", ee.build_serving_input_fn({"word": ee.Tensor((), "string")}))
    assert_answers(folder, {"word": ["a", "b"]}, {"y": [4, 0]}, loaders=[ours, tf2_loader])


@pytest.mark.parametrize(
    ("live", "served", "differs"),
    [
        ([1e6], [1e6 + 1], False),
        ([0.5], [0.501], True),
        ([np.nan], [np.nan], False),
        ([np.nan], [0.0], True),
        ([np.inf, 1.0], [np.inf, 1.0], False),
        ([np.inf], [1e30], True),
        ([5e-5], [1e-4], True),
        ([0.99, 5e-5], [0.99, 1e-4], True),
        ([0.99, 0.0], [0.99, 2e-6], False),
        ([1e6, 0.5], [1e6, 0.6], True),
        ([500.0] * 40 + [0.0], [500.0] * 40 + [3e-4], False),
    ],
)
def test_the_tolerance_follows_the_size_of_an_output(live, served, differs):
    assert compare.measure([np.array(live)], [np.array(served)], compare.TOLERANCE, equal_nan=True).ok != differs
