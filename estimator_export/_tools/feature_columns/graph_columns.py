"""Feature columns read back from an inlined graph, for a model of which only the export is left.

Each reader follows the ops that TensorFlow builds, in 1.x and 2.x, and gives up on any other. A column's `key` is the
name of the tensor that holds its feature: a dense one, or the vector of a sparse one's values.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._base.graph import ops
from estimator_export._base.graph.building import tensors
from estimator_export._base.models.inlined.flat_graph import FlatGraph
from estimator_export._tools.feature_columns import columns, formulas
from estimator_export._tools.feature_columns.columns import MISSING

_COMBINERS = {"SparseSegmentSum": "sum", "SparseSegmentMean": "mean", "SparseSegmentSqrtN": "sqrtn"}


class MismatchError(Exception):
    """The graph does not have the ops that a reader expects."""


@dataclasses.dataclass(frozen=True)
class Table:
    """An embedding's rows. With `interleaved`, id `i` is in part `i % len(parts)`; otherwise the parts follow on."""

    parts: tuple[tf.Tensor, ...]
    interleaved: bool = False

    def joined(self) -> tf.Tensor:
        """Adds to the graph the ops that give the whole table."""
        with self.parts[0].graph.as_default():
            parts = [tf.identity(tensors.value_of(part)) for part in self.parts]
            if len(parts) == 1:
                return parts[0]
            if not self.interleaved:
                return tf.concat(parts, 0)
            longest, dimension = parts[0].shape
            padded = [tf.pad(part, [[0, longest - part.shape[0]], [0, 0]]) for part in parts]
            return tf.reshape(tf.stack(padded, 1), [-1, dimension])[: self.shape[0]]

    @property
    def shape(self) -> tuple[int, int]:
        shapes = [_shape(part) for part in self.parts]
        return sum(rows for rows, _ in shapes), shapes[0][1]


@dataclasses.dataclass(frozen=True)
class Entries:
    """A sparse matrix of ids. `ids` and `weights` have a value for each of the `indices`."""

    indices: tf.Tensor
    dense_shape: tf.Tensor
    ids: tf.Tensor
    weights: tf.Tensor | None = None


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


def origin(tensor: tf.Tensor, through: Collection[str] = ops.IDENTITIES) -> tf.Tensor:
    """The tensor that reaches `tensor` through copies, and through casts that change no value."""
    while True:
        op = tensor.op
        if op.type in through:
            tensor = op.inputs[tensor.value_index]
        elif op.type == "Cast" and op.inputs[0].dtype.is_integer and tensor.dtype == tf.int64:
            tensor = op.inputs[0]
        else:
            return tensor


def made_by(tensor: tf.Tensor, *kinds: str, output: int = 0) -> tf.Operation:
    """The op that gives a tensor, which must be of one of some kinds."""
    tensor = origin(tensor)
    expect(tensor.op.type in kinds and tensor.value_index == output)
    return tensor.op


def is_made_by(tensor: tf.Tensor, *kinds: str) -> bool:
    return origin(tensor).op.type in kinds


def same(first: tf.Tensor, second: tf.Tensor) -> bool:
    return origin(first) is origin(second)


def number(tensor: tf.Tensor) -> Any:
    """The value of a constant that has just one."""
    value = tf.get_static_value(origin(tensor))
    expect(value is not None and np.size(value) == 1)
    return np.asarray(value, object if tensor.dtype == tf.string else None).item()


def expect(holds: object) -> None:
    if not holds:
        raise MismatchError


def is_dense(feature: tf.Tensor) -> bool:
    """Whether the tensor that a column's key names is a dense feature, in which `blank` means "missing"."""
    return feature.shape.rank != 1


def blank(dtype: tf.DType) -> bytes | int:
    """`columns.blank`, as a graph holds it."""
    return b"" if dtype == tf.string else int(columns.blank(dtype.name))


def feature_behind(values: tf.Tensor) -> tf.Tensor:
    """The dense tensor whose entries that are not blank are `values`, or else `values`."""
    with contextlib.suppress(MismatchError):
        dense, places = made_by(values, "GatherNd").inputs
        compared, ignored = made_by(made_by(places, "Where").inputs[0], "NotEqual").inputs
        if same(dense, compared) and number(ignored) == blank(dense.dtype) and is_dense(dense):
            return origin(dense)
    return origin(values)


class IdReader:
    """Describes the tensors that hold ids."""

    def __init__(self, flat: FlatGraph) -> None:
        self._flat = flat

    def bag(self, entries: Entries, size: int) -> columns.Bag:
        weight_key = None if entries.weights is None else feature_behind(entries.weights).name
        return columns.Bag(self.ids(entries.ids, size), weight_key)

    def ids(self, tensor: tf.Tensor, size: int) -> columns.Ids:
        """The column that gives a vector of ids. Where no other does, it is an `Identity` of that very vector."""
        for read in (self.hashed, self.vocabulary, self._with_default, self._crossed, self._buckets):
            with contextlib.suppress(MismatchError):
                return read(tensor)
        return columns.Identity(feature_behind(tensor).name, size, None)

    def hashed(self, tensor: tf.Tensor) -> columns.Hashed:
        op = made_by(tensor, "StringToHashBucketFast")
        values = op.inputs[0]
        if is_made_by(values, "AsString"):
            spelling = made_by(values, "AsString")
            values = spelling.inputs[0]
            expect(values.dtype.is_integer and spelling.get_attr("width") == -1)
        return columns.Hashed(feature_behind(values).name, _id_dtype(values), op.get_attr("num_buckets"))

    def vocabulary(self, tensor: tf.Tensor) -> columns.Vocabulary:
        if not is_made_by(tensor, *ops.SELECTS):
            return self.table(made_by(tensor, "LookupTableFindV2"))
        is_known, known, unknown = made_by(tensor, *ops.SELECTS).inputs
        lookup = made_by(known, "LookupTableFindV2")
        vocabulary = self.table(lookup)
        compared, default = made_by(is_known, "NotEqual").inputs
        bucket, size = made_by(unknown, *ops.ADDS).inputs
        hashed = self.hashed(bucket)
        expect(same(compared, known) and number(default) == vocabulary.default < 0 and hashed.key == vocabulary.key)
        expect(same(made_by(size, "LookupTableSizeV2").inputs[0], lookup.inputs[0]))
        return dataclasses.replace(vocabulary, oov_buckets=hashed.size)

    def table(self, lookup: tf.Operation, first_id: int = 0) -> columns.Vocabulary:
        """A lookup in a table whose entries are numbered on from `first_id`."""
        _, values, default = lookup.inputs
        expect(values.dtype == tf.string or values.dtype.is_integer)
        entries = self._flat.table(lookup)
        expect(list(entries.values()) == list(range(first_id, first_id + len(entries))))
        return columns.Vocabulary(feature_behind(values).name, _id_dtype(values), tuple(entries), 0, number(default))

    def _with_default(self, tensor: tf.Tensor) -> columns.Identity:
        is_outside, defaults, values = made_by(tensor, *ops.SELECTS).inputs
        is_below, is_above = made_by(is_outside, "LogicalOr").inputs
        low, zero = made_by(is_below, "Less").inputs
        high, size = made_by(is_above, "GreaterEqual").inputs
        expect(same(low, values) and same(high, values) and number(zero) == 0)
        return columns.Identity(feature_behind(values).name, number(size), number(made_by(defaults, "Fill").inputs[1]))

    def _crossed(self, tensor: tf.Tensor) -> columns.Crossed:
        """Its parts are in the order in which they are hashed."""
        op = made_by(tensor, "SparseCross", output=1)
        expect(op.get_attr("hashed_output") and op.get_attr("hash_key") == columns.DEFAULT_HASH_KEY)
        expect(op.get_attr("num_buckets") > 0)
        count = op.get_attr("N")
        parts: list[columns.Ids | str] = []
        for values in op.inputs[count : 2 * count]:
            part = self.ids(values, 0)
            is_raw = isinstance(part, columns.Identity) and part.key == origin(values).name and part.default is None
            parts.append(origin(values).name if is_raw else part)
        parts += [origin(dense).name for dense in op.inputs[3 * count :]]
        return columns.Crossed(op.name, tuple(parts), op.get_attr("num_buckets"))

    def _buckets(self, tensor: tf.Tensor) -> columns.Buckets:
        if is_made_by(dense := feature_behind(tensor), "Bucketize"):  # As a weighted column has them.
            expect(dense.shape.rank == 2 and dense.shape[1])
            return _bucketized(made_by(dense, "Bucketize"), dense.shape[1], apart=False)
        flat, offsets = made_by(tensor, *ops.ADDS).inputs
        op = made_by(made_by(flat, "Reshape").inputs[0], "Bucketize")
        step, positions = made_by(offsets, "Mul").inputs
        start, width, stride = map(number, made_by(made_by(positions, "Tile").inputs[0], "Range").inputs)
        expect((start, stride, number(step)) == (0, 1, len(op.get_attr("boundaries")) + 1))
        return _bucketized(op, width, apart=True)


def buckets_of(values: tf.Tensor, boundaries: Iterable[float], width: int, *, apart: bool = True) -> columns.Buckets:
    """The column that puts a tensor's numbers, `width` in each row, into buckets as they are."""
    edges = tuple(map(float, boundaries))
    source = columns.Numbers(origin(values).name, (width,), values.dtype.name, formulas.X)
    return columns.Buckets(source, edges, (len(edges) + 1) * width, apart)


def _bucketized(op: tf.Operation, width: int, *, apart: bool) -> columns.Buckets:
    return buckets_of(op.inputs[0], op.get_attr("boundaries"), width, apart=apart)


def _id_dtype(values: tf.Tensor) -> str:
    return "string" if values.dtype == tf.string else "int64"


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
    if op.type in ("ParseExample", "ParseExampleV2"):
        return op.outputs[indices.value_index + 2 * len(op.get_attr("sparse_types"))]
    if op.type == "Transpose":  # A bucketized column has entries in every row.
        with op.graph.as_default():
            return tf.reduce_max(tf.cast(indices, tf.int64), 0) + 1
    expect(op.type in ("SparseCross", "SparseReshape", "StringSplit", "StringSplitV2"))
    return op.outputs[-1]


def table_behind(vectors: tf.Tensor, ids: tf.Tensor) -> tuple[Table, float | None]:
    """The table in which `embedding_lookup` finds some ids, and its `max_norm`."""
    max_norm = None
    if is_made_by(vectors, "RealDiv"):
        scaled, divisor = made_by(vectors, "RealDiv").inputs
        vectors, limit = made_by(scaled, "Mul").inputs
        norm, floor = made_by(divisor, "Maximum").inputs
        max_norm = number(limit)
        expect(number(floor) == max_norm and is_made_by(norm, "Sqrt", *ops.SELECTS))
    if not is_made_by(vectors, "Reshape"):
        part, looked_up = made_by(vectors, *ops.GATHERS).inputs[:2]
        expect(same(looked_up, ids))
        return Table((origin(part),)), max_norm
    stitch = made_by(made_by(vectors, "Reshape").inputs[0], "ParallelDynamicStitch", "DynamicStitch")
    gathers = [made_by(one, *ops.GATHERS) for one in stitch.inputs[stitch.get_attr("N") :]]
    assignments = made_by(made_by(gathers[0].inputs[1], "DynamicPartition").inputs[1], "Cast", "FloorMod", "Maximum")
    rule = made_by(assignments.inputs[0], "FloorMod", "Maximum") if assignments.type == "Cast" else assignments
    table = Table(tuple(origin(gather.inputs[0]) for gather in gathers), interleaved=rule.type == "FloorMod")
    each, extra = divmod(table.shape[0], len(gathers))
    expect(all(_shape(part)[0] == each + (at < extra) for at, part in enumerate(table.parts)))
    return table, max_norm


def _shape(part: tf.Tensor) -> tuple[int, int]:
    shape = tensors.stored_shape(part)
    expect(shape.rank == 2 and shape.is_fully_defined())
    return shape[0], shape[1]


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
