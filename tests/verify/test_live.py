"""Models in this process, and their files, against exports."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import estimator_export as ee
from support import graphs, regression
from support.commands import invoke
from support.exports import HAS_KERAS_3, each_keras
from support.parity import BIAS, INSTANCES, KERNEL, ROWS, clean, dense, linear, only_cause

v1 = tf.compat.v1
X = tf.TensorSpec([None, 3], tf.float32, "x")


def network(keras, *layers):
    x = y = keras.Input((3,), name="x")
    for layer in (keras.layers.Dense(4, bias_initializer="random_normal", name="hidden"), *layers):
        y = layer(y)
    return keras.Model(x, keras.layers.Dense(2, name="y")(y))


def saved(folder, function, variables, *specs):
    """An export of any function, past the checks that `export_model` makes."""
    root = tf.Module()
    root.held = [getattr(variable, "_value", variable) for variable in variables]
    tf.saved_model.save(root, str(folder), tf.function(function).get_concrete_function(*specs))
    return folder


@each_keras
def test_a_keras_model_agrees_with_its_export_until_it_changes(keras, tmp_path):
    model = network(
        keras, keras.layers.Dropout(0.5), keras.layers.BatchNormalization(), keras.layers.LayerNormalization()
    )
    input_fn = ee.build_serving_input_fn({"x": ee.Tensor((3,))}, passthrough=["key"])
    ee.export_model(model, tmp_path, input_fn)
    keyed = [{**instance, "key": str(index)} for index, instance in enumerate(INSTANCES)]
    for options in ({"instances": keyed, "serving_input_fn": input_fn}, {"instances": keyed}, {"instances": ROWS}):
        clean(report := ee.verify(model, tmp_path, **options))
        assert not report.notes
    clean(ee.verify(lambda x: np.asarray(model(x)), tmp_path, instances=keyed))
    model.get_layer("y").bias.assign([1.0, 2.0])
    for reference in (model, lambda x: model(x)):
        text = only_cause(ee.verify(reference, tmp_path, instances=keyed), "weights", "1 of its 10", "y/bias")
        assert "kernel" not in text


@each_keras
def test_training_mode_is_named_and_the_users_model_is_left_as_it_was(keras, tmp_path):
    model = network(keras, keras.layers.BatchNormalization())
    export = saved(tmp_path, lambda x: {"y": model(x, training=True)}, model.variables, X)
    before = model.get_weights()
    only_cause(ee.verify(model, export, instances=INSTANCES), "training mode", "its batch", "normalises by the batch")
    report = ee.verify(lambda x: model(x, training=True), export, instances=INSTANCES)
    only_cause(report, "training mode")
    assert len(report.causes) == 2
    np.testing.assert_equal(model.get_weights(), before)


@each_keras
def test_keras_dropout_in_training_mode_is_named(keras, tmp_path):
    model = network(keras, keras.layers.Dropout(0.5))
    export = saved(tmp_path, lambda x: {"y": model(x, training=True)}, model.variables, X)
    only_cause(ee.verify(model, export, instances=INSTANCES), "training mode", "draws random numbers")


def test_weights_that_the_instances_do_not_reach_are_compared_too(tmp_path):
    class Embedding(tf.Module):
        table = tf.Variable([[1.0], [2.0], [3.0]], name="table")

        @tf.function(input_signature=[tf.TensorSpec([None], tf.int32, "id")])
        def __call__(self, id):
            return tf.gather(self.table, id)

    ee.export_model(model := Embedding(), tmp_path)
    clean(ee.verify(model, tmp_path, instances=[0, 1]))
    model.table[2].assign([4.0])
    only_cause(ee.verify(model, tmp_path, instances=[0, 1]), "weights", "table")


@each_keras
def test_inputs_bound_in_alphabetical_order_are_named(keras, tmp_path):
    inputs = [keras.Input((1,), name=name) for name in ("width", "height", "length")]
    model = keras.Model(inputs, keras.layers.Dense(1, name="y")(keras.layers.Concatenate()(inputs)))
    specs = [tf.TensorSpec([None, 1], tf.float32, name) for name in ("height", "length", "width")]
    export = saved(
        tmp_path, lambda height, length, width: {"y": model([height, length, width])}, model.variables, *specs
    )
    instances = [{"width": [a], "height": [b], "length": [c]} for a, b, c in ROWS.tolist()]
    only_cause(ee.verify(model, export, instances=instances), "input order", "'height' gets the value of 'width'")


@each_keras
def test_a_named_integer_input_exported_as_an_anonymous_float_is_named(keras, tmp_path):
    tokens = keras.Input((2,), dtype="int32", name="tokens")
    model = keras.Model(tokens, keras.layers.Embedding(5, 2, name="vectors")(tokens))
    export = saved(tmp_path, lambda x: model(x), model.variables, tf.TensorSpec([None, 2], tf.float32, "keras_tensor"))
    report = ee.verify(model, export, instances=[{"tokens": [1, 2]}, {"tokens": [4, 0]}])
    only_cause(report, "interface", "was int32 and is now float32", "now 'keras_tensor'", "now 'output_0'")


@pytest.mark.skipif(not HAS_KERAS_3, reason="needs Keras 3")
def test_keras_3s_own_export_of_an_unnamed_model_is_clean(tmp_path):
    import keras

    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2), keras.layers.Dropout(0.5)])
    model(ROWS)
    model.export(str(tmp_path), verbose=False)
    clean(ee.verify(model, tmp_path, instances=ROWS))


def test_a_variable_that_was_not_saved_is_named(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        x = graphs.placeholder("float32", 3)
        y = dense(x) * v1.Variable(1.0, name="untracked", collections=[])
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(tmp_path / "a"), {"x": x}, {"y": y})
    report = ee.verify(lambda x: x @ KERNEL + BIAS, tmp_path / "a", instances=INSTANCES)
    only_cause(report, "weights", "was not saved", "untracked")


def test_a_finished_export_is_verified_against_its_changed_copy(tmp_path):
    old, instances = linear(tmp_path / "old"), tmp_path / "instances.jsonl"
    instances.write_text("".join(json.dumps(instance) + "\n" for instance in INSTANCES))
    changes = [
        ["--rename-output", "y=price", "--rename-input", "x=size", "--key", "id"],
        ["--labels", "dog,cat"],
        ["--labels", "dog,cat", "--top-k", "1"],
        ["--labels", "dog,cat", "--top-k", "2"],
    ]
    for index, flags in enumerate(changes):
        assert invoke("export", old, tmp_path / f"new{index}", *flags).exit_code == 0
    news = [tmp_path / f"new{index}" for index in range(len(changes))]
    result = invoke("verify", old, *news, "--json-instances", instances)
    assert result.exit_code == 0, result.output
    assert "dog = y[0]" in result.stdout
    assert "labels themselves were not checked" in result.stdout
    other = ee.verify(linear(tmp_path / "other", bias=-BIAS), *news, instances=INSTANCES)
    only_cause(other, "weights")
    assert len(other.causes) == len(news)


def test_top_k_of_an_output_that_was_called_scores_agrees_with_it(tmp_path):
    def model(x):
        return {"scores": x @ KERNEL}

    input_fn = ee.build_serving_input_fn({"x": ee.Tensor(KERNEL.shape[:1])})
    best = ee.export_model(model, tmp_path / "best", input_fn, outputs=ee.top_k(["dog", "cat"], 1))
    assert ee.verify(model, best, instances=INSTANCES).ok
    assert not ee.verify(lambda x: {"scores": 2 * x @ KERNEL}, best, instances=INSTANCES).ok


def test_labels_in_another_order_fail_when_the_outputs_function_is_given(tmp_path):
    def model(x):
        return x @ KERNEL

    input_fn = ee.build_serving_input_fn(ee.Tensor((3,), field="x"))
    ee.export_model(model, tmp_path, input_fn, outputs=ee.label_scores(["cat", "dog"]))
    clean(ee.verify(model, tmp_path, instances=INSTANCES, outputs=ee.label_scores(["cat", "dog"])))
    assert not ee.verify(model, tmp_path, instances=INSTANCES, outputs=ee.label_scores(["dog", "cat"])).ok


def test_an_estimator_and_its_checkpoints_against_its_exports(tmp_path):
    trained = regression.make(tmp_path / "run").train(regression.forever, steps=2)
    input_fn = ee.build_serving_input_fn({"x": ee.Tensor((3,))}, passthrough=["key"])
    export = trained.export_saved_model(str(tmp_path / "export"), input_fn)
    clean(ee.verify(trained, export, instances=INSTANCES, serving_input_fn=input_fn))
    clean(ee.verify(trained, export, instances=INSTANCES))
    clean(ee.verify(tmp_path / "run", export))

    def never_restored():
        x = graphs.placeholder("float32", 3)
        return {"x": x}, regression.model_fn_for()({"x": x}, None, "infer").predictions

    fresh = graphs.save(tmp_path / "fresh", never_restored)
    trained.train(regression.forever, steps=2)
    for reference in (trained, tmp_path / "run"):
        only_cause(ee.verify(reference, export, instances=INSTANCES), "version", "model.ckpt-2", "model.ckpt-4")
        only_cause(ee.verify(reference, fresh, instances=INSTANCES), "weights", "hidden: differs", "top: differs")
    with pytest.raises(ee.ModelError, match="no variables"):
        ee.verify(tmp_path / "run", graphs.elementwise(tmp_path / "none", tf.square))
    with pytest.raises(ee.ConfigError, match="Put it first"):
        ee.verify(export, tmp_path / "run", instances=INSTANCES)


def test_a_copied_run_is_judged_by_its_own_checkpoint(tmp_path):
    trained = regression.make(tmp_path / "run").train(regression.forever, steps=2)
    export = trained.export_saved_model(str(tmp_path / "export"), ee.build_serving_input_fn({"x": ee.Tensor((3,))}))
    copy = shutil.copytree(tmp_path / "run", tmp_path / "copy")
    (copy / "checkpoint").write_text(f'model_checkpoint_path: "{tmp_path}/run/model.ckpt-2"')  # As tf.estimator's.
    shutil.rmtree(tmp_path / "run")
    regression.make(tmp_path / "run").train(regression.forever, steps=1)
    for file in (tmp_path / "run").glob("model.ckpt-0.*"):
        file.replace(file.with_name(file.name.replace("-0.", "-2.")))
    clean(ee.verify(copy, export))


@pytest.mark.oracle
def test_a_real_canned_estimator_agrees_with_its_export(tmp_path):
    columns = [tf.feature_column.numeric_column("x", 3)]
    trained = v1.estimator.LinearRegressor(columns, str(tmp_path / "run")).train(regression.forever, steps=2)
    input_fn = ee.build_example_serving_input_fn({"x": ee.Tensor((3,))})
    export = trained.export_saved_model(str(tmp_path / "export"), input_fn)
    examples = list(input_fn.sample(3)["examples"])
    for key in (None, "predict"):
        clean(ee.verify(trained, export, instances=examples, serving_input_fn=input_fn, signature_name=key))
    clean(ee.verify(tmp_path / "run", export))


def test_an_estimator_is_judged_on_the_checkpoint_that_it_chooses(tmp_path):
    model = regression.make(tmp_path / "run").train(regression.forever, steps=1).train(regression.forever, steps=5)
    model.latest_checkpoint = lambda: f"{model.model_dir}/model.ckpt-1"
    export = model.export_saved_model(tmp_path / "export", regression.serving_input_fn)
    clean(ee.verify(model, export, instances=INSTANCES))


@each_keras
def test_a_key_among_the_features_goes_around_the_model_as_in_its_export(keras, tmp_path):
    def input_fn():
        fields = {"km": v1.placeholder(tf.float32, [None, 3]), "key": v1.placeholder(tf.string, [None])}
        return ee.ServingInputReceiver(dict(fields), fields)

    model = network(keras)
    frame = pd.DataFrame({"km": ROWS.tolist(), "key": list(map(str, range(len(ROWS))))})
    export = ee.export_model(model, tmp_path, input_fn)
    clean(ee.verify(model, export, instances=frame.to_dict("records"), serving_input_fn=input_fn))
    with pytest.raises(ee.RequestError, match="to_dict"):
        ee.verify(model, export, instances=frame)
