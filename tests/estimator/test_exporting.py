import os
import types
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export import estimator
from estimator_export.estimator.export import ClassificationOutput, PredictOutput, RegressionOutput
from support.regression import X, forever, make, meta_graphs, model_fn_for, once, serving_input_fn, signatures

v1 = tf.compat.v1
KEYED = ee.build_serving_input_fn({"x": ee.Tensor((3,))}, passthrough=["key"])


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return make(tmp_path_factory.mktemp("trained")).train(forever, steps=5)


@pytest.fixture
def export(trained, tmp_path):
    """Exports the trained weights with some of the spec's fields changed."""

    def export(receiver_fn=serving_input_fn, **fields):
        return make(trained.model_dir, model_fn=model_fn_for(**fields)).export_saved_model(tmp_path, receiver_fn)

    return export


def y_of(fields):
    return fields["predictions"]["y"]


def test_an_export_predicts_what_the_estimator_does(trained, export, caplog):
    path = export()
    assert isinstance(path, bytes)
    served = tf.saved_model.load(os.fsdecode(path)).signatures["serving_default"](x=tf.constant(X))["y"]
    np.testing.assert_allclose(served, [row["y"] for row in trained.predict(once)], atol=1e-6)
    assert not [record for record in caplog.records if record.name.startswith("estimator_export")]


def test_passthrough_reaches_every_predict_signature(export):
    path = export(KEYED, export_outputs=lambda f: {"other": PredictOutput(y_of(f))})
    for name in ("serving_default", "other"):
        assert ee.Predictor(path, name).predict([{"x": [1, 2, 3], "key": "k"}])[0]["key"] == "k"


def test_passthrough_and_forward_features_agree_but_a_clash_is_refused(trained, export, tmp_path):
    path = ee.forward_features(trained, "key").export_saved_model(tmp_path, KEYED)
    assert set(signatures(path)["serving_default"].outputs) == {"key", "y"}
    with pytest.raises(ee.ExportError, match="'key' is to be passed through, but signature 'serving_default'"):
        export(KEYED, predictions=lambda f: {"key": y_of(f)})


def test_a_foreign_receiver_and_its_alternatives(export):
    def receiver_fn():
        text, key = v1.placeholder(tf.string, [None]), v1.placeholder(tf.string, [None])
        x = tf.stack(tf.io.decode_csv(text, [0.0] * 3), axis=1)
        return types.SimpleNamespace(
            features={"x": x},
            receiver_tensors={"text": text, "key": key},
            receiver_tensors_alternatives={"raw": x},
            passthrough={"key": key},
        )

    found = {name: (set(s.inputs), set(s.outputs)) for name, s in signatures(export(receiver_fn)).items()}
    assert found == {"serving_default": ({"text", "key"}, {"y", "key"}), "raw:serving_default": ({"input"}, {"y"})}


def test_dropped_signatures_and_a_missing_default_are_warned_about(export, caplog):
    def outputs(fields):
        y = y_of(fields)
        return {
            "serving_default": ClassificationOutput(y),
            "regression": RegressionOutput(y),
            "scaled": PredictOutput(y * v1.placeholder(tf.float32, [], name="scale")),
            "predict": PredictOutput(y),
        }

    assert list(signatures(export(export_outputs=outputs))) == ["predict"]
    assert "'serving_default', 'regression' dropped from the export: classify and regress" in caplog.text
    assert "'scaled' dropped from the export: it depends on the placeholder 'scale'" in caplog.text
    assert "no 'serving_default' signature, so each request must give a signature_name ('predict')" in caplog.text


def test_shapes_that_do_not_batch_are_warned_about(export, caplog):
    def scalar_fn():
        value = v1.placeholder(tf.float32, [])
        return estimator.export.ServingInputReceiver({"x": tf.fill([1, 3], value)}, {"value": value})

    export(scalar_fn)
    assert "Input 'value' has shape ()" in caplog.text
    caplog.clear()
    export(predictions=lambda f: {"y": y_of(f), "first": tf.reshape(y_of(f)[0], [1, 1]), "version": tf.constant(3)})
    assert [name for name in ("y", "first", "version") if f"Output {name!r}" in caplog.text] == ["first", "version"]


@pytest.mark.parametrize(
    "call",
    [
        lambda y: v1.py_func(abs, [y], tf.float32, name="culprit"),
        lambda y: v1.py_func(abs, [y], tf.float32, stateful=False, name="culprit"),
        lambda y: tf.function(lambda t: tf.py_function(abs, [t], tf.float32, name="culprit"), autograph=False)(y),
    ],
)
def test_python_in_the_graph_is_refused_and_leaves_nothing(export, tmp_path, call):
    with pytest.raises(ee.ExportError, match="calls Python at node 'culprit'"):
        export(predictions=lambda f: call(y_of(f)))
    assert not list(tmp_path.iterdir())


def test_what_cannot_be_exported_is_named(export, tmp_path):
    with pytest.raises(ValueError, match=r"lacks: \['extra'\]"):
        export(predictions=lambda f: y_of(f) + v1.get_variable("extra", []))
    with pytest.raises(ValueError, match="no default"):
        export(export_outputs=lambda f: {"a": PredictOutput(y_of(f)), "b": PredictOutput(y_of(f))})
    with pytest.raises(ValueError, match="must return a ServingInputReceiver"):
        export(lambda: None)
    with pytest.raises(ValueError, match="no checkpoint to export"):
        make(tmp_path / "untrained").export_saved_model(tmp_path, serving_input_fn)


def test_vocabularies_and_extra_assets_travel_with_the_export(trained, tmp_path):
    vocabulary = tmp_path / "words.txt"
    vocabulary.write_text("no\nyes\n")

    def predictions(fields):
        words = tf.lookup.TextFileInitializer(str(vocabulary), tf.int64, -1, tf.string, -2)
        return v1.lookup.StaticHashTable(words, "?").lookup(tf.ones_like(y_of(fields)[:, 0], tf.int64))

    model = make(trained.model_dir, model_fn=model_fn_for(predictions=predictions))
    path = model.export_savedmodel(tmp_path / "export", serving_input_fn, {"docs/words": vocabulary})
    vocabulary.unlink()
    assert ee.Predictor(path).predict([{"x": [1, 2, 3]}]) == [{"output": "yes"}]
    assert Path(os.fsdecode(path), "assets.extra/docs/words").read_text() == "no\nyes\n"


@pytest.mark.parametrize("object_based", [False, True])
def test_a_scaffolds_saver_governs_restoring_and_export(tmp_path, object_based):
    def model_fn(features, labels, mode):
        step, weight = v1.train.get_global_step(), v1.get_variable("weight", initializer=1.0)
        if mode == estimator.ModeKeys.TRAIN:
            average = v1.get_variable("average", initializer=5.0)
            saver = tf.train.Checkpoint(weight=average, step=step) if object_based else None
            fields = {"loss": weight * 1, "train_op": step.assign_add(1)}
        else:
            saver = (
                tf.train.Checkpoint(weight=weight, step=step)
                if object_based
                else v1.train.Saver({"average": weight, "global_step": step})
            )
            fields = {"predictions": features["x"][:, 0] * 0 + weight}
        return estimator.EstimatorSpec(mode, scaffold=v1.train.Scaffold(saver=saver), **fields)

    model = make(tmp_path, model_fn=model_fn).train(once, steps=1)
    assert next(model.predict(once)) == 5
    path = model.export_saved_model(tmp_path / "export", serving_input_fn)
    assert ee.Predictor(path).predict([{"x": [1, 2, 3]}]) == [{"output": 5}]


def test_all_modes_go_into_one_saved_model(trained, tmp_path):
    supervised = estimator.experimental.build_raw_supervised_input_receiver_fn({"x": tf.ones([1, 3])}, tf.ones([1, 1]))
    modes = {"train": supervised, "eval": supervised, "infer": serving_input_fn}
    path = trained.experimental_export_all_saved_models(tmp_path, modes)
    assert list(meta_graphs(path)) == ["train", "eval", "serve"]
    with tf.Graph().as_default(), v1.Session() as session:
        graph = v1.saved_model.load(session, ["train"], os.fsdecode(path))
        inputs = graph.signature_def["train"].inputs
        train_op = v1.get_collection("saved_model_train_op")
        session.run(train_op, {inputs["x"].name: X, inputs["label"].name: X[:, :1]})
        assert session.run(v1.train.get_global_step()) == 6


def test_a_weight_that_the_scaffold_feeds_is_not_untrained_in_a_warm_started_export(tmp_path):
    def model_fn(features, mode):
        given = tf.compat.v1.placeholder(tf.float32, [])
        fed = tf.compat.v1.get_variable("fed", initializer=given)
        warm = tf.compat.v1.get_variable("warm", initializer=0.0)
        scaffold = tf.compat.v1.train.Scaffold(init_feed_dict={given: 3.0})
        return estimator.EstimatorSpec(mode, {"y": features["x"] * fed + warm}, scaffold=scaffold)

    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        session.run(tf.compat.v1.get_variable("warm", initializer=5.0).initializer)
        checkpoint = tf.compat.v1.train.Saver().save(session, str(tmp_path / "old/model"))
    settings = estimator.WarmStartSettings(checkpoint, "warm")
    model = estimator.Estimator(model_fn, tmp_path / "run", warm_start_from=settings)
    export = model.export_saved_model(tmp_path / "export", ee.build_serving_input_fn({"x": ee.Tensor(())}))
    assert ee.Predictor(export).predict([{"x": 2}]) == [{"y": 11}]
