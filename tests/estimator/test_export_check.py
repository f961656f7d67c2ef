"""What an Estimator does with the check's findings, and the signatures that it fixes."""

import dataclasses
import json
import os
import shutil
from pathlib import Path

import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export import estimator
from estimator_export._base.runtime import locate
from estimator_export._base.runtime.model import Model
from estimator_export.export.check import Check
from estimator_export.legacy.contrib.experiment import Experiment
from estimator_export.legacy.contrib.export_strategies import make_export_strategy
from support import faults, old_models

v1 = tf.compat.v1
VALID = faults.Case("valid", tf.identity)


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

    trained = VALID.trained(tmp_path / "run")
    model = Model(estimator.Estimator(model_fn, trained.model_dir).export_saved_model(tmp_path / "export", by_hand))
    signature = model.signatures["serving_default"]
    feeds = {signature.inputs["key"].name: tf.constant(["a", "b"]).numpy()}
    assert model.engine.run(feeds, [signature.outputs["key"].name])[0].tolist() == [b"a", b"b"]
    assert "fetched" not in caplog.text


@pytest.fixture(scope="module")
def doubling(tmp_path_factory):
    """Gives Estimators that apply a function to their input, and share one weight that was trained to 2."""
    folder = dataclasses.replace(VALID, weight=2.0).trained(tmp_path_factory.mktemp("doubling")).model_dir

    def doubling(function):
        def model_fn(features, labels, mode):
            return estimator.EstimatorSpec(mode, {"y": function(features["x"]) * v1.get_variable("weight", [])})

        return estimator.Estimator(model_fn, folder)

    return doubling


def answer(folder):
    return ee.Predictor(folder).predict([[1, 2, 3, 4]])[0]["y"]


def dropout(x):
    return tf.nn.dropout(x, 0.5)


def zero_by_zero(x):
    nothing = v1.get_variable("global_zero", initializer=0.0, collections=[v1.GraphKeys.LOCAL_VARIABLES])
    return x * (nothing / nothing)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (pinned, "does not load"),
        (dropout, "ESTIMATOR_EXPORT_ALLOW_TRAINING_MODE=1"),
        (zero_by_zero, "is NaN"),
        (lambda x: x * v1.placeholder(tf.float32, [], "rate"), "placeholder 'rate'"),
        (lambda x: x * tf.cast(tf.strings.length(tf.io.read_file(__file__)), tf.float32), "test_export_check.py"),
    ],
)
def test_a_direct_export_with_a_fault_raises_and_is_set_aside(function, words, doubling, tmp_path):
    with pytest.raises(ee.ExportError, match=words):
        doubling(function).export_saved_model(tmp_path, faults.FLOATS)
    (rejected,) = tmp_path.iterdir()
    assert words in (rejected / "assets.extra" / "export_faults.txt").read_text()
    with pytest.raises(ee.ModelError, match="Its last export was rejected"):
        ee.Predictor(tmp_path)


@pytest.mark.parametrize("scheme", ["", "ram://"])
def test_rejected_exports_are_few_and_push_out_no_version(scheme, doubling, tmp_path):
    exporter, base = estimator.LatestExporter("latest", faults.FLOATS, exports_to_keep=1), f"{scheme}{tmp_path}"
    exporter.export(doubling(tf.identity), base, None, {}, False)
    for _ in range(4):
        with pytest.raises(ee.ExportError):
            exporter.export(doubling(dropout), base, None, {}, False)
    assert len(tf.io.gfile.listdir(base)) == 1 + 3
    assert answer(base) == [2, 4, 6, 8]


def test_a_rejected_export_does_not_set_the_bar(doubling, tmp_path):
    def offer(function, loss):
        exporter = estimator.BestExporter("best", faults.FLOATS)
        return exporter.export(doubling(function), str(tmp_path), None, {"loss": loss}, False) is not None

    assert offer(tf.identity, 3.0)
    with pytest.raises(ee.ExportError):
        offer(dropout, 1.0)
    assert [offer(tf.identity, 2.0), offer(tf.identity, 2.5)] == [True, False]


def test_a_check_that_crashes_publishes_nothing(doubling, tmp_path, monkeypatch):
    monkeypatch.setattr(Check, "run", lambda self: 1 / 0)
    with pytest.raises(ee.ExportError, match="could not be checked. ZeroDivisionError"):
        doubling(tf.identity).export_saved_model(tmp_path, faults.FLOATS)
    assert not locate.versions(tmp_path)


def test_a_model_that_refuses_synthetic_instances_is_published(doubling, tmp_path):
    def picky(x):
        with tf.control_dependencies([tf.debugging.assert_equal(x[:, 3], 4.0)]):
            return tf.identity(x)

    assert answer(doubling(picky).export_saved_model(tmp_path, faults.FLOATS)) == [2, 4, 6, 8]


def test_dropout_whose_rate_the_client_gives_is_published(tmp_path):
    def receiver_fn():
        fed = {"x": v1.placeholder(tf.float32, [None, 4]), "rate": v1.placeholder(tf.float32, [])}
        return estimator.export.ServingInputReceiver({"x": tf.nn.dropout(fed["x"], fed["rate"])}, fed)

    model = Model(VALID.trained(tmp_path / "run").export_saved_model(tmp_path / "export", receiver_fn))
    feeds = {"x": tf.ones([1, 4]).numpy(), "rate": tf.zeros([]).numpy()[...]}
    assert model.run(model.signatures["serving_default"], feeds)["y"].tolist() == [[1, 1, 1, 1]]


def test_pixels_that_the_model_scales_again_need_a_stated_range(doubling, tmp_path):
    model = doubling(lambda x: tf.reduce_mean(x / 255, [1, 2, 3]))
    with pytest.raises(ee.ExportError, match="scales its pixels itself"):
        model.export_saved_model(tmp_path, ee.build_serving_input_fn({"x": ee.Image((4, 4))}))
    folder = model.export_saved_model(tmp_path, ee.build_serving_input_fn({"x": ee.Image((4, 4), scale="0..255")}))
    white = tf.io.encode_png(tf.constant(255, tf.uint8, (4, 4, 3))).numpy()
    assert ee.Predictor(folder).predict([{"image_bytes": white}]) == [{"y": pytest.approx(2)}]


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_readers_skip_a_marked_version_unless_it_is_named(scheme, doubling, tmp_path):
    good, marked = (doubling(one).export_saved_model(tmp_path, faults.FLOATS) for one in (tf.identity, tf.negative))
    Path(os.fsdecode(marked), "assets.extra").mkdir()
    Path(os.fsdecode(marked), "assets.extra", "export_faults.txt").touch()
    assert answer(f"{scheme}{tmp_path}") == [2, 4, 6, 8]
    assert answer(scheme + os.fsdecode(marked)) == [-2, -4, -6, -8]
    shutil.rmtree(good)
    with pytest.raises(ee.ModelError, match="Every version failed"):
        answer(f"{scheme}{tmp_path}")


def test_a_file_that_fills_a_table_becomes_an_asset(doubling, tmp_path):
    numbers = tmp_path / "numbers.txt"
    numbers.write_text("5 6 7 8 9")

    def looked_up(x):
        values = tf.strings.to_number(tf.strings.split([tf.io.read_file(str(numbers))]).values)
        contents = tf.lookup.KeyValueTensorInitializer(tf.range(5, dtype=tf.int64), values)
        return v1.lookup.StaticHashTable(contents, 0.0).lookup(tf.cast(x, tf.int64))

    folder = doubling(looked_up).export_saved_model(tmp_path / "export", faults.FLOATS)
    numbers.unlink()
    assert answer(folder) == answer(ee.export_model(folder, tmp_path / "again")) == [12, 14, 16, 18]


def test_a_dataset_of_lines_that_fills_a_table_is_named(doubling, tmp_path):
    numbers = tmp_path / "numbers.txt"
    numbers.write_text("5\n6\n")

    def looked_up(x):
        lines = tf.data.TextLineDataset(str(numbers)).map(tf.strings.to_number).enumerate()
        table = v1.lookup.StaticHashTable(tf.data.experimental.DatasetInitializer(lines), 0.0)
        return table.lookup(tf.cast(x, tf.int64))

    with pytest.raises(ee.ExportError, match=r"numbers\.txt', which is not part of the export"):
        doubling(looked_up).export_saved_model(tmp_path / "export", faults.FLOATS)


def counting(folder, faulty_exports=(), **options):
    """An Estimator whose weight is its step and whose statistic is its negative. Some of its exports have dropout."""
    exports = []

    def model_fn(features, labels, mode):
        weight = v1.get_variable("weight", initializer=0.0)
        statistic = v1.get_variable("statistic", initializer=0.0, trainable=False)
        y = features["x"] * (weight - statistic) / 2
        if mode == estimator.ModeKeys.PREDICT:
            exports.append(mode)
            return estimator.EstimatorSpec(mode, {"y": dropout(y) if len(exports) in faulty_exports else y})
        step = tf.group(weight.assign_add(1.0), statistic.assign_sub(1.0), v1.train.get_global_step().assign_add(1))
        return estimator.EstimatorSpec(mode, loss=tf.constant(1.0), train_op=step)

    config = estimator.RunConfig(save_checkpoints_steps=1, save_summary_steps=0, checkpoint_save_graph_def=False)
    return estimator.Estimator(model_fn, folder, config, **options)


def ones():
    return {"x": tf.ones([1, 4])}


def job(model, steps):
    exporter = estimator.LatestExporter("Servo", faults.FLOATS)
    evaluation = estimator.EvalSpec(ones, 1, exporters=exporter, start_delay_secs=0, throttle_secs=0)
    return estimator.train_and_evaluate(model, estimator.TrainSpec(ones, steps), evaluation)


def experiment(model, steps):
    options = {"export_strategies": make_export_strategy(faults.FLOATS), "train_steps_per_iteration": 1}
    return Experiment(model, ones, ones, train_steps=steps, eval_steps=1, **options).continuous_train_and_eval()


@pytest.mark.parametrize("run", [job, experiment])
def test_a_job_trains_on_and_fails_only_if_its_last_export_was_rejected(run, tmp_path):
    run(counting(tmp_path, faulty_exports=[1]), 2)
    model = counting(tmp_path, faulty_exports=[1, 2])
    with pytest.raises(ee.ExportError, match="The job has ended"):
        run(model, 4)
    assert model.get_variable_value("global_step") == 4
    assert answer(tmp_path / "export/Servo") == [2, 4, 6, 8]


def test_a_rerun_tries_a_rejected_export_again_and_the_switch_publishes_it(tmp_path, monkeypatch):
    for _ in range(2):
        with pytest.raises(ee.ExportError):
            job(counting(tmp_path, faulty_exports=[1]), 1)
    monkeypatch.setenv("ESTIMATOR_EXPORT_ALLOW_TRAINING_MODE", "1")
    _, [folder] = job(counting(tmp_path, faulty_exports=[1]), 1)
    assert Model(folder).stateful == {"serving_default"}
    assert job(counting(tmp_path), 1) == (None, None)


def test_an_evaluator_task_fails_if_its_last_export_was_rejected(tmp_path, monkeypatch):
    counting(tmp_path).train(ones, steps=1)
    cluster = {"cluster": {"chief": ["127.0.0.1:1"]}, "task": {"type": "evaluator", "index": 0}}
    monkeypatch.setenv("TF_CONFIG", json.dumps(cluster))
    with pytest.raises(ee.ExportError, match="The job has ended"):
        job(counting(tmp_path, faulty_exports=[1]), 1)


def test_a_warm_start_is_exported_only_if_it_leaves_no_weight_untrained(tmp_path):
    source = counting(tmp_path / "source").train(ones, steps=2).model_dir

    def export(*names):
        settings = estimator.WarmStartSettings(source, list(names))
        return counting(tmp_path / "new", warm_start_from=settings).export_saved_model(tmp_path / "out", faults.FLOATS)

    assert answer(export("weight", "statistic")) == [2, 4, 6, 8]
    for chosen, left_out in (("weight", "statistic"), ("statistic", "weight")):
        with pytest.raises(ee.ExportError, match=f"leaves out '{left_out}'"):
            export(chosen)


def test_a_statistic_that_a_renamed_warm_start_leaves_out_is_untrained(tmp_path):
    def model_fn(features, mode):
        mean = v1.get_variable("b/moving_mean", initializer=0.0, trainable=False)
        return estimator.EstimatorSpec(mode, {"y": v1.get_variable("b/w", ()) * (features["x"] - mean)})

    stored = {"a/w": 2.0, "a/moving_mean": 5.0}
    source = old_models.checkpoint(tmp_path / "m", lambda: [v1.Variable(stored[name], name=name) for name in stored])
    settings = estimator.WarmStartSettings(source, ["b/w"], var_name_to_prev_var_name={"b/w": "a/w"})
    with pytest.raises(ee.ExportError, match="leaves out 'b/moving_mean'"):
        estimator.Estimator(model_fn, tmp_path / "new", warm_start_from=settings).export_saved_model(
            tmp_path / "out", faults.FLOATS
        )


def test_a_frozen_random_weight_that_the_warm_start_lacks_is_untrained(tmp_path):
    def model_fn(features, mode):
        frozen = v1.get_variable("frozen", initializer=tf.random.normal(()), trainable=False)
        return estimator.EstimatorSpec(mode, {"y": features["x"] * v1.get_variable("weight", ()) * frozen})

    source = old_models.checkpoint(tmp_path / "old/m", lambda: v1.get_variable("weight", initializer=2.0))
    settings = estimator.WarmStartSettings(source, ["weight"])
    model = estimator.Estimator(model_fn, tmp_path / "new", warm_start_from=settings)
    with pytest.raises(ee.ExportError, match="leaves out 'frozen'"):
        model.export_saved_model(tmp_path / "out", faults.FLOATS)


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
