"""Input functions over arrays and data frames."""

import secrets
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._base.tensor_types import Tensors
from estimator_export.errors import ConfigError, ConfigTypeError
from estimator_export.estimator._common.arguments import check_steps

_Arrays = dict[str, np.ndarray] | np.ndarray


def numpy_input_fn(
    x: object,
    y: _Arrays | None = None,
    batch_size: int = 128,
    num_epochs: int | None = 1,
    shuffle: bool | None = None,
    queue_capacity: int = 1000,
    num_threads: int = 1,
) -> Callable[[], Tensors | tuple[Tensors, Tensors]]:
    """An `input_fn` that gives batches of `x`, or of `(x, y)`. The arrays stay out of the graph, so any size will do.

    Args:
        x: an array, or a dict of arrays, with one row for each example.
        y: the labels, in either form.
        batch_size: rows in a batch. Batches run on from one epoch into the next; only the last can be short.
        num_epochs: passes over the data; `None` for no end.
        shuffle: must be given. Each epoch's order is drawn afresh, whatever the graph's seed.
        queue_capacity: has no effect, since every shuffle covers all of the data.
        num_threads: has no effect. Each row comes once in each epoch.

    Returns:
        An `input_fn` for `Estimator.train`, `evaluate` or `predict`.

    Examples:
        >>> import numpy as np
        >>> x, y = {"km": np.array([1.0, 2.0])}, np.array([3.0, 5.0])
        >>> input_fn = ee.estimator.v1.inputs.numpy_input_fn(x, y, shuffle=False)
        >>> float(ee.estimator.BaselineRegressor(model_dir="model").train(input_fn).evaluate(input_fn)["label/mean"])
        4.0
    """
    _check(batch_size, shuffle)

    def input_fn() -> Tensors | tuple[Tensors, Tensors]:
        if not isinstance(x, dict | np.ndarray):
            raise ConfigTypeError(f"x must be a NumPy array or a dict of them, got {type(x).__name__}.")
        if isinstance(x, dict) and isinstance(y, dict) and (shared := [key for key in y if key in x]):
            raise ConfigError(f"x and y must have different keys, but both have {shared}.")
        return _next_batch(_by_key(x), _by_key(y), batch_size, num_epochs, bool(shuffle))

    return input_fn


def pandas_input_fn(
    x: Any,
    y: Any = None,
    batch_size: int = 128,
    num_epochs: int | None = 1,
    shuffle: bool | None = None,
    queue_capacity: int | None = 1000,
    num_threads: int = 1,
    target_column: str = "target",
) -> Callable[[], Tensors | tuple[Tensors, Tensors]]:
    """Like `numpy_input_fn`, for a table. The data is copied now.

    Args:
        x: a `DataFrame`, with a column for each feature.
        y: the labels, in a `Series` or a `DataFrame` with the same index.
        shuffle: must be given. It is as for `numpy_input_fn`, like `batch_size`, `num_epochs`, `queue_capacity` and
            `num_threads`.
        target_column: a name that no column of `x` may have if `y` is given.

    Returns:
        An `input_fn` for `Estimator.train`, `evaluate` or `predict`.

    Examples:
        >>> import pandas as pd
        >>> trips = pd.DataFrame({"km": [1.0, 2.0], "fare": [3.0, 5.0]})
        >>> input_fn = ee.estimator.v1.inputs.pandas_input_fn(trips[["km"]], trips["fare"], shuffle=False)
        >>> float(ee.estimator.BaselineRegressor(model_dir="model").train(input_fn).evaluate(input_fn)["label/mean"])
        4.0
    """
    _check(batch_size, shuffle)
    if not hasattr(x, "columns"):
        raise ConfigTypeError(f"x must be a pandas DataFrame, got {type(x).__name__}.")
    if not isinstance(target_column, str):
        raise ConfigTypeError(f"target_column must be a string, got {type(target_column).__name__}.")
    if y is not None:
        if not hasattr(y, "iloc"):
            raise ConfigTypeError(f"y must be a pandas Series or DataFrame, got {type(y).__name__}.")
        if target_column in x:
            raise ConfigError(f"x has a column {target_column!r}. Drop it if it is the label, or set target_column.")
        if not np.array_equal(x.index, y.index):
            raise ConfigError("x and y must have the same index, in the same order. Use y.loc[x.index].")
    features = _copied(x, "x")
    labels = None if y is None else _copied(y, "y")
    return lambda: _next_batch(features, labels, batch_size, num_epochs, bool(shuffle))


def _check(batch_size: int, shuffle: bool | None) -> None:
    if not isinstance(shuffle, bool):
        raise ConfigError(f"shuffle must be True (to train) or False (to evaluate or predict), got {shuffle!r}.")
    check_steps(batch_size, "batch_size")


def _by_key(data: _Arrays | None) -> _Arrays | None:
    return {key: data[key] for key in sorted(data)} if isinstance(data, dict) else data


def _copied(data: Any, role: str) -> _Arrays:
    if not hasattr(data, "columns"):
        return data.to_numpy(copy=True)
    if not data.columns.is_unique:
        raise ConfigError(f"{role} has several columns named {data.columns[data.columns.duplicated()][0]!r}.")
    return {name: column.to_numpy(copy=True) for name, column in data.items()}


def _next_batch(
    x: Any, y: Any, batch_size: int, epochs: int | None, shuffle: bool
) -> Tensors | tuple[Tensors, Tensors]:
    """The tensors of the next batch. Each new session starts from the beginning."""
    columns = _columns(x, "x")
    if y is not None:
        columns |= _columns(y, "y")
    lengths = {location: len(column) for location, column in columns.items()}
    if len(set(lengths.values())) > 1 or 0 in lengths.values():
        raise ConfigError(f"Every array must have the same number of rows, and at least one, got {lengths}.")

    numbers = _row_numbers(max(lengths.values()), epochs, shuffle).batch(batch_size, drop_remainder=epochs is None)
    rows = tf.compat.v1.data.make_one_shot_iterator(numbers).get_next()
    dtypes = [tf.as_dtype(column.dtype) for column in columns.values()]

    def gather(chosen: np.ndarray) -> list[np.ndarray]:
        parts = (column[chosen] for column in columns.values())
        return [part.astype(_fed_as(part.dtype), copy=False) for part in parts]

    batch = tf.nest.flatten(tf.numpy_function(gather, [rows], dtypes))
    for tensor, column in zip(batch, columns.values(), strict=True):
        tensor.set_shape([*rows.shape, *column.shape[1:]])
    tensors = iter(batch)

    def shaped_like(data: _Arrays) -> Tensors:
        return {key: next(tensors) for key in data} if isinstance(data, dict) else next(tensors)

    return shaped_like(x) if y is None else (shaped_like(x), shaped_like(y))


def _fed_as(dtype: np.dtype) -> np.dtype:
    """TensorFlow takes strings as objects, and copies the bytes of numbers without looking at their order."""
    return np.dtype(object) if dtype.kind in "SU" else dtype.newbyteorder("=")


def _columns(data: _Arrays, role: str) -> dict[str, np.ndarray]:
    named = {f"{role}[{key!r}]": value for key, value in data.items()} if isinstance(data, dict) else {role: data}
    if not named:
        raise ConfigError(f"{role} has no columns.")
    columns = {location: np.asarray(value) for location, value in named.items()}
    for location, column in columns.items():
        if column.ndim == 0 or column.dtype.kind not in "biufcSUO":
            raise ConfigTypeError(f"{location} must hold rows of numbers or strings, got {column.dtype}{column.shape}.")
        for index, value in enumerate(column.flat if column.dtype == object else ()):
            if not isinstance(value, str | bytes):
                raise ConfigTypeError(
                    f"{location} has dtype object, so it must hold strings, but item {index} is a "
                    f"{type(value).__name__}. Fill in missing values, or give the column a numeric dtype."
                )
    return columns


def _row_numbers(count: int, epochs: int | None, shuffle: bool) -> tf.data.Dataset:
    if not shuffle:
        return tf.data.Dataset.range(count).repeat(epochs)
    seed = secrets.randbits(31)  # Not the graph's, or every call of train() would see the same first batches.

    def permutation(epoch: tf.Tensor) -> tf.data.Dataset:
        keys = tf.random.stateless_uniform([count], [seed, epoch], dtype=tf.float64)
        return tf.data.Dataset.from_tensor_slices(tf.argsort(keys))

    return tf.data.Dataset.range(sys.maxsize if epochs is None else epochs).flat_map(permutation)
