"""`convert` writes a file that gives the model's answers when it is fed as its JSON says, or writes nothing."""

import base64
import io
import json
import re
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import estimator_export as ee
from estimator_export import estimator
from estimator_export._tools.estimator_models import predictions
from estimator_export._tools.keras.canned.blueprint import numeric_predictions
from support import commands, converted, warm
from support.paths import DATA
from support.random_models import RandomModel, randomize

v1, layers = tf.compat.v1, keras.layers
LEGACY = DATA / "legacy"
SUFFIXES = [".onnx", ".tflite"]
each_format = pytest.mark.parametrize("suffix", SUFFIXES)
needs_keras_3 = pytest.mark.skipif(keras.__version__.startswith("2."), reason="needs Keras 3")


def recorded(program, name):
    return json.loads((LEGACY / program / f"{name}.json").read_text())


def assert_as_recorded(got, program):
    expected = recorded(program, "expected")["predict"]
    assert got.keys() & {"probabilities", "predictions", "fault"}
    for key, values in got.items():
        np.testing.assert_allclose(values, [row[key] for row in expected], atol=1e-4, err_msg=key)


def save_graph(folder, build):
    """A 1.x export of the inputs and outputs that `build` gives."""
    with tf.Graph().as_default(), v1.Session() as session:
        inputs, outputs = build()
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(folder), inputs, outputs, v1.tables_initializer())
    return folder


def dense(x, units=2):
    return x @ v1.Variable(np.random.default_rng(0).normal(size=(x.shape[-1], units)).astype("float32"))


@each_format
@pytest.mark.parametrize("program", ["cnn-tf115", "cnn-tf215", "keras-tf115", "keras-tf215"])
def test_a_recorded_export_converts(tmp_path, program, suffix):
    file = ee.convert(LEGACY / program / "export", tmp_path / f"model{suffix}")
    request = recorded(program, "inputs")
    if "image_bytes" in request:
        request["image_bytes"] = [base64.b64decode(row["b64"]) for row in request["image_bytes"]]
    assert_as_recorded(converted.predict(file, request), program)


CANNED = [f"{kind}-{version}" for kind in ("linear", "dnn", "widedeep") for version in ("tf115", "tf215")]


@needs_keras_3
@pytest.mark.parametrize(
    "program", [one if one == "dnn-tf115" else pytest.param(one, marks=pytest.mark.long) for one in CANNED]
)
def test_a_recorded_canned_estimator_converts(tmp_path, program):
    files = [tmp_path / f"model{suffix}" for suffix in SUFFIXES]
    mode = ["--tf1"] if program.endswith("tf115") else []
    warm.run_command(*mode, DATA / "trainer" / "convert.py", LEGACY / program, *files)
    for file in files:
        assert_as_recorded(converted.predict(file, converted.features_of(recorded(program, "inputs"))), program)
    if program.startswith("dnn"):
        assert converted.description(files[0])["outputs"]["class_ids"]["labels"] == ["weather", "sport", "food"]


@needs_keras_3
@pytest.mark.long
@pytest.mark.parametrize("seed", range(4))
def test_random_columns_and_heads_convert(tmp_path, seed):
    random = RandomModel(seed, tmp_path)
    features = random.batch("dense")
    expected = numeric_predictions(predictions(random.estimator, None, features))
    for suffix in SUFFIXES:
        file = ee.convert(random.estimator, tmp_path / f"model{suffix}")
        got = converted.predict(file, {key: value.numpy().tolist() for key, value in features.items()})
        for key in (key for key in got if key.endswith("logits")):
            np.testing.assert_allclose(got[key], expected[key], atol=1e-4, rtol=1e-4)


@each_format
def test_padding_stays_no_class_in_an_export_with_an_indicator_column(tmp_path, suffix):
    colors = tf.feature_column.categorical_column_with_vocabulary_list("color", ["red", "green"], num_oov_buckets=2)
    column = tf.feature_column.indicator_column(colors)
    model = randomize(estimator.DNNRegressor([], [column], tmp_path), lambda: {"color": tf.constant(["red"])})
    parsing = estimator.export.build_parsing_serving_input_receiver_fn({"color": tf.io.VarLenFeature(tf.string)})
    export = model.export_saved_model(tmp_path / "export", parsing)
    file = ee.convert(export, tmp_path / f"model{suffix}", signature_name="predict")
    expected = ee.Predictor(export, signature_name="predict").predict([{"color": ["green"]}, {"color": []}])
    got = converted.run(file, {"color": np.int64([[1, -1], [-1, -1]])})
    np.testing.assert_allclose(got["predictions"], [row["predictions"] for row in expected], atol=1e-6)
    assert converted.description(file)["inputs"]["color"]["preparation"]["first_oov_id"] == 2


def test_a_graph_with_no_plain_outputs_gets_a_command_for_convert(tmp_path):
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None, 2], "x")
        y = tf.identity(x @ [[2.0], [3.0]], "y")
        tf.gradients(tf.reduce_sum(y - v1.placeholder(tf.float32, name="label")), x)
    (tmp_path / "frozen.pb").write_bytes(graph.as_graph_def().SerializeToString())
    refused = commands.invoke("convert", tmp_path / "frozen.pb", tmp_path / "model.onnx")
    [command] = re.findall(r"estimator-export (.*)", refused.stderr)
    assert commands.invoke(*command.split()).exit_code == 0
    assert (tmp_path / "model.onnx").exists()


def test_a_custom_estimator_needs_its_inputs(tmp_path):
    def model_fn(features, mode):
        y = features["x"] @ v1.get_variable("w", [2, 1])
        step = v1.train.get_global_step().assign_add(1)
        return estimator.EstimatorSpec(mode, {"y": y}, loss=tf.reduce_sum(y), train_op=step)

    def input_fn():
        return tf.data.Dataset.from_tensors({"x": [[1.0, 2.0], [3.0, 4.0]]})

    model = estimator.Estimator(model_fn, tmp_path / "run").train(input_fn)
    with pytest.raises(ee.ConfigError, match="Give input_fn= or serving_input_fn="):
        ee.convert(model, tmp_path / "model.onnx")
    for options in ({"input_fn": input_fn}, {"serving_input_fn": ee.build_serving_input_fn({"x": ee.Tensor((2,))})}):
        got = converted.predict(ee.convert(model, tmp_path / "model.onnx", **options), {"x": [[1, 0], [0, 1]]})
        np.testing.assert_allclose(got["y"], model.get_variable_value("w"), atol=1e-6)


def test_an_input_fn_gives_a_custom_estimators_export_outputs_and_no_sparse_features(tmp_path):
    def model_fn(features, mode):
        y = features["x"] @ v1.get_variable("w", [2, 1])
        step = v1.train.get_global_step().assign_add(1)
        served = {"serving_default": estimator.export.PredictOutput({"doubled": 2 * y})}
        return estimator.EstimatorSpec(mode, {"y": y}, tf.reduce_sum(y), step, export_outputs=served)

    def input_fn(**more):
        return tf.data.Dataset.from_tensors({"x": [[1.0, 2.0], [3.0, 4.0]], **more})

    model = estimator.Estimator(model_fn, tmp_path / "run").train(lambda: input_fn())
    file = ee.convert(model, tmp_path / "model.onnx", input_fn=lambda: input_fn())
    got = converted.predict(file, {"x": [[1, 0], [0, 1]]})
    assert list(got) == ["doubled"]
    np.testing.assert_allclose(got["doubled"], 2 * model.get_variable_value("w"), atol=1e-6)
    with pytest.raises(ee.ConfigError, match="sparse, nested or scalar features"):
        ee.convert(model, tmp_path / "model.onnx", input_fn=lambda: input_fn(ids=tf.sparse.eye(2)))


def photo(size, orientation=1):
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, size, np.uint8))
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    picture.save(file, "JPEG" if orientation > 1 else "PNG", exif=exif)
    return file.getvalue()


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        (".onnx", {"like": "pillow", "scale": "torch", "exif": True}),
        pytest.param(".tflite", {"channels": 1}, marks=pytest.mark.long),
        pytest.param(".onnx", {"like": "keras", "scale": "caffe"}, marks=pytest.mark.long),
        pytest.param(".tflite", {"like": "pillow", "fit": "crop", "scale": "-1..1"}, marks=pytest.mark.long),
    ],
)
def test_an_image_export_loses_its_decoder_key_and_strings(tmp_path, suffix, options):
    image = ee.Image((12, 10), **options)
    # Caffe's large pixels would drive two of the three scores to 0, and tied labels have no order.
    to_unit_range = layers.Rescaling(1 / 128 if image.scale == "caffe" else 1)
    network = [to_unit_range, layers.Conv2D(2, 3), layers.Flatten(), layers.Dense(3, "softmax")]
    steps = [keras.Input((12, 10, image.channels)), *network]
    input_fn = ee.build_serving_input_fn({"pixels": image}, passthrough=["key"])
    export = ee.export_model(
        keras.Sequential(steps), tmp_path / "export", input_fn, outputs=ee.top_k(["a", "b", "c"], 2)
    )
    file = ee.convert(export, tmp_path / f"model{suffix}")
    files = [photo((30, 17)), photo((9, 40))]
    if "like" in options:  # Pillow cannot stand in for TensorFlow's JPEG decoder, or for its way to make gray.
        files += [photo((14, 20, 3)), photo((25, 31, 3), 6)]
    expected = ee.Predictor(export).predict([{"image_bytes": one, "key": "k"} for one in files])
    got, described = converted.predict(file, {"image_bytes": files}), converted.description(file)
    assert described["inputs"]["image"]["preparation"]["exact"]
    assert got.keys() == {"labels_ids", "scores"}
    np.testing.assert_allclose(got["scores"], [row["scores"] for row in expected], atol=1e-4)
    labels = np.array(described["outputs"]["labels_ids"]["labels"])
    assert labels[got["labels_ids"]].tolist() == [row["labels"] for row in expected]


@pytest.mark.long
def test_a_center_crop_and_its_means_are_described(tmp_path):
    image = ee.Image((6, 6), like="opencv", shorter_side=8, mean=(0.5, 0.25, 0), std=0.5)
    file = ee.convert(lambda pixels: pixels[:, 0, 0] * 2, tmp_path / "model.onnx", ee.build_serving_input_fn(image))
    (how,) = (one["preparation"] for one in converted.description(file)["inputs"].values())
    assert (how["exact"], how["channels"], how["resize"]["shorter_side"]) == (True, "bgr", 8)
    assert (how["mean"], how["std"]) == ([127.5, 63.75, 0], [127.5] * 3)


def test_a_preparation_that_no_options_give_is_not_called_exact(tmp_path, caplog):
    def build():
        files = v1.placeholder(tf.string, [None])

        def load(file):
            return tf.image.per_image_standardization(tf.image.resize(tf.io.decode_png(file, 3), (6, 6)))

        pixels = tf.map_fn(load, files, fn_output_signature=tf.float32)
        return {"image_bytes": files}, {"y": dense(tf.reshape(pixels, [-1, 108]))}

    file = ee.convert(save_graph(tmp_path / "export", build), tmp_path / "model.onnx")
    preparation = converted.description(file)["inputs"]["image"]["preparation"]
    assert not preparation["exact"]
    assert "mean" not in preparation  # What is only near the model's pixels is kept apart.
    assert preparation["nearest"]["size"] == [6, 6]
    assert "ResizeBilinear" in [step["op"] for step in preparation["steps"]]
    assert "No Image options give exactly" in caplog.text


def test_a_graph_that_decodes_one_file_is_cut_after_its_resize(tmp_path):
    def build():
        file = v1.placeholder(tf.string, ())
        pixels = v1.image.resize_bilinear(tf.io.decode_jpeg(file, 3)[None], (6, 5))
        return {"image_bytes": file}, {"y": dense(tf.reshape(pixels / 255, [1, 90]))}

    file = ee.convert(save_graph(tmp_path / "export", build), tmp_path / "model.onnx")
    input = converted.description(file)["inputs"]["image"]
    assert input["shape"] == [1, 6, 5, 3]
    assert input["preparation"]["Image"] == {"size": [6, 5], "channels": 3, "like": "tf1", "scale": "0..255"}


def test_a_model_that_gives_only_text_is_told_which_scores_to_fetch(tmp_path):
    model = keras.Sequential([keras.Input((6, 4), name="x"), layers.Dense(3, "softmax")])
    export = ee.export_model(model, tmp_path / "export", outputs=ee.ctc_text("ab", blank=-1))
    with pytest.raises(ee.ExportError, match="--fetch scores=") as refusal:
        ee.convert(export, tmp_path / "model.onnx")
    file = ee.convert(export, tmp_path / "model.onnx", fetches={"scores": str(refusal.value).rpartition("=")[2]})
    x = np.ones((1, 6, 4), np.float32)
    np.testing.assert_allclose(converted.run(file, {"x": x})["scores"], model(x), atol=1e-6)


def test_parsing_hashing_and_lookups_are_described(tmp_path):
    def build():
        records = v1.placeholder(tf.string, [None])
        spec = {name: tf.io.FixedLenFeature([], tf.string) for name in ("city", "user")}
        parsed = tf.io.parse_example(records, spec | {"km": tf.io.FixedLenFeature([1], tf.float32, np.nan)})
        cities = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["Oslo", "Lima"], [1, 2]), 0)
        ids = cities.lookup(tf.strings.strip(parsed["city"])), tf.strings.to_hash_bucket_fast(parsed["user"], 5)
        return {"examples": records}, {"y": dense(tf.concat([parsed["km"], *(tf.one_hot(one, 5) for one in ids)], 1))}

    file = ee.convert(save_graph(tmp_path / "export", build), tmp_path / "model.tflite")
    how = {name: input["preparation"] for name, input in converted.description(file)["inputs"].items()}
    assert how["km"] == {"kind": "as given", "feature": "km", "default": ["NaN"]}
    assert how["user"]["steps"] == [{"op": "StringToHashBucketFast", "num_buckets": 5}]
    assert how["city"]["steps"] == [
        {"op": "StringStrip"},
        {"op": "lookup", "keys": ["Oslo", "Lima"], "values": [1, 2], "default": 0},
    ]


def text_graph(folder, read):
    def build():
        texts = v1.placeholder(tf.string, [None])
        return {"text": texts}, {"y": tf.cast(read(texts), tf.float32) * v1.Variable(2.0)}

    file = ee.convert(save_graph(folder / "export", build), folder / "model.onnx", probe=[{"text": "1"}, {"text": "7"}])
    return file, converted.description(file)["inputs"]["text"]["preparation"]


def test_what_is_done_to_numbers_after_they_are_read_stays_in_the_file(tmp_path):
    def read(texts):
        numbers = tf.strings.to_number(texts)
        known = tf.reshape(tf.where(tf.equal(numbers, -99), 0.0, numbers), [-1])
        return tf.cast(known, tf.int32)

    file, how = text_graph(tmp_path, read)
    assert how["kind"] == "numbers"
    assert converted.run(file, {"text": np.float32([-99, 2.5])})["y"].tolist() == [0, 4]


def test_text_that_is_edited_before_it_is_read_is_not_called_numbers(tmp_path):
    _, how = text_graph(tmp_path, lambda texts: tf.strings.to_number(tf.strings.regex_replace(texts, r"\.", "")))
    assert [step["op"] for step in how["steps"]] == ["StaticRegexReplace", "StringToNumber"]


def test_arithmetic_on_ids_before_they_are_padded_is_among_the_steps(tmp_path):
    _, how = text_graph(tmp_path, lambda x: (tf.strings.to_hash_bucket_fast(tf.strings.split(x), 5) + 1).to_tensor())
    assert [step["op"] for step in how["steps"]][1:] == ["StringToHashBucketFast", "AddV2", "RaggedTensorToTensor"]
    assert how["steps"][2]["y"] == 1


@needs_keras_3
@pytest.mark.long
def test_a_canned_model_keeps_its_features_and_labels_whatever_the_options(tmp_path):
    columns = [tf.feature_column.numeric_column("trip km")]
    model = estimator.DNNClassifier([3], columns, tmp_path / "run", 3, label_vocabulary=["a", "b", "c"])
    model.train(lambda: ({"trip km": tf.constant([1.0, 2.0])}, tf.constant(["a", "c"])), steps=1)
    file = ee.convert(model, tmp_path / "model.onnx", ee.build_serving_input_fn({"trip km": ee.Tensor(())}))
    assert converted.description(file)["outputs"]["class_ids"]["labels"] == ["a", "b", "c"]
    file = ee.convert(model, tmp_path / "model.onnx", output_layer="hiddenlayer_0")
    assert converted.description(file)["inputs"]["trip_km"]["preparation"] == {"kind": "numeric", "feature": "trip km"}


def test_a_csv_export_takes_its_columns(tmp_path):
    features = {"km": ee.Tensor((), default=1.5), "stops": ee.Tensor((2,), "int32")}
    input_fn = ee.build_csv_serving_input_fn(features, passthrough=["key"])

    def fare(km, stops):
        return {"fare": 2 * km + tf.cast(tf.reduce_sum(stops, 1), tf.float32)}

    file = ee.convert(fare, tmp_path / "model.onnx", input_fn)
    inputs = converted.description(file)["inputs"]
    assert inputs["km"]["preparation"]["if_empty"] == [1.5]
    assert [cell["csv_column"] for cell in inputs["stops"]["preparation"]["from"]] == [1, 2]
    assert converted.run(file, {"km": np.float32([2]), "stops": np.int32([[1, 3]])})["fare"].tolist() == [8]


@each_format
def test_a_recurrent_model_converts(tmp_path, suffix):
    model = keras.Sequential(
        [keras.Input((5,), dtype="int32", name="words"), layers.Embedding(9, 4), layers.LSTM(3, name="state")]
    )
    file = ee.convert(model, tmp_path / f"model{suffix}")
    words = np.int32([[3, 8, 0, 1, 4]])
    np.testing.assert_allclose(converted.run(file, {"words": words})["state"], model(words), atol=1e-5)


def test_a_keras_model_with_gelu_converts_and_can_be_cut(tmp_path):
    steps = [keras.Input((3,), name="x"), layers.Dense(4, "gelu", name="hidden"), layers.Dense(2, name="y")]
    model, x = keras.Sequential(steps, name="net"), np.float32([[1, -2, 0.5]])
    got = converted.run(ee.convert(model, tmp_path / "whole.onnx"), {"x": x})
    np.testing.assert_allclose(got["y"], model(x), atol=1e-6)
    export = ee.export_model(model, tmp_path / "export")
    got = converted.run(ee.convert(export, tmp_path / "part.onnx", fetches={"z": "hidden/MatMul"}), {"x": x})
    np.testing.assert_allclose(got["z"], x @ model.get_weights()[0], atol=1e-6)


def test_a_frozen_training_graph_converts_with_its_switch_pinned(tmp_path):
    with tf.Graph().as_default() as graph:
        x, keep = v1.placeholder(tf.float32, [None, 2], "x"), v1.placeholder(tf.float32, (), "keep_prob")
        tf.identity(tf.nn.dropout(x, 1 - keep) @ [[2.0], [3.0]], "y")
    (tmp_path / "frozen.pb").write_bytes(graph.as_graph_def().SerializeToString())
    done = commands.invoke("convert", tmp_path / "frozen.pb", tmp_path / "model.onnx", "--set", "keep_prob=1")
    assert done.exit_code == 0, done.stderr
    assert converted.run(tmp_path / "model.onnx", {"x": np.float32([[1, 1]])})["y"].tolist() == [[5]]


@pytest.mark.parametrize(("suffix", "flag"), [(".onnx", "--feed"), (".tflite", "--fetch")])
def test_an_op_that_cannot_convert_is_named_with_the_flag_that_cuts_it_off(tmp_path, suffix, flag):
    def build():
        x = v1.placeholder(tf.float32, [None, 3])
        return {"input": x}, {
            "output": dense(tf.math.igamma(2.0, x + 1)) if flag == "--feed" else tf.math.igamma(2.0, abs(dense(x)))
        }

    export, file = save_graph(tmp_path / "export", build), tmp_path / "out" / f"model{suffix}"
    refused = commands.invoke("convert", export, file)
    assert refused.exit_code == 1
    assert "no built-in op for Igamma" in refused.stderr
    assert not file.parent.exists()
    [advice] = re.findall(rf"{flag} (\w+=\S+)", refused.stderr)
    assert commands.invoke("convert", export, file, flag, advice).exit_code == 0
    assert advice[0] in converted.description(file)["inputs" if flag == "--feed" else "outputs"]


def test_a_file_that_answers_otherwise_does_not_replace_the_old_one(tmp_path):
    """Near 1e6, float32 rounds the sum. LiteRT's converter folds the two constants, and so does not."""

    def build():
        x = v1.placeholder(tf.float32, [None, 3])
        return {"x": x}, {"y": (x + v1.Variable(1e6)) + v1.Variable(-1e6)}

    file = tmp_path / "model.tflite"
    file.write_text("old")
    with pytest.raises(ee.ExportError, match="does not answer as the model does: output 'y' differs"):
        ee.convert(save_graph(tmp_path / "export", build), file)
    assert file.read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["export", "model.tflite"]


@each_format
def test_a_model_for_one_instance_may_normalise_by_that_instance(tmp_path, suffix):
    def build():
        x = v1.placeholder(tf.float32, [1, 4, 4, 2])
        return {"x": x}, {"y": v1.nn.fused_batch_norm(x, v1.Variable([1.0, 2.0]), tf.zeros(2), is_training=True)[0]}

    file = ee.convert(save_graph(tmp_path / "export", build), tmp_path / f"model{suffix}")
    x = np.random.default_rng(0).normal(size=(1, 4, 4, 2)).astype("float32")
    expected = (x - x.mean((1, 2))) / np.sqrt(x.var((1, 2)) + 1e-3) * [1, 2]
    np.testing.assert_allclose(converted.run(file, {"x": x})["y"], expected, atol=1e-4)


def test_instances_of_different_lengths_are_each_checked(tmp_path):
    request = ee.build_serving_input_fn({"x": ee.Tensor((None,))})
    probe = [{"x": [1.0]}, {"x": [1.0, 2.0]}, {"x": [3.0, 4.0]}]
    file = ee.convert(lambda x: {"y": tf.reduce_sum(x, 1)}, tmp_path / "model.onnx", request, probe=probe)
    assert converted.run(file, {"x": np.float32([[1, 2, 3]])})["y"].tolist() == [6]


def test_a_tables_size_stays_inside_the_file(tmp_path):
    def build():
        words = v1.placeholder(tf.string, [None])
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b"], [0, 1]), -1)
        return {"word": words}, {
            "y": tf.one_hot(table.lookup(words), tf.cast(table.size(), tf.int32)) * v1.Variable(2.0)
        }

    file = ee.convert(save_graph(tmp_path / "export", build), tmp_path / "model.onnx")
    assert converted.run(file, {"word": np.int32([1])})["y"].tolist() == [[0, 2]]


def test_a_model_in_training_mode_is_refused_as_an_export_would_be(tmp_path):
    def build():
        x = v1.placeholder(tf.float32, [None, 30])
        return {"x": x}, {"y": dense(tf.nn.dropout(x, 0.5))}

    with pytest.raises(ee.ExportError, match="(?i)dropout"):
        ee.convert(save_graph(tmp_path / "export", build), tmp_path / "model.onnx")


@each_format
def test_the_printed_python_runs_without_tensorflow(tmp_path, suffix):
    done = commands.invoke("convert", LEGACY / "keras-tf215" / "export", tmp_path / f"it's MODEL{suffix.upper()}")
    code = f"import sys\nsys.modules['tensorflow'] = None\n{done.stdout}"
    assert "'fault': array([[0." in commands.run(sys.executable, "-c", code).stdout


def test_another_ending_is_refused_at_once(tmp_path):
    with pytest.raises(ee.ConfigError, match=r"must end in \.onnx or \.tflite"):
        ee.convert("absent", tmp_path / "model.pt")
