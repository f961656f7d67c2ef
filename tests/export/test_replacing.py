"""`replaces=` puts a new model into an old export, whose clients see no change. Without it, a key still comes back."""

import logging

import keras
import numpy as np
import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export import estimator
from support import commands, graphs, networks
from support.graphs import placeholder
from support.networks import dense

v1, fc = tf.compat.v1, tf.feature_column
needs_keras_3 = pytest.mark.skipif(keras.__version__.startswith("2."), reason="needs Keras 3")

ROWS = [{"x": [30.0, -10.0], "key": "a"}, {"x": [-20.0, 900.0], "key": "b"}]
PREPARED = np.float32([[3, -1], [-2, 10]])


def interface(folder):
    with tf.Graph().as_default(), v1.Session() as session:
        signatures = v1.saved_model.load(session, ["serve"], str(folder)).signature_def

    def described(infos):
        return {name: (info.dtype, str(tf.TensorShape(info.tensor_shape))) for name, info in infos.items()}

    return {
        key: (one.method_name, described(one.inputs), described(one.outputs))
        for key, one in signatures.items()
        if "__" not in key
    }


def scores(folder, rows=ROWS):
    return np.array([reply["scores"] for reply in ee.Predictor(folder).predict(rows)])


def network(*layers, name="input", width=2):
    return keras.Sequential([keras.Input((width,), name=name), *layers])


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """As the real tf.estimator left one: nothing shows where its serving_input_fn ended."""

    def build():
        x, key = placeholder("float32", 2, name="x"), placeholder("string")
        logits = dense(tf.clip_by_value(tf.divide(x, 10, "scaled"), -10, 10), 3, "top")
        label = tf.gather(["ant", "bee", "cow"], tf.argmax(logits, 1))
        return {"x": x, "key": key}, {"scores": tf.nn.softmax(logits), "label": label, "key": tf.identity(key)}

    return graphs.save(tmp_path_factory.mktemp("old") / "1", build)


def test_a_successor_written_by_hand_gets_the_old_preparation_labels_and_key(old, tmp_path):
    model = network(keras.layers.Dense(5, "relu"), keras.layers.Dense(3))
    new = ee.export_model(model, tmp_path, replaces=old)
    assert interface(new) == interface(old)
    logits = model(PREPARED).numpy()
    np.testing.assert_allclose(scores(new), tf.nn.softmax(logits), atol=1e-6)
    replies = ee.Predictor(new).predict(ROWS)
    assert [(one["key"], one["label"]) for one in replies] == list(
        zip("ab", np.array(["ant", "bee", "cow"])[logits.argmax(1)], strict=True)
    )
    stored = [shape for _, shape in tf.train.list_variables(f"{new}/variables/variables") if len(shape) == 2]
    assert sorted(stored) == [[2, 5], [5, 3]]


def test_a_successor_that_prepares_for_itself_is_not_given_prepared_values(old, tmp_path):
    model = network(keras.layers.Rescaling(0.1), keras.layers.Dense(3))
    new = ee.export_model(model, tmp_path, replaces=old)
    np.testing.assert_allclose(scores(new)[0], tf.nn.softmax(model(np.float32([[30, -10]])))[0], atol=1e-6)


def test_a_successor_with_constant_weights_shows_its_first_layer_too(old, tmp_path):
    kernel = np.float32([[1, 2, 3], [3, 1, 0]]) / 10
    model = network(keras.layers.Rescaling(0.1), keras.layers.Lambda(lambda rows: rows @ kernel))
    new = ee.export_model(model, tmp_path, replaces=old)
    np.testing.assert_allclose(scores(new)[0], tf.nn.softmax(PREPARED @ kernel)[0], atol=1e-6)


def test_a_fetch_names_the_output_where_an_input_has_that_name_too(tmp_path):
    def build():
        x = placeholder("float32", 2)
        return {"image": x}, {"image": dense(x, 2, "top")}

    model = network(keras.layers.Dense(2, name="out"), name="image")
    new = ee.export_model(
        model, tmp_path / "new", replaces=graphs.save(tmp_path / "1", build), fetches={"out": "image"}
    )
    np.testing.assert_allclose(ee.Predictor(new).predict(PREPARED)[0]["image"], model(PREPARED)[0], atol=1e-6)


def test_a_softmax_written_by_hand_does_not_pass_as_the_old_logits(tmp_path):
    def build():
        x = placeholder("float32", 2, name="x")
        return {"x": x}, {"logits": dense(x, 3, "top")}

    def shares(x):
        powers = tf.exp(x @ np.float32([[1, 2, 3], [3, 1, 0]]) / 100)
        return {"logits": powers / tf.reduce_sum(powers, 1, keepdims=True)}

    with pytest.raises(ee.ExportError, match="not both probabilities"):
        ee.export_model(shares, tmp_path / "new", replaces=graphs.save(tmp_path / "1", build))


def test_a_doubt_about_an_input_is_refused_and_a_feed_settles_it(old, tmp_path):
    model = network(
        keras.layers.Dense(3), name="x"
    )  # Its name says the request's x, and its first layer the scaled one.
    with pytest.raises(ee.ExportError, match=r"input 'x' could be any of .*'x:0', 'clip_by_value:0'"):
        ee.export_model(model, tmp_path, replaces=old)
    new = ee.export_model(model, tmp_path, replaces=old, feeds={"x": "clip_by_value"})
    np.testing.assert_allclose(scores(new), tf.nn.softmax(model(PREPARED)), atol=1e-6)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (lambda: network(keras.layers.Dense(4)), r"gives '\w+' \[-1, 4\], from which the old outputs"),
        (lambda: network(keras.layers.Dense(3), width=5), r"input 'input' \(float32 \(None, 5\)\) fits none"),
        (lambda: network(keras.layers.Dense(3, "softmax")), r"old outputs 'label' \[-1\] do not follow"),
        (
            lambda: lambda x: {"scores": x @ tf.ones([2, 3])},
            "'scores' comes from a linear layer, and the old one from Softmax",
        ),
    ],
)
def test_a_successor_that_does_not_fit_is_refused(old, tmp_path, model, words):
    with pytest.raises(ee.ExportError, match=words):
        ee.export_model(model(), tmp_path / "new", replaces=old)
    assert not (tmp_path / "new").exists()


def test_the_interface_cannot_be_changed_at_the_same_time(old, tmp_path):
    with pytest.raises(ee.ConfigError, match="Leave out serving_input_fn, outputs"):
        ee.export_model(network(keras.layers.Dense(3)), tmp_path, replaces=old, outputs=ee.top_k(["a", "b", "c"], 1))
    done = commands.invoke("export", "model.keras", tmp_path, "--replaces", old, "--labels", "a,b,c")
    assert (done.exit_code, "Leave out --labels" in done.stderr) == (2, True)


@needs_keras_3
def test_the_command_replaces_an_export_that_was_itself_given_a_new_interface(old, tmp_path):
    flags = ["--output", "scores", "--labels", "ant,bee,cow", "--top-k", "2"]
    assert commands.invoke("export", old, tmp_path / "labelled", *flags).exit_code == 0
    ee.to_keras(old).save(tmp_path / "model.keras")
    done = commands.invoke("export", tmp_path / "model.keras", tmp_path / "new", "--replaces", tmp_path / "labelled")
    assert "Its answers are as before" in done.stderr
    np.testing.assert_allclose(scores(tmp_path / "new"), scores(tmp_path / "labelled"), atol=1e-6)


@needs_keras_3
def test_old_layers_after_the_successor_stay(tmp_path):
    def build():
        x = placeholder("float32", 2)
        return {"x": x}, {
            "scores": tf.math.digamma(2 + tf.abs(dense(x, 3, "top") @ networks.weight("transitions", 3, 3)))
        }

    old, cut = graphs.save(tmp_path / "old", build), {"logits": "top/BiasAdd"}
    model, rows = ee.to_keras(old, fetches=cut), [{"x": [1.0, 2.0]}]
    np.testing.assert_allclose(
        scores(ee.export_model(model, tmp_path / "same", replaces=old), rows), scores(old, rows), atol=1e-6
    )
    model.get_layer("top").bias.assign_add([1.0, 0, 0])
    new = ee.export_model(model, tmp_path / "new", replaces=old, fetches=cut)
    assert abs(scores(new, rows) - scores(old, rows)).max() > 1e-3


@needs_keras_3
@pytest.mark.parametrize("is_marked", [True, pytest.param(False, marks=pytest.mark.long)])
def test_a_canned_model_that_learned_more_keeps_every_signature(tmp_path, monkeypatch, is_marked):
    if not is_marked:
        monkeypatch.setattr("estimator_export._base.graph.building.marks.mark_features", lambda _: None)
    features = {"km": [[1.0], [5.0]], "age": [[3.0], [2.0]], "city": [["Oslo"], ["Lima"]]}

    def serving_input_fn():
        row = v1.placeholder(tf.string, [None])
        cells = tf.io.decode_csv(row[:, None], [[0.0], [""], [0.0]])
        return ee.ServingInputReceiver(dict(zip(["km", "city", "age"], cells, strict=True)), {"csv_row": row})

    city = fc.embedding_column(fc.categorical_column_with_vocabulary_list("city", ["Oslo", "Lima"]), 2)
    source = estimator.DNNClassifier(
        [3], [fc.numeric_column("km"), fc.numeric_column("age"), city], tmp_path, label_vocabulary=["no", "yes"]
    )
    old = (
        source.train(lambda: (features, ["no", "yes"]), steps=2)
        .export_saved_model(tmp_path / "old", serving_input_fn)
        .decode()
    )
    model = ee.to_keras(source)
    for weight in model.weights:
        weight.assign_add(np.random.default_rng(0).uniform(0, 1, weight.shape).astype("float32"))
    new = ee.export_model(model, tmp_path / "new", replaces=old)
    assert interface(new) == interface(old)
    expected = model({key: tf.constant(values) for key, values in features.items()})
    lines = ["1,Oslo,3", "5,Lima,2"]
    np.testing.assert_allclose(scores(new, lines), expected["probabilities"], atol=1e-6)
    replies = ee.Predictor(new, signature_name="predict").predict(lines)
    assert [one["classes"] for one in replies] == np.array(["no", "yes"])[expected["class_ids"]].tolist()


@pytest.mark.long
def test_an_export_of_a_keras_model_keeps_its_decoder_its_refusals_and_its_methods(tmp_path):
    def classifier(name):
        layers = [keras.Input((4, 4, 3), name=name), keras.layers.Flatten(), keras.layers.Dense(2, "softmax")]
        return keras.Sequential(layers)

    def export(model, folder):
        serving_input_fn = ee.build_serving_input_fn(ee.Image((4, 4), scale="-1..1"), passthrough=["key"])
        return ee.export_model(
            model, tmp_path / folder, serving_input_fn, outputs=ee.label_scores(["cat", "dog"]), classify=["cat", "dog"]
        )

    old, model = export(classifier("pixels"), "old"), classifier("photo")
    new = ee.export_model(model, tmp_path / "new", replaces=old)
    assert interface(new) == interface(old)
    photo = tf.io.encode_png(np.random.default_rng(0).integers(0, 256, (6, 5, 3), "uint8")).numpy()
    [reply], [expected] = (
        ee.Predictor(one).predict([{"image_bytes": photo, "key": "a"}]) for one in (new, export(model, "direct"))
    )
    assert reply == pytest.approx(expected, abs=1e-6)
    with pytest.raises(ee.RequestError, match="image_bytes"):
        ee.Predictor(new).predict([{"image_bytes": b"no picture", "key": "a"}])


@pytest.mark.parametrize(
    "model",
    [
        lambda: network(keras.layers.Dense(1, name="y")),
        lambda: lambda features: {"y": features["x"][:, :1]},
        lambda: lambda x: {"y": x},
    ],
    ids=["declared inputs", "any dict", "parameter"],
)
def test_a_key_among_the_features_is_handed_back(tmp_path, caplog, model):
    def serving_input_fn():
        inputs = {"x": placeholder("float32", 2), "key": placeholder("string")}
        return ee.ServingInputReceiver(dict(inputs), inputs)

    with caplog.at_level(logging.WARNING):
        replies = ee.Predictor(ee.export_model(model(), tmp_path, serving_input_fn)).predict(ROWS)
    assert [(sorted(one), one["key"]) for one in replies] == [(["key", "y"], "a"), (["key", "y"], "b")]
    assert "'key'" not in caplog.text


def test_a_key_in_a_csv_line_is_handed_back_and_an_unused_column_is_not(tmp_path):
    def serving_input_fn():
        line = placeholder("string")
        ride, label, km = tf.io.decode_csv(line, [[0], [""], [0.0]])
        return ee.ServingInputReceiver({"ride_id": ride, "label": label, "km": km}, {"line": line})

    folder = ee.export_model(network(keras.layers.Dense(1, name="y"), name="km", width=1), tmp_path, serving_input_fn)
    [reply] = ee.Predictor(folder).predict(["7,yes,1.5"])
    assert (sorted(reply), reply["ride_id"]) == (["ride_id", "y"], 7)
