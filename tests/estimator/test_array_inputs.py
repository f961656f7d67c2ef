"""`numpy_input_fn` and `pandas_input_fn`. On TensorFlow 2.15, the real ones pass the same tests."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

from estimator_export.errors import ConfigError
from estimator_export.estimator.v1 import inputs
from support import regression

v1 = tf.compat.v1
FIVE = np.arange(5)


@pytest.fixture(params=["ours", pytest.param("real", marks=pytest.mark.oracle)])
def api(request):
    return inputs if request.param == "ours" else v1.estimator.inputs


def read(input_fn, limit=20):
    """The tensors, and their batches as lists."""
    batches = []
    with tf.Graph().as_default():
        v1.set_random_seed(1)
        tensors = input_fn()
        with v1.train.MonitoredSession() as session:
            while len(batches) < limit:
                batches.append(tf.nest.map_structure(np.ndarray.tolist, session.run(tensors)))
    return tensors, batches


def test_batches_run_on_across_epochs(api):
    tensor, batches = read(api.numpy_input_fn(FIVE, batch_size=4, num_epochs=2, shuffle=False))
    assert batches == [[0, 1, 2, 3], [4, 0, 1, 2], [3, 4]]
    assert tensor.shape.as_list() == [None]


def test_endless_input_has_whole_batches_and_keeps_its_types(api):
    x = {"word": np.array(["é", "b"]), "pair": np.eye(2)}
    (features, labels), batches = read(api.numpy_input_fn(x, {"y": np.array([True, False])}, 3, None, False), 2)
    assert batches[1] == ({"pair": [[0, 1], [1, 0], [0, 1]], "word": [b"b", "é".encode(), b"b"]}, {"y": [0, 1, 0]})
    assert (features["pair"].dtype, features["pair"].shape, labels["y"].dtype) == (tf.float64, [3, 2], tf.bool)


def test_big_endian_arrays_keep_their_values(api):
    assert read(api.numpy_input_fn(FIVE.astype(">f4"), FIVE.astype(">i4"), shuffle=False))[1] == [([*FIVE], [*FIVE])]


def test_shuffling_keeps_rows_together_and_differs_between_calls(api):
    rows = np.arange(50)
    input_fn = api.numpy_input_fn({"x": rows}, -rows, 100, 2, True)
    orders = [read(input_fn)[1] for _ in range(2)]
    [(features, labels)] = orders[0]
    assert sorted(features["x"]) == sorted([*rows, *rows])
    assert features["x"] == [-label for label in labels]
    if api is inputs:  # The real one repeats an order once in 50 times.
        assert orders[0] != orders[1]


def test_a_frame_is_copied_and_read_by_position(api):
    x = pd.DataFrame({"n": np.float32([1, 2, 3]), "s": ["a", "b", "c"]}, index=[9, 7, 8])
    if api is not inputs:  # The real one predates pandas' string dtype.
        x["s"] = x["s"].astype(object)
    input_fn = api.pandas_input_fn(x, pd.DataFrame({"n": [4, 5, 6]}, index=x.index), 2, shuffle=False)
    x["n"] = 0
    (features, _), batches = read(input_fn)
    assert batches == [({"n": [1, 2], "s": [b"a", b"b"]}, {"n": [4, 5]}), ({"n": [3], "s": [b"c"]}, {"n": [6]})]
    assert features["n"].dtype == tf.float32


def test_threads_never_duplicate_rows():
    assert read(inputs.numpy_input_fn(FIVE, shuffle=False, num_threads=2))[1] == [[0, 1, 2, 3, 4]]
    assert sorted(read(inputs.numpy_input_fn(FIVE, shuffle=True, num_threads=2))[1][0]) == [0, 1, 2, 3, 4]


def test_an_estimator_reads_them_as_it_does_a_dataset(tmp_path):
    input_fn = inputs.numpy_input_fn({"x": regression.X}, regression.Y, 8, shuffle=False)
    model = regression.make(tmp_path).train(input_fn)
    assert model.evaluate(input_fn) == model.evaluate(regression.once)
    assert regression.saved_steps(tmp_path) == [0, 5]


@pytest.mark.parametrize(
    ("maker", "x", "y", "message"),
    [
        (inputs.numpy_input_fn, [1], None, "x must be a NumPy array"),
        (inputs.numpy_input_fn, {}, None, "x has no columns"),
        (inputs.numpy_input_fn, FIVE[:0], None, "at least one"),
        (inputs.numpy_input_fn, {"a": FIVE}, FIVE[:4], r"same number of rows.*'a'.*5.*'y': 4"),
        (inputs.pandas_input_fn, pd.DataFrame({"a": ["x", None]}), None, r"x\['a'\].*item 1.*missing values"),
        (inputs.pandas_input_fn, pd.DataFrame({"a": [1, 2]}), pd.Series([1, 2], [1, 0]), "same index"),
        (inputs.pandas_input_fn, pd.DataFrame({"target": [1]}), pd.Series([1]), "has a column 'target'"),
        (inputs.pandas_input_fn, pd.DataFrame([[1, 2]], columns=["a", "a"]), None, "several columns named 'a'"),
    ],
)
def test_bad_data_is_refused(maker, x, y, message):
    with pytest.raises(ConfigError, match=message):
        read(maker(x, y, shuffle=False))


def test_shuffle_must_be_chosen(api):
    with pytest.raises(ValueError, match="shuffle must be"):
        api.numpy_input_fn(FIVE)
