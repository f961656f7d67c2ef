"""A converted file gives its model's answers for negative, zero, huge, NaN and infinite values, or is not written."""

import contextlib
import itertools
import os
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export._tools.convert.checks.edge_cases import EdgeCases
from support import converted

layers = keras.layers
each_format = pytest.mark.parametrize("suffix", [".onnx", ".tflite"])
FLOATS = [0, 1e-8, -0.005, 0.5, -0.5, 1, -1, 2.5, 7, -7, 100, -100, 1e9, -1e9, np.nan, np.inf, -np.inf]


def unary(names, module=tf.math):
    return {name: lambda x, _, name=name: getattr(module, name)(x) for name in names.split()}


def binary(names):
    return {name: getattr(tf.math, name) for name in names.split()}


def across(names):
    """Ops along an axis that holds both values."""
    return {name: lambda *pair, name=name: getattr(tf.math, name)(tf.stack(pair, 1), axis=1) for name in names.split()}


FOR_ANY_TYPE = {
    **unary("negative square"),
    **binary("add subtract multiply floormod maximum minimum less greater_equal equal not_equal"),
    **across("reduce_sum reduce_mean reduce_max reduce_min cumsum"),
    "where": lambda x, y: tf.where(x > 0, x, y),
    "where_rows": lambda x, y: tf.compat.v1.where(x > 0, tf.stack([x, y], 1), tf.stack([y, x], 1)),
    "not_less": lambda x, y: ~(x < y),
    "clip": lambda x, _: tf.clip_by_value(x, -3, 5),
    "to_bool": lambda x, _: tf.cast(x, tf.bool),
}
FOR_FLOATS = {
    **unary("abs sign floor ceil round sqrt rsqrt exp expm1 log log1p tanh sigmoid log_sigmoid softplus softsign"),
    **unary("erf reciprocal is_nan is_inf is_finite"),
    **unary("relu relu6 elu selu leaky_relu silu gelu", tf.nn),
    **binary("divide divide_no_nan floordiv squared_difference atan2"),
    **across("reduce_prod reduce_logsumexp l2_normalize"),
    "is_lowest": lambda x, _: tf.equal(x, -np.inf),
}
FOR_INTEGERS = {
    "one_hot": lambda x, _: tf.one_hot(x, 4),
    "mask": lambda x, _: tf.sequence_mask(x, 4),
    "to_float": lambda x, _: tf.cast(x, tf.float32),
}


def common_ops(suffix):
    """For each type, the ops that a format has."""
    ops = {"float32": FOR_ANY_TYPE | FOR_FLOATS, "int64": FOR_ANY_TYPE | FOR_INTEGERS}
    ops["int32"] = ops["int64"] | unary("abs sign") | binary("floordiv") | across("argmax")
    if suffix == ".onnx":
        ops["int64"] = ops["int32"]
    return ops


def pairs(dtype):
    random = np.random.default_rng(0)
    if dtype == "float32":
        values = [*FLOATS, *random.normal(0, 10, 4)]
        return np.array(list(itertools.product(values, values)), dtype).T.copy()
    limit = np.iinfo(dtype).max
    divisors = [1, -1, 2, 7, -7, 120, limit, *random.integers(-limit, limit, 4), *random.integers(-99, 0, 2)]
    return np.array(list(itertools.product([0, *divisors], divisors)), dtype).T.copy()


def convert(model, file, inputs, **options):
    return ee.convert(model, file, ee.build_serving_input_fn(inputs), **options)


@each_format
def test_each_common_op_gives_tensorflows_answers(tmp_path, suffix):
    ops = common_ops(suffix)

    def model(features):
        return {
            f"{name}_{dtype}": op(features[f"x_{dtype}"], features[f"y_{dtype}"])
            for dtype in ops
            for name, op in ops[dtype].items()
        }

    columns = {f"{name}_{dtype}": row for dtype in ops for name, row in zip("xy", pairs(dtype), strict=True)}
    count = max(map(len, columns.values()))
    columns = {name: np.resize(row, count) for name, row in columns.items()}
    inputs = {name: ee.Tensor((), row.dtype.name) for name, row in columns.items()}
    probe = [dict.fromkeys(columns, 2), dict.fromkeys(columns, 3)]  # Synthetic integers may be 0, and divide.
    file = convert(model, tmp_path / f"model{suffix}", inputs, probe=probe)
    assert not [name for name, one in converted.description(file)["inputs"].items() if "must_not_be" in one]
    got = converted.run(file, columns)
    for name, wanted in model({name: tf.constant(row) for name, row in columns.items()}).items():
        if wanted.dtype.is_floating:
            np.testing.assert_allclose(got[name], wanted, rtol=1e-4, atol=1e-6, err_msg=name)
        else:
            np.testing.assert_array_equal(got[name], wanted, err_msg=name)


@each_format
def test_ops_inside_a_loop_are_fixed_too(tmp_path, suffix):
    def model(x, n):
        def step(count, x, n):
            return count + 1, tf.math.softplus(tf.where(tf.math.is_finite(x), x, 200.0)), n // 2

        _, y, m = tf.while_loop(lambda count, *_: count < 2, step, (0, x, n))
        return {"y": y, "m": m}

    file = convert(model, tmp_path / f"model{suffix}", {"x": ee.Tensor(()), "n": ee.Tensor((), "int32")})
    got = converted.run(file, {"x": np.float32([np.nan]), "n": np.int32([-5])})
    assert (got["y"].tolist(), got["m"].tolist()) == ([200], [-2])


def test_ops_inside_a_tensorflow_1_loop_are_fixed_too(tmp_path):
    v1 = tf.compat.v1
    v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default(), v1.Session() as session:
            n = v1.placeholder(tf.int32, [None])
            _, m = v1.while_loop(lambda count, _: count < 2, lambda count, n: (count + 1, n // 2), (0, n))
            v1.saved_model.simple_save(session, str(tmp_path / "export"), {"n": n}, {"m": m})
    finally:
        v1.enable_control_flow_v2()
    file = ee.convert(tmp_path / "export", tmp_path / "model.onnx")
    assert converted.run(file, {"n": np.int32([-5, 9])})["m"].tolist() == [-2, 2]


def test_signed_ids_pick_the_models_rows_and_an_invalid_id_picks_none(tmp_path):
    table = tf.Variable(np.arange(10, dtype="float32"))

    def model(user, item):
        return {"y": tf.gather(table, user % 9 + 1) + 100 * tf.gather(table, item)}

    file = convert(model, tmp_path / "model.onnx", dict.fromkeys(["user", "item"], ee.Tensor((), "int64")))
    users = np.int64([-3, -(2**62) - 1])
    assert converted.run(file, {"user": users, "item": np.int64([0, 0])})["y"].tolist() == (users % 9 + 1).tolist()
    with pytest.raises(Exception, match="out of data bounds"):
        converted.run(file, {"user": users, "item": np.int64([0, -1])})


def far_tail(x):
    """ONNX has no `erfc`, and `1 - erf` is 0 from 4 up. Here that takes an `x` above 40."""
    near = tf.clip_by_value(x / 10, 0, 5)
    return tf.math.erfc(near) * tf.exp(near * near)


@pytest.mark.parametrize("beside", ["nothing", "image", "embedding"])
def test_a_difference_that_only_an_edge_case_shows_refuses_the_file(tmp_path, beside):
    other, use = {
        "nothing": (ee.Tensor(()), lambda other: other),
        "image": (ee.Image((4, 4)), lambda pixels: tf.reduce_mean(pixels, (1, 2, 3))),
        "embedding": (ee.Tensor((), "int32"), lambda ids: tf.nn.embedding_lookup(tf.range(20.0), ids)),
    }[beside]

    def model(n, other):
        return {"y": far_tail(tf.cast(n, tf.float32)), "z": use(other) * 2}

    with pytest.raises(ee.ExportError, match="for large values of 'n'.*output 'y'.*probe="):
        convert(model, tmp_path / "model.onnx", {"n": ee.Tensor((), "int32"), "other": other})
    assert not list(tmp_path.iterdir())


def test_real_instances_excuse_only_the_values_outside_their_range(tmp_path, caplog):
    def write(*values):
        probe = [{"x": value} for value in values]
        return convert(lambda x: {"y": far_tail(x % 200)}, tmp_path / "model.onnx", {"x": ee.Tensor(())}, probe=probe)

    with pytest.raises(ee.ExportError, match="The given instances span such values"):
        write(1, 205)
    file = write(1, 5)
    assert "large" in converted.description(file)["inputs"]["x"]["must_not_be"]
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def test_a_script_refuses_the_ordinary_values_that_its_file_gets_wrong(tmp_path):
    options = {"probe": [{"x": [1.0, 2.0]}, {"x": [5.0, 3.0]}], "script": tmp_path / "predict.py"}
    convert(lambda x: {"y": far_tail(x % 200)}, tmp_path / "model.onnx", {"x": ee.Tensor((2,))}, **options)
    predict = converted.script(tmp_path / "predict.py")
    assert predict([{"x": [4.0, 2.5]}])[0]["y"] == pytest.approx(far_tail(tf.constant([4.0, 2.5])).numpy(), abs=1e-4)
    with pytest.raises(ValueError, match="'x' must stay within the range of the instances"):
        predict([{"x": [4.0, 110.0]}])


def test_a_column_is_tried_by_itself_where_the_model_refuses_a_whole_row(tmp_path):
    def model(row):
        return {"y": tf.gather(tf.range(20.0), row[:, 0]) + far_tail(tf.cast(row[:, 1], tf.float32))}

    with pytest.raises(ee.ExportError, match="for large values of 'row'"):
        convert(model, tmp_path / "model.onnx", {"row": ee.Tensor((2,), "int32")})


@each_format
def test_what_has_no_answer_in_the_model_refuses_nothing(tmp_path, caplog, suffix):
    """The class of a NaN, the sine of a rounded huge number, and a mask of a huge length."""
    steps = [layers.Conv1D(3, 2, activation="relu"), layers.MaxPool1D(), layers.Flatten(), layers.Dense(4, "softmax")]
    network = keras.Sequential([keras.Input((5, 2)), *steps])

    def model(x, seconds, length):
        scores = network(x)
        return {
            "scores": scores,
            "best": tf.math.top_k(scores, 2).indices,
            "phase": tf.sin(tf.cast(seconds, tf.float32) * 6.28 / 86400),
            "steps": tf.reduce_sum(tf.cast(tf.sequence_mask(length), tf.float32), 1),
        }

    inputs = {"x": ee.Tensor((5, 2)), "seconds": ee.Tensor((), "int64"), "length": ee.Tensor((), "int32")}
    file = convert(model, tmp_path / f"model{suffix}", inputs)
    x = np.ones((1, 5, 2), np.float32)
    got = converted.run(file, {"x": x, "seconds": np.int64([0]), "length": np.int32([3])})
    np.testing.assert_allclose(got["scores"], network(x), atol=1e-5)
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


def test_a_plausible_number_where_the_model_has_none_refuses_the_file(tmp_path):
    """Where a power overflows, LiteRT gives the largest float, and the product then looks like any other."""

    def model(x):
        return {"y": x**5 * 1e-37}

    with pytest.raises(ee.ExportError, match="for huge values of 'x'.*not inf"):
        convert(model, tmp_path / "model.tflite", {"x": ee.Tensor(())})
    options = {"probe": [{"x": 1.0}, {"x": 5.0}], "script": tmp_path / "predict.py"}
    file = convert(model, tmp_path / "model.tflite", {"x": ee.Tensor(())}, **options)
    with pytest.raises(ValueError, match="cannot take huge values of 'x'"):
        converted.script(tmp_path / "predict.py")([{"x": 2e9}])
    assert converted.description(file)["inputs"]["x"]["must_not_be"] == ["huge", "infinite"]


def test_at_no_moment_is_an_old_file_beside_a_new_one(tmp_path, monkeypatch):
    files, states = [tmp_path / "model.onnx", tmp_path / "model.onnx.json"], []
    for file in files:
        file.write_text("old")
    rename = os.replace

    def watched(source, target, **options):
        rename(source, target, **options)
        if Path(target).parent == tmp_path:
            states.append([file.read_bytes() == b"old" for file in files if file.exists()])

    monkeypatch.setattr(os, "replace", watched)
    convert(lambda x: {"y": 2 * x}, files[0], {"x": ee.Tensor(())})
    assert states == [[False], [False, False]]


@pytest.mark.parametrize(("given", "is_written"), [(1, True), (2, False)])
def test_a_tie_among_large_values_excuses_only_its_own_two_classes(tmp_path, monkeypatch, given, is_written):
    def model(x):
        return {"best": tf.argmax(tf.stack([tf.sin(x), tf.zeros_like(x), -2 * tf.ones_like(x)], 1), 1)}

    original = EdgeCases.__init__

    def with_another_class_at_large_ties(self, *args, **options):
        original(self, *args, **options)
        run = self._run

        def changed(inputs):
            is_tie = np.isfinite(inputs["x"]) & (abs(inputs["x"]) > 1e6)  # Rounding decides the sign of their sine.
            ties.append(is_tie.any())
            return {"best": np.where(is_tie, given, run(inputs)["best"])}

        self._run = changed

    ties = []
    monkeypatch.setattr(EdgeCases, "__init__", with_another_class_at_large_ties)
    with contextlib.nullcontext() if is_written else pytest.raises(ee.ExportError, match="output 'best' became"):
        convert(model, tmp_path / "model.onnx", {"x": ee.Tensor(())})
    assert any(ties)
