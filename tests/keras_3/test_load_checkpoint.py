"""`load_checkpoint` fills a Keras rewrite, and never guesses."""

import json
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import estimator_export as ee
from estimator_export._base import keras_private
from estimator_export.estimator._common.keras_support import keras2
from support.paths import DATA

v1 = tf.compat.v1
CNN = DATA / "legacy" / "cnn-tf115"


def save(folder, shapes):
    """A name-based checkpoint of random values. Returns them."""
    rng = np.random.default_rng(0)
    values = {name: rng.uniform(0.1, 1, shape).astype("float32") for name, shape in shapes.items()}
    with tf.Graph().as_default(), v1.Session() as session:
        saver = v1.train.Saver({name: v1.Variable(value) for name, value in values.items()})
        session.run(v1.global_variables_initializer())
        saver.save(session, f"{folder}/model.ckpt", write_meta_graph=False)
    return values


def dense(*scopes, shape=(4, 4)):
    return {f"{scope}/{name}": part for scope in scopes for name, part in (("kernel", shape), ("bias", shape[-1:]))}


def stack(*names):
    return keras.Sequential([keras.Input((4,)), *(layers.Dense(4, name=name) for name in names)])


def recorded_pixels():
    files = json.loads((CNN / "inputs.json").read_text())["image_bytes"]
    return np.stack([tf.io.decode_png(tf.io.decode_base64(file["b64"].translate({43: 45, 47: 95}))) for file in files])


@pytest.mark.parametrize("where", ["model_dir", "model_dir/model.ckpt-60", "model_dir/model.ckpt-60.index", "export"])
def test_the_cnn_that_1_15_trained_gives_its_predictions(where):
    steps = [layers.Rescaling(1 / 255), layers.Conv2D(4, 3, use_bias=False), layers.BatchNormalization(), layers.ReLU()]
    steps += [layers.MaxPooling2D(), layers.Flatten(), layers.Dense(3, "softmax")]
    model = keras.Sequential([keras.Input((8, 8, 3)), *steps])
    report = ee.load_checkpoint(model, CNN / where)
    expected = [row["probabilities"] for row in json.loads((CNN / "expected.json").read_text())["predict"]]
    np.testing.assert_allclose(model(recorded_pixels()), expected, atol=1e-5)
    assert (report.missing, report.unused) == ({}, [])
    assert "global_step" in report.skipped


def test_the_lstms_that_1_15_trained_give_its_logits():
    recorded = json.loads((DATA / "contrib" / "tagger.json").read_text())
    both = layers.Bidirectional(layers.LSTM(3, return_sequences=True, name="lstm"), name="both")
    model = keras.Sequential([keras.Input((None,)), layers.Embedding(9, 4), both, layers.Dense(3)])
    with pytest.raises(ee.ModelError, match="fit equally well"):
        ee.load_checkpoint(model, DATA / "contrib" / "tagger")
    names = {"forward_lstm": "lstm_fused_cell", "backward_lstm": "lstm_fused_cell_1"}
    before = model.get_weights()
    with pytest.raises(ee.ModelError, match=r"(?s)Left in the checkpoint:\n  transitions.*partial=True"):
        ee.load_checkpoint(model, DATA / "contrib" / "tagger", names=names)
    assert all(map(np.array_equal, model.get_weights(), before))
    report = ee.load_checkpoint(model, DATA / "contrib" / "tagger", names=names, partial=True)
    assert report.unused == ["transitions"]
    for instance, prediction in zip(recorded["instances"], recorded["predictions"], strict=True):
        length = instance["lengths"]
        got = model(np.array([instance["words"][:length]]))[0]
        np.testing.assert_allclose(got, prediction["logits"][:length], atol=1e-5)


def test_the_slim_network_that_1_15_trained_gives_its_logits():
    def normalized(layer, net):
        return layers.BatchNormalization()(layer(net))

    def conv(name, net, filters, size, **options):
        return layers.ReLU()(normalized(layers.Conv2D(filters, size, use_bias=False, name=name, **options), net))

    images = keras.Input((8, 8, 3))
    net = conv("stem_2", conv("stem_1", images, 3, 3, padding="same"), 3, 3, padding="same")
    net = layers.ReLU()(
        normalized(layers.SeparableConv2D(4, 3, padding="same", use_bias=False), layers.MaxPooling2D()(net))
    )
    unit = conv("conv1", layers.ReLU()(layers.BatchNormalization(name="preact")(net)), 2, 1)
    unit = conv("conv2", layers.ZeroPadding2D()(unit), 2, 3, strides=2)
    net = layers.MaxPooling2D(1, 2)(net) + layers.Conv2D(4, 1, name="conv3")(unit)
    net = layers.ReLU()(normalized(layers.Dense(4, use_bias=False, name="fully_connected"), layers.Flatten()(net)))
    model = keras.Model(images, layers.Dense(3, name="logits")(layers.LayerNormalization(epsilon=1e-12)(net)))

    assert ee.load_checkpoint(model, DATA / "slim" / "model.ckpt", moving_averages=False).unused == []
    expected = json.loads((DATA / "slim" / "predicted.json").read_text())["logits"]
    np.testing.assert_allclose(model(np.random.RandomState(0).rand(4, 8, 8, 3)), expected, atol=1e-5)


def cells():
    return keras_private.internal_module(keras2(), ["layers", "rnn", "legacy_cells"])


RECURRENT = {
    "lstm": (lambda x: v1.nn.dynamic_rnn(cells().LSTMCell(3), x, dtype="float32")[0], lambda: layers.LSTM(3), {}),
    "forget_bias": (
        lambda x: v1.nn.dynamic_rnn(cells().BasicLSTMCell(3, forget_bias=0.25), x, dtype="float32")[0],
        lambda: layers.LSTM(3),
        {"forget_bias": 0.25},
    ),
    "gru": (
        lambda x: v1.nn.dynamic_rnn(cells().GRUCell(3), x, dtype="float32")[0],
        lambda: layers.GRU(3, reset_after=False),
        {},
    ),
    "plain": (
        lambda x: v1.nn.dynamic_rnn(cells().BasicRNNCell(3), x, dtype="float32")[0],
        lambda: layers.SimpleRNN(3),
        {},
    ),
    "stacked": (
        lambda x: v1.nn.dynamic_rnn(cells().MultiRNNCell([cells().LSTMCell(3) for _ in "ab"]), x, dtype="float32")[0],
        lambda: layers.RNN([layers.LSTMCell(3, name=f"cell_{at}") for at in range(2)]),
        {},
    ),
}


def run_and_save(folder, network, x):
    rng = np.random.default_rng(1)
    with tf.Graph().as_default(), v1.Session() as session:
        result = network(tf.constant(x))
        for variable in v1.global_variables():
            session.run(variable.assign(rng.uniform(-1, 1, variable.shape).astype("float32")))
        v1.train.Saver().save(session, f"{folder}/model.ckpt", write_meta_graph=False)
        return session.run(result)


@pytest.mark.parametrize("kind", RECURRENT)
def test_a_1x_cell_is_rearranged(tmp_path, kind):
    old, new, options = RECURRENT[kind]
    x = np.random.default_rng(0).normal(size=(2, 5, 3)).astype("float32")
    expected = run_and_save(tmp_path, old, x)
    model = keras.Sequential([keras.Input((5, 3)), new()])
    ee.load_checkpoint(model, tmp_path, **options)
    np.testing.assert_allclose(model(x), expected[:, -1], atol=1e-5)


def test_the_two_directions_are_told_apart_by_name(tmp_path):
    x = np.random.default_rng(0).normal(size=(2, 5, 2)).astype("float32")

    def old(x):
        return tf.concat(
            v1.nn.bidirectional_dynamic_rnn(cells().LSTMCell(3), cells().LSTMCell(3), x, dtype="float32")[0], 2
        )

    expected = run_and_save(tmp_path, old, x)
    model = keras.Sequential([keras.Input((5, 2)), layers.Bidirectional(layers.LSTM(3, return_sequences=True))])
    ee.load_checkpoint(model, tmp_path)
    np.testing.assert_allclose(model(x), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("shapes", "layer", "words"),
    [
        (
            {"gates/kernel": (5, 6), "gates/bias": (6,), "candidate/kernel": (5, 3), "candidate/bias": (3,)},
            "GRU",
            "reset_after=False",
        ),
        ({"kernel": (5, 12), "bias": (12,), "w_f_diag": (3,)}, "LSTM", "no weight for 'rnn/cell/w_f_diag'"),
    ],
)
def test_a_cell_that_computes_something_else_is_refused(tmp_path, shapes, layer, words):
    save(tmp_path, {f"rnn/cell/{name}": shape for name, shape in shapes.items()})
    with pytest.raises(ee.ModelError, match=words):
        ee.load_checkpoint(keras.Sequential([keras.Input((5, 2)), getattr(layers, layer)(3)]), tmp_path)


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda: [layers.SeparableConv2D(5, 3, depth_multiplier=2)],
        lambda: [layers.DepthwiseConv2D(3, depth_multiplier=2, use_bias=False), layers.Conv2D(5, 1)],
        lambda: [layers.Conv2D(4, 3, groups=2, use_bias=False), layers.Dense(5)],
    ],
)
def test_a_depthwise_kernel_fits_each_way_to_write_it(tmp_path, rewrite):
    shapes = {"depthwise_weights": (3, 3, 2, 2), "pointwise_weights": (1, 1, 4, 5), "biases": (5,)}
    depthwise, pointwise, bias = save(tmp_path, {f"conv/{name}": shape for name, shape in shapes.items()}).values()
    x = np.random.default_rng(0).normal(size=(1, 4, 4, 2)).astype("float32")
    model = keras.Sequential([keras.Input((4, 4, 2)), *rewrite()])
    ee.load_checkpoint(model, tmp_path)
    np.testing.assert_allclose(
        model(x), tf.nn.separable_conv2d(x, depthwise, pointwise, [1] * 4, "VALID") + bias, atol=1e-5
    )


def test_equal_shapes_are_not_guessed_and_the_suggestion_settles_them(tmp_path):
    values = save(tmp_path, dense("net/fc9", "net/fc10"))
    model = stack("first", "second")
    before = model.get_weights()
    with pytest.raises(ee.ModelError, match="fit equally well") as refusal:
        ee.load_checkpoint(model, tmp_path)
    assert all(map(np.array_equal, model.get_weights(), before))
    assert "names={'first': 'net/fc9', 'second': 'net/fc10'}" in str(refusal.value)
    report = ee.load_checkpoint(model, tmp_path, names={"first": "net/fc9", model.layers[1]: "net/fc10"})
    assert all(map(np.array_equal, model.get_weights(), values.values()))
    assert "first/kernel   <-  net/fc9/kernel   (by names)" in str(report)


@pytest.mark.parametrize(
    ("names", "scopes"),
    [
        (["b", "a"], ["net/b", "net/a"]),
        (["left_fc", "right_fc"], ["left/fc", "right/fc"]),
        (["dense", "dense_1"], ["dense", "dense_1"]),
        (["dense_9", "dense_10", "dense_11"], ["net/dense", "net/dense_2", "net/dense_10"]),
        (["a", "anything"], ["a", "b"]),
    ],
)
def test_names_settle_equal_shapes(tmp_path, names, scopes):
    values, model = save(tmp_path, dense(*scopes)), stack(*names)
    ee.load_checkpoint(model, tmp_path)
    assert all(map(np.array_equal, model.get_weights(), values.values()))


@pytest.mark.parametrize("names", [["dense_1", "dense", "dense_2"], ["dense", "middle", "dense_1"]])
def test_automatic_names_that_count_otherwise_are_no_evidence(tmp_path, names):
    save(tmp_path, dense("dense", "dense_1", "dense_2"))
    with pytest.raises(ee.ModelError, match="fit equally well"):
        ee.load_checkpoint(stack(*names), tmp_path)


@pytest.mark.parametrize("join", [layers.Add, layers.Dot])
def test_automatic_names_of_two_branches_are_no_evidence(tmp_path, join):
    save(tmp_path, dense("dense", "dense_1"))
    inputs = [keras.Input((4,)), keras.Input((4,))]
    towers = [layers.Dense(4, name=name)(x) for name, x in zip(["dense", "dense_1"], inputs, strict=True)]
    model = keras.Model(inputs, join(1)(towers) if join is layers.Dot else join()(towers))
    with pytest.raises(ee.ModelError, match=r"(?s)fit equally well.*names="):
        ee.load_checkpoint(model, tmp_path)


@pytest.mark.parametrize("strategy", ["mod", "div"])
def test_a_partitioned_embedding_needs_its_strategy(tmp_path, strategy):
    def old(ids):
        table = v1.get_variable("words/embeddings", [8, 2], partitioner=v1.fixed_size_partitioner(3))
        kernel = v1.get_variable("out/kernel", [2, 3], partitioner=v1.fixed_size_partitioner(2))
        return v1.nn.embedding_lookup(table, ids, partition_strategy=strategy) @ tf.convert_to_tensor(kernel)

    expected = run_and_save(tmp_path, old, np.arange(8))
    model = keras.Sequential([keras.Input((), dtype="int64"), layers.Embedding(8, 2), layers.Dense(3, use_bias=False)])
    with pytest.raises(ee.ModelError, match="'words/embeddings' is partitioned into 3 parts"):
        ee.load_checkpoint(model, tmp_path)
    ee.load_checkpoint(model, tmp_path, partition_strategy={"words/embeddings": strategy})
    np.testing.assert_allclose(model(np.arange(8)), expected, atol=1e-6)


class Block(layers.Layer):
    def __init__(self, name, *inner):
        super().__init__(name=name)
        self.steps = [layers.Dense(4, name=one) for one in inner]

    def call(self, x):
        for step in self.steps:
            x = step(x)
        return x


def built(*steps, shape=(4,)):
    model = keras.Sequential([keras.Input(shape), *steps], name="net")
    model(np.zeros((1, *shape), "float32"))
    return model


@pytest.mark.parametrize("names", [("dense", "dense_1"), ("dense_1", "dense_2")])
def test_automatic_names_are_no_evidence_where_the_order_of_calls_is_hidden(tmp_path, names):
    save(tmp_path, dense("tower/dense", "tower/dense_1"))
    with pytest.raises(ee.ModelError, match="fit equally well"):
        ee.load_checkpoint(built(Block("tower", *names)), tmp_path)


def test_inner_models_are_matched_by_their_order_and_not_by_their_numbers(tmp_path):
    values = save(tmp_path, dense("sequential/fc", "sequential_1/fc"))
    towers = [keras.Sequential([layers.Dense(4, name="fc")], name=f"sequential_{at}") for at in (1, 2)]
    ee.load_checkpoint(model := built(*towers), tmp_path)
    assert all(map(np.array_equal, model.get_weights(), values.values()))


def test_bare_variables_are_matched_by_the_order_of_the_layers(tmp_path):
    shapes = {f"dense_{at}_{role}": shape for at in (1, 2, 3) for role, shape in (("w", (4, 4)), ("b", (4,)))}
    values = save(tmp_path, shapes)
    ee.load_checkpoint(model := stack("dense", "dense_1", "dense_2"), tmp_path)
    assert all(map(np.array_equal, model.get_weights(), values.values()))


def test_a_chosen_name_counts_whatever_keras_calls_the_layers_around_and_within_it(tmp_path):
    save(tmp_path, dense("a/dense", "b/dense", "c", "d"))
    wrapped = [
        layers.TimeDistributed(layers.Dense(4, name=name), name=f"time_distributed_{ord(name)}") for name in "dc"
    ]
    report = ee.load_checkpoint(built(Block("b", "dense_1"), Block("a", "dense_2"), *wrapped, shape=(2, 4)), tmp_path)
    assert list(report.loaded.values())[::2] == ["b/dense/kernel", "a/dense/kernel", "d/kernel", "c/kernel"]


def test_the_layers_within_a_named_one_do_not_share_its_only_scope(tmp_path):
    save(tmp_path, dense("tower/fc"))
    with pytest.raises(ee.ModelError, match="may belong to another layer"):
        ee.load_checkpoint(built(Block("block", "a", "b")), tmp_path, names={"block": "tower"})
    assert not ee.load_checkpoint(stack("a", "b"), tmp_path, names={"a": "tower/fc", "b": "tower/fc"}).missing


@pytest.mark.parametrize(
    "names",
    [
        lambda model: {model: "y"},
        lambda model: {"net": "y"},
        lambda model: {"net/block/a": "y/fc"},
        lambda model: {"net/block/a/kernel": "y/fc/kernel"},
        lambda model: {"a/kernel:0": "y/fc/kernel:0"},
        lambda model: {getattr(model.weights[0], "path", model.weights[0].name): "y/fc/kernel"},
    ],
)
def test_names_are_taken_as_keras_prints_them(tmp_path, names):
    save(tmp_path, dense("x/fc", "y/fc"))
    model = built(Block("block", "a"))
    report = ee.load_checkpoint(model, tmp_path, names=names(model), partial=True)
    assert list(report.loaded.values()) == ["y/fc/kernel", "y/fc/bias"]


def test_a_layer_with_the_name_of_its_weight_can_be_named(tmp_path):
    save(tmp_path, {"words": (9, 4), "tags": (9, 4)})
    report = ee.load_checkpoint(
        built(layers.Embedding(9, 4, name="embeddings")), tmp_path, names={"embeddings": "tags"}, partial=True
    )
    assert report.loaded == {"embeddings/embeddings": "tags"}


def test_a_1x_cell_that_is_named_weight_by_weight_is_still_rearranged(tmp_path):
    x = np.random.default_rng(0).normal(size=(2, 5, 3)).astype("float32")

    def old(x):
        return v1.nn.dynamic_rnn(cells().LSTMCell(3, name="reader"), x, dtype="float32")[0]

    expected = run_and_save(tmp_path, old, x)
    model = built(layers.LSTM(3, name="lstm"), shape=(5, 3))
    ee.load_checkpoint(model, tmp_path, names={"lstm/kernel": "rnn/reader/kernel", "lstm/bias": "rnn/reader/bias"})
    np.testing.assert_allclose(model(x), expected[:, -1], atol=1e-5)


def test_the_averaged_moments_of_a_handwritten_normalization_can_be_named(tmp_path):
    mean, variance = (f"bn/moments/{op}/ExponentialMovingAverage" for op in ("Squeeze", "Squeeze_1"))
    values = save(tmp_path, dict.fromkeys(["bn/gamma", "bn/beta", mean, variance], (4,)))
    model = built(layers.BatchNormalization(name="bn"))
    report = ee.load_checkpoint(model, tmp_path, names={"bn/moving_mean": mean, "bn/moving_variance": variance})
    assert all(map(np.array_equal, model.get_weights(), values.values()))
    assert report.skipped == []


@pytest.mark.parametrize("moving_averages", [False, True])
def test_a_checkpoint_of_averages_alone_loads(tmp_path, moving_averages):
    values = save(tmp_path, {f"{name}/ExponentialMovingAverage": shape for name, shape in dense("a").items()})
    ee.load_checkpoint(model := stack("a"), tmp_path, moving_averages=moving_averages)
    assert all(map(np.array_equal, model.get_weights(), values.values()))


def test_a_name_with_another_shape_is_not_filled_from_elsewhere(tmp_path):
    save(tmp_path, dense("a", shape=(4, 5)) | dense("b"))
    with pytest.raises(ee.ModelError, match=r"'a/kernel' has the shape \[4, 5\], not \[4, 4\]"):
        ee.load_checkpoint(stack("a"), tmp_path)


def test_a_layer_without_the_stored_bias_is_refused(tmp_path):
    save(tmp_path, dense("a"))
    with pytest.raises(ee.ModelError, match="use_bias=True"):
        ee.load_checkpoint(keras.Sequential([keras.Input((4,)), layers.Dense(4, use_bias=False)]), tmp_path)


def test_a_normalization_is_found_in_the_scope_of_the_layer_before_it(tmp_path):
    parts = {"weights": (4, 4), **{f"BatchNorm/{name}": (4,) for name in ("beta", "moving_mean", "moving_variance")}}
    values = save(tmp_path, {f"{scope}/{name}": shape for scope in "ba" for name, shape in parts.items()})

    def model(**options):
        pairs = [(layers.Dense(4, use_bias=False, name=name), layers.BatchNormalization(**options)) for name in "ba"]
        x = inputs = keras.Input((4,))
        for layer, normalization in pairs:
            x = normalization(layer(x))
        return keras.Model(inputs, x)

    with pytest.raises(ee.ModelError, match="scale=False"):
        ee.load_checkpoint(model(), tmp_path)
    ee.load_checkpoint(fitting := model(scale=False), tmp_path)
    assert all(map(np.array_equal, fitting.get_weights(), values.values()))


def test_bare_variables_are_matched_one_by_one(tmp_path):
    shapes = {"Variable": (4, 3), "Variable_1": (3,), "out_w": (3, 3), "out_b": (3,)}
    values = save(tmp_path, shapes)
    model = keras.Sequential([keras.Input((4,)), layers.Dense(3), layers.Dense(3, name="out")])
    ee.load_checkpoint(model, tmp_path)
    assert all(map(np.array_equal, model.get_weights(), values.values()))


def test_one_named_weight_brings_the_rest_of_its_scope(tmp_path):
    values, model = save(tmp_path, dense("x", "y")), stack("a", "b")
    ee.load_checkpoint(model, tmp_path, names={"a/kernel": "x/kernel:0"})
    assert all(map(np.array_equal, model.get_weights(), values.values()))


def test_a_partial_load_must_be_asked_for(tmp_path):
    values = save(tmp_path, dense("body") | dense("old_head", shape=(4, 9)))
    model = stack("body", "head")
    with pytest.raises(ee.ModelError, match="partial=True"):
        ee.load_checkpoint(model, tmp_path)
    report = ee.load_checkpoint(model, tmp_path, partial=True)
    assert np.array_equal(model.get_weights()[0], values["body/kernel"])
    assert (list(report.missing), report.unused) == (["head/kernel", "head/bias"], ["old_head/bias", "old_head/kernel"])


def test_slots_are_skipped_and_averages_are_taken_when_asked_for(tmp_path):
    slots = ["a/kernel/Adam", "a/kernel/Adam_1", "training/Adam/a/kernel/m", "a/kernel/part_0/Ftrl"]
    shapes = dense("a") | dict.fromkeys([*slots, "a/kernel/ExponentialMovingAverage"], (4, 4)) | {"beta1_power": ()}
    values, model = save(tmp_path, shapes), stack("other")
    with pytest.raises(ee.ModelError, match="moving_averages=True"):
        ee.load_checkpoint(model, tmp_path)
    ee.load_checkpoint(model, tmp_path, moving_averages=False)
    assert np.array_equal(model.get_weights()[0], values["a/kernel"])
    assert ee.load_checkpoint(model, tmp_path, moving_averages=True).unused == []
    assert np.array_equal(model.get_weights()[0], values["a/kernel/ExponentialMovingAverage"])


def test_a_lone_average_needs_no_usual_name(tmp_path):
    values = save(tmp_path, {"W1/ExponentialMovingAverage": (4, 4), "b1/ExponentialMovingAverage": (4,)})
    ee.load_checkpoint(model := stack("a"), tmp_path, names={"a/kernel": "W1", "a/bias": "b1"}, moving_averages=True)
    assert all(map(np.array_equal, model.get_weights(), values.values()))


def test_no_average_is_chosen_among_several(tmp_path):
    save(tmp_path, dense("a") | {f"a/kernel/ExponentialMovingAverage{end}": (4, 4) for end in ("", "_1")})
    with pytest.raises(ee.ConfigError, match="several averages of one weight"):
        ee.load_checkpoint(stack("a"), tmp_path, moving_averages=True)


def test_the_graph_shows_averages_of_another_name(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        weights = [v1.get_variable(name, initializer=tf.ones(shape)) for name, shape in dense("a").items()]
        v1.train.ExponentialMovingAverage(0.5, name="ema").apply(weights)
        session.run(v1.global_variables_initializer())
        session.run([weight.assign(weight * 2) for weight in weights])
        v1.train.Saver().save(session, f"{tmp_path}/model.ckpt")
    model = stack("a")
    with pytest.raises(ee.ModelError, match="moving_averages=True"):
        ee.load_checkpoint(model, tmp_path)
    for choice, value in ((True, 1), (False, 2)):
        ee.load_checkpoint(model, tmp_path, moving_averages=choice)
        assert all((weight == value).all() for weight in model.get_weights())


@pytest.mark.parametrize("program", ["keras-tf115", "keras-tf215"])
def test_a_checkpoint_of_model_to_estimator_loads(program):
    folder = DATA / "legacy" / program
    steps = [layers.Dense(6, use_bias=False), layers.BatchNormalization(), layers.ReLU(), layers.Dense(1, "sigmoid")]
    model = keras.Sequential([keras.Input((5,)), *steps])
    assert ee.load_checkpoint(model, folder / "model_dir").unused == []
    readings = np.float32(json.loads((folder / "inputs.json").read_text())["readings"])
    expected = [row["fault"] for row in json.loads((folder / "expected.json").read_text())["predict"]]
    np.testing.assert_allclose(model(readings), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"names": {"frist": "a"}}, "no layer with weights, named 'frist'. The nearest: 'first'"),
        ({"names": {"first": "nett/a"}}, "no scope or variable named 'nett/a'. The nearest: 'net/a'"),
        ({"names": {"first/bias": "net/a/kernel"}}, "has the shape"),
        ({"moving_averages": True}, "holds no variable named"),
    ],
)
def test_wrong_options_are_named(tmp_path, options, words):
    save(tmp_path, dense("net/a"))
    with pytest.raises(ee.ConfigError, match=words):
        ee.load_checkpoint(stack("first"), tmp_path, **options)


def test_a_folder_that_was_moved_is_read_and_a_damaged_one_changes_nothing(tmp_path):
    save(tmp_path / "trained", dense("a"))
    folder, model = shutil.move(tmp_path / "trained", tmp_path / "moved"), stack("a")
    ee.load_checkpoint(model, folder)
    data = next(folder.glob("*.data-*"))
    data.write_bytes(data.read_bytes()[:40])
    before = (model := stack("a")).get_weights()
    with pytest.raises(ee.ModelError, match="not a whole checkpoint"):
        ee.load_checkpoint(model, folder)
    assert all(map(np.array_equal, model.get_weights(), before))
    with pytest.raises(ee.ModelError, match="does not exist"):
        ee.load_checkpoint(model, tmp_path / "absent")


def test_a_convolutional_cell_is_filled_from_keras_names_and_from_one_matrix(tmp_path):
    def rewrite():
        cell = layers.ConvLSTM2D(2, 3, padding="same", recurrent_activation="sigmoid", name="frames")
        return keras.Sequential([keras.Input((1, 3, 3, 1)), cell, layers.Dense(1, name="score")])

    shapes = {"frames/kernel": (3, 3, 1, 8), "frames/recurrent_kernel": (3, 3, 2, 8), "frames/bias": (8,)}
    values, model = save(tmp_path / "keras", shapes | dense("score", shape=(2, 1))), rewrite()
    ee.load_checkpoint(model, tmp_path / "keras")
    assert all(map(np.array_equal, model.get_weights(), values.values()))

    shapes = {"frames/kernel": (3, 3, 3, 8), "frames/biases": (8,)}
    values, model = save(tmp_path / "contrib", shapes | dense("score", shape=(2, 1))), rewrite()
    ee.load_checkpoint(model, tmp_path / "contrib")
    frame = np.random.default_rng(0).normal(size=(1, 3, 3, 1)).astype("float32")
    gates = (
        tf.nn.conv2d(np.pad(frame, [(0, 0)] * 3 + [(0, 2)]), values["frames/kernel"], 1, "SAME")
        + values["frames/biases"]
    )
    admitted, candidate, _, shown = tf.split(gates, 4, -1)
    expected = tf.tanh(tf.sigmoid(admitted) * tf.tanh(candidate)) * tf.sigmoid(shown)
    np.testing.assert_allclose(model.get_layer("frames")(frame[:, None]), expected, atol=1e-5)
