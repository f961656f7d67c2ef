"""Rules for parsers and for sparse tensors, whose entries are a row axis of their own."""

import dataclasses

from estimator_export._base.graph.independence import arithmetic, layout, slices
from estimator_export._base.graph.independence.calls import Call, Outputs, Rules, common, replaced
from estimator_export._base.graph.independence.labels import (
    ACROSS,
    BATCH,
    Dim,
    Label,
    Length,
    Padded,
    Positions,
    RowAxis,
    Rows,
    Shape,
    Sizes,
    Step,
    Unknown,
    Unproved,
    Verdict,
    Whole,
    Width,
    holding,
    is_int,
    is_scalar,
    known_size,
    pointable,
    row_axis,
    step_of,
)
from estimator_export._base.graph.independence.ragged import Splits
from estimator_export._base.graph.independence.sizes import INDEX_TYPES
from estimator_export._base.graph.inputs import parsers
from estimator_export._base.wire import dtypes
from estimator_export._base.wire.signature import shape_from_proto

RULES = Rules()

_MOVES = {"Reshape": layout.reshape, "ExpandDims": layout.expand, "Squeeze": layout.squeeze, "Tile": layout.tile}


def _new_sparse(rows: Length = BATCH) -> tuple[Label, Label, Label]:
    """The indices, values and dense shape of a tensor with any number of entries in each row."""
    entries, shape = Length(RowAxis()), (rows, Width())
    return Positions((entries, 2), rows, 1, shape), Rows((entries,)), holding(shape)


def _one_for_each_instance(call: Call) -> None:
    if call.dense(call.shape(0)).shape != (BATCH,):
        raise Unproved()


@RULES.of("ParseExample ParseExampleV2")
def _parse_example(call: Call) -> Outputs:
    _one_for_each_instance(call)
    sparse = [_new_sparse() for _ in parsers.types(call.node, "sparse_types")]
    ragged = [RowAxis() for _ in parsers.types(call.node, "ragged_value_types")]
    dense: list[Label] = []
    for proto in call.node.attr["dense_shapes"].list.shape if "dense_shapes" in call.node.attr else ():
        shape = shape_from_proto(proto)
        is_fixed = shape is not None and None not in shape
        dense.append(Rows((BATCH, *(shape or ()))) if is_fixed else Unknown(call.node, "pads to the longest list"))
    return {
        "sparse_indices": [indices for indices, _, _ in sparse],
        "sparse_values": [values for _, values, _ in sparse],
        "sparse_shapes": [shape for _, _, shape in sparse],
        "dense_values": dense,
        "ragged_values": [Rows((Length(axis),)) for axis in ragged],
        "ragged_row_splits": [Splits(axis) for axis in ragged],
    }


@RULES.of("DecodeCSV")
def _decode_csv(call: Call) -> Outputs:
    return [call.dense(call.shape_or_none(0)) for _ in call.inputs[1:]]


@RULES.of("StringSplit StringSplitV2")
def _split_strings(call: Call) -> Outputs:
    (rows,) = _shape(call.dense(call.shape(0)))
    indices, values, shape = _new_sparse(pointable(rows))
    return {"indices": [indices], "values": [values], "shape": [shape]}


@RULES.of("Where")
def _where(call: Call) -> Label:
    shape = call.shape(0)
    if row_axis(shape) is None:
        return call.dense((None, len(shape)))
    column_axis = 1 if len(shape) > 1 else None
    rows = pointable(shape[0])
    return Positions((Length(RowAxis(chosen_from=rows.axis)), len(shape)), rows, column_axis, shape)


@RULES.of("Greater")
def _has_entries(call: Call) -> Label | None:
    count, least = call.inputs
    if isinstance(count, Sizes) and count.items.ndim == 0 and is_scalar(least, 0):
        length = count.items.item()
        if isinstance(length, Length) and length.is_exact and not length.axis.is_full:
            return Verdict(of_all=False, any_on=pointable(length).axis)
    return None


@RULES.of("Unique")
def _unique(call: Call) -> Outputs:
    """Whatever is done to each distinct value, and then gathered by `idx`, is as if done to each entry."""
    if call.dtype("T") not in (*INDEX_TYPES, dtypes.DTYPES["string"].number):  # 0.0 would stand in for -0.0.
        raise Unproved()
    distinct = Length(RowAxis(is_distinct=True))
    return {"y": [Rows((distinct,))], "idx": [Positions(call.take(0, Rows).shape, distinct)]}


@RULES.of("Cast")
def _cast_positions(call: Call) -> Label | None:
    if isinstance(call.inputs[0], Positions) and call.dtype("DstT") in INDEX_TYPES:
        return dataclasses.replace(call.inputs[0])
    return None


@RULES.of(" ".join(_MOVES))
def _move_positions(call: Call) -> Label | None:
    positions = call.inputs[0]
    if not isinstance(positions, Positions) or positions.column_axis is not None:
        return None
    return Positions(_shape(_MOVES[call.node.op](layout.as_rows(call))), positions.into)


def _shape(label: Label) -> Shape:
    if not isinstance(label, Rows):
        raise Unproved()
    return label.shape


@RULES.of("Transpose")
def _transpose_positions(call: Call) -> Label | None:
    if not isinstance(positions := call.inputs[0], Positions):
        return None
    column_axis = None if positions.column_axis is None else call.constants(1).index(positions.column_axis)
    return Positions(_shape(layout.transpose(layout.as_rows(call))), positions.into, column_axis)


@RULES.of("Pack")
def _pack_indices(call: Call) -> Label | None:
    positions = call.inputs[0]
    if not isinstance(positions, Positions) or positions.column_axis is not None:
        return None
    shape = _shape(layout.pack(layout.as_rows(call)))
    column_axis = range(len(shape))[call.option("axis", 0)] if len(call.inputs) > 1 else None
    return Positions(shape, positions.into, column_axis)


@RULES.of("GatherV2")
def _gather_positions(call: Call) -> Label | None:
    positions, chosen = call.inputs[:2]
    step = step_of(chosen)
    if isinstance(positions, Positions) and step and len(positions.shape) == 1 and step.picks_from(positions.shape[0]):
        return holding(Step("place", positions.into))
    if not (isinstance(positions, Positions) and isinstance(chosen, Positions)):
        return None
    if len(chosen.shape) != 1 or call.axis(2, len(positions.shape)) != row_axis(positions.shape):
        raise Unproved()
    return dataclasses.replace(positions, shape=_shape(layout.gather(layout.as_rows(call))))


@RULES.of("StridedSlice")
def _column(call: Call) -> Label | None:
    positions = call.inputs[0]
    if not isinstance(positions, Positions) or len(positions.shape) != 2:
        return None
    shape = _shape(layout.strided_slice(layout.as_rows(call)))
    entries, *column = slices.cuts(call, 2)
    if not entries.keeps_all(positions.shape[0]) or positions.column_axis == 0:
        raise Unproved()
    if positions.column_axis is None or column == [slices.Cut("pick", 0)]:
        return Positions(shape, positions.into)
    if len(column) == 1 and column[0].kind == "pick" and is_int(column[0].start) and column[0].start > 0:
        return Rows(shape)
    raise Unproved()


def _sparse(call: Call, indices_at: int, shape_at: int, values_at: int | None = None) -> tuple[Positions, Shape]:
    """The indices and the dense shape of a sparse tensor whose first axis is the batch."""
    indices, shape = call.take(indices_at, Positions), tuple(call.sizes(shape_at))
    entries, rank = indices.shape
    is_by_instance = indices.into == BATCH == shape[0] and row_axis(shape[1:]) is None
    if not is_by_instance or rank != len(shape) or indices.column_axis != (1 if len(shape) > 1 else None):
        raise Unproved(ACROSS)
    pointable(entries)
    if values_at is not None:
        common([entries, *call.shape(values_at, 1)])
    return indices, shape


def _lies_within(indices: Positions, shape: Shape) -> bool:
    return len(shape) == 1 or (indices.within == shape and None not in shape)


@RULES.of("SparseReshape")
def _sparse_reshape(call: Call) -> Outputs:
    indices, old = _sparse(call, 0, 1)
    first, *rest = call.sizes(2)
    if first != BATCH or call.is_single:
        raise Unproved(ACROSS)
    result: Label = indices
    new: Shape
    if len(old) == 2 and len(rest) == 1 and rest[0] in (-1, old[1]):  # The kernel then hands on the indices.
        new = old
    elif _lies_within(indices, old) and (size := known_size(old[1:])) and rest and known_size(rest):
        new = (BATCH, *layout.inferred(tuple(rest), size))
        result = Positions((indices.shape[0], len(new)), BATCH, 1, new)
    else:
        raise Unproved("may move an entry to another instance")
    return {"output_indices": [result], "output_shape": [holding(new)]}


@RULES.of("SparseFillEmptyRows")
def _fill_empty_rows(call: Call) -> Outputs:
    indices, shape = _sparse(call, 0, 2, 1)
    entries = pointable(indices.shape[0])
    filled = entries if entries.axis.is_full else Length(entries.axis.filled if entries.factor == 1 else RowAxis(True))
    return {
        "output_indices": [Positions((filled, len(shape)), BATCH, indices.column_axis)],
        "output_values": [call.dense((filled,))],
        "empty_row_indicator": [call.dense((BATCH,))],
        "reverse_index_map": [Unknown(call.node, "numbers the batch's entries")],
    }


@RULES.of("SparseCross")
def _cross(call: Call) -> Outputs:
    count = call.option("N", 0)
    for at in range(count):
        if len(_sparse(call, at, 2 * count + at, count + at)[1]) != 2:
            raise Unproved()
    for at in range(3 * count, len(call.inputs)):
        common([BATCH, call.shape(at, 2)[0]])
    call.dense((BATCH,))
    indices, values, shape = _new_sparse()
    return {"output_indices": [indices], "output_values": [values], "output_shape": [shape]}


@RULES.of("SparseToDense")
def _to_dense(call: Call) -> Label:
    indices, shape = _sparse(call, 0, 1, 2 if call.shape(2) else None)
    if not any(isinstance(size, Width) for size in shape):
        return call.dense(shape)
    call.dense((BATCH,))
    fill = call.take(3, Whole).scalar
    if fill is None or indices.within != shape:
        raise Unproved("pads each row to the batch's longest")
    return Padded(shape, fill)


@RULES.of("OneHot")
def _one_hot_of_padded(call: Call) -> Label | None:
    """An indicator column pads with -1, which sets no class."""
    if not isinstance(padded := call.inputs[0], Padded):
        return None
    *_, depth = _shape(arithmetic.one_hot(call.with_input(0, Rows((BATCH,)))))
    off = call.take(3, Whole).scalar
    if padded.fill >= 0 or off is None or call.option("axis", -1) != -1:
        raise Unproved("takes padding for data")
    return Padded((*padded.shape, depth), off)


@RULES.of("Sum")
def _sum_of_padded(call: Call) -> Label | None:
    if not isinstance(call.inputs[0], Padded):
        return None
    padded = call.take(0, Padded)
    if padded.fill != 0:
        raise Unproved("takes padding for data")
    return call.dense(arithmetic.reduced(call, padded.shape)[1])


def _segments(call: Call, at: int, entries: Dim, rows: Length = BATCH) -> Length:
    """The entries of a call whose segment ids must each name a row of the same instance."""
    (size,) = layout.pointing_into(call, at, rows)
    return pointable(common([size, entries]))


@RULES.of("SegmentSum SegmentMean SegmentMax SegmentMin SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN")
def _sorted_segments(call: Call) -> Label:
    shape = call.shape(0)
    entries = layout.pointing_into(call, 1, shape[0])[0] if call.node.op.startswith("Sparse") else shape[0]
    if not _segments(call, -1, entries).axis.is_full:
        raise Unproved("gives no row for the last instances if they have no entry")
    return call.dense(replaced(shape, 0, BATCH))


@RULES.of("UnsortedSegmentSum UnsortedSegmentMax UnsortedSegmentMin")
def _unsorted_segments(call: Call) -> Label:
    shape = call.shape(0)
    (rows,) = call.sizes(2)
    _segments(call, 1, shape[0], pointable(rows))
    return call.dense(replaced(shape, 0, rows))
