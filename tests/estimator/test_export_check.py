"""What an Estimator does with the check's findings, and the signatures that it mends."""

import dataclasses
import os
from pathlib import Path

import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export import estimator
from estimator_export.runtime.model import Model
from support import faults

v1 = tf.compat.v1
SOUND = faults.Case("sound", tf.identity)


def pinned(x):
    with tf.device("/device:GPU:7"):
        return tf.sin(x)


def by_hand():
    fed = {"x": v1.placeholder(tf.float32, [None, 4]), "key": v1.placeholder(tf.string, [None])}
    return estimator.export.ServingInputReceiver(fed, fed)


@pytest.mark.parametrize("scheme", ["", "file://", "ram://"])
@pytest.mark.parametrize("as_text", [False, True])
def test_a_hand_written_receiver_is_checked_wherever_it_is_written(scheme, as_text, tmp_path, caplog):
    model = faults.Case("mixing", tf.cumsum).trained(tmp_path / "run")
    folder = model.export_saved_model(f"{scheme}{tmp_path}/export", by_hand, as_text=as_text)
    assert [record.levelname for record in caplog.records if "other instances" in record.message] == ["WARNING"]
    assert ee.Predictor(folder).predict([{"x": [1, 2, 3, 4], "key": "a"}]) == [{"y": [1, 2, 3, 4]}]
    assert len(tf.io.gfile.listdir(f"{scheme}{tmp_path}/export")) == 1


def test_a_key_that_the_model_hands_back_can_be_fetched_by_the_cpp_session(tmp_path, caplog):
    def model_fn(features, labels, mode):
        return estimator.EstimatorSpec(mode, {"key": features["key"], "y": features["x"] * 2})

    trained = SOUND.trained(tmp_path / "run")
    model = Model(estimator.Estimator(model_fn, trained.model_dir).export_saved_model(tmp_path / "export", by_hand))
    signature = model.signatures["serving_default"]
    feeds = {signature.inputs["key"].name: tf.constant(["a", "b"]).numpy()}
    assert model.engine.run(feeds, [signature.outputs["key"].name])[0].tolist() == [b"a", b"b"]
    assert "fetched" not in caplog.text


@pytest.mark.parametrize(
    ("fault", "words"),
    [({"function": pinned}, "does not load"), ({"function": faults.looked_up, "local_init_op": tf.no_op}, "table")],
)
def test_exports_that_cannot_serve_push_out_only_each_other(fault, words, tmp_path, caplog):
    sound, broken = SOUND.trained(tmp_path / "a"), dataclasses.replace(SOUND, **fault).trained(tmp_path / "b")
    exporter, base = estimator.LatestExporter("latest", faults.FLOATS, exports_to_keep=2), tmp_path / "export"

    def export(model):
        return Path(os.fsdecode(exporter.export(model, str(base), model.latest_checkpoint(), {}, False)))

    good = [export(sound) for _ in range(2)]
    bad = [export(broken) for _ in range(3)]
    assert words in caplog.text
    assert words in (bad[-1] / "assets.extra" / "export_faults.txt").read_text()
    assert sorted(base.iterdir()) == [*good, *bad[1:]]
    mended = [export(sound) for _ in range(2)]
    assert sorted(base.iterdir()) == mended


def test_a_best_export_that_cannot_serve_does_not_set_the_bar(tmp_path):
    sound, broken = SOUND.trained(tmp_path / "a"), faults.Case("pinned", pinned).trained(tmp_path / "b")
    exporter = estimator.BestExporter("best", faults.FLOATS)
    results = [
        exporter.export(model, str(tmp_path / "export"), model.latest_checkpoint(), {"loss": loss}, False)
        for model, loss in ((sound, 3.0), (broken, 1.0), (sound, 2.0), (sound, 2.5))
    ]
    assert [result is not None for result in results] == [True, True, True, False]


@pytest.fixture(scope="module")
def canned(tmp_path_factory):
    model = estimator.LinearClassifier([tf.feature_column.numeric_column("x")], tmp_path_factory.mktemp("canned"))
    return model.train(lambda: ({"x": tf.ones([1, 1])}, tf.constant([1])), steps=1)


def test_a_canned_model_answers_the_builders_request_by_default(canned, tmp_path, caplog):
    builder = ee.build_serving_input_fn({"x": ee.Tensor()}, passthrough=["key"])
    folder = canned.export_saved_model(tmp_path, lambda: builder())
    assert set(Model(folder).signatures) == {"serving_default", "predict"}
    assert ee.Predictor(folder, "serving_default").predict([{"x": 1, "key": "a"}])[0]["key"] == "a"
    assert "serving_default" not in caplog.text


def test_a_classify_signature_that_renames_the_input_is_kept_with_a_warning(canned, tmp_path, caplog):
    canned.export_saved_model(tmp_path, ee.build_example_serving_input_fn({"x": ee.Tensor()}))
    assert "always called 'inputs'" not in caplog.text
    text = ee.build_serving_input_fn({"x": ee.Bytes(tf.strings.to_number, field="image_bytes")})
    assert list(Model(canned.export_saved_model(tmp_path, text)).signatures["serving_default"].inputs) == ["inputs"]
    assert 'does not take \'image_bytes\'. Send "signature_name": "predict"' in caplog.text
