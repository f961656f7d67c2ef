"""The ids in the graph of a model that `to_keras` made, so that a file starts at them after any further training.

The readers follow the layers of `keras/canned/preparation.py`, as TensorFlow's ops.
"""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from estimator_export._base.graph import ops
from estimator_export._base.models.inlined.flat_graph import FlatGraph
from estimator_export._base.models.inlined.working_graph import WorkingGraph
from estimator_export._base.wire.messages import GraphDef
from estimator_export._tools.convert.columns.column_inputs import ColumnInput
from estimator_export._tools.feature_columns import columns, graph_ids
from estimator_export._tools.feature_columns.columns import MISSING
from estimator_export._tools.feature_columns.op_patterns import (
    MismatchError,
    expect,
    is_made_by,
    made_by,
    number,
    origin,
)


def find(flat: FlatGraph) -> list[ColumnInput]:
    """Each column's `where(present, ids, -1)`."""
    reader, found = _Reader(flat), []
    path = flat.scope.upstream(flat.signature.tensors[0])
    for name, node in flat.scope.nodes.items():
        if name in path and node.op in ops.SELECTS and name not in flat.scope.inside_control_flow:
            op = flat.op(name)
            present, ids, padding = op.inputs
            with contextlib.suppress(MismatchError):
                expect(ids.dtype == tf.int64 and number(padding) == MISSING)
                tensor = op.outputs[0].name
                found.append(
                    ColumnInput(tensor, tensor, reader.column(ids, present, _size(flat, op)), keeps_places=True)
                )
    return found


def measuring_ids(flat: WorkingGraph, found: Sequence[ColumnInput]) -> WorkingGraph:
    """A graph that takes a feature's shape from its ids, so that a file needs no further input just to count rows."""
    ids = {one.column.key: one.tensor for one in found if not isinstance(one.column, columns.Crossed | columns.Buckets)}
    replaced = {}
    for name, node in flat.scope.upstream(flat.signature.tensors[0], [one.tensor for one in found]).items():
        if node.op in ("Shape", "ZerosLike") and (measured := flat.op(name).inputs[0]).dtype == tf.int64:
            if is_made_by(measured, "StringToHashBucketFast"):
                measured = made_by(measured, "StringToHashBucketFast").inputs[0]
            if tensor := ids.get(origin(measured).name):
                replaced[name] = tensor
    before_ids = flat.scope.upstream([one.tensor for one in found])
    replaced = {name: tensor for name, tensor in replaced.items() if name not in before_ids}

    def edit(graph_def: GraphDef) -> None:
        for node in (node for node in graph_def.node if node.name in replaced):
            node.input[0] = replaced[node.name]

    return flat.edited(edit) if replaced else flat


def _size(flat: FlatGraph, ids: tf.Operation) -> int:
    """The number of rows of the table that some ids are looked up in, or 0 if the graph does not show it."""
    for op in map(flat.op, flat.scope.downstream([ids.name])):
        if op.type == "GatherV2" and op.inputs[0].shape.rank == 2:
            return op.inputs[0].shape[0] or 0
        if op.type == "OneHot":
            return number(op.inputs[1])
    return 0


class _Reader:
    def __init__(self, flat: FlatGraph) -> None:
        self._ids = graph_ids.IdReader(flat)

    def column(self, ids: tf.Tensor, present: tf.Tensor, size: int) -> columns.Ids:
        if is_made_by(present, "LogicalAnd"):
            return self._crossed(ids, present)
        _, is_value, stored = made_by(present, *ops.SELECTS).inputs
        is_blank = made_by(made_by(is_value, "Cast").inputs[0], *ops.SELECTS).inputs[0]
        values, blank = made_by(is_blank, "Equal").inputs
        expect(number(blank) == graph_ids.blank(values.dtype))
        column = self._looked_up(ids, size)
        expect(column.key == origin(values).name)
        return dataclasses.replace(column, key=_feature(values, stored).name)

    def _looked_up(self, ids: tf.Tensor, size: int) -> columns.Hashed | columns.Vocabulary | columns.Identity:
        if is_made_by(ids, "StringToHashBucketFast"):
            with contextlib.suppress(MismatchError):
                return self._ids.hashed(ids)
        if not is_made_by(ids, *ops.SELECTS):
            return columns.Identity(origin(ids).name, size, None)
        condition, first, second = made_by(ids, *ops.SELECTS).inputs
        if is_made_by(condition, "LogicalAnd"):
            _, is_below = made_by(condition, "LogicalAnd").inputs
            return columns.Identity(origin(first).name, number(made_by(is_below, "Less").inputs[1]), number(second))
        found, one = made_by(second, "Sub").inputs
        vocabulary = self._ids.table(made_by(found, "LookupTableFindV2"), first_id=1)
        expect(number(one) == 1 and vocabulary.default == 0 and is_made_by(condition, "Less"))
        if not is_made_by(first, *ops.ADDS):
            return dataclasses.replace(vocabulary, default=number(first))
        bucket, count = made_by(first, *ops.ADDS).inputs
        hashed = self._ids.hashed(bucket)
        expect(number(count) == len(vocabulary.values) and hashed.key == vocabulary.key)
        return dataclasses.replace(vocabulary, oov_buckets=hashed.size, default=MISSING)

    def _crossed(self, ids: tf.Tensor, present: tf.Tensor) -> columns.Crossed:
        while is_made_by(ids, *ops.SELECTS):  # The other branches cross the same parts in other orders.
            ids = made_by(ids, *ops.SELECTS).inputs[2]
        cross = made_by(made_by(_taken_from(ids), "SparseToDense").inputs[0], "SparseCross")
        expect(cross.get_attr("hash_key") == columns.DEFAULT_HASH_KEY)
        conditions = []
        while is_made_by(present, "LogicalAnd"):
            present, last = made_by(present, "LogicalAnd").inputs
            conditions.append(last)
        conditions = [present, *reversed(conditions)]
        expect(len(conditions) == len(cross.inputs))
        parts: list[Any] = []
        dense_and_raw = []
        for listed, condition in zip(cross.inputs, map(_taken_from, conditions), strict=True):
            values = _taken_from(made_by(made_by(listed, "Pad", "PadV2").inputs[0], "Reshape").inputs[0])
            if is_made_by(condition, "GreaterEqual"):
                parts.append(_buckets(values))
            elif is_made_by(condition, *ops.SELECTS):
                parts.append(self.column(values, condition, 0))
            elif graph_ids.is_dense(feature := _feature(values, condition)):
                dense_and_raw.append(feature.name)
            else:
                parts.append(feature.name)
        return columns.Crossed(cross.name, (*parts, *dense_and_raw), cross.get_attr("num_buckets"))


def _taken_from(tensor: tf.Tensor) -> tf.Tensor:
    """The argument of `keras.ops.take`."""
    return made_by(made_by(tensor, "GatherV2").inputs[0], "Reshape").inputs[0]


def _feature(values: tf.Tensor, stored: tf.Tensor) -> tf.Tensor:
    """A dense feature, or the values of a sparse one, for which `stored` was made dense too."""
    if is_made_by(made_by(stored, "Cast").inputs[0], "SparseToDense"):
        return origin(made_by(values, "SparseToDense").inputs[2])
    return origin(values)


def _buckets(ids: tf.Tensor) -> columns.Buckets:
    _, count = made_by(ids, "Sub").inputs
    is_above = made_by(made_by(count, "Sum").inputs[0], "Cast").inputs[0]
    values, edges = made_by(is_above, "Less").inputs
    values, boundaries = made_by(values, "ExpandDims").inputs[0], tf.get_static_value(origin(edges))
    expect(boundaries is not None and values.shape.rank == 2 and values.shape[1])
    return graph_ids.buckets_of(values, boundaries, values.shape[1])
