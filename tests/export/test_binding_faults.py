"""Ways in which an export could feed or call a model wrongly, and give no error."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import estimator_export as ee
from estimator_export.export.translator.loading import load_model
from estimator_export.export.translator.plan import own_front
from estimator_export.export.translator.refit import Refit
from support.commands import invoke
from support.exports import each_keras, png


def difference(user_name=None, item_name=None):
    signature = [{"id": tf.TensorSpec([None], name=name)} for name in (user_name, item_name)]
    return tf.function(lambda user, item: {"y": user["id"] - item["id"]}, input_signature=signature)


def test_two_inputs_with_one_name_are_refused(tmp_path):
    with pytest.raises(ee.ConfigError, match="one name, 'id'"):
        ee.export_model(difference(), tmp_path)
    with pytest.raises(ee.ConfigError, match="one name, 'id'"):
        ee.to_serving_input_fn(difference())


def test_naming_the_specs_tells_them_apart():
    source = load_model(difference("user_id", "item_id"))
    assert source({"user_id": tf.constant([5.0]), "item_id": tf.constant([2.0])})["y"].numpy() == [3]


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
        load_model(tmp_path / "model.keras", output_layer="each")
    assert load_model(tmp_path / "model.keras", output_layer="before")(tf.ones([1, 2, 3])).numpy().sum() == 6


@each_keras
def test_a_keras_subclass_is_told_that_it_is_not_training(keras):
    class Model(keras.Model):
        def call(self, x, is_training=True):
            return x * 0 if is_training else x

    assert load_model(Model())(tf.ones([1, 1])).numpy() == [[1]]


def rescaling(keras, factor=1 / 255):
    return keras.Sequential([keras.Input((1, 1, 3)), keras.layers.Rescaling(factor, name="y")])


def save_traced(model, folder):
    function = tf.function(lambda x: {"y": model(x)}, autograph=False)
    tf.saved_model.save(tf.Module(), str(folder), function.get_concrete_function(tf.TensorSpec([None, 1, 1, 3])))


@each_keras
def test_a_rescaling_layer_is_found_in_a_saved_model_whatever_its_name(keras, tmp_path):
    for factor, expected in ((1 / 255, True), (2.0, False)):
        save_traced(rescaling(keras, factor), tmp_path / str(expected))
        assert load_model(tmp_path / str(expected)).rescales_pixels() is expected


def test_only_a_guessed_scale_is_warned_about(tmp_path, caplog):
    save_traced(rescaling(tf_keras), tmp_path)
    source = load_model(tmp_path)
    for options, scale in (({"scale": "0..1"}, "0..1"), ({}, "0..255")):
        assert Refit(image=options)._images(source, own_front(source), {})["x"].scale == scale
        assert ("No --scale was given" in caplog.text) == (not options)


@pytest.mark.long
def test_a_saved_model_that_rescales_gets_whole_pixels_and_the_guess_is_a_warning(tmp_path):
    rescaling(tf_keras).save(tmp_path / "1")
    done = invoke("export", tmp_path / "1", tmp_path / "new", "--image")
    assert "No --scale was given, so pixels are scaled to 0..255" in done.stderr
    (answer,) = ee.Predictor(tmp_path / "new").predict([{"image_bytes": png([[[255, 51, 0]]])}])
    np.testing.assert_allclose(answer["y"], [[[1, 0.2, 0]]], rtol=1e-6)
