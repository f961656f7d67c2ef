"""`to_tf_function` and `to_serving_input_fn`."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export import estimator
from support.exports import assert_answers, each_keras, ours, pixels, png

v1 = tf.compat.v1


@pytest.fixture
def vocabulary(tmp_path):
    (tmp_path / "vocab.txt").write_text("red\ngreen\nblue\n")
    return tmp_path / "vocab.txt"


def table_from(file):
    lines = tf.lookup.TextFileIndex
    initializer = tf.lookup.TextFileInitializer(str(file), tf.string, lines.WHOLE_LINE, tf.int64, lines.LINE_NUMBER)
    return tf.lookup.StaticHashTable(initializer, -1)


def hand_written(vocabulary):
    def serving_input_fn():
        words = v1.placeholder(tf.string, [None])
        boost = v1.placeholder_with_default([10.0], [None])
        key = v1.placeholder(tf.string, [None])
        ids = table_from(vocabulary).lookup(words)
        return ee.ServingInputReceiver(
            {"id": ids, "boost": boost},
            {"word": words, "boost": boost, "key": key},
            {"ids": {"id": ids}},
            passthrough={"key": key},
        )

    return serving_input_fn


def boosted(features):
    return {"y": tf.cast(features["id"], tf.float32) * features["boost"]}


FEEDS = {"word": ["blue", "pink"], "boost": [2.0, 3.0], "key": ["a", "b"]}
ANSWERS = {"y": [4.0, -3.0], "key": ["a", "b"]}


def test_tables_defaults_alternatives_and_keys_survive_with_nothing_tracked(vocabulary, tmp_path):
    function = ee.to_tf_function(hand_written(vocabulary), boosted)
    vocabulary.unlink()
    assert function(word=tf.constant(["green"]), key=tf.constant(["k"]))["y"].numpy().tolist() == [10.0]

    signatures = {"serving_default": function, **function.alternatives}
    tf.saved_model.save(tf.Module(), str(tmp_path / "model"), signatures)
    assert_answers(tmp_path / "model", FEEDS, ANSWERS)
    assert_answers(tmp_path / "model", {"id": [2]}, {"y": [20.0]}, "ids")
    assert ee.Predictor(tmp_path / "model").predict([{"word": "blue", "key": "k"}]) == [{"y": 20.0, "key": "k"}]


def test_export_model_keeps_the_vocabulary_as_an_asset_and_so_does_a_re_export(vocabulary, tmp_path):
    first = ee.export_model(boosted, tmp_path / "first", hand_written(vocabulary))
    vocabulary.unlink()
    assert_answers(first, {"id": [2]}, {"y": [20.0]}, "ids:serving_default", [ours])
    second = ee.export_model(first, tmp_path / "second")
    shutil.rmtree(first)
    assert [file.name for file in Path(second, "assets").iterdir()] == ["vocab.txt"]
    assert_answers(second, FEEDS, ANSWERS)
    assert ee.Predictor(second).predict([{"word": "blue", "key": "k"}]) == [{"y": 20.0, "key": "k"}]


def test_a_vocabulary_that_changed_is_not_answered_from_the_old_table(vocabulary):
    word = {"word": tf.constant(["red"]), "key": tf.constant([""])}
    before = ee.to_tf_function(hand_written(vocabulary))
    assert before(**word)["id"] == 0
    vocabulary.write_text("green\nblue\nred\n")
    assert ee.to_tf_function(hand_written(vocabulary))(**word)["id"] == 2
    assert before(**word)["id"] == 0


def test_sparse_features_reach_the_model():
    parsing = estimator.export.build_parsing_serving_input_receiver_fn({"n": tf.io.VarLenFeature(tf.int64)})
    example = tf.train.Example()
    example.features.feature["n"].int64_list.value.extend([3, 4])
    records = tf.constant([example.SerializeToString(), b""])
    assert isinstance(ee.to_tf_function(parsing)(examples=records)["n"], tf.SparseTensor)
    summed = ee.to_tf_function(parsing, lambda n: tf.sparse.reduce_sum(n, axis=1))
    assert summed(examples=records)["output"].numpy().tolist() == [7, 0]


@each_keras
def test_the_function_comes_with_the_state_to_save(keras, tmp_path):
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dropout(0.5), keras.layers.Dense(1, name="y")])
    serve = ee.to_tf_function(ee.build_serving_input_fn({"x": ee.Tensor((2,))}), model)
    tf.saved_model.save(serve.state, str(tmp_path), serve)
    assert_answers(tmp_path, {"x": [[1.0, 2.0]]}, {"y": model(np.array([[1.0, 2.0]]))})


def test_a_serving_input_fn_may_use_what_was_made_eagerly(vocabulary, tmp_path):
    table, offset = table_from(vocabulary), tf.constant(5, tf.int64)

    def serving_input_fn():
        word = v1.placeholder(tf.string, [None])
        return ee.ServingInputReceiver({"id": table.lookup(word) + offset}, {"word": word})

    folder = ee.export_model(lambda id: {"id": id}, tmp_path / "export", serving_input_fn)
    vocabulary.unlink()
    assert_answers(folder, {"word": ["blue"]}, {"id": [7]})


def sparse_input():
    x = v1.sparse_placeholder(tf.float32)
    return ee.ServingInputReceiver({"x": x}, {"scattered": x})


def computed_default():
    x = v1.placeholder(tf.float32, [None], name="x")
    y = v1.placeholder_with_default(x * 2, [None])
    return ee.ServingInputReceiver({"y": y}, {"x": x, "doubled": y})


def forgotten_placeholder():
    x = v1.placeholder(tf.float32, [None])
    return ee.ServingInputReceiver({"x": x * v1.placeholder(tf.float32, [], name="forgotten")}, {"x": x})


def own_variable():
    x = v1.placeholder(tf.float32, [None])
    return ee.ServingInputReceiver({"x": x * v1.get_variable("scale", [])}, {"x": x})


def own_mutable_table(fill=False):
    word = v1.placeholder(tf.string, [None])
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.0, name="seen")
    if fill:
        v1.add_to_collection(v1.GraphKeys.TABLE_INITIALIZERS, table.insert(["a"], [5.0]))
    return ee.ServingInputReceiver({"x": table.lookup(word)}, {"word": word})


def test_a_mutable_table_that_the_serving_input_fn_fills_is_kept():
    assert ee.to_tf_function(lambda: own_mutable_table(fill=True))(word=["a"])["x"].numpy() == [5]


def mutable_table_in_a_loop():
    words = v1.placeholder(tf.string, [None])
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.0, name="seen")
    return ee.ServingInputReceiver({"x": tf.map_fn(table.lookup, words, fn_output_signature="float32")}, {"x": words})


def python_callback():
    x = v1.placeholder(tf.float32, [None])
    return ee.ServingInputReceiver({"x": tf.numpy_function(np.abs, [x], tf.float32, name="absolute")}, {"x": x})


@pytest.mark.parametrize(
    ("serving_input_fn", "words"),
    [
        (sparse_input, "'scattered'.* is a SparseTensor"),
        (computed_default, "default of .*'doubled'.* placeholder 'x'"),
        (forgotten_placeholder, "placeholder 'forgotten'"),
        (own_variable, "variable 'scale:0'"),
        (own_mutable_table, "mutable table 'seen'"),
        (mutable_table_in_a_loop, "mutable table 'seen'"),
        (python_callback, "'absolute'"),
        (ee.build_serving_input_fn({"sepal length": ee.Tensor()}), "'sepal length'.*export_model"),
    ],
)
def test_what_a_signature_cannot_express_is_refused_by_name(serving_input_fn, words):
    with pytest.raises(ee.ExportError, match=words):
        ee.to_tf_function(serving_input_fn)


def export_estimator(folder, serving_input_fn):
    """Exports an Estimator that answers with its features."""

    def model_fn(features, mode):
        features = features if isinstance(features, dict) else {"bare": features}
        dense = {name: tf.sparse.to_dense(t) if isinstance(t, tf.SparseTensor) else t for name, t in features.items()}
        step = v1.train.get_global_step().assign_add(1)
        return estimator.EstimatorSpec(mode, dense, loss=tf.constant(0.0), train_op=step)

    trained = estimator.Estimator(model_fn, str(folder / "model")).train(lambda: {"x": tf.zeros(1)}, steps=1)
    return trained.export_saved_model(str(folder / "export"), serving_input_fn).decode()


def test_a_tf_function_becomes_a_serving_input_fn_with_its_state(vocabulary, tmp_path):
    table, shift, one = table_from(vocabulary), tf.Variable(100.0), tf.constant([1.0])

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, name="word"), tf.TensorSpec([None])])
    def preprocess(text, boost=one):
        letters = tf.strings.bytes_split(text).to_sparse()
        return {"id": table.lookup(text), "shifted": boost + shift, "letters": letters}

    serving_input_fn = ee.to_serving_input_fn(preprocess)
    vocabulary.unlink()
    folder = export_estimator(tmp_path, serving_input_fn)
    expected = {"id": [0], "shifted": [102.0], "letters": [["r", "e", "d"]]}
    assert_answers(folder, {"word": ["red"], "boost": [2.0]}, expected)
    assert ee.Predictor(folder).predict([{"word": "red"}])[0]["shifted"] == 101.0
    again = ee.export_model(lambda id, shifted, letters: {"id": id, "s": shifted}, tmp_path / "again", serving_input_fn)
    del serving_input_fn
    assert_answers(again, {"word": ["blue"], "boost": [2.0]}, {"id": [2], "s": [102.0]})


def test_a_concrete_function_with_a_bare_result_becomes_a_serving_input_fn(tmp_path):
    @tf.function
    def decode(request):
        return tf.map_fn(lambda file: tf.io.decode_png(file, 1), request["image_bytes"], fn_output_signature=tf.uint8)

    concrete = decode.get_concrete_function({"image_bytes": tf.TensorSpec([None], tf.string)})
    folder = export_estimator(tmp_path, ee.to_serving_input_fn(concrete))
    assert_answers(folder, {"image_bytes": [png(pixels(2, 3, 1))]}, {"bare": [pixels(2, 3, 1)]}, loaders=[ours])


def test_a_round_trip_keeps_the_passthrough(vocabulary):
    with_keys = ee.to_serving_input_fn(ee.to_tf_function(hand_written(vocabulary)))
    with tf.Graph().as_default():
        assert list(with_keys().passthrough) == ["key"]


@pytest.mark.parametrize("function", [lambda x: x, tf.function(lambda x: x)])
def test_a_function_without_a_signature_is_refused(function):
    with pytest.raises(ee.ConfigError, match="input_signature"):
        ee.to_serving_input_fn(function)
