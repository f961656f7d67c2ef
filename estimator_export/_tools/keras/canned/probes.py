"""Batches of edge cases for a model's columns: unknown, missing and repeated values, boundaries and odd weights."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._base.checks import sample_values
from estimator_export._base.tensor_types import Feature
from estimator_export._tools.feature_columns import columns
from estimator_export._tools.feature_columns.columns import MISSING
from estimator_export._tools.keras.canned.blueprint import Blueprint

_ROWS = 48
_WIDTH = 3
_SAMPLED = 16


def batches(blueprint: Blueprint) -> list[dict[str, Any]]:
    """The same kinds of rows as dense and as sparse tensors, and in a mix of the two if a cross can tell."""
    keys = [key for key, feature in blueprint.features.items() if feature.shape is None]
    forms = [set(), set(keys)] if keys else [set()]
    for column in blueprint.columns:
        if isinstance(column, columns.Crossed):
            raw = [part for part in column.parts if part in keys]
            if len(raw) > 1 and len(forms) < 3:
                forms.append(set(raw[1:]))
    return [_Batch(blueprint, seed).features(sparse) for seed, sparse in enumerate(forms)]


class _Batch:
    """It holds only what the Estimator accepts: ids that a table has, and as many weights as ids."""

    def __init__(self, blueprint: Blueprint, seed: int) -> None:
        self._features = blueprint.features
        self._columns = blueprint.columns
        self._random = np.random.default_rng(seed)
        self._bags = [column for column in self._columns if isinstance(column, columns.Bag)]
        unsafe = [
            column.bag.ids for column in self._columns if isinstance(column, columns.Embedded) and not column.safe
        ]
        self._never_missing = {key for ids in unsafe for key in columns.keys_of(ids)}

    def features(self, sparse: set[str]) -> dict[str, Any]:
        batch = {}
        for group in self._groups():
            fixed = [shape for key in group if (shape := self._features[key].shape)]
            width = math.prod(fixed[0]) if fixed else _WIDTH
            lengths = self._random.integers(0, width + 1, _ROWS)
            if fixed or group & self._never_missing:
                lengths[:] = width
            present = np.arange(width) < lengths[:, None]
            as_sparse = not fixed and bool(group & sparse)
            for key in sorted(group):
                # In a dense tensor, a blank id or a zero weight is left out, and its partner would be left over.
                blanks = as_sparse or (len(group) == 1 and key not in self._never_missing)
                batch[key] = self._tensor(key, self._values(key, width, blanks=blanks), present, as_sparse)
        return batch

    def _groups(self) -> list[set[str]]:
        """The features, grouped so that ids are with their weights."""
        groups = [{key} for key in self._features]
        for bag in self._bags:
            pair = {*columns.keys_of(bag.ids), bag.weight_key}
            joined = set().union(*(group for group in groups if group & pair))
            groups = [*(group for group in groups if not group & pair), joined]
        return groups

    def _tensor(self, key: str, values: np.ndarray, present: np.ndarray, as_sparse: bool) -> Feature:
        feature = self._features[key]
        if as_sparse:
            return tf.SparseTensor(np.argwhere(present), tf.constant(values[present], feature.dtype), present.shape)
        padded = np.where(present, values, columns.blank(feature.dtype))
        return tf.constant(padded.reshape(_ROWS, *(feature.shape or [-1])), feature.dtype)

    def _values(self, key: str, width: int, *, blanks: bool) -> np.ndarray:
        dtype = self._features[key].dtype
        own = [column for column in self._columns if getattr(column, "key", None) == key]
        pool = self._pool(key, own)
        for column in own:
            pool = self._accepted(column, pool)
        if not blanks:
            pool = [value for value in pool if value != columns.blank(dtype)]
        return self._random.choice(np.array(pool or [1], tf.as_dtype(dtype).as_numpy_dtype), (_ROWS, width))

    def _pool(self, key: str, own: list[object]) -> list[object]:
        feature = self._features[key]
        pool: list[Any] = []
        if feature.shape:
            pool += [0, 1, -1, *self._random.normal(size=_SAMPLED), *self._random.uniform(0, 10, _SAMPLED)]
        elif feature.dtype == "float32":
            pool += sample_values.FLOATS
        else:
            pool += sample_values.TEXTS if feature.dtype == "string" else sample_values.IDS
        for column in own:
            if isinstance(column, columns.Vocabulary):
                pool += sample_values.some(column.values)
            elif isinstance(column, columns.Identity):
                pool += [*sample_values.some(range(column.size)), column.size]
        for column in self._columns:
            if isinstance(column, columns.Buckets) and column.source.key == key:
                edges = np.array(sample_values.some(column.boundaries), np.float32)
                edges = edges[np.isfinite(edges)]
                if column.source.normalizer.function == "x":
                    pool += [*edges, *(edges - np.maximum(np.abs(edges), 1) * 1e-6)]
                else:
                    pool += list(edges + sample_values.PAST_A_BOUNDARY)
        return np.array(pool, tf.as_dtype(feature.dtype).as_numpy_dtype).tolist()

    def _accepted(self, column: Any, pool: list[Any]) -> list[object]:
        strict = column.key in self._never_missing
        if isinstance(column, columns.Identity) and column.default is None:
            return [value for value in pool if (0 if strict else MISSING) <= value < column.size]
        if isinstance(column, columns.Vocabulary) and strict:
            known = set(column.values)
            return [value for value in pool if value in known]
        if isinstance(column, columns.Numbers):
            rows = np.multiply.outer(pool, np.ones(column.shape)).astype(column.dtype)
            results = np.asarray(column.normalizer(tf.constant(rows)), np.float64).reshape(len(pool), -1)
            return [value for value, row in zip(pool, results, strict=True) if np.isfinite(row).all()]
        return pool
