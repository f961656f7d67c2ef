"""Models given as paths: Keras files and SavedModels."""

import json
import shutil

import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import estimator_export as ee
from support import graphs
from support.exports import assert_answers, each_keras, opened, ours

v1 = tf.compat.v1

ROWS = np.array([[1.0, 2.0], [3.0, -1.0]], np.float32)


def answer(path, **options):
    return opened(path, **options).predict({"x": tf.constant(ROWS)})


def training_model(keras, loss_layer):
    x, label = keras.Input((2,), name="x"), keras.Input((3,), name="label")
    scores = keras.layers.Dense(3, name="scores")(keras.layers.Dense(4)(x))
    return keras.Model([label, x], loss_layer(label, scores)), keras.Model(x, scores)(ROWS)


def own_loss(keras):
    class Loss(keras.layers.Layer):
        def call(self, label, scores):
            return tf.reduce_sum(label * scores, axis=1)

    return Loss(name="loss")


def marking_lambda(keras, mark):
    """A layer whose code leaves a file behind whenever it runs."""
    layer = keras.layers.Lambda(
        lambda pair, mark: (open(mark, "w").close(), pair[0] * pair[1])[1],  # noqa: PTH123
        output_shape=(3,),
        arguments={"mark": str(mark)},
        name="loss",
    )
    return lambda label, scores: layer([label, scores])


@each_keras
def test_each_keras_file_loads(keras, tmp_path):
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(3, name="scores")])
    model.save(tmp_path / "model.keras")
    model.save(tmp_path / "model.h5")
    model.save_weights(tmp_path / "only.weights.h5")
    shutil.copy(tmp_path / "model.h5", tmp_path / "MODEL.HDF5")
    (tmp_path / "architecture.json").write_text(model.to_json(indent=1), "utf-8-sig", newline="\r\n")
    for name, weights in [
        ("model.keras", None),
        ("model.h5", None),
        ("MODEL.HDF5", None),
        ("architecture.json", tmp_path / "model.h5"),
        ("architecture.json", tmp_path / "only.weights.h5"),
    ]:
        np.testing.assert_allclose(answer(tmp_path / name, weights=weights)["scores"], model(ROWS), atol=1e-6)

    keras.Sequential([keras.Input((2,)), keras.layers.Dense(4)]).save(tmp_path / "other.h5")
    (tmp_path / "cut.h5").write_bytes((tmp_path / "model.h5").read_bytes()[:999])
    (tmp_path / "notes.json").write_text(json.dumps({"instances": []}))
    for name, weights, words in [
        ("architecture.json", None, "no weights.*--weights"),
        ("only.weights.h5", None, "no architecture"),
        ("architecture.json", tmp_path / "other.h5", "do not fit the architecture"),
        ("cut.h5", None, "does not load as a Keras model"),
        ("notes.json", None, "is not a model"),
        ("absent.keras", None, "does not exist"),
    ]:
        with pytest.raises(ee.Error, match=words):
            answer(tmp_path / name, weights=weights)


@each_keras
@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_a_loss_layer_of_an_unknown_class_is_dropped_with_its_label(keras, name, tmp_path):
    model, scores = training_model(keras, own_loss(keras))
    model.save(tmp_path / name)
    with pytest.raises(ee.ModelError, match="'loss' of class Loss.*--output-layer"):
        answer(tmp_path / name)
    with pytest.raises(ee.ModelError, match="'loss' of class Loss"):
        answer(tmp_path / name, output_layer="loss")
    with pytest.raises(ee.ConfigError, match="no layer 'score'.*'scores'"):
        answer(tmp_path / name, output_layer="score")
    for source in (model, tmp_path / name):
        assert list(opened(source, output_layer="scores").inputs) == ["x"]
        np.testing.assert_allclose(answer(source, output_layer="scores")["scores"], scores, atol=1e-6)


@each_keras
@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_code_in_a_file_runs_only_when_allowed(keras, name, tmp_path):
    mark = tmp_path / "ran"
    model, scores = training_model(keras, marking_lambda(keras, mark))
    model.save(tmp_path / name)
    mark.unlink(missing_ok=True)
    with pytest.raises(ee.ModelError, match="Python code in 'loss'.*--allow-code"):
        answer(tmp_path / name)
    np.testing.assert_allclose(answer(tmp_path / name, output_layer="scores")["scores"], scores, atol=1e-6)
    assert not mark.exists()
    opened(tmp_path / name, allow_code=True).predict({"x": tf.constant(ROWS), "label": tf.ones((2, 3))})
    assert mark.exists()


def test_an_inner_layer_of_a_keras_saved_model_needs_none_of_its_code(tmp_path):
    mark = tmp_path / "ran"
    model, scores = training_model(tf_keras, marking_lambda(tf_keras, mark))
    model.save(tmp_path / "saved")
    mark.unlink()
    folder = ee.export_model(tmp_path / "saved", tmp_path / "new", output_layer="scores")
    assert_answers(folder, {"x": ROWS}, {"scores": scores})
    assert not mark.exists()
    (tmp_path / "saved" / "keras_metadata.pb").unlink()
    with pytest.raises(ee.ConfigError, match="give the .keras or .h5 file"):
        ee.export_model(tmp_path / "saved", tmp_path / "new", output_layer="scores")


def test_an_inner_node_of_a_tf1_graph_drops_the_label(tmp_path):
    def build():
        x, label = graphs.placeholder("float32", 2), graphs.placeholder("float32", 2)
        scores = tf.multiply(x, v1.Variable(3.0, use_resource=False), name="scores")
        return {"x": x, "label": label}, {"loss": scores - label}

    folder = ee.export_model(graphs.save(tmp_path / "old", build), tmp_path / "new", output_layer="scores")
    assert_answers(folder, {"x": ROWS}, {"scores": ROWS * 3})


def test_a_saved_model_that_initialises_its_weights_on_load_is_refused(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        x, weight = graphs.placeholder(), v1.Variable(0.0, name="weight")
        signature = v1.saved_model.predict_signature_def({"x": x}, {"y": x * weight})
        session.run(weight.assign(2.0))
        builder = v1.saved_model.Builder(str(tmp_path / "old"))
        main_op = v1.global_variables_initializer()
        builder.add_meta_graph_and_variables(session, ["serve"], {"serving_default": signature}, main_op=main_op)
        builder.save()
    with pytest.raises(ee.ExportError, match="initialiser of 'weight'"):
        ee.export_model(tmp_path / "old", tmp_path / "new")


def test_a_mutable_table_is_carried_from_a_saved_model(tmp_path):
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.0)
    table.insert(["a"], [5.0])
    words = ee.build_serving_input_fn({"word": ee.Tensor((), "string")})
    old = ee.export_model(lambda word: table.lookup(word), tmp_path / "old", words)
    assert_answers(ee.export_model(old, tmp_path / "new"), {"word": ["a", "b"]}, {"output": [5.0, 0.0]})


@pytest.mark.parametrize("shape", [(), (1,)])
def test_a_signature_for_one_instance_is_called_for_each_row(shape, tmp_path):
    def build():
        x = v1.placeholder(tf.float32, shape)
        return {"x": x}, {"y": tf.reshape(tf.stack([x, -x]), [1, 2])}

    batches = ee.build_serving_input_fn({"x": ee.Tensor()})
    folder = ee.export_model(graphs.save(tmp_path / "old", build), tmp_path / "new", batches)
    assert_answers(folder, {"x": [1.0, 2.0, 3.0]}, {"y": [[1.0, -1.0], [2.0, -2.0], [3.0, -3.0]]}, loaders=[ours])


def test_a_large_table_is_exported_again_unchanged_and_the_old_export_too(tmp_path):
    table = tf.Variable(tf.reshape(tf.range(5_000_000, dtype=tf.float32), [-1, 2]))
    ids = ee.build_serving_input_fn({"id": ee.Tensor((), "int64")})
    old = ee.export_model(lambda id: {"y": tf.gather(table, id)}, tmp_path / "old", ids)
    new = ee.export_model(old, tmp_path / "new", {"serving_default": ids, "second": None})
    for folder in (old, new):
        assert ee.Predictor(folder).predict([1, 2_499_999]) == [{"y": [2, 3]}, {"y": [4_999_998, 4_999_999]}]


@each_keras
@pytest.mark.parametrize("suffix", [".h5", ".keras"])
@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_class_that_is_named_like_one_of_keras_is_not_taken_for_that(tmp_path, keras, suffix, is_wrapped):
    class Softmax(keras.layers.Layer):
        def call(self, x):
            return tf.nn.softmax(x / 10)

        def compute_output_shape(self, shape):
            return shape

    last = keras.layers.TimeDistributed(Softmax()) if is_wrapped else Softmax()
    keras.Sequential([keras.Input((3, 2)), keras.layers.Dense(2), last]).save(tmp_path / f"model{suffix}")
    with pytest.raises(ee.ModelError, match="of class Softmax, which is not Keras's own"):
        ee.export_model(tmp_path / f"model{suffix}", tmp_path / "export")


@each_keras
def test_an_imported_subclass_with_the_name_and_arguments_of_its_base_is_not_passed_over(tmp_path, keras, monkeypatch):
    class Dense(keras.layers.Dense):
        def call(self, x):
            return 2 * super().call(x)

    monkeypatch.setitem(globals(), "Dense", Dense)
    model = keras.Sequential([keras.Input((2,), name="x"), Dense(2)])
    model.save(tmp_path / "model.h5")
    with pytest.raises(ee.ModelError, match="of class Dense, which is not Keras's own"):
        answer(tmp_path / "model.h5")
    with keras.utils.custom_object_scope({"Dense": Dense}):
        [got] = answer(tmp_path / "model.h5").values()
    np.testing.assert_allclose(got, model(ROWS), atol=1e-6)


@pytest.mark.long
def test_the_layers_of_a_saved_model_keep_a_class_that_is_named_like_one_of_keras(tmp_path):
    class Softmax(tf_keras.layers.Layer):
        def call(self, x):
            return tf.nn.softmax(x / 10)

    x = tf_keras.Input((2,), name="x")
    scores = Softmax(name="scores")(x)
    tf_keras.Model(x, tf_keras.layers.Dense(1)(scores)).save(tmp_path / "model")
    [got] = answer(tmp_path / "model", output_layer="scores").values()
    np.testing.assert_allclose(got, tf.nn.softmax(ROWS / 10), atol=1e-6)
