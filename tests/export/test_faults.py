"""One catalogue of models through an Estimator's export, `export_model`, `inspect`, `verify` and the server's probe."""

import logging
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export._base.graph.findings import Fault
from estimator_export._base.runtime import locate
from estimator_export._base.runtime.model import Model
from estimator_export._tools.serve import merging
from estimator_export.export.check import Check
from support import faults, graphs
from support.commands import inspected, invoke
from support.exports import HAS_KERAS_3, each_keras
from support.paths import DATA

v1 = tf.compat.v1
needs_keras_3 = pytest.mark.skipif(not HAS_KERAS_3, reason="needs Keras 3")


@pytest.fixture
def warnings(caplog):
    """Gives the package's warnings since the last call."""

    def take():
        ours = [r for r in caplog.records if r.name.startswith("estimator_export") and r.levelno >= logging.WARNING]
        caplog.clear()
        return "\n".join(record.getMessage() for record in ours)

    return take


def obstacle(folder):
    model = Model(folder)
    decision = merging.decide(model, model.signatures["serving_default"], None, is_assumed=True)
    return None if decision.merges else decision.reason


def tf2_routes(case, folder):
    """The arguments of `export_model` for the Estimator's export, and for the function itself."""
    return [(folder, None), *([(lambda x: {"y": case.function(x)}, case.input_fn)] if case.live else [])]


@pytest.mark.parametrize("case", faults.FAULTY, ids=str)
def test_every_route_names_the_same_fault(case, tmp_path, warnings):
    folder = case.exported(tmp_path)
    assert bool(locate.versions(tmp_path / "export")) != case.rejected
    reasons = Path(folder, "assets.extra", "export_faults.txt")
    assert re.search(case.words, reasons.read_text() if case.rejected else warnings())
    folder = shutil.copytree(folder, tmp_path / "named" / "1")

    if case.fixed:
        assert not inspected(ee.export_model(folder, tmp_path / "fixed"))
    for model, input_fn in () if case.fixed else tf2_routes(case, folder):
        with pytest.raises(ee.ExportError, match=case.words):
            ee.export_model(model, tmp_path / "again", input_fn)
    assert not list(tmp_path.glob("again/*"))

    assert bool(re.search(case.words, inspected(folder))) == case.in_graph

    valid = ee.export_model(lambda x: {"y": x}, tmp_path / "valid", faults.FLOATS) if case.kind == "weights" else folder
    report = ee.verify(valid, folder, instances=case.instances)
    assert {cause.kind for cause in report.causes} == {case.kind}
    assert re.search(case.words, str(report), re.DOTALL)

    if case.kind in ("training mode", "padding"):
        assert obstacle(folder)


@pytest.mark.parametrize("case", faults.SUBTLE, ids=str)
def test_hard_rows_show_what_ordinary_ones_do_not(case, tmp_path):
    with pytest.raises(ee.ExportError, match=f"{case.words}.*allow_batch_dependence=True"):
        ee.export_model(lambda x: {"y": case.function(x)}, tmp_path, case.input_fn)
    folder = ee.export_model(lambda x: {"y": case.function(x)}, tmp_path, case.input_fn, allow_batch_dependence=True)
    assert case.words in obstacle(folder)


@pytest.mark.parametrize("case", faults.SAMPLING, ids=str)
def test_sampling_is_published(case, tmp_path, warnings):
    folder = case.exported(tmp_path)
    assert locate.find(tmp_path / "export") == Path(folder)
    model = Model(ee.export_model(case.function, tmp_path / "again", case.input_fn))
    (rows,) = model.run(model.signatures["serving_default"], {"x": np.full((20, 4), 0.5, "float32")}).values()
    assert len(np.unique(rows, axis=0)) > 1
    assert not warnings()


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x, noise: {"y": tf.nn.dropout(x, 0.5) + noise}, faults.DROPOUT),
        (lambda x, noise: {"y": faults.batch_norm(x) + noise, "x": x}, faults.STATISTICS),
        (lambda x, noise: {"y": tf.cumsum(x), "noise": noise}, faults.OTHER_ROWS),
        (lambda x, noise: {"y": x + float(tf.executing_eagerly()), "noise": noise}, "output 'y' differs"),
        (lambda x, noise: tf.image.random_flip_left_right((x + noise)[:, None, :, None]), "random_flip"),
    ],
)
def test_sampling_hides_no_other_fault(function, words, tmp_path):
    with pytest.raises(ee.ExportError, match=words):
        ee.export_model(lambda x: function(x, tf.random.normal(tf.shape(x))), tmp_path, faults.FLOATS)


@needs_keras_3
def test_a_keras_seed_that_only_samples_is_not_called_state(tmp_path):
    import keras

    seed = keras.random.SeedGenerator(1)
    folder = ee.export_model(lambda x: x + keras.random.normal(tf.shape(x), seed=seed), tmp_path, faults.FLOATS)
    predictor = ee.Predictor(folder)
    assert predictor.predict(faults.ROWS) != predictor.predict(faults.ROWS)


@pytest.mark.parametrize("case", faults.VALID, ids=str)
def test_a_valid_model_raises_no_alarm(case, tmp_path, warnings):
    folder = case.exported(tmp_path)
    assert locate.versions(tmp_path / "export")
    for model, input_fn in tf2_routes(case, folder):
        again = ee.export_model(model, tmp_path / "again", input_fn)
        assert not inspected(again)
        report = ee.verify(folder, again, instances=case.instances)
        assert report.ok, report
    assert not warnings()
    assert not inspected(folder)


@pytest.mark.parametrize(
    ("function", "dtype", "words"),
    [
        (tf.sin, "float32", None),
        (tf.zeros_like, "float32", None),
        (lambda x: tf.map_fn(tf.io.read_file, x), "string", None),
        (lambda x: tf.squeeze(x[:, None]), "float32", "shape of output 'y' changes"),
        (lambda x: tf.sequence_mask(tf.cast(x, "int32")), "float32", "the batch's longest row"),
        (lambda x: x + 0 * tf.random.uniform([]), "float32", "random op"),
        (lambda x: tf.strings.to_number(x) / tf.reduce_max(tf.strings.to_number(x)), "string", "other instances"),
        (
            lambda x: tf.reduce_mean(tf.cast(tf.sequence_mask(tf.strings.length(x)), "float32"), 1),
            "string",
            "other ins",
        ),
        (lambda x: tf.reduce_mean(tf.strings.length(tf.strings.split(x).to_tensor()), 1), "string", "Padding counts"),
        (lambda x: x - tf.minimum(tf.reduce_min(x), 0), "int64", "other instances"),
    ],
)
def test_which_signatures_are_kept_apart(function, dtype, words, tmp_path):
    reason = obstacle(graphs.elementwise(tmp_path, function, dtype))
    assert words in reason if words else reason is None


def test_hard_values_reach_into_records_and_lines(tmp_path):
    for builder in (ee.build_example_serving_input_fn, ee.build_csv_serving_input_fn):
        with pytest.raises(ee.ExportError, match="other instances"):
            ee.export_model(lambda x: tf.clip_by_norm(x, 10.0), tmp_path, builder({"x": ee.Tensor()}))


def test_the_users_own_instances_are_probed(tmp_path, warnings):
    def model(x):
        return x * tf.where(tf.reduce_any(tf.equal(x, 42)), 2.0, 1.0)

    single = ee.build_serving_input_fn({"x": ee.Tensor()})
    folder = ee.export_model(model, tmp_path, single)
    assert (warnings(), obstacle(folder)) == ("", None)
    with pytest.raises(ee.ExportError, match="other instances"):
        ee.export_model(model, tmp_path, single, probe=[1, 42])
    served = Model(ee.export_model(model, tmp_path, single, probe=[1, 42], warmup=True, allow_batch_dependence=True))
    assert merging.obstacle(served, served.signatures["serving_default"], {"x": np.float32([1, 42])})


@needs_keras_3
def test_a_sparse_feature_into_keras_3_is_called_padding(tmp_path):
    import keras

    words = keras.Input((None,), dtype="string", name="x")
    hot = keras.layers.StringLookup(vocabulary=["a", "b", "c"], output_mode="multi_hot")(words)
    model = keras.Model(words, keras.layers.Dense(1, kernel_initializer="ones", name="count")(hot))
    with pytest.raises(ee.ExportError, match="Padding counts"):
        ee.export_model(model, tmp_path, faults.WORDS)
    folder = ee.export_model(model, tmp_path, faults.WORDS, allow_batch_dependence=True)
    assert "Padding counts" in inspected(folder)
    report = ee.verify(model, folder, instances=faults.RECORDS["instances"], serving_input_fn=faults.WORDS)
    assert [cause.kind for cause in report.causes] == ["padding", "padding"]


@each_keras
def test_layers_in_inference_mode_raise_no_alarm(keras, tmp_path, warnings):
    layers = keras.layers
    stack = [layers.LSTM(3, dropout=0.2, recurrent_dropout=0.2), layers.LayerNormalization(), layers.Dropout(0.5)]
    model = keras.Sequential([keras.Input((2, 4), name="x"), *stack, layers.BatchNormalization(), layers.Dense(3)])
    folder = ee.export_model(model, tmp_path, outputs=ee.top_k(["a", "b", "c"], 2))
    assert (warnings(), inspected(folder), obstacle(folder)) == ("", "", None)


def test_labels_of_an_image_model_are_not_called_binary(tmp_path):
    image = ee.build_serving_input_fn(ee.Image((4, 4)))
    assert not inspected(
        ee.export_model(lambda x: tf.reduce_mean(x, [1, 2]), tmp_path, image, outputs=ee.top_k(list("rgb"), 1))
    )


def test_a_counter_is_named_and_the_live_one_is_left_alone(tmp_path):
    calls = tf.Variable(0.0, name="calls")

    def counting(x):
        return x + tf.floor(calls.assign_add(1.0) / 100)

    with pytest.raises(ee.ExportError, match="alter the next one's answer"):
        ee.export_model(counting, tmp_path, faults.FLOATS)
    folder = ee.export_model(counting, tmp_path, faults.FLOATS, allow_batch_dependence=True)
    assert "changes 'calls'" in inspected(folder)
    assert calls.numpy() == 0


@pytest.mark.parametrize("others", [[], [0.99]], ids=["alone", "beside a large one"])
def test_small_scores_may_not_double(others, tmp_path):
    def model(x):
        return x[:, :1] * 0 + [*others, 5e-5 if tf.executing_eagerly() else 1e-4]

    with pytest.raises(ee.ExportError, match="differs by up to 5e-05"):
        ee.export_model(model, tmp_path, faults.FLOATS)


def test_nan_for_some_instances_is_only_a_warning(tmp_path, warnings):
    ee.export_model(lambda x: tf.sqrt(x - 5), tmp_path, faults.FLOATS)
    assert "NaN for 4 of the 4 synthetic instances" in warnings()
    ee.export_model(lambda x: tf.sqrt(x - 5), tmp_path, faults.FLOATS, probe=[[6] * 4, [7] * 4])
    assert not warnings()


def test_a_tensor_that_is_fed_and_fetched_is_named_and_fixed(tmp_path):
    def build():
        x, key = graphs.placeholder(), graphs.placeholder("string")
        return {"x": x, "key": key}, {"y": x * 2, "key": key}

    old, instances = graphs.save(tmp_path / "old" / "1", build), [{"x": 1, "key": "a"}, {"x": 2, "key": "b"}]
    assert ee.Predictor(old).predict(instances[:1]) == [{"key": "a", "y": 2}]
    assert "'key' is an input's own tensor" in inspected(old)
    assert [cause.kind for cause in ee.verify(old, old, instances=instances).causes] == ["interface"]
    report = ee.verify(old, ee.export_model(old, tmp_path / "new"), instances=instances)
    assert report.ok
    assert "both fed and fetched" in str(report)


def test_damaged_weights_are_found_without_loading(tmp_path):
    folder = Path(faults.VALID[0].exported(tmp_path))
    (data,) = folder.glob("variables/*.data-*")
    data.write_bytes(data.read_bytes()[:2])
    assert "missing or damaged" in inspected(folder)


@needs_keras_3
def test_variables_that_keras_3_did_not_track_are_found_and_fixed(tmp_path):
    import keras

    holder = tf.Module()
    holder.net = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2)])
    holder.call = tf.function(lambda x: {"y": holder.net(x)}, input_signature=[tf.TensorSpec([None, 2], name="x")])
    tf.saved_model.save(holder, str(tmp_path / "old" / "1"), signatures=holder.call)
    assert "was not saved" in inspected(tmp_path / "old")
    result = invoke("export", tmp_path / "old", tmp_path / "new")
    assert (result.exit_code, "only Python's loader restores" in result.stderr) == (0, True)
    assert not inspected(tmp_path / "new")


@pytest.mark.parametrize("program", sorted(DATA.glob("legacy/*-tf*")), ids=lambda folder: folder.name)
def test_what_the_real_estimator_exported_raises_no_alarm(program, tmp_path):
    folder = shutil.copytree(locate.find(program / "export"), tmp_path / "1")
    check = Check(folder, {})
    check.run()
    # The wide and deep programs take raw features, so tf.estimator left out their default signature.
    expected = ["There is no 'serving_default' signature"] if program.name.startswith("widedeep") else []
    for found in (inspected(folder).splitlines(), map(str, check.findings)):
        assert [text.partition(",")[0] for text in found] == expected
    assert check.accepted.keys() == Model(folder).signatures.keys()


@pytest.mark.parametrize("shape", [(), None])
def test_a_switch_in_the_signature_is_probed_at_its_default(shape, tmp_path):
    def build():
        x, rate = graphs.placeholder("float32", 64), v1.placeholder_with_default(0.0, shape)
        return {"x": x, "rate": rate}, {"y": tf.cumsum(faults.old_dropout(x, 1 - rate))}

    check = Check(graphs.save(tmp_path, build), {})
    check.run()
    assert {finding.fault for finding in check.findings} - {Fault.AWKWARD_INTERFACE} == {Fault.DEPENDENT_ROWS}


def test_strings_of_unknown_rank_are_probed_as_a_batch(tmp_path):
    def build():
        text = v1.placeholder(tf.string)
        return {"x": text}, {"y": tf.cumsum(tf.strings.length(text))}

    assert "other instances" in obstacle(graphs.save(tmp_path, build))


def test_what_the_graph_shows_counts_when_every_synthetic_word_is_unknown(tmp_path, warnings):
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a", "b"], [5.0, 7.0]), 1.0)
    words = ee.build_serving_input_fn({"x": ee.Tensor((), "string")})
    with pytest.raises(ee.ExportError, match=faults.STATISTICS):
        ee.export_model(lambda x: faults.batch_norm(table.lookup(x)), tmp_path, words)

    def mean_of_words(x):
        return tf.reduce_mean(table.lookup(tf.strings.split(x + " .").to_tensor()), 1)

    ee.export_model(mean_of_words, tmp_path, words)
    assert "Padding counts" in warnings()


def test_nan_refuses_only_on_evidence(tmp_path, warnings):
    ee.export_model(lambda x: tf.math.log(x - 1900), tmp_path, faults.FLOATS)
    assert "is NaN" in warnings()
    with pytest.raises(ee.ExportError, match="'b' is NaN"):
        ee.export_model(
            lambda x: {"a": tf.sqrt(x), "b": tf.sqrt(-1 - x * x)}, tmp_path, faults.FLOATS, probe=[[1] * 4, [-1] * 4]
        )


@pytest.mark.parametrize("tolerance", [1e-4, None])
@pytest.mark.parametrize(
    ("weights", "words"), [([1, 1, 1, np.nan], "'weights' holds NaN"), ([np.inf] * 4, "'weights' holds inf")]
)
def test_a_weight_that_is_no_number_is_refused(weights, words, tolerance, tmp_path):
    variable = tf.Variable(weights, name="weights")
    with pytest.raises(ee.ExportError, match=words):
        ee.export_model(lambda x: x * variable, tmp_path, faults.FLOATS, tolerance=tolerance)


def test_an_infinite_mask_is_no_fault(tmp_path):
    mask = tf.Variable([0, -np.inf, -np.inf, -np.inf])
    folder = ee.export_model(lambda x: tf.nn.softmax(x + mask), tmp_path, faults.FLOATS)
    assert ee.Predictor(folder).predict([[1, 2, 3, 4]]) == [{"output": [1, 0, 0, 0]}]


def test_a_long_id_in_a_csv_line_is_left_as_it_is(tmp_path, warnings):
    lines = ee.build_csv_serving_input_fn({"x": ee.Tensor()}, passthrough=["id"])
    folder = ee.export_model(lambda x: x * 2, tmp_path, lines, probe=["1.5,89014103211118510720"])
    assert not warnings()
    assert ee.Predictor(folder).predict(["2,7"]) == [{"id": "7", "output": 4}]
