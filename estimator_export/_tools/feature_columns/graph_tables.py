"""The table behind an `embedding_lookup` in a graph, which may be partitioned."""

import dataclasses

import tensorflow as tf

from estimator_export._base.graph import ops
from estimator_export._base.graph.building import tensors
from estimator_export._tools.feature_columns.op_patterns import (
    expect,
    is_made_by,
    made_by,
    number,
    origin,
    same,
)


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
    table, _ = partitioned_table(vectors)
    return table, max_norm


def partitioned_table(vectors: tf.Tensor) -> tuple[Table, tf.Operation]:
    """The table from whose parts some rows were stitched together, and the op that chose each id's part."""
    stitch = made_by(made_by(vectors, "Reshape").inputs[0], "ParallelDynamicStitch", "DynamicStitch")
    gathers = [made_by(one, *ops.GATHERS) for one in stitch.inputs[stitch.get_attr("N") :]]
    assignments = made_by(made_by(gathers[0].inputs[1], "DynamicPartition").inputs[1], "Cast", "FloorMod", "Maximum")
    rule = made_by(assignments.inputs[0], "FloorMod", "Maximum") if assignments.type == "Cast" else assignments
    table = Table(tuple(origin(gather.inputs[0]) for gather in gathers), interleaved=rule.type == "FloorMod")
    each, extra = divmod(table.shape[0], len(gathers))
    expect(all(_shape(part)[0] == each + (at < extra) for at, part in enumerate(table.parts)))
    return table, rule


def _shape(part: tf.Tensor) -> tuple[int, int]:
    shape = tensors.stored_shape(part)
    expect(shape.rank == 2 and shape.is_fully_defined())
    return shape[0], shape[1]
