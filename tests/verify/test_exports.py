"""Faults planted in exports that were written with nothing but TensorFlow."""

import json
import sys

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis.extra import numpy as arrays

import estimator_export as ee
from estimator_export._base.checks import compare
from support import graphs
from support.commands import invoke, run
from support.parity import BIAS, INSTANCES, KERNEL, ROWS, clean, dense, linear, only_cause

v1 = tf.compat.v1


@pytest.fixture(scope="module")
def valid(tmp_path_factory):
    return linear(tmp_path_factory.mktemp("valid") / "model")


@pytest.fixture
def instances_file(tmp_path):
    path = tmp_path / "instances.jsonl"
    path.write_text("".join(json.dumps(instance) + "\n" for instance in INSTANCES))
    return path


def named(folder, outputs, name="x", dtype="float32"):
    def build():
        x = graphs.placeholder(dtype, 3)
        return {name: x}, outputs(dense(tf.cast(x, tf.float32)))

    return graphs.save(folder, build)


def batch_norm(y):
    normal = v1.nn.fused_batch_norm(y[:, None, None], [1.0, 1.0], [0.0, 0.0], is_training=True, name="bn")[0]
    return normal[:, 0, 0]


@pytest.mark.parametrize("instances", [INSTANCES, INSTANCES[:1], ROWS, ROWS.tolist(), iter(INSTANCES)])
def test_a_valid_export_gets_a_clean_report(valid, tmp_path, instances):
    report = ee.verify(valid, linear(tmp_path / "copy"), instances=instances)
    clean(report)
    assert not report.notes


def test_dropout_is_named_even_when_both_sides_have_it(tmp_path):
    sides = [linear(tmp_path / name, lambda y: tf.nn.dropout(y, 0.5, seed=1)) for name in "ab"]
    report = ee.verify(*sides, instances=INSTANCES)
    only_cause(report, "training mode", "from one call to the next", "RandomUniform")
    assert [cause.side for cause in report.causes] == list(map(str, sides))


def test_dropout_that_the_answers_hide_is_named(tmp_path):
    model = linear(tmp_path / "a", lambda y: tf.nn.dropout(y, 0.5) > 1000)
    only_cause(ee.verify(model, model, instances=INSTANCES), "training mode", "dropout")


@pytest.mark.parametrize("last", [tf.identity, lambda y: tf.argmax(y, 1)])
def test_dropout_that_is_switched_off_is_no_fault(tmp_path, last):
    model = linear(tmp_path / "a", lambda y: last(tf.nn.dropout(y, v1.placeholder_with_default(0.0, ()))))
    clean(ee.verify(model, model, instances=INSTANCES))


@pytest.mark.parametrize("instances", [INSTANCES, INSTANCES[:1], INSTANCES[:1] * 3])
def test_batch_statistics_are_named_even_when_both_sides_use_them(valid, tmp_path, instances):
    model = linear(tmp_path / "a", batch_norm)
    for reference in (valid, model):
        only_cause(ee.verify(reference, model, instances=instances), "training mode", "its batch", "FusedBatchNorm")


def test_an_init_op_that_resets_the_weights_is_named_even_when_both_sides_have_it(valid, tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        x = graphs.placeholder("float32", 3)
        y = dense(x, np.ones_like(KERNEL))
        session.run(v1.global_variables_initializer())
        session.run(v1.global_variables()[0].assign(KERNEL))
        init = v1.global_variables_initializer()
        v1.saved_model.simple_save(session, str(tmp_path / "a"), {"x": x}, {"y": y}, legacy_init_op=init)
    for reference in (valid, tmp_path / "a"):
        text = only_cause(ee.verify(reference, tmp_path / "a", instances=INSTANCES), "weights", "initialised again")
        assert "'kernel'" in text
        assert "'bias'" not in text


def test_only_the_variables_that_differ_are_named(valid, tmp_path):
    report = ee.verify(valid, linear(tmp_path / "a", bias=BIAS + 0.125), instances=INSTANCES)
    assert "kernel" not in only_cause(report, "weights", "1 of its 2 variables", "bias: differs by up to 0.125")
    assert report.differences[0].largest == pytest.approx(0.125, abs=1e-6)
    assert report.sides[0].model[-8:] != report.sides[1].model[-8:]


def test_a_base_folder_that_gives_another_version_is_named(valid, tmp_path):
    linear(tmp_path / "1")
    linear(tmp_path / "2", kernel=KERNEL * 2)
    only_cause(ee.verify(valid, tmp_path, instances=INSTANCES), "version", "version 2, but version 1")
    only_cause(ee.verify(tmp_path / "1", tmp_path / "2", instances=INSTANCES), "weights", "kernel")


def test_another_signature_is_named_on_either_side(valid, tmp_path):
    def build():
        x = graphs.placeholder("float32", 3)
        y = dense(x)
        return {"serving_default": ({"x": x}, {"y": tf.sigmoid(y)}), "logits": ({"x": x}, {"y": y})}

    both = graphs.save(tmp_path / "both", build)
    only_cause(ee.verify(valid, both, instances=INSTANCES), "signature", "'logits' gives")
    only_cause(ee.verify(both, valid, instances=INSTANCES), "signature", f"{both}#logits")
    clean(ee.verify(f"{both}#logits", valid, instances=INSTANCES))


@pytest.mark.parametrize(
    ("step", "words"),
    [
        (lambda x: x / 255, "rescaled from 0..1 to 0..255"),
        (lambda x: x * 2 - 1, "rescaled from -1..1 to 0..1"),
        (lambda x: x[..., ::-1], "reversed in its channels"),
    ],
)
def test_another_pixel_range_or_channel_order_is_named(tmp_path, step, words):
    sides = [
        graphs.elementwise(tmp_path / name, lambda x, f=f: dense(tf.reduce_mean(f(x), [1, 2])), "float32", 2, 2, 3)
        for name, f in (("a", tf.identity), ("b", step))
    ]
    report = ee.verify(*sides, instances=np.linspace(0, 1, 36).reshape(3, 2, 2, 3))
    only_cause(report, "preprocessing", words)
    assert report.sides[1].inputs == "x (0..1)"


def test_without_a_cause_the_report_says_what_was_ruled_out(valid, tmp_path):
    report = ee.verify(valid, linear(tmp_path / "a", tf.tanh), instances=INSTANCES)
    assert not report
    assert not report.causes
    kinds = {line.partition(":")[0] for line in report.ruled_out[str(tmp_path / "a")]}
    assert kinds == {"training mode", "signature", "version", "interface", "weights", "preprocessing", "precision"}
    assert "No cause found" in str(report)
    assert "all 2 variables are equal" in str(report)


def test_nan_on_both_sides_is_no_agreement(valid, tmp_path):
    model = linear(tmp_path / "a", lambda y: tf.sqrt(-tf.abs(y)))
    only_cause(ee.verify(model, model, instances=INSTANCES), "nan", "instances[0]")
    assert not ee.verify(valid, model, instances=INSTANCES).ok


@pytest.mark.parametrize(
    ("outputs", "words"),
    [
        (lambda y: {"y": y[:, None]}, "float32 [1, 2]"),
        (lambda y: {"y": y[:, :1]}, "float32 [1]"),
        (lambda y: {"y": tf.as_string(y)}, "string [2]"),
        (lambda y: {"a": tf.argmax(y, 1), "b": tf.as_string(y)}, "no output for 'y'"),
        (lambda y: {"z": tf.tanh(y)}, "z = y"),
        (lambda y: {"output_0": y}, "lost its name"),
    ],
)
def test_outputs_that_do_not_correspond_are_named(valid, tmp_path, outputs, words):
    only_cause(ee.verify(valid, named(tmp_path / "a", outputs), instances=INSTANCES), "interface", words)


def test_a_key_in_common_is_not_enough(tmp_path):
    def build(name, step):
        x, key = graphs.placeholder("float32", 3), graphs.placeholder("string")
        return {"x": x, "key": key}, {name: step(dense(x)), "key": tf.identity(key)}

    first = graphs.save(tmp_path / "a", lambda: build("y", tf.identity))
    second = graphs.save(tmp_path / "b", lambda: build("z", tf.as_string))
    only_cause(ee.verify(first, second, instances=INSTANCES), "interface")


def test_a_dropped_output_fails_unless_the_others_are_chosen(valid, tmp_path):
    two = named(tmp_path / "two", lambda y: {"y": y, "best": tf.argmax(y, 1)})
    only_cause(ee.verify(two, valid, instances=INSTANCES), "interface", "'best'", "Clients that read")
    clean(ee.verify(two, valid, instances=INSTANCES, only=["y"]))
    assert "'best' was compared with nothing" in str(ee.verify(valid, two, instances=INSTANCES))


def test_renaming_on_purpose_is_noted(valid, tmp_path):
    report = ee.verify(valid, named(tmp_path / "a", lambda y: {"price": y}, name="size"), instances=INSTANCES)
    clean(report)
    assert "'x' is called 'size'" in str(report)
    assert "'y' is called 'price'" in str(report)


def test_a_large_value_does_not_hide_a_small_one_and_tiny_values_are_still_compared(tmp_path):
    for name, scales in (("large", ([1e7, 1], [1e7, 2])), ("tiny", (1e-7, 2e-7))):
        sides = [linear(tmp_path / f"{name}{at}", lambda y, s=scale: y * s) for at, scale in enumerate(scales)]
        assert not ee.verify(*sides, instances=INSTANCES).ok


def test_equal_answers_for_all_instances_are_noted(tmp_path):
    model = linear(tmp_path / "a", tf.zeros_like)
    assert "agreement shows little" in str(ee.verify(model, model, instances=INSTANCES))


def test_rows_of_unequal_length_and_fixed_batches_are_compared(tmp_path):
    def fixed():
        x = v1.placeholder("float32", [2, None])
        return {"x": x}, {"y": tf.reduce_sum(x, 1)}

    free = graphs.elementwise(tmp_path / "free", lambda x: tf.reduce_sum(x, 1), "float32", None)
    clean(ee.verify(free, graphs.save(tmp_path / "fixed", fixed), instances=[[1], [2, 3], [4, 5, 6]]))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"instances": []}, "no instances"),
        ({}, "real instances"),
        ({"instances": INSTANCES[0]}, "must be a list"),
        ({"instances": [*INSTANCES, {"x": [1]}]}, r"instances\[5\]"),
        ({"instances": [{"z": [1, 2, 3]}]}, "no input 'z'"),
        ({"instances": INSTANCES, "tolerance": float("inf")}, "finite"),
        ({"instances": INSTANCES, "tolerance": float("nan")}, "finite"),
        ({"instances": INSTANCES, "only": ["z"]}, "no output 'z'"),
        ({"instances": INSTANCES, "loader": print}, "image files"),
        ({"instances": INSTANCES, "signature_name": "z"}, "no signature 'z'"),
    ],
)
def test_what_would_compare_nothing_is_refused(valid, options, words):
    with pytest.raises(ee.Error, match=words):
        ee.verify(valid, valid, **options)


def test_empty_answers_and_a_lone_side_are_refused(valid, tmp_path):
    empty = linear(tmp_path / "a", lambda y: y[:, :0])
    with pytest.raises(ee.RequestError, match="empty"):
        ee.verify(empty, empty, instances=INSTANCES)
    with pytest.raises(ee.ConfigError, match="at least one target"):
        ee.verify(valid, instances=INSTANCES)


@given(arrays.arrays("float32", (2, 3)), arrays.arrays("float32", (2, 3)))
def test_floats_agree_only_when_they_are_close(first, second):
    assert compare.measure(list(first), list(first), 0).ok == (not np.isnan(first).any())
    if compare.measure(list(first), list(second), 1e-4).ok:
        assert np.allclose(second.astype(float), first.astype(float), rtol=1e-4, atol=1e-4)


def test_large_integers_must_be_equal():
    assert not compare.measure([np.array(2**60)], [np.array(2**60 + 1)], 0.5).ok


def test_an_integer_that_became_a_float_gets_no_tolerance():
    assert compare.measure([np.array(10**6)], [np.array(1e6)], 1e-4).ok
    assert not compare.measure([np.array(10**6)], [np.array(1e6 + 50)], 1e-4).ok


def test_weights_of_two_exports_that_the_instances_do_not_reach_are_noted(valid, tmp_path):
    other = linear(tmp_path / "a", kernel=KERNEL * np.float32([[1], [1], [2]]))
    clean(report := ee.verify(valid, other, instances=[[1, 2, 0], [3, 1, 0]]))
    assert "other weights than the reference in 'kernel'," in str(report)


def test_the_command_gives_the_verdict_as_its_exit_code(valid, tmp_path, instances_file):
    other = linear(tmp_path / "a", bias=BIAS * 2)
    result = invoke("verify", valid, valid, other, "--json-instances", instances_file)
    assert result.exit_code == 1
    assert f"{instances_file}, line" in result.stdout
    assert f"Cause (weights), {other}" in result.stdout
    report = json.loads(invoke("verify", valid, other, "--json-instances", instances_file, "--format", "json").stdout)
    assert (report["ok"], [cause["kind"] for cause in report["causes"]]) == (False, ["weights"])
    assert invoke("verify", valid, other, "--json-instances", instances_file, "--tolerance", 1).exit_code == 0
    assert invoke("verify", valid, "--json-instances", instances_file).exit_code == 2


def test_two_exports_are_compared_without_importing_tensorflow(valid, tmp_path, instances_file):
    argv = ["verify", valid, linear(tmp_path / "a"), "--json-instances", instances_file]
    done = run(sys.executable, "-X", "importtime", "-m", "estimator_export", *argv)
    assert "OK: the answers to 5 instance(s) agree" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported
    assert "tensorflow" not in imported


def test_a_missing_output_is_not_blamed_on_a_signature_that_lacks_it_too(tmp_path):
    def export(name, **signatures):
        spec = tf.TensorSpec([None], name="x")
        functions = {key: tf.function(one).get_concrete_function(spec) for key, one in signatures.items()}
        tf.saved_model.save(tf.Module(), tmp_path / name, functions)
        return tmp_path / name

    def scores(x):
        return {"score": 2 * x}

    old = export("old", serving_default=lambda x: scores(x) | {"class": tf.as_string(x > 0)}, regression=scores)
    report = ee.verify(old, export("new", serving_default=scores), instances=[1.0, -3.0])
    only_cause(report, "interface", "'class'")
    assert "#regression" not in str(report)


def summing_a_series(folder, length, factor=1.0):
    def build():
        x = v1.placeholder(tf.float32, [length])
        return {"x": x}, {"y": tf.cumsum(x) * factor}

    return graphs.save(folder, build)


@pytest.mark.parametrize("is_one_instance", [True, False])
def test_a_series_of_a_fixed_length_is_fed_as_predict_feeds_it(tmp_path, is_one_instance):
    old, same = (summing_a_series(tmp_path / name, 8) for name in ("old", "same"))
    steps = [float(step) for step in range(8)]
    instances = [{"x": steps}] if is_one_instance else [{"x": step} for step in steps]
    assert ee.verify(old, same, instances=instances).ok
    report = ee.verify(old, summing_a_series(tmp_path / "doubled", 8, 2.0), instances=instances)
    assert [difference.largest for difference in report.differences] == [sum(steps)]


def test_an_iterators_state_in_a_checkpoint_is_no_damage(tmp_path):
    weight = tf.Variable([2.0, 3.0])
    prefix = tf.train.Checkpoint(weight=weight, data=iter(tf.data.Dataset.range(3))).save(str(tmp_path / "m"))
    export = graphs.elementwise(tmp_path / "1", lambda x: x * tf.compat.v1.Variable([2.0, 3.0]), "float32", 2)
    assert ee.verify(prefix, export).ok
