"""A graph's feature columns without sparse tensors, which neither format has. Each row's ids are padded instead."""

import dataclasses
from collections.abc import Hashable

import numpy as np
import tensorflow as tf

from estimator_export._base.graph.building import cutting
from estimator_export._base.models.inlined.working_graph import WorkingGraph
from estimator_export._base.wire.messages import GraphDef
from estimator_export._tools.convert import string_work
from estimator_export._tools.convert.columns.column_inputs import ColumnInput, unarranged
from estimator_export._tools.feature_columns import columns, graph_columns, graph_ids
from estimator_export._tools.feature_columns.columns import MISSING
from estimator_export._tools.feature_columns.graph_columns import Found
from estimator_export._tools.feature_columns.graph_ids import Entries


def rewritten(flat: WorkingGraph) -> tuple[WorkingGraph, list[ColumnInput]]:
    """A graph that gives the same answers, and the padded tensors at which a file starts."""
    found = graph_columns.find(flat, flat.signature.tensors[0])
    found = [one for one in found if not string_work.holds_weights(flat, [one.entries.ids.name], ())]
    if not found:
        return flat, []
    padder = _Padder(flat)
    with flat.session.graph.as_default(), tf.name_scope("dense_columns"):
        results = {one.result.op.name: _result(one, *padder.padded(one)) for one in found}

    def edit(graph_def: GraphDef) -> None:
        for node in (node for node in graph_def.node if node.name in results):
            result = results[node.name]
            node.CopyFrom(cutting.identity(node.name, [result.name], result.dtype.as_datatype_enum))

    edited = flat.edited(edit)
    edited.asserted += [one.entries.ids.name for one in found]
    return edited, list(padder.inputs.values())


class _Padder:
    """Makes one input for a column's ids, however many parts of the model read them."""

    def __init__(self, flat: WorkingGraph) -> None:
        self._flat = flat
        self.inputs: dict[Hashable, ColumnInput] = {}

    def padded(self, found: Found) -> tuple[tf.Tensor, tf.Tensor | None]:
        """A column's ids and weights."""
        bag, entries = found.column.bag, found.entries
        identity = self._identity(bag.ids)
        weights = None
        if bag.weight_key and entries.weights is not None:
            key = identity, self._feature(bag.weight_key)
            if key not in self.inputs:
                tensor = _padded(entries, tf.cast(entries.weights, tf.float32), 0)
                self.inputs[key] = ColumnInput(tensor.name, entries.weights.name, bag.ids, bag.weight_key)
            if isinstance(found.column, columns.Indicator) or not found.column.safe:
                self.inputs[key] = dataclasses.replace(self.inputs[key], needs_every_weight=True)
            weights = self._flat.tensor(self.inputs[key].tensor)
        if isinstance(bag.ids, columns.Buckets):
            return _bucket_ids(self._flat.tensor(bag.ids.source.key), bag.ids), weights
        if identity not in self.inputs:
            tensor = _padded(entries, tf.cast(entries.ids, tf.int64), MISSING)
            self.inputs[identity] = ColumnInput(tensor.name, entries.ids.name, bag.ids)
        return self._flat.tensor(self.inputs[identity].tensor), weights

    def _feature(self, key: str) -> str:
        tensor = self._flat.tensor(key)
        return f"{unarranged(tensor).name} {graph_ids.is_dense(tensor)}"

    def _identity(self, column: columns.Ids) -> Hashable:
        """A value that is equal for columns that give the same ids."""
        return _fields(columns.with_keys(column, self._feature))


def _fields(value: object) -> Hashable:
    if isinstance(value, columns.Crossed):
        return tuple(map(_fields, value.parts)), value.size
    if isinstance(value, columns.Buckets):
        return value.source.key, value.boundaries, value.apart
    if isinstance(value, columns.Identity | columns.Vocabulary | columns.Hashed):
        return type(value).__name__, *(getattr(value, field.name) for field in dataclasses.fields(value))
    return str(value)


def _padded(entries: Entries, values: tf.Tensor, padding: int) -> tf.Tensor:
    """Each row's values from the left. There is at least one column, since not every runtime takes an empty tensor."""
    rows = tf.cast(entries.indices[:, 0], tf.int64)
    count = tf.cast(entries.dense_shape[0], tf.int64)
    places = tf.range(tf.size(rows, tf.int64)) - tf.searchsorted(rows, rows, out_type=tf.int64)
    width = tf.maximum(tf.reduce_max(places), 0) + 1
    dense = tf.raw_ops.SparseToDense(
        sparse_indices=tf.stack([rows, places], 1),
        output_shape=tf.stack([count, width]),
        sparse_values=tf.pad(values, [[0, 1]])[: tf.size(rows)],  # A lone id may lack its weight, or a weight its id.
        default_value=tf.constant(padding, values.dtype),
    )
    return tf.ensure_shape(dense, [None, None])


def _bucket_ids(values: tf.Tensor, column: columns.Buckets) -> tf.Tensor:
    (width,) = column.source.shape
    ids = tf.reshape(tf.raw_ops.Bucketize(input=values, boundaries=column.boundaries), [-1, width])
    if column.apart:
        ids += np.arange(width, dtype=np.int32) * (len(column.boundaries) + 1)
    return tf.cast(ids, tf.int64)


def _result(found: Found, ids: tf.Tensor, weights: tf.Tensor | None) -> tf.Tensor:
    """One vector for each row's ids. A missing id is looked up as 0, with the weight 0."""
    column, present = found.column, ids >= 0
    if weights is not None and isinstance(column, columns.Embedded) and column.safe and column.combiner != "sum":
        present &= weights > 0
    weights = tf.cast(present, tf.float32) if weights is None else tf.where(present, weights, 0.0)
    ids *= tf.cast(present, tf.int64)
    if isinstance(column, columns.Indicator):
        return _weighted_sum(tf.one_hot(ids, column.bag.ids.size), weights, column.bag.ids.size)
    assert found.table
    vectors = tf.gather(found.table.joined(), ids)
    if column.max_norm is not None:
        squares = tf.reduce_sum(tf.square(vectors), -1, keepdims=True)
        vectors = vectors * column.max_norm / tf.sqrt(tf.maximum(squares, column.max_norm**2))
    if column.combiner == "sum":
        return _weighted_sum(vectors, weights, column.dimension)
    if column.combiner == "mean":
        divisor = tf.reduce_sum(weights, 1, keepdims=True)
    else:
        divisor = tf.sqrt(tf.reduce_sum(tf.square(weights), 1, keepdims=True))
    is_empty = tf.equal(divisor, 0)
    return tf.where(is_empty, 0.0, _weighted_sum(vectors, weights, column.dimension) / tf.where(is_empty, 1.0, divisor))


def _weighted_sum(vectors: tf.Tensor, weights: tf.Tensor, width: int) -> tf.Tensor:
    return tf.reshape(tf.matmul(tf.expand_dims(weights, 1), vectors), [-1, width])
