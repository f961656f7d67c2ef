"""Ways in which an export could feed or call a model wrongly, and give no error."""

import numpy as np
import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export.export.interface_changes import InterfaceChanges
from support.commands import invoke
from support.exports import HAS_KERAS_3, each_keras, opened, png


def difference(user_name=None, item_name=None):
    signature = [{"id": tf.TensorSpec([None], name=name)} for name in (user_name, item_name)]
    return tf.function(lambda user, item: {"y": user["id"] - item["id"]}, input_signature=signature)


def test_two_inputs_with_one_name_are_refused(tmp_path):
    with pytest.raises(ee.ConfigError, match="one name, 'id'"):
        ee.export_model(difference(), tmp_path)
    with pytest.raises(ee.ConfigError, match="one name, 'id'"):
        ee.to_serving_input_fn(difference())


def test_naming_the_specs_tells_them_apart():
    source = opened(difference("user_id", "item_id"))
    assert source({"user_id": tf.constant([5.0]), "item_id": tf.constant([2.0])})["y"].numpy() == [3]


def test_a_second_name_does_not_let_one_feature_feed_two_inputs():
    model = tf.function(lambda a, b: a - b, input_signature=[tf.TensorSpec([None], name=name) for name in "bc"])
    with pytest.raises(ee.ExportError, match="input 'c'"):
        opened(model)({"a": tf.constant([5.0]), "b": tf.constant([2.0])})


def test_names_that_saving_changes_are_all_put_back(tmp_path):
    names = ["in" + "_" * count for count in range(5)]
    input_fn = ee.build_serving_input_fn(dict.fromkeys(names, ee.Tensor()))
    instance = {name: len(name) for name in names}
    assert ee.Predictor(ee.export_model(lambda features: features, tmp_path, input_fn)).predict([instance]) == [
        instance
    ]


@pytest.mark.skipif(not HAS_KERAS_3, reason="needs Keras 3")
def test_a_layer_that_is_left_out_does_not_hand_its_weights_to_the_next(tmp_path):
    import keras

    x, rows = keras.Input((2,), name="x"), tf.constant([[1.0, -2.0]])
    spread, mean = keras.layers.Dense(1, activation=lambda y: y * y), keras.layers.Dense(1, name="mean")
    model = keras.Model(x, [spread(x), mean(x)])
    model.save(tmp_path / "model.keras")
    model.save_weights(tmp_path / "model.weights.h5")
    (tmp_path / "model.json").write_text(model.to_json())
    for name, weights in (("model.keras", None), ("model.json", tmp_path / "model.weights.h5")):
        np.testing.assert_allclose(opened(tmp_path / name, weights=weights, output_layer="mean")(rows), mean(rows))


@each_keras
def test_a_feature_named_mask_reaches_a_keras_subclass(keras):
    class Masked(keras.Model):
        def call(self, x, mask=None):
            if isinstance(x, dict):
                x, mask = x["values"], x["mask"]
            return x if mask is None else x * mask

    for first in ("x", "values"):
        assert opened(Masked())({first: tf.ones([1, 1]), "mask": tf.fill([1, 1], 3.0)}).numpy() == [[3]]


def test_pixels_are_not_clipped_to_fit_a_signed_byte():
    source = opened(tf.function(lambda x: x, input_signature=[tf.TensorSpec([None, 1, 1, 3], tf.int8)]))
    with pytest.raises(ee.ConfigError, match="int8, which cannot hold"):
        InterfaceChanges(image={}).plan(source)


@each_keras
def test_an_unknown_layer_inside_a_wrapper_is_not_left_out(keras, tmp_path):
    class Double(keras.layers.Layer):
        def call(self, x):
            return x * 2

    x = keras.Input((2, 3), name="x")
    before = keras.layers.ReLU(name="before")(x)
    y = keras.layers.TimeDistributed(keras.Sequential([keras.Input((3,)), Double()]), name="each")(before)
    keras.Model(x, y).save(str(tmp_path / "model.keras"))
    with pytest.raises(ee.ModelError, match="of class Double"):
        opened(tmp_path / "model.keras", output_layer="each")
    assert opened(tmp_path / "model.keras", output_layer="before")(tf.ones([1, 2, 3])).numpy().sum() == 6


@each_keras
def test_a_keras_subclass_is_told_that_it_is_not_training(keras):
    class Model(keras.Model):
        def call(self, x, is_training=True):
            return x * 0 if is_training else x

    assert opened(Model())(tf.ones([1, 1])).numpy() == [[1]]


def rescaling(keras, factor=1 / 255):
    return keras.Sequential([keras.Input((1, 1, 3)), keras.layers.Rescaling(factor, name="y")])


def save_traced(model, folder):
    function = tf.function(lambda x: {"y": model(x)}, autograph=False)
    tf.saved_model.save(tf.Module(), str(folder), function.get_concrete_function(tf.TensorSpec([None, 1, 1, 3])))


@each_keras
def test_a_rescaling_layer_is_found_in_a_saved_model_whatever_its_name(keras, tmp_path):
    for factor, expected in ((1 / 255, True), (2.0, False)):
        save_traced(rescaling(keras, factor), tmp_path / str(expected))
        assert opened(tmp_path / str(expected)).rescales_pixels() is expected


@each_keras
def test_the_command_gives_whole_pixels_to_a_model_that_rescales(keras, tmp_path):
    rescaling(keras).save(str(tmp_path / "model.keras"))
    assert invoke("export", tmp_path / "model.keras", tmp_path / "new", "--image").exit_code == 0
    (answer,) = ee.Predictor(tmp_path / "new").predict([{"image_bytes": png([[[255, 51, 0]]])}])
    np.testing.assert_allclose(answer["y"], [[[1, 0.2, 0]]], rtol=1e-6)


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (lambda x: (tf.reverse(x, [3]) - 127.5) / 127.5, True),
        (lambda x: tf.nn.bias_add(x, [-103.9, -116.8, -123.7]), True),
        (lambda x: x * 255 - 120, False),
        (lambda x: tf.reduce_sum(x, [1, 2]) / 256, False),
    ],
)
def test_scaling_by_hand_is_found_for_its_own_input(step, expected):
    model = tf.function(lambda x, z: step(x) + z, [tf.TensorSpec([None, 1, 1, 3])] * 2, autograph=False)
    assert [opened(model).rescales_pixels(name) for name in "xz"] == [expected, False]


def test_the_default_scale_is_refused_for_a_model_that_rescales_and_a_stated_one_is_not(tmp_path):
    def by_hand(image):
        files = tf.compat.v1.placeholder(tf.string, [None])
        return ee.ServingInputReceiver({"x": image.decode(files)}, {"files": files})

    def model(x):
        return {"y": x / 255}

    with pytest.raises(ee.ExportError, match="scale='0..255'"):
        ee.export_model(model, tmp_path, lambda: by_hand(ee.Image((1, 1), 1)))
    assert not list(tmp_path.iterdir())
    twice = ee.to_tf_function(lambda: by_hand(ee.Image((1, 1), 1, scale="0..1")), model)
    assert twice(files=[png([[[255]]])])["y"].numpy().item() == pytest.approx(1 / 255)


def test_a_misspelt_feature_does_not_leave_an_input_at_its_default():
    one = tf.ones([1])
    with pytest.raises(ee.ExportError, match="Did you mean 'bonus'"):
        opened(lambda x, bonus=0.0: x + bonus)({"x": one, "bonsu": one})
    assert opened(lambda x, bonus=0.0: x + bonus)({"x": one, "bonus": one, "key": one}).numpy() == [2]
    assert opened(lambda x, **more: x + more.get("bonus", 0))({"x": one, "bonus": one}).numpy() == [2]


@each_keras
@pytest.mark.parametrize("is_wrapped", [False, True])
def test_a_model_that_was_never_built_is_refused(keras, is_wrapped, tmp_path):
    class Net(keras.Model):
        def __init__(self):
            super().__init__()
            self.offset = self.add_weight(name="offset", shape=(), initializer="ones")
            self.dense = keras.layers.Dense(1, kernel_initializer="ones")

        def call(self, x):
            return {"y": self.dense(x) + self.offset}

    input_fn, net = ee.build_serving_input_fn({"x": ee.Tensor((2,))}), Net()
    with pytest.raises(ee.ExportError, match="never built.*kernel"):
        ee.export_model((lambda x: net(x)) if is_wrapped else net, tmp_path, input_fn)
    assert not list(tmp_path.iterdir())
    (built := Net())(tf.ones([1, 2]))
    assert ee.to_tf_function(input_fn, built)(x=[[1.0, 2.0]])["y"].numpy() == [[4]]


def test_inputs_that_differ_only_in_letter_case_stay_apart(tmp_path):
    def model(features):
        return {"y": features["Age"] - features["age"]}

    serving_input_fn = ee.build_serving_input_fn({"Age": ee.Tensor(), "age": ee.Tensor()})
    export = ee.export_model(model, tmp_path, serving_input_fn)
    assert ee.Predictor(export).predict([{"Age": 3, "age": 1}]) == [{"y": 2}]
    assert ee.to_tf_function(serving_input_fn, model)(Age=[3.0], age=[1.0])["y"] == [2]
