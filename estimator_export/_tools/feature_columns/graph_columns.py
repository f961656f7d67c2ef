"""Feature columns read back from an inlined graph, for a model of which only the export is left.

Each reader follows the ops that TensorFlow builds, in 1.x and 2.x, and gives up on any other.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable

import numpy as np
import tensorflow as tf

from estimator_export._base.graph import ops
from estimator_export._base.graph.building.tensors import nodes_behind
from estimator_export._base.graph.graph import Scope
from estimator_export._base.graph.inputs import parsers
from estimator_export._base.models.inlined.flat_graph import FlatGraph
from estimator_export._tools.feature_columns import columns
from estimator_export._tools.feature_columns.columns import MISSING
from estimator_export._tools.feature_columns.graph_ids import Entries, IdReader
from estimator_export._tools.feature_columns.graph_tables import Table, table_behind
from estimator_export._tools.feature_columns.op_patterns import (
    MismatchError,
    expect,
    is_made_by,
    made_by,
    number,
    origin,
    same,
)

_COMBINERS = {"SparseSegmentSum": "sum", "SparseSegmentMean": "mean", "SparseSegmentSqrtN": "sqrtn"}


@dataclasses.dataclass(frozen=True)
class Found:
    """A column in a graph. All of its work on sparse tensors lies upstream of `result`, which is `[batch, width]`."""

    result: tf.Tensor
    column: columns.Embedded | columns.Indicator
    entries: Entries
    table: Table | None = None


def find(flat: FlatGraph, outputs: Iterable[str]) -> list[Found]:
    """The embeddings, linear terms and indicators that some outputs are computed from."""
    reader, found, scope = IdReader(flat), [], flat.scope
    path = scope.upstream(outputs)
    for name, node in scope.nodes.items():
        if name in path and name not in scope.inside_control_flow and (read := _READERS.get(node.op)):
            with contextlib.suppress(MismatchError):
                found.append(read(flat.op(name), reader))
    return found


def _indicator(op: tf.Operation, reader: IdReader) -> Found:
    """`op` is the sum of one-hot rows."""
    one_hot = made_by(op.inputs[0], "OneHot")
    padded, size, on, off = one_hot.inputs
    indices, dense_shape, ids, padding = made_by(padded, "SparseToDense").inputs
    expect(padded.shape.is_compatible_with([None, None]) and one_hot.get_attr("axis") == -1)
    expect((number(op.inputs[1]), number(on), number(off), number(padding)) == (-2, 1, 0, MISSING))
    expect(not op.get_attr("keep_dims"))
    entries = Entries(indices, dense_shape, ids)
    return Found(op.outputs[0], _indicator_of(reader.bag(entries, number(size)), number(size)), entries)


def _weighted_indicator(op: tf.Operation, reader: IdReader) -> Found:
    """`op` scatters each weight to its id's place."""
    sliced = made_by(op.inputs[0], "SparseSlice")
    expect(same(op.inputs[1], sliced.outputs[1]) and op.outputs[0].shape.is_compatible_with([None, None]))
    expect(np.array_equal(tf.get_static_value(origin(sliced.inputs[3])), [0, 0]))
    places, weights, shape = made_by(sliced.inputs[0], "SparseReorder").inputs
    rows, ids, _ = _inputs(made_by(places, "ConcatV2"), 3)
    count, size, _ = _inputs(made_by(shape, "ConcatV2"), 3)
    indices, dense_shape = (made_by(part, "StridedSlice").inputs[0] for part in (rows, count))
    entries = Entries(indices, dense_shape, made_by(ids, "ExpandDims").inputs[0], weights)
    return Found(op.outputs[0], _indicator_of(reader.bag(entries, number(size)), number(size)), entries)


def _indicator_of(bag: columns.Bag, size: int) -> columns.Indicator:
    expect(bag.ids.size == size)
    return columns.Indicator(bag)


def _embedding(op: tf.Operation, reader: IdReader) -> Found:
    """`op` combines the vectors of each row."""
    vectors, positions, rows = op.inputs
    return _looked_up(op.outputs[0], _COMBINERS[op.type], vectors, positions, rows, None, reader)


def _weighted_embedding(op: tf.Operation, reader: IdReader) -> Found:
    """`op` adds up the weighted vectors of each row."""
    products, rows = op.inputs
    picked, column = made_by(products, "Mul").inputs
    vectors, positions = made_by(picked, *ops.GATHERS).inputs[:2]
    result, combiner = op.outputs[0], "sum"
    for division in (one for one in result.consumers() if one.type in ("RealDiv", "DivNoNan")):
        divisor, combiner = division.inputs[1], "mean"
        if is_made_by(divisor, "Sqrt"):
            divisor, combiner = made_by(divisor, "Sqrt").inputs[0], "sqrtn"
        summed, summed_rows = made_by(divisor, "SegmentSum").inputs
        if combiner == "sqrtn":
            summed, exponent = made_by(summed, "Pow").inputs
            expect(number(exponent) == 2)
        expect(same(summed, column) and same(summed_rows, rows))
        result = division.outputs[0]
    return _looked_up(result, combiner, vectors, positions, rows, made_by(column, "Reshape").inputs[0], reader)


def _looked_up(
    result: tf.Tensor,
    combiner: str,
    vectors: tf.Tensor,
    positions: tf.Tensor,
    rows: tf.Tensor,
    weights: tf.Tensor | None,
    reader: IdReader,
) -> Found:
    """The rest of `embedding_lookup_sparse`, and what the safe one does around it."""
    if is_made_by(positions, "Unique"):
        unique = made_by(positions, "Unique", output=1)
        ids, (table, max_norm) = unique.inputs[0], table_behind(vectors, unique.outputs[0])
    else:
        ids, table, max_norm = positions, Table((origin(vectors),)), None
    if is_made_by(rows, "Cast"):
        rows = made_by(rows, "Cast").inputs[0]
    indices, begin = made_by(rows, "StridedSlice").inputs[:2]
    expect(np.array_equal(tf.get_static_value(origin(begin)), [0, 0]) and result.dtype == tf.float32)
    safe = is_made_by(ids, "SparseFillEmptyRows")
    if safe:
        filling = made_by(ids, "SparseFillEmptyRows", output=1)
        expect(same(indices, filling.outputs[0]))
        entries, result = _before_pruning(filling, weights, combiner), _with_empty_rows(result, filling)
    else:
        entries = Entries(indices, _dense_shape_beside(indices), ids, weights)
    size, dimension = table.shape
    column = columns.Embedded(reader.bag(entries, size), dimension, combiner, max_norm, True, None, safe)
    return Found(result, column, entries, table)


def _before_pruning(filling: tf.Operation, weights: tf.Tensor | None, combiner: str) -> Entries:
    """The entries from which negative ids are dropped and, unless they are summed, weights that are not positive."""
    indices, ids, dense_shape, _ = filling.inputs
    if weights is not None:
        weights = made_by(weights, "SparseFillEmptyRows", output=1).inputs[1]
        if combiner != "sum":
            (indices, _), (ids, _), (weights, is_kept) = map(_retained, (indices, ids, weights))
            compared, zero = made_by(is_kept, "Greater").inputs
            expect(same(compared, weights) and number(zero) == 0)
        weights, _ = _retained(weights)
    (indices, _), (ids, is_kept) = map(_retained, (indices, ids))
    if weights is not None:
        is_kept = made_by(is_kept, "LogicalAnd").inputs[0]
    compared, zero = made_by(is_kept, "GreaterEqual").inputs
    expect(same(compared, ids) and number(zero) == 0)
    return Entries(indices, dense_shape, ids, weights)


def _retained(tensor: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """What `tf.sparse.retain` picked a tensor's entries from, and its condition."""
    whole, places = made_by(tensor, *ops.GATHERS).inputs[:2]
    return whole, made_by(made_by(places, "Reshape").inputs[0], "Where").inputs[0]


def _with_empty_rows(combined: tf.Tensor, filling: tf.Operation) -> tf.Tensor:
    """The safe lookup's result, in which a row without ids is 0."""
    select = _reader_of(combined, *ops.SELECTS)
    is_empty, zeros, _ = select.inputs
    expect(is_made_by(zeros, "ZerosLike"))
    expect(same(made_by(made_by(is_empty, "Tile").inputs[0], "Reshape").inputs[0], filling.outputs[2]))
    result = _reader_of(select.outputs[0], "Reshape").outputs[0]
    expect(result.shape.is_compatible_with([None, None]))
    return result


def _dense_shape_beside(indices: tf.Tensor) -> tf.Tensor:
    """The shape of a sparse tensor. A lookup that is not safe does not read it."""
    indices = origin(indices)
    op = indices.op
    if op.type == "Where":
        with op.graph.as_default():
            return tf.shape(op.inputs[0], tf.int64)
    if op.type in parsers.EXAMPLE_PARSERS:
        read = parsers.features(Scope(nodes_behind([op.name], graph=op.graph).values()), op.node_def) or ()
        shapes = [one.tensors[2] for one in read if one.form == "sparse" and one.tensors[0] == indices.name]
        expect(shapes)
        return op.graph.get_tensor_by_name(shapes[0])
    if op.type == "Transpose":  # A bucketized column has entries in every row.
        with op.graph.as_default():
            return tf.reduce_max(tf.cast(indices, tf.int64), 0) + 1
    expect(op.type in ("SparseCross", "SparseReshape", "StringSplit", "StringSplitV2"))
    return op.outputs[-1]


def _inputs(op: tf.Operation, count: int) -> list[tf.Tensor]:
    expect(len(op.inputs) == count)
    return list(op.inputs)


def _reader_of(tensor: tf.Tensor, *kinds: str) -> tf.Operation:
    readers = [op for op in tensor.consumers() if op.type in kinds]
    expect(len(readers) == 1)
    return readers[0]


_READERS: dict[str, Callable[[tf.Operation, IdReader], Found]] = {
    **dict.fromkeys(_COMBINERS, _embedding),
    "SegmentSum": _weighted_embedding,
    "Sum": _indicator,
    "ScatterNd": _weighted_indicator,
}
