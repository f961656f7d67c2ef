"""The categorical column behind a graph's tensor of ids.

A column's `key` is the name of the tensor that holds its feature: a dense one, or the vector of a sparse one's values.
"""

import contextlib
import dataclasses
from collections.abc import Iterable

import tensorflow as tf

from estimator_export._base.graph import ops
from estimator_export._base.models.inlined.flat_graph import FlatGraph
from estimator_export._tools.feature_columns import columns, formulas
from estimator_export._tools.feature_columns.op_patterns import (
    MismatchError,
    expect,
    is_made_by,
    made_by,
    number,
    origin,
    same,
    spells_an_integer,
)


@dataclasses.dataclass(frozen=True)
class Entries:
    """A sparse matrix of ids. `ids` and `weights` have a value for each of the `indices`."""

    indices: tf.Tensor
    dense_shape: tf.Tensor
    ids: tf.Tensor
    weights: tf.Tensor | None = None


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
            expect(spells_an_integer(spelling))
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
