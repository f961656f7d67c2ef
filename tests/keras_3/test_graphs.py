"""`to_keras` reads a graph, and gives stock layers that answer as it does, at any size, and train."""

import collections

import keras
import numpy as np
import pytest
import tensorflow as tf

import estimator_export as ee
from support import graphs, networks, old_models
from support.graphs import placeholder
from support.networks import dense, weight

pytestmark = pytest.mark.skipif(keras.__version__.startswith("2."), reason="needs Keras 3")
v1 = tf.compat.v1
long = pytest.mark.long


def original_answers(folder, batch):
    with tf.Graph().as_default(), v1.Session() as session:
        signature = v1.saved_model.load(session, ["serve"], str(folder)).signature_def["serving_default"]
        fetches = {key: info.name for key, info in signature.outputs.items()}
        trained = sum(variable.shape.num_elements() for variable in v1.trainable_variables())
        return session.run(fetches, {signature.inputs[name].name: value for name, value in batch.items()}), trained


def converted_and_compared(tmp_path, build):
    """The model as it loads from a file, once it has answered a batch of a size that `to_keras` never tried."""
    folder = graphs.save(tmp_path / "old", build)
    ee.to_keras(folder).save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    batch = networks.batch_for({name: (one.dtype, one.shape) for name, one in model.input.items()}, 7, 11)
    expected, trained = original_answers(folder, batch)
    batch = tf.nest.map_structure(tf.constant, batch)
    got = model(batch)
    assert got.keys() == expected.keys()
    for key, values in expected.items():
        np.testing.assert_allclose(got[key], values, rtol=1e-5, atol=1e-5, err_msg=key, strict=False)
    assert all(type(operation).__module__.startswith("keras.") for operation in model.operations)
    return model, batch, trained


def assert_every_weight_learns(model, batch):
    with tf.GradientTape() as tape:
        floats = [one for one in model(batch, training=True).values() if one.dtype.is_floating]
        loss = sum(tf.reduce_sum(tf.sin(one)) for one in floats)
    gradients = tape.gradient(loss, model.trainable_weights)
    assert [weight.path for weight, one in zip(model.trainable_weights, gradients, strict=True) if one is None] == []


def size(weights):
    return sum(np.prod(one.shape) for one in weights)


def kinds(model):
    return collections.Counter(type(layer).__name__ for layer in model.layers if layer.weights)


CONVOLUTIONS = {"Conv2D": 2, "BatchNormalization": 1, "SeparableConv2D": 1, "DepthwiseConv2D": 1, "Conv2DTranspose": 1}
STACK = {"LSTM": 1, "GRU": 1, "SimpleRNN": 1, "Dense": 1}
KERAS_CELLS = {"Embedding": 1, "LSTM": 2, "GRU": 1, "LayerNormalization": 1}
CATALOGUE = [
    (networks.convolutions, {**CONVOLUTIONS, "Dense": 1}, ()),
    (networks.any_image_size, {"Conv2D": 2}, long),
    (networks.text_convolution, {"Embedding": 1, "Conv1D": 2, "Dense": 1}, ()),
    (networks.partitioned, {"Embedding": 2, "Dense": 1}, ()),
    (networks.attention, {"Embedding": 4, "Dense": 3, "EinsumDense": 1, "LayerNormalization": 2}, ()),
    (networks.twin_towers, {"Dense": 1, "BatchNormalization": 2}, ()),
    (networks.stacked_cells, STACK, long),
    (networks.in_old_loops(networks.stacked_cells), STACK, ()),
    (networks.both_ways, {"LSTM": 1, "GRU": 1, "Dense": 1}, long),
    (networks.in_old_loops(networks.both_ways), {"LSTM": 1, "GRU": 1, "Dense": 1}, long),
    (networks.keras_cells, KERAS_CELLS, long),
    (networks.in_old_loops(networks.keras_cells), KERAS_CELLS, long),
    (networks.fused_cell, {"LSTM": 1}, long),
]


@pytest.mark.parametrize(("build", "layers"), [pytest.param(*case, marks=marks) for *case, marks in CATALOGUE])
def test_each_kind_of_network_becomes_its_stock_layers(tmp_path, build, layers):
    model, batch, trained = converted_and_compared(tmp_path, build)
    assert kinds(model) == layers
    assert size(model.trainable_weights) == trained
    assert_every_weight_learns(model, batch)


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=long) for seed in range(2, 16))])
def test_random_graphs_agree_and_learn(tmp_path, seed):
    model, batch, trained = converted_and_compared(tmp_path, networks.random_network(seed))
    assert size(model.trainable_weights) == trained
    targets = {"all": tf.ones([7, 2]), "last": tf.zeros([7, 2])}
    model.compile(keras.optimizers.SGD(1e-4), dict.fromkeys(targets, "mse"), run_eagerly=True)
    first, second = model.fit(
        tf.data.Dataset.from_tensors((batch, targets)), epochs=2, shuffle=False, verbose=0
    ).history["loss"]
    assert second < first


def test_a_column_is_added_to_each_row_of_a_square_batch(tmp_path):
    def build():
        x = placeholder("float32", 2)
        return {"x": x}, {"y": dense(x, 3, "wide") + dense(x, 1, "narrow")}

    folder, batch = graphs.save(tmp_path, build), networks.batch_for({"x": ("float32", (None, 2))}, 3, 0)
    np.testing.assert_allclose(ee.to_keras(folder)(batch)["y"], original_answers(folder, batch)[0]["y"], atol=1e-5)


def test_layers_are_named_after_the_old_scopes(tmp_path):
    def build():
        x = placeholder("float32", 3)
        with v1.variable_scope("tower"):
            hidden = dense(x, 3, "hidden") + x
        return {"power": x}, {"y": dense(hidden * 2 + 1, 1, "add") ** 2}

    keras.backend.clear_session()  # So that Keras's own ops would be named `add` and `power` too.
    model = ee.to_keras(graphs.save(tmp_path, build))
    assert [layer.name for layer in model.layers if layer.weights] == ["tower_hidden", "add"]


def test_a_variable_that_was_not_trained_stays_so(tmp_path):
    def build():
        ids = placeholder("int32")
        return {"ids": ids}, {"y": dense(tf.gather(weight("glove", 9, 3, trainable=False), ids), 1, "top")}

    model = ee.to_keras(graphs.save(tmp_path, build))
    assert [one.path for one in model.trainable_weights] == ["top/kernel", "top/bias"]


def test_a_frozen_graph_for_one_row_trains_on_batches(tmp_path):
    kernel, bias = np.arange(8, dtype="float32").reshape(4, 2), np.array([1, -1], "float32")
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [1, 2, 2], name="x")
        tf.add(tf.reshape(x - [0.5, 1.5], [1, 4]) @ tf.constant(kernel, name="fc/weights"), bias, name="y")
    (tmp_path / "frozen.pb").write_bytes(graph.as_graph_def().SerializeToString())
    model = ee.to_keras(tmp_path / "frozen.pb")
    rows = np.random.default_rng(0).normal(size=(5, 2, 2)).astype("float32")
    np.testing.assert_allclose(model({"x": rows})["y"], (rows - [0.5, 1.5]).reshape(5, 4) @ kernel + bias, atol=1e-5)
    assert [one.path for one in model.trainable_weights] == ["fc/kernel", "fc/bias"]


@pytest.mark.parametrize("control_flow", [networks.old_control_flow, pytest.param(tf.Graph().as_default, marks=long)])
def test_a_checkpoint_with_a_switch_keeps_its_training(tmp_path, control_flow):
    with control_flow(), tf.Graph().as_default(), v1.Session() as session:
        x, is_training = placeholder("float32", 4, 4, 1, name="x"), v1.placeholder(tf.bool, (), "is_training")
        layers = networks.keras2().layers
        net = layers.BatchNormalization(momentum=0.7)(networks.conv(x, 2, "conv"), training=is_training)
        net = layers.Dropout(0.25)(networks.flatten(net), training=is_training)
        y = tf.identity(dense(net, 2, "top"), "y")
        session.run(v1.global_variables_initializer())
        rows = np.random.default_rng(0).normal(size=(3, 4, 4, 1)).astype("float32")
        expected = session.run(y, {x: rows, is_training: False})
        v1.train.Saver().save(session, str(tmp_path / "model.ckpt"))
    model = ee.to_keras(tmp_path, fetches="y", constants={"is_training": False})
    np.testing.assert_allclose(model({"x": rows})["y"], expected, atol=1e-5)
    assert [layer.momentum for layer in model.layers if hasattr(layer, "momentum")] == [0.7]
    assert [layer.rate for layer in model.layers if hasattr(layer, "rate")] == [0.25]


@pytest.mark.parametrize("package", [lambda: keras, pytest.param(networks.keras2, marks=long)], ids=["3", "2"])
def test_a_keras_file_keeps_its_training(tmp_path, package):
    layers = package().layers
    stack = [layers.Dense(4), layers.BatchNormalization(momentum=0.6), layers.ReLU(), layers.Dropout(0.3)]
    old = package().Sequential([package().Input((3,), name="x"), *stack, layers.Dense(1, name="y")])
    path = tmp_path / ("old.keras" if package() is keras else "old.h5")
    old.save(path)
    model, rows = ee.to_keras(path), np.random.default_rng(0).normal(size=(3, 3)).astype("float32")
    np.testing.assert_allclose(model({"x": rows})["y"], old(rows), atol=1e-5)
    assert [layer.momentum for layer in model.layers if hasattr(layer, "momentum")] == [0.6]
    assert [layer.rate for layer in model.layers if hasattr(layer, "rate")] == [0.3]


@long
@pytest.mark.parametrize("make", [old_models.frozen, old_models.hub_module, old_models.hub_object])
def test_other_forms_of_model_convert(tmp_path, make):
    assert ee.to_keras(make(tmp_path)[0]).trainable_weights


def test_an_op_after_the_layers_is_refused_with_the_fetch_that_cuts_it_off(tmp_path):
    def build():
        x = placeholder("float32", 3)
        return {"x": x}, {"y": tf.math.digamma(tf.exp(dense(x, 2, "top")), "odd") * 2}

    folder = graphs.save(tmp_path, build)
    with pytest.raises(ee.ConfigError, match=r"(?s)'odd' \(Digamma\).*--fetch output=top/BiasAdd:0"):
        ee.to_keras(folder)
    assert ee.to_keras(folder, fetches={"output": "top/BiasAdd:0"}).output["output"].shape == (None, 2)


def test_an_op_before_the_layers_is_refused_with_the_feed_that_cuts_it_off(tmp_path):
    def build():
        text = placeholder("string", 3)
        return {"text": text}, {"y": dense(tf.cast(tf.strings.length(text, name="letters"), tf.float32), 2, "top")}

    folder = graphs.save(tmp_path, build)
    with pytest.raises(ee.ConfigError, match=r"(?s)'letters' \(StringLength\).*--feed input=letters:0"):
        ee.to_keras(folder)
    assert ee.to_keras(folder, feeds={"input": "letters:0"}).input["input"].shape == (None, 3)


@pytest.mark.parametrize("option", [{"use_peepholes": True}, {"cell_clip": 5.0}, {"num_proj": 2}])
def test_a_cell_that_keras_lacks_is_refused(tmp_path, option):
    def build():
        x = placeholder("float32", None, 2)
        return {"x": x}, {"y": v1.nn.dynamic_rnn(networks.cells().LSTMCell(3, **option), x, dtype=tf.float32)[0]}

    with pytest.raises(ee.ConfigError, match="no peepholes, projection or clipping"):
        ee.to_keras(graphs.save(tmp_path, networks.in_old_loops(build)))


def test_a_cell_that_only_looks_like_a_stock_one_is_not_returned(tmp_path):
    class Halved(networks.cells().BasicRNNCell):
        def call(self, inputs, state):
            return super().call(inputs, state / 2)

    def build():
        x = placeholder("float32", None, 2)
        return {"x": x}, {"y": dense(v1.nn.dynamic_rnn(Halved(3), x, dtype=tf.float32)[1], 1, "top")}

    with pytest.raises(ee.ExportError, match="does not reproduce the original.*first layer that differs gives rnn/"):
        ee.to_keras(graphs.save(tmp_path, networks.in_old_loops(build)))


@pytest.mark.long
@pytest.mark.parametrize("kind", ["GaussianNoise", "GaussianDropout"])
def test_noise_that_only_training_has_is_not_lost_without_a_word(kind):
    noise = getattr(keras.layers, kind)(0.3)
    source = keras.Sequential([keras.Input((3,)), keras.layers.Dense(3), noise, keras.layers.Dense(1)], name="net")
    with pytest.raises(ee.ConfigError, match=f"'net/{noise.name}'.*another model"):
        ee.to_keras(source)
    model = ee.to_keras(source, dropout_rates={f"net/{noise.name}": 0})
    np.testing.assert_array_equal(model.get_weights()[0], source.get_weights()[0])
