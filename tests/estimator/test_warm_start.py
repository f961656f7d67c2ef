import shutil

import numpy as np
import pytest
import tensorflow as tf

from estimator_export import ConfigError, estimator
from estimator_export.estimator._common.keras_support import keras2
from support.regression import forever, make, once, serving_input_fn

v1 = tf.compat.v1


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return make(tmp_path_factory.mktemp("source")).train(forever, steps=10)


def test_a_folder_a_checkpoint_or_a_saved_model_can_be_the_source(source, tmp_path):
    expected = source.evaluate(once)["loss"]
    for path in (source.model_dir, source.latest_checkpoint(), source.export_saved_model(tmp_path, serving_input_fn)):
        metrics = make(tmp_path / "new", warm_start_from=path).evaluate(once)
        assert (metrics["loss"], metrics["global_step"]) == (expected, 0)
    with pytest.raises(ValueError, match="Cannot warm-start from"):
        make(tmp_path / "new", warm_start_from=tmp_path / "nothing").evaluate(once)


def test_a_copied_folder_gives_its_own_weights_and_not_the_originals(source, tmp_path):
    original = make(tmp_path / "original").train(forever, steps=1)
    copy = shutil.copytree(source.model_dir, tmp_path / "copy")
    for file in copy.glob("model.ckpt-10.*"):
        file.rename(file.with_name(file.name.replace("-10.", "-1.")))
    # A saver may write whole paths, and the original has since been trained again.
    (copy / "checkpoint").write_text(f'model_checkpoint_path: "{original.latest_checkpoint()}"')
    assert make(tmp_path / "new", warm_start_from=copy).evaluate(once)["loss"] == source.evaluate(once)["loss"]


def test_only_the_chosen_variables_start_warm_and_only_once(source, tmp_path):
    model = make(tmp_path, warm_start_from=estimator.WarmStartSettings(source.model_dir, "hid.*")).train(once, steps=1)
    first = tf.train.load_checkpoint(str(tmp_path / "model.ckpt-0"))
    np.testing.assert_array_equal(first.get_tensor("hidden"), source.get_variable_value("hidden"))
    assert not np.allclose(first.get_tensor("top"), source.get_variable_value("top"))
    make(tmp_path, warm_start_from=tmp_path / "long-gone").train(once, steps=1)
    assert model.get_variable_value("global_step") == 2


def test_rows_follow_their_words_into_a_new_vocabulary(source, tmp_path):
    (tmp_path / "old").write_text("a\nb\nc\n")
    (tmp_path / "new").write_text("c\nz\na\n")
    info = estimator.VocabInfo(str(tmp_path / "new"), 3, 0, str(tmp_path / "old"))
    settings = estimator.WarmStartSettings(source.model_dir, None, {"hidden": info})
    make(tmp_path / "model", warm_start_from=settings).train(once, steps=1)
    a, _, c = source.get_variable_value("hidden")
    np.testing.assert_array_equal(
        tf.train.load_variable(str(tmp_path / "model/model.ckpt-0"), "hidden"), [c, np.zeros(4), a]
    )


def layered(folder, start, norm="norm", **options):
    """A frozen layer, batch normalisation, a table that the program fills, and a rate that is a variable."""

    def model_fn(features, labels, mode):
        def fixed(name, shape, initializer):
            return v1.get_variable(name, shape, initializer=initializer, trainable=False)

        given = v1.constant_initializer(start)
        net = features["x"] @ fixed("low/kernel", [3, 2], None) + fixed("low/bias", [2], given)
        net = keras2().layers.BatchNormalization(momentum=0.5, name=norm)(net, training=True)
        loss = tf.reduce_mean(net**2 * fixed("class_weights", [2], given))
        [mean] = v1.global_variables(f"{norm}/moving_mean")
        step = v1.train.MomentumOptimizer(fixed("rate", [], given), 0.5).minimize(loss, v1.train.get_global_step())
        with tf.control_dependencies([step]):
            counted = mean.assign_sub([-1.0, -2.0])
        return estimator.EstimatorSpec(mode, loss=loss, train_op=counted)

    return make(folder, model_fn=model_fn, **options).train(once, steps=1)


@pytest.fixture(scope="module")
def normalised(tmp_path_factory):
    return layered(tmp_path_factory.mktemp("normalised"), 0.5)


def test_a_default_warm_start_takes_statistics_and_frozen_layers_but_no_settings(normalised, tmp_path):
    layered(tmp_path, 0.25, warm_start_from=normalised.model_dir)
    first = tf.train.load_checkpoint(str(tmp_path / "model.ckpt-0"))
    assert first.get_tensor("norm/moving_mean").tolist() == [1, 2]
    for name in ("low/kernel", "low/bias", "norm/gamma"):
        np.testing.assert_array_equal(first.get_tensor(name), normalised.get_variable_value(name))
    fresh = {"class_weights": 0.25, "rate": 0.25, "norm/gamma/Momentum": 0, "global_step": 0}
    assert {name: np.max(np.abs(first.get_tensor(name))) for name in fresh} == fresh


def test_a_frozen_weight_that_a_function_draws_is_taken(tmp_path):
    def model_fn(features, labels, mode):
        frozen = v1.Variable(tf.function(lambda: tf.random.normal([3]))(), trainable=False, name="frozen")
        loss = tf.reduce_sum(frozen * v1.get_variable("scale", ()))
        return estimator.EstimatorSpec(mode, loss=loss, train_op=v1.train.get_global_step().assign_add(1))

    old = estimator.Estimator(model_fn, tmp_path / "old").train(once, steps=1)
    new = estimator.Estimator(model_fn, tmp_path / "new", warm_start_from=old.model_dir).train(once, steps=1)
    np.testing.assert_array_equal(new.get_variable_value("frozen"), old.get_variable_value("frozen"))


def test_statistics_follow_their_layer_when_it_is_chosen_and_renamed(normalised, tmp_path):
    renames = {f"new/{name}": f"norm/{name}" for name in ("gamma", "beta")}
    settings = estimator.WarmStartSettings(normalised.model_dir, "new/(gamma|beta)", None, renames)
    model = layered(tmp_path, 0.25, "new", warm_start_from=settings)
    assert model.get_variable_value("new/moving_mean").tolist() == [2, 4]
    assert model.get_variable_value("low/bias").tolist() == [0.25, 0.25]


@pytest.mark.parametrize("wanted", ["idden", ["idden"]])
def test_a_choice_that_matches_nothing_is_refused(source, tmp_path, wanted):
    with pytest.raises(ConfigError, match=r"matches no variable.*'hidden'"):
        make(tmp_path, warm_start_from=estimator.WarmStartSettings(source.model_dir, wanted)).evaluate(once)
