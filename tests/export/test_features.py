"""`export --features` gives the old answers for what the decoder or the parser would have produced."""

import json

import numpy as np
import pytest
import tensorflow as tf

import estimator_export as ee
from support import graphs
from support.commands import invoke
from support.graphs import placeholder, v1
from support.old_models import FILES, KERNEL, PIXELS, SCORES, classifier, freeze
from support.paths import DATA


def without_step(old, folder, *flags):
    result = invoke("export", old, folder / "new", "--features", *flags)
    assert result.exit_code == 0, result.stderr
    (signature,) = json.loads(invoke("inspect", folder / "new", "--format=json").stdout)["signatures"].values()
    return ee.Predictor(folder / "new"), signature["inputs"]


def lengths(words):
    return tf.sparse.reduce_sum(words.with_values(tf.ones_like(tf.strings.length(words.values))), 1)


def test_a_parsers_features_keep_their_types_defaults_and_lengths(tmp_path):
    spec = {
        "age": tf.io.FixedLenFeature([], tf.float32),
        "grid": tf.io.FixedLenFeature([2], tf.int64, [0, 7]),
        "words": tf.io.VarLenFeature(tf.string),
        "steps": tf.io.RaggedFeature(tf.int64),
        "ids": tf.io.VarLenFeature(tf.int64),
        "unused": tf.io.FixedLenFeature([], tf.float32, 0),
    }

    def build():
        records = placeholder("string")
        parsed = tf.io.parse_example(records, spec)
        counts = {"words": lengths(parsed["words"]), "ids": lengths(tf.sparse.map_values(tf.as_string, parsed["ids"]))}
        outputs = {"age": parsed["age"] * 2, "grid": parsed["grid"] + 1, "sum": tf.reduce_sum(parsed["steps"], 1)}
        return {"examples": records}, outputs | counts | {"ones": tf.ones(tf.shape(records))}

    old = graphs.save(tmp_path / "old", build)
    new, inputs = without_step(old, tmp_path)
    assert {name: facts["optional"] for name, facts in inputs.items()} == {
        name: name != "age" for name in spec if name != "unused"
    }
    rows = [
        {"age": 1, "words": ["", "a"], "steps": [3, -1], "ids": [4]},
        {"age": 2, "grid": [1, 2]},
        {"age": 3},
        {"age": 4},
    ]
    assert new.predict(rows) == ee.Predictor(old).predict(rows)
    padded = [{"age": 1, "words": ["a", ""], "ids": [-1, -1]}, {"age": 1, "words": ["a", "b"], "ids": [0, -1]}]
    assert [(row["words"], row["ids"]) for row in new.predict(padded)] == [(1, 0), (2, 1)]


@pytest.mark.parametrize("builder", [ee.build_example_serving_input_fn, ee.build_csv_serving_input_fn])
def test_our_own_parsers_come_off_a_tensorflow_2_export(tmp_path, builder):
    weight = tf.Variable(2.0)
    features = {"n": ee.Tensor((), "int32"), "pair": ee.Tensor((2,), default=[1, 2]), "word": ee.Tensor((), "string")}

    def model(n, pair, word):
        return {"y": tf.cast(n + tf.strings.length(word), tf.float32) + pair[:, 1] * weight}

    old = ee.export_model(model, tmp_path / "old", builder(features, passthrough=["key"]))
    new, inputs = without_step(old, tmp_path)
    assert {name: facts["dtype"] for name, facts in inputs.items()} == {
        "n": "int32",
        "pair": "float32",
        "word": "string",
        "key": "string",
    }
    assert new.predict([{"n": 1, "pair": [0, 5], "word": "abc", "key": "k"}]) == [{"key": "k", "y": 14}]
    assert [one.trainable for one in tf.saved_model.load(str(next((tmp_path / "new").iterdir()))).weights] == [True]


def test_a_hand_written_csv_parser_gives_numbered_columns(tmp_path):
    def build():
        lines = placeholder("string")
        _, size, word = tf.io.decode_csv(lines, [0, 0.0, ""])
        return {"csv_row": lines}, {"y": size * tf.cast(tf.strings.length(word), tf.float32)}

    new, _ = without_step(graphs.save(tmp_path / "old", build), tmp_path, "--rename-input", "column_1=size")
    assert new.predict([{"size": 1.5, "column_2": "ab"}]) == [{"y": 3}]


def decoded(file):
    return tf.ensure_shape(tf.io.decode_png(file, 3), [4, 4, 3])


def mapped(folder):
    def build():
        files = placeholder("string")
        pixels = tf.map_fn(lambda file: tf.cast(decoded(file), tf.float32) / 255, files, fn_output_signature="float32")
        return {"image_bytes": files}, {"scores": classifier(pixels, KERNEL)}

    return graphs.save(folder, build), PIXELS / 255


def single(folder):
    def build():
        file = v1.placeholder(tf.string, ())
        return {"image_bytes": file}, {"scores": classifier(tf.cast(decoded(file), tf.float32) / 255, KERNEL)}

    return graphs.save(folder, build), PIXELS


def ours(folder):
    input_fn = ee.build_serving_input_fn(ee.Image((4, 4)))
    return ee.export_model(lambda pixels: {"scores": classifier(pixels, KERNEL)}, folder, input_fn), PIXELS / 255


@pytest.mark.parametrize("make", [mapped, single, ours])
def test_an_image_decoder_comes_off(tmp_path, make):
    old, pixels = make(tmp_path / "old")
    new, inputs = without_step(old, tmp_path)
    assert inputs["image"]["shape"][1:] == [4, 4, 3]
    for rows in (new.predict(pixels), ee.Predictor(old).predict(FILES)):
        np.testing.assert_allclose([row["scores"] for row in rows], SCORES, atol=1e-5)


@pytest.mark.long
@pytest.mark.parametrize("export", sorted(DATA.glob("legacy/*/export")), ids=lambda path: path.parent.name)
def test_the_real_estimators_exports_lose_their_step_or_say_that_they_have_none(export, tmp_path):
    for key, found in json.loads(invoke("inspect", export, "--format=json").stdout)["signatures"].items():
        result = invoke("export", export, tmp_path, "--features", "--signature-name", key)
        has_step = any(facts["holds"] for facts in found["inputs"].values())
        assert (result.exit_code == 0, "decodes no image" in result.stderr) == (has_step, not has_step), result.stderr


def test_a_frozen_detectors_own_decoder_is_replaced_by_one_that_takes_mixed_sizes(tmp_path):
    def build():
        pixels = tf.map_fn(tf.io.decode_image, placeholder("string", name="files"), fn_output_signature="uint8")
        tf.reduce_sum(tf.cast(pixels, tf.int32), [1, 2, 3], name="total")

    (tmp_path / "net.pb").write_bytes(freeze(build, "total").SerializeToString())
    assert "add --features" in invoke("export", tmp_path / "net.pb", tmp_path / "new", "--image").stderr
    new, _ = without_step(tmp_path / "net.pb", tmp_path, "--image")
    files = [tf.io.encode_png(np.ones((side, 2, 3), np.uint8)).numpy() for side in (1, 5)]
    assert new.predict(files) == [{"total": 6}, {"total": 30}]


def test_a_step_that_the_model_reaches_around_is_refused(tmp_path):
    def build():
        lines = placeholder("string")
        return {"csv_row": lines}, {"y": tf.io.decode_csv(lines, [0])[0] + tf.strings.length(lines)}

    result = invoke("export", graphs.save(tmp_path / "old", build), tmp_path / "new", "--features")
    assert (result.exit_code, "--feed" in result.stderr) == (1, True)
