import shutil

import numpy as np
import pytest
import tensorflow as tf

from estimator_export import ConfigError, ModelError, Predictor, estimator
from estimator_export._base.graph.building import graph_file
from estimator_export.estimator._common.keras_support import keras2
from support.canned import differences

X = np.random.RandomState(0).randn(8, 3).astype(np.float32)
Y = (X[:, :1] > 0).astype(np.float32)


@pytest.fixture
def keras():
    keras2().backend.clear_session()
    yield keras2()
    keras2().backend.clear_session()


def pretrained(keras, optimizer=None):
    """A model with a frozen layer and moving averages, whose weights are not what any initialiser gives."""
    inputs = keras.Input([3], name="x")
    net = keras.layers.BatchNormalization(name="norm")(keras.layers.Dense(2, trainable=False, name="frozen")(inputs))
    model = keras.Model(inputs, keras.layers.Dense(1, "sigmoid", name="y")(net))
    model.set_weights([np.linspace(0.2, 1, w.size).reshape(w.shape) for w in model.get_weights()])
    model.compile(optimizer or keras.optimizers.Adam(0.1), "binary_crossentropy", [keras.metrics.Precision(name="p")])
    return model


def batch(features=None, labels=Y):
    return lambda: tf.data.Dataset.from_tensors(({"x": X} if features is None else features, labels))


def predicted(model, key="y", **options):
    return next(model.predict(batch(**options), yield_single_examples=False))[key]


@pytest.mark.parametrize(
    ("api", "kernel"), [(estimator, "layer_with_weights-0/kernel/"), (estimator.v1, "frozen/kernel")]
)
def test_the_estimator_starts_from_every_weight_and_trains(keras, tmp_path, api, kernel):
    model = pretrained(keras)
    expected, optimizer = model(X).numpy(), model.optimizer
    converted = api.model_to_estimator(model, model_dir=tmp_path, metric_names_map={"p": "precision"})
    np.testing.assert_allclose(predicted(converted), expected, atol=1e-6)
    assert model.optimizer is optimizer

    metrics = converted.train(batch()).evaluate(batch())
    assert (set(metrics), metrics["global_step"]) == ({"loss", "global_step", "precision"}, 1)
    [name] = [name for name in converted.get_variable_names() if name.startswith(kernel)]
    np.testing.assert_allclose(converted.get_variable_value(name).ravel(), np.linspace(0.2, 1, 6), atol=1e-6)
    receiver_fn = estimator.export.build_raw_serving_input_receiver_fn({"x": tf.zeros([1, 3])})
    rows = Predictor(converted.export_saved_model(tmp_path / "export", receiver_fn)).predict([{"x": x} for x in X])
    np.testing.assert_allclose([row["y"] for row in rows], predicted(converted), atol=1e-6)
    assert not np.allclose([row["y"] for row in rows], expected, atol=1e-3)


def test_sample_weights_and_a_saved_file(keras, tmp_path):
    model = pretrained(keras)
    weights = np.arange(8, dtype=np.float32)
    model.compile(model.optimizer, model.loss, ["mse"], weighted_metrics=["mae"])
    errors = (model(X).numpy() - Y).ravel()
    expected = {
        "loss": np.mean(weights * keras.losses.binary_crossentropy(Y, model(X))),
        "mse": np.mean(errors**2),
        "mae": np.average(np.abs(errors), weights=weights),
        "global_step": 0,
    }
    model.save(tmp_path / "model.h5")
    converted = estimator.model_to_estimator(keras_model_path=tmp_path / "model.h5", model_dir=tmp_path)
    metrics = converted.evaluate(batch({"features": {"x": X}, "sample_weights": weights}))
    assert metrics == pytest.approx(expected, rel=1e-5)
    with pytest.raises(KeyError, match=r"inputs, \['x'\], got \['z'\]"):
        converted.evaluate(batch({"z": X}))
    with pytest.raises(ConfigError, match="needs labels"):
        converted.evaluate(lambda: tf.data.Dataset.from_tensors({"x": X}))


def test_a_model_on_feature_columns_keeps_its_weights(keras, tmp_path):
    columns = keras.layers.DenseFeatures([tf.feature_column.numeric_column("x", [3])])
    model = keras.Sequential([columns, keras.layers.Dense(1)])
    model.compile(tf.compat.v1.train.AdamOptimizer(0.1), "mse")
    expected = model({"x": X}).numpy()
    converted = estimator.model_to_estimator(model, model_dir=tmp_path)
    [output] = next(converted.predict(batch(), yield_single_examples=False)).values()
    np.testing.assert_allclose(output, expected, atol=1e-6)
    metrics = converted.train(batch()).evaluate(batch())
    assert metrics["global_step"] == 1
    assert metrics["loss"] < np.mean((expected - Y) ** 2)


def test_a_subclassed_model_is_saved_by_name(keras, tmp_path):
    class Net(keras.Model):
        def __init__(self):
            super().__init__(name="net")
            self.last = keras.layers.Dense(1, name="last")

        def call(self, features):
            return self.last(features["x"])

        def get_config(self):
            return {}

    model = Net()
    model.compile("sgd", "mse")
    with pytest.raises(ConfigError, match="checkpoint_format='saver'"):
        estimator.model_to_estimator(model, model_dir=tmp_path)
    converted = estimator.v1.model_to_estimator(model, model_dir=tmp_path).train(batch())
    assert predicted(converted, "output_1").shape == (8, 1)


def test_what_cannot_be_converted_is_refused(keras, tmp_path):
    (tmp_path / "junk.h5").write_text("junk")
    for options, error, message in [
        ({}, ConfigError, "got neither"),
        ({"keras_model": "model.h5"}, TypeError, "Give a file as keras_model_path"),
        ({"keras_model": keras.Sequential()}, ConfigError, "has not been compiled"),
        ({"keras_model": keras.Sequential(), "checkpoint_format": "h5"}, ConfigError, "'checkpoint' or 'saver'"),
        ({"keras_model_path": tmp_path / "absent.h5"}, ModelError, "does not exist"),
        ({"keras_model_path": tmp_path / "junk.h5"}, ModelError, "Keras 2 cannot load"),
    ]:
        with pytest.raises(error, match=message):
            estimator.model_to_estimator(model_dir=tmp_path, **options)


@pytest.mark.skipif(tf.__version__.startswith("2.15."), reason="TensorFlow 2.15 has no Keras 3")
def test_a_keras_3_model_is_refused_with_the_way_out():
    import keras

    with pytest.raises(ConfigError, match="Keras 3 model.*tf_keras.*export_model"):
        estimator.model_to_estimator(keras.Sequential())


@pytest.mark.oracle
@pytest.mark.parametrize("style", ["checkpoint", "saver"])
def test_the_real_estimator_resumes_from_our_checkpoint(keras, tmp_path, style):
    def make(convert, name):
        model = pretrained(keras, keras.optimizers.legacy.Adam(0.1))
        return convert(model, model_dir=str(tmp_path / name), checkpoint_format=style)

    ours = make(estimator.model_to_estimator, "ours").train(batch())
    shutil.copytree(tmp_path / "ours", tmp_path / "real", ignore=shutil.ignore_patterns("keras"))
    seen = []
    for model in (ours, make(tf.keras.estimator.model_to_estimator, "real")):
        names = [name for name in model.train(batch()).get_variable_names() if "OBJECT_GRAPH" not in name]
        seen.append({**model.evaluate(batch()), **{name: model.get_variable_value(name) for name in names}})
    assert seen[1]["global_step"] == 2
    assert differences(*seen) == []


def test_each_conversion_into_one_folder_starts_from_its_own_weights(keras, tmp_path):
    model = pretrained(keras)
    expected, first = model(X).numpy(), estimator.model_to_estimator(model, model_dir=tmp_path)
    model = pretrained(keras)
    model.set_weights([weight / 2 for weight in model.get_weights()])
    halved, second = model(X).numpy(), estimator.model_to_estimator(model, model_dir=tmp_path)
    np.testing.assert_allclose([predicted(first), predicted(second)], [expected, halved], atol=1e-6)


def test_a_models_own_train_step_is_refused(keras, tmp_path):
    class Own(keras.Model):
        def train_step(self, data):
            return {}

    inputs = keras.Input([3], name="x")
    model = Own(inputs, keras.layers.Dense(1, name="y")(inputs))
    model.compile("sgd", "mse")
    with pytest.raises(ConfigError, match="Own overrides train_step"):
        estimator.model_to_estimator(model, model_dir=tmp_path).train(batch())


def own_softmax(keras):
    class Softmax(keras.layers.Layer):
        def call(self, x):
            return tf.nn.softmax(x / 10)

        def compute_output_shape(self, shape):
            return shape

    return Softmax


def compiled(keras, *layers):
    model = keras.Sequential([keras.Input([3], name="x"), *layers, keras.layers.Flatten(name="y")])
    model.compile(keras.optimizers.legacy.SGD(), "mse")
    return model


@pytest.mark.parametrize("kind", ["inner layer", "activation"])
def test_keras_does_not_swap_its_own_for_what_is_named_alike(keras, tmp_path, kind):
    def relu(x):
        return tf.abs(x) + 1

    if kind == "activation":
        own, layers = relu, [keras.layers.Dense(2, relu)]
    else:
        own = own_softmax(keras)
        layers = [keras.layers.Reshape((1, 3)), keras.layers.TimeDistributed(own())]
    model = compiled(keras, *layers)
    expected = model(X).numpy()
    with pytest.raises(ConfigError, match=f"has its own {own.__name__}, .* custom_objects="):
        estimator.model_to_estimator(model, model_dir=tmp_path)
    converted = estimator.model_to_estimator(model, custom_objects={own.__name__: own}, model_dir=tmp_path)
    np.testing.assert_allclose(predicted(converted), expected, atol=1e-6)


def test_a_name_that_stands_for_two_functions_is_refused(keras, tmp_path):
    def relu(x):
        return tf.abs(x)

    model = compiled(keras, keras.layers.Dense(2, relu), keras.layers.Dense(2, "relu"))
    with pytest.raises(ConfigError, match="both Keras's relu and its own"):
        estimator.model_to_estimator(model, custom_objects={"relu": relu}, model_dir=tmp_path)


@pytest.mark.parametrize("name", ["model.h5", pytest.param("saved_model", marks=pytest.mark.long)])
def test_a_files_own_class_is_not_taken_for_that_of_keras(keras, tmp_path, name):
    own = own_softmax(keras)
    model = compiled(keras, keras.layers.Dense(2), own())
    expected = model(X).numpy()
    model.save(tmp_path / name)
    options = {"keras_model_path": tmp_path / name, "model_dir": tmp_path / "run"}
    with pytest.raises(ModelError, match="class Softmax that may be your own"):
        estimator.model_to_estimator(**options)
    converted = estimator.model_to_estimator(**options, custom_objects={"Softmax": own})
    np.testing.assert_allclose(predicted(converted), expected, atol=1e-6)


@pytest.mark.long
def test_a_saved_model_in_the_form_of_tensorflow_2_4_is_read_and_checked(keras, tmp_path):
    own = own_softmax(keras)
    model = compiled(keras, keras.layers.Dense(2), own())
    expected = model(X).numpy()
    model.save(folder := tmp_path / "saved_model")
    metadata = keras.protobuf.saved_metadata_pb2.SavedMetadata.FromString((folder / "keras_metadata.pb").read_bytes())

    def move_descriptions(meta_graph):
        for node in metadata.nodes:
            meta_graph.object_graph_def.nodes[node.node_id].user_object.metadata = node.metadata

    graph_file.edit(folder, move_descriptions)
    (folder / "keras_metadata.pb").unlink()
    options = {"keras_model_path": folder, "model_dir": tmp_path / "run"}
    with pytest.raises(ModelError, match="class Softmax that may be your own"):
        estimator.model_to_estimator(**options)
    converted = estimator.model_to_estimator(**options, custom_objects={"Softmax": own})
    np.testing.assert_allclose(predicted(converted), expected, atol=1e-6)
