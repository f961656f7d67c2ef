"""`Predictor`, on both engines."""

import gc
import os
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas
import pytest
import tensorflow as tf
from google.protobuf import text_format

import estimator_export as ee
from estimator_export._base.runtime.engines import c_api
from estimator_export._base.runtime.model import Model
from estimator_export._base.wire import dtypes
from estimator_export.batch.scorer import Scorer, pin
from support import graphs
from support.graphs import elementwise, placeholder, v1
from support.paths import DATA

MODELS = DATA / "gcloud" / "models"
PNG = tf.io.encode_png(tf.zeros([2, 2, 3], tf.uint8)).numpy()


@pytest.fixture(autouse=True, params=["c", "session"])
def engine(request, monkeypatch):
    if request.param == "session":
        monkeypatch.setattr(c_api, "find_library", lambda: None)


def predict(folder, instances):
    return ee.local_predict(folder, instances)["predictions"]


def test_every_type_passes_through_the_engine(tmp_path):
    def build():
        inputs = {name: placeholder(name, None) for name in dtypes.DTYPES}
        return inputs, {
            name: tf.reverse(tensor, [0]) if name == "string" else tf.identity(tensor)
            for name, tensor in inputs.items()
        }

    model = Model(graphs.save(tmp_path, build))
    for rows in (slice(None), slice(0)):
        feeds = {name: np.arange(6).reshape(2, 3).T.astype(dtypes.to_numpy(name))[rows] for name in dtypes.DTYPES}
        feeds["string"] = np.array([[b"", b"\0a\0" * 99]] * 3, object)[rows]
        for name, array in model.run(model.signatures["serving_default"], feeds).items():
            assert (array.dtype, array.shape, array.tolist()) == (
                feeds[name].dtype,
                feeds[name].shape,
                feeds[name].tolist(),
            )


def test_the_engine_does_not_check_declared_shapes(tmp_path):
    model = Model(elementwise(tmp_path, lambda x: x * 2, "float32", 1))
    assert model.run(model.signatures["serving_default"], {"x": np.float32([1, 2])})["y"].tolist() == [2, 4]


def test_a_fed_string_that_a_variable_keeps_stays_whole(tmp_path):
    def build():
        x = placeholder("string")
        kept = tf.Variable([b""], shape=[None])
        with tf.control_dependencies([kept.assign(x)]):
            stored = tf.strings.length(x)
        return {"put": ({"x": x}, {"y": stored}), "get": ({}, {"y": kept.read_value()})}

    model = Model(graphs.save(tmp_path, build))
    model.run(model.signatures["put"], {"x": np.array([b"long enough for the heap" * 9], object)})
    assert model.run(model.signatures["get"], {})["y"].tolist() == [b"long enough for the heap" * 9]
    assert model.stateful == {"put"}


def test_threads_share_a_predictor():
    predictor = ee.Predictor(MODELS / "strings")
    texts = [str(number) * 30 for number in range(300)]
    with ThreadPoolExecutor(8) as pool:
        assert [rows[0]["echo"] for rows in pool.map(lambda text: predictor.predict([text]), texts)] == texts


def test_python_values_and_paths():
    for path in (MODELS / "image_only", os.fsencode(MODELS / "image_only"), (MODELS / "image_only").as_uri()):
        assert predict(path, [PNG, {"image_bytes": PNG}]) == [{"size": [2, 2, 3]}] * 2
    predictor = ee.Predictor(MODELS / "tf2_function")
    assert predictor.predict(np.array([[1, 2], [3, 4]])) == [{"y": 1.5}, {"y": 3.5}]
    assert predictor.predict([]) == []
    with pytest.raises(ee.RequestError, match="Expected a list of instances"):
        predictor.predict({"x": [1, 2]})


def test_a_base_folder_gives_its_newest_version(tmp_path):
    for version in (9, 10):
        elementwise(tmp_path / str(version), lambda x, v=version: x * v)
    (tmp_path / "temp-11").mkdir()
    assert predict(tmp_path, [1]) == [{"y": 10.0}]
    (tmp_path / "11").mkdir()
    with pytest.raises(ee.ModelError, match="the newest version, holds no saved_model.pb"):
        predict(tmp_path, [1])


def test_the_copy_of_a_model_at_a_uri_lasts_as_long_as_its_user(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    uri = (MODELS / "vocab").as_uri()
    predictor, scorer = ee.Predictor(uri), Scorer(pin(uri, None))
    assert predict(uri, ["dog"]) == [{"id": 1}]
    with pytest.raises(ee.ModelError):
        ee.Predictor(f"{uri}/variables")
    gc.collect()
    assert len(list(tmp_path.glob("estimator-export-*"))) == 2
    assert predictor.predict(["dog"]) == scorer.score(["dog"]) == [{"id": 1}]
    del predictor, scorer
    gc.collect()
    assert not list(tmp_path.glob("estimator-export-*"))


def test_a_text_graph_loads(tmp_path):
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    saved_model = SavedModel.FromString((MODELS / "signatures" / "saved_model.pb").read_bytes())
    shutil.copytree(MODELS / "signatures" / "variables", tmp_path / "variables")
    (tmp_path / "saved_model.pbtxt").write_text(text_format.MessageToString(saved_model))
    assert predict(tmp_path, [3]) == [{"half": 1.5}]


@pytest.mark.parametrize(
    ("harm", "words"),
    [
        (lambda m: shutil.rmtree(m / "variables"), "lacks variables/variables.index"),
        (lambda m: next((m / "variables").glob("*.data-*")).write_bytes(b""), "missing or damaged"),
        (
            lambda m: (m / "saved_model.pb").write_bytes((m / "saved_model.pb").read_bytes()[:999]),
            "damaged or incomplete",
        ),
        (
            lambda m: (m / "saved_model.pb").write_bytes(
                (m / "saved_model.pb").read_bytes().replace(b"Softsign", b"Wordsign")
            ),
            "--import",
        ),
        (lambda m: (m / "saved_model.pb").rename(m / "checkpoint"), "must be exported first"),
    ],
)
def test_a_model_that_cannot_load_says_why(tmp_path, harm, words):
    harm(elementwise(tmp_path, lambda x: tf.nn.softsign(x) * v1.get_variable("w", initializer=2.0)))
    with pytest.raises(ee.ModelError, match=words):
        ee.Predictor(tmp_path)


def test_instances_may_each_omit_a_default(tmp_path):
    def build():
        x, scale = placeholder(), v1.placeholder_with_default([10.0], [None])
        return {"x": x, "scale": scale, "unused": placeholder()}, {"y": x * scale, "x": x}

    rows = predict(graphs.save(tmp_path, build), [{"x": 1}, {"x": 2, "scale": 3}, {"x": 4}])
    assert [row["y"] for row in rows] == [10, 6, 40]
    with pytest.raises(ee.RequestError, match=r"^instances\[2\] .* Input 'x' .* is missing"):
        predict(tmp_path, [{"x": 1}, {"x": 2, "scale": 3}, {"scale": 4}])


def test_scalar_and_fixed_batch_inputs(tmp_path):
    def model(name, shape, function):
        def build():
            x = v1.placeholder("float32", shape)
            return {"x": x}, function(x)

        return graphs.save(tmp_path / name, build)

    scalar = model("scalar", (), lambda x: {"a": x, "b": tf.stack([x, x]), "c": tf.reshape(x, [1, 1])})
    assert predict(scalar, [1, 2]) == [{"a": n, "b": [n, n], "c": [n]} for n in (1, 2)]
    pairs = model("pairs", [2], lambda x: {"y": -x})
    assert predict(pairs, [1, 2, 3, 4]) == [{"y": -n} for n in (1, 2, 3, 4)]
    assert predict(pairs, [1, 2, 3]) == [{"y": -n} for n in (1, 2, 3)]


@pytest.mark.parametrize(
    "function",
    [tf.reduce_sum, lambda x: x[:1], lambda x: tf.constant(["a", "b", "c"]), lambda x: tf.tile(x, [2])],
    ids=["scalar", "fixed at one", "three labels for three instances", "too many"],
)
def test_an_output_without_one_row_per_instance_is_refused(tmp_path, function):
    with pytest.raises(ee.RequestError, match=r"Output 'y' .* does not have one row per instance.*columnar"):
        predict(elementwise(tmp_path, function), [1, 2, 3])


def test_lists_of_different_lengths_are_never_padded(tmp_path):
    with pytest.raises(
        ee.RequestError, match=r"instances\[2\]: input 'x' has shape \[3\], but in instances\[0\] .* \[2\]"
    ):
        predict(elementwise(tmp_path, tf.identity, "int64", None), [[1, 2], [3, 4], [5, 6, 7]])


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (b"iVBORw0KGgoAAAANSUhEUgAAAAIAAAAC", "base64 text"),
        (bytes(range(99)), "raw pixels"),
        (b"II*\0", "TIFF"),
        (b"", "empty"),
    ],
)
def test_another_exporters_decoder_gets_its_instance_named(bad, words):
    with pytest.raises(ee.RequestError, match=rf"^instances\[3\]: .*looks like .*{words}"):
        predict(MODELS / "image_only", [PNG, PNG, PNG, bad, PNG, bad])


def test_requests_that_do_not_match_the_encoding(tmp_path):
    pixels = elementwise(tmp_path / "pixels", tf.identity, "float32", 8, 8, 3)
    for instance in ({"x": {"b64": "aGk="}}, {"image_bytes": {"b64": "aGk="}}):
        with pytest.raises(ee.RequestError, match=r"(?s)float32 \[-1, 8, 8, 3\].*export MODEL NEW_DIR --image"):
            predict(pixels, [instance])
    features = {"age": tf.io.FixedLenFeature([], "float32", 0.0)}
    parsing = elementwise(tmp_path / "parsing", lambda x: tf.io.parse_example(x, features)["age"], "string")
    for instance in ("age=3", {"x": "age=3"}):
        with pytest.raises(ee.RequestError, match=r"(?s)serialized tf.Example.*estimator-export inspect"):
            predict(parsing, [instance])
    with pytest.raises(ee.RequestError, match=r"tf.Example, and got what looks like a PNG file") as raised:
        predict(parsing, [PNG])
    assert "IHDR" not in str(raised.value)
    twice = elementwise(tmp_path / "twice", tf.io.decode_base64, "string")
    with pytest.raises(ee.RequestError, match="decodes input 'x' from base64 itself"):
        predict(twice, [PNG])


def test_a_bare_value_is_never_dropped_for_defaults(tmp_path):
    def build():
        a, b = (v1.placeholder_with_default([value], [None]) for value in (1.0, 2.0))
        x, weights = placeholder("float32", 3), v1.placeholder_with_default([1.0, 2.0, 3.0], [3])
        return {"defaults": ({"a": a, "b": b}, {"y": a + b}), "weighted": ({"x": x, "w": weights}, {"y": x * weights})}

    defaults = ee.Predictor(graphs.save(tmp_path, build), "defaults")
    assert defaults.predict([{}, {"a": 5}, {}]) == [{"y": 3}, {"y": 7}, {"y": 3}]
    for instances in ([[100, 200]], [{}, None]):
        with pytest.raises(ee.RequestError, match="Expected an object with the inputs 'a', 'b'"):
            defaults.predict(instances)
    assert ee.Predictor(tmp_path, "weighted").predict([[1, 1, 1]]) == [{"y": [1, 2, 3]}]


def test_a_table_is_not_read_as_its_column_names():
    rows = [{"text": "cat"}, {"text": "dog"}]
    assert predict(MODELS / "strings", pandas.DataFrame(rows)) == predict(MODELS / "strings", rows)


def test_a_large_result_outlives_its_model_and_a_slow_call_can_be_stopped(tmp_path):
    def build():
        x = placeholder("int32")
        endless = tf.while_loop(lambda i: tf.reduce_all(x > 0), lambda i: i + 1.0, [0.0])
        return {"large": ({"x": x}, {"y": tf.fill([5_000_000], x[0])}), "endless": ({"x": x}, {"y": endless[0]})}

    model = Model(graphs.save(tmp_path, build))
    results = [model.run(model.signatures["large"], {"x": np.int32([value])})["y"] for value in (1, 2)]
    with pytest.raises(ee.ModelError, match="Timed out"):
        model.run(model.signatures["endless"], {"x": np.int32([1])}, timeout_ms=50)
    del model
    assert [(result.min(), result.max()) for result in results] == [(1, 1), (2, 2)]
