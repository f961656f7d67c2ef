"""The string work: from the features that `input_fn` gave to dense ids and numbers, in stock layers.

A categorical feature may come as `[batch]`, as `[batch, n]` or as a `SparseTensor`, and feature columns treat the
forms differently. In a dense tensor `""` and -1 mean "missing", while in a sparse one they are values. And a cross
hashes its sparse parts before its dense ones. One Keras graph serves every form, so it finds out which it was given.
"""

import dataclasses
import functools
import itertools

import keras
import numpy as np

from estimator_export._base.tensor_types import KerasLayer
from estimator_export._tools.feature_columns import columns, formulas
from estimator_export._tools.feature_columns.columns import MISSING
from estimator_export._tools.keras import keras3
from estimator_export._tools.keras.canned.blueprint import Feature
from estimator_export._tools.keras.keras3 import Symbolic


@dataclasses.dataclass(frozen=True)
class _Values:
    """A dense `[batch, n]` tensor, and which of its entries count."""

    values: Symbolic
    present: Symbolic


class _Raw:
    """A categorical feature, dense or sparse. It rests on `Hashing`, which changes only the entries that are stored."""

    def __init__(self, tensor: Symbolic) -> None:
        ops = keras.ops
        self.values = _dense(tensor)
        zeros = keras.layers.Hashing(1)(tensor)
        self.stored = _is_stored(zeros)
        # No entry of `zeros` is 1. A dense count stores that 0, and a sparse one does not.
        self.is_dense = _is_stored(ops.bincount(zeros, minlength=2))[:, 1:2]
        blank = columns.blank(tensor.dtype)
        is_value = ops.cast(keras.layers.Hashing(2, mask_value=blank)(self.values), "bool")
        self.present = ops.where(self.is_dense, is_value, self.stored)


class Preparation:
    """The inputs of a Keras model, and what each column makes of them."""

    def __init__(self, features: dict[str, Feature]) -> None:
        self._inputs = {key: _input(key, feature) for key, feature in features.items()}
        self._raw = functools.cache(lambda key: _Raw(self._inputs[key]))
        self._looked_up = functools.cache(self._look_up)

    @property
    def inputs(self) -> dict[str, Symbolic]:
        """What to give `keras.Model` as its inputs."""
        return of_any_width(self._inputs)

    def add(self, key: str, tensor: Symbolic) -> None:
        """Takes a symbolic tensor as a feature."""
        self._inputs.setdefault(key, tensor)

    def numbers(self, column: columns.Numbers) -> Symbolic:
        """A numeric feature, not yet normalized."""
        tensor = self._inputs[column.key]
        return tensor if tensor.dtype == column.dtype else keras.ops.cast(tensor, column.dtype)

    def weights(self, key: str) -> Symbolic:
        """The weights of some ids, padded with 0."""
        return _dense(self._inputs[key])

    def ids(self, column: columns.Ids) -> Symbolic:
        """A column's ids, padded with -1."""
        found = self._looked_up(column)
        return keras.ops.where(found.present, found.values, MISSING)

    def _look_up(self, column: columns.Ids) -> _Values:
        if isinstance(column, columns.Crossed):
            return self._cross(column)
        if isinstance(column, columns.Buckets):
            ids = bucket_ids(column, self.numbers(column.source))
            return _Values(ids, keras.ops.greater_equal(ids, 0))
        raw = self._raw(column.key)
        if isinstance(column, columns.Hashed):
            return _Values(keras.layers.Hashing(column.size)(raw.values), raw.present)
        if isinstance(column, columns.Vocabulary):
            return _Values(vocabulary_ids(column, raw.values), raw.present)
        return _Values(_identity_ids(column, raw.values), raw.present)

    def _cross(self, column: columns.Crossed) -> _Values:
        ops = keras.ops
        raw = {at: self._raw(part) for at, part in enumerate(column.parts) if isinstance(part, str)}
        parts = [
            _Values(raw[at].values, raw[at].stored) if at in raw else self._looked_up(part)
            for at, part in enumerate(column.parts)
        ]
        picks = _combinations([_positions(part.present) for part in parts])
        # `HashedCrossing` takes one value a row and at least one row, so each combination is a row, and one is added.
        listed = [
            ops.pad(ops.reshape(ops.take(part.values, pick), (-1, 1)), [[0, 1], [0, 0]])
            for part, pick in zip(parts, picks, strict=True)
        ]
        places = _positions(picks[0])

        @functools.cache
        def crossed(order: tuple[int, ...]) -> Symbolic:
            return ops.take(_crossing(column)([listed[at] for at in order]), places)

        as_listed = tuple(range(len(parts)))
        ids = crossed(as_listed)
        for forms in itertools.product([False, True], repeat=len(raw)):
            is_dense = dict(zip(raw, forms, strict=True))
            order = tuple(sorted(as_listed, key=lambda at: is_dense.get(at, False)))
            if order != as_listed:
                applies = _all([ops.equal(raw[at].is_dense, form) for at, form in is_dense.items()])
                ids = ops.where(applies, crossed(order), ids)
        return _Values(ids, _all([ops.take(part.present, pick) for part, pick in zip(parts, picks, strict=True)]))


def of_any_width(inputs: dict[str, Symbolic]) -> dict[str, Symbolic]:
    """A model's inputs, of which the sparse ones take rows with any number of values."""
    if not any(tensor.sparse for tensor in inputs.values()):
        return inputs
    # Keras accepts `[batch]` only for an input of width 1, and holds rows to that width only if the dict is flat.
    return {**inputs, "any width": {}}


def normalized(column: columns.Numbers, tensor: Symbolic) -> Symbolic:
    """A numeric column's values, as a float32 matrix."""
    values = column.normalizer(tensor)
    if values.dtype != "float32":
        values = keras.ops.cast(values, "float32")
    return keras.layers.Reshape((int(np.prod(column.shape)),))(values)


def bucket_ids(column: columns.Buckets, tensor: Symbolic) -> Symbolic:
    """A bucketized column's ids."""
    ops = keras.ops
    values = normalized(column.source, tensor)
    buckets = len(column.boundaries) + 1
    last = np.full(values.shape[1], buckets - 1, np.int32)
    if column.apart:
        last += buckets * np.arange(values.shape[1], dtype=np.int32)
    return ops.cast(ops.subtract(last, formulas.boundaries_above(values, column.boundaries)), "int64")


def _crossing(column: columns.Crossed) -> KerasLayer:
    """`HashedCrossing` crosses any number of features, but declares a shape only for two. A `Pipeline` does not ask."""
    layer = keras.layers.HashedCrossing(column.size)
    if len(column.parts) == 2:
        return layer
    return keras.layers.Pipeline([layer])


def _input(key: str, feature: Feature) -> Symbolic:
    name = key.replace("/", "_")
    return keras.Input(feature.shape or (1,), dtype=feature.dtype, sparse=feature.shape is None, name=name)


def _dense(tensor: Symbolic) -> Symbolic:
    return keras.ops.convert_to_tensor(tensor, sparse=False)


def _is_stored(counts: Symbolic) -> Symbolic:
    return keras.ops.cast(_dense(keras.layers.Hashing(2, mask_value=-1)(counts)), "bool")


def _all(conditions: list[Symbolic]) -> Symbolic:
    return functools.reduce(keras.ops.logical_and, conditions)


def _identity_ids(column: columns.Identity, values: Symbolic) -> Symbolic:
    ops = keras.ops
    if column.default is None:
        return values
    return ops.where(_all([ops.greater_equal(values, 0), ops.less(values, column.size)]), values, column.default)


def vocabulary_ids(column: columns.Vocabulary, values: Symbolic) -> Symbolic:
    """Ids as a feature column numbers them: the vocabulary, then the buckets. Keras puts unknown values first."""
    ops, layers = keras.ops, keras.layers
    known = set(column.values)
    if column.dtype == "string":
        lookup, tokens = layers.StringLookup, (f"[UNK{number or ''}]" for number in itertools.count())
    else:
        lookup, tokens = layers.IntegerLookup, (-number for number in itertools.count(1))  # type: ignore[misc]
    unused = next(token for token in tokens if token not in known)
    # From a list, Keras would make an array in which each entry is as wide as the longest.
    vocabulary = np.array(column.values, object if column.dtype == "string" else np.int64)
    ids = ops.subtract(lookup(vocabulary=vocabulary, oov_token=unused)(values), 1)
    unknown = column.default
    if column.oov_buckets:
        unknown = ops.add(layers.Hashing(column.oov_buckets)(values), len(column.values))
    return ops.where(ops.less(ids, 0), unknown, ids)


def _positions(matrix: Symbolic) -> Symbolic:
    """Each entry's index in the flattened matrix. A Keras graph cannot ask for a shape, so it counts."""
    ops = keras.ops
    ones = ops.ones_like(matrix, dtype="int32")
    before_row = ops.multiply(ops.subtract(ops.cumsum(ones, axis=0), 1), ops.sum(ones, axis=1, keepdims=True))
    return ops.add(before_row, ops.subtract(ops.cumsum(ones, axis=1), 1))


def _combinations(matrices: list[Symbolic]) -> list[Symbolic]:
    """Matrices of one width, whose columns run through every way to take one entry of a row from each matrix."""
    ops = keras.ops
    spread = []
    for at, matrix in enumerate(matrices):
        for axis in range(len(matrices)):
            if axis != at:
                matrix = ops.expand_dims(matrix, axis + 1)
        spread.append(matrix)
    grid = ops.zeros_like(functools.reduce(keras3.broadcast_add, spread))
    return [keras.layers.Flatten()(keras3.broadcast_add(grid, one)) for one in spread]
