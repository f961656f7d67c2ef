"""Rules for ops that move, repeat or pick values."""

import math

from estimator_export._base.graph.independence import slices
from estimator_export._base.graph.independence.calls import (
    Call,
    Outputs,
    Rules,
    avoid_rows,
    broadcast,
    common,
    common_shape,
    refined,
    replaced,
)
from estimator_export._base.graph.independence.labels import (
    ACROSS,
    SIZE_AS_VALUE,
    Dim,
    Label,
    Length,
    Positions,
    Resource,
    Rows,
    Shape,
    Step,
    Unproved,
    Verdict,
    Whole,
    is_int,
    is_scalar,
    is_symbol,
    known_size,
    pointable,
    row_axis,
    step_of,
    times,
)

RULES = Rules()


@RULES.of("EnsureShape")
def _ensure_shape(call: Call) -> Label:
    shape = refined(call.shape_or_none(0), call.declared_shape("shape"))
    return call.inputs[0] if shape == call.shape_or_none(0) else call.dense(shape)


@RULES.of("Reshape")
def reshape(call: Call) -> Label:
    """Rows stay rows if as many elements come before the row axis as did. Each instance's block is then kept whole."""
    old, new = call.shape_or_none(0), tuple(call.sizes(1))
    if old is None or (axis := row_axis(old)) is None:
        call.take(1, Whole)
        return call.dense(inferred(new, None if old is None else known_size(old)))
    rows = old[axis]
    assert isinstance(rows, Length)
    if (new_axis := row_axis(new)) is None:
        new_axis = new.index(-1) if -1 in new else None
        if new_axis is None:
            raise Unproved(ACROSS)
        new = replaced(new, new_axis, Length(rows.axis, _factor((rows.factor, *old[axis + 1 :]), new[new_axis + 1 :])))
    new_rows = new[new_axis]
    before = known_size(old[:axis])
    if not isinstance(new_rows, Length) or new_rows.axis is not rows.axis or not before:
        raise Unproved(ACROSS)
    if before != known_size(new[:new_axis]) or -1 in new[:new_axis]:
        raise Unproved(ACROSS)
    if {-1, None} & {*new} and not rows.axis.is_full:  # An instance with no entries would leave that length open.
        raise Unproved()
    block = known_size((rows.factor, *old[axis + 1 :]))
    _, *after = inferred((new_rows.factor, *new[new_axis + 1 :]), block)
    return call.dense((*new[: new_axis + 1], *after))


def inferred(shape: Shape, size: int | None) -> Shape:
    """A shape with its -1 worked out. Any `None` may be a -1 at run time, which comes to the same."""
    others = known_size(length for length in shape if length != -1)
    missing = size // others if size is not None and others else None
    return tuple(missing if length == -1 else length for length in shape)


def _factor(block: Shape, after: Shape) -> int | None:
    """How many slices of the shape `after` an instance's block makes. It must be known to make a whole number."""
    slice_size = known_size(after)
    known = math.prod(filter(is_int, block))
    if not slice_size or not known or known % slice_size:
        raise Unproved("may cut the batch within an instance")
    return None if None in block else known // slice_size


@RULES.of("ExpandDims")
def expand(call: Call) -> Label:
    shape = call.shape(0)
    axis = call.axis(1, len(shape) + 1)
    return call.dense((*shape[:axis], 1, *shape[axis:]))


@RULES.of("Squeeze")
def squeeze(call: Call) -> Label:
    if isinstance(call.inputs[0], Verdict):
        return call.inputs[0]
    shape = call.shape(0)
    axes = {range(len(shape))[axis] for axis in call.option("squeeze_dims", list[int]())}
    if not axes and known_size(shape) is None:
        raise Unproved("takes away the batch axis of a single instance")
    kept = [size for axis, size in enumerate(shape) if (axis not in axes if axes else size != 1)]
    return call.dense(kept)


@RULES.of("Transpose")
def transpose(call: Call) -> Label:
    order = call.constants(1)
    shape = call.shape(0, len(order))
    return call.dense([shape[axis] for axis in order])


@RULES.of("Pack")
def pack(call: Call) -> Label:
    shape = common_shape([call.shape(at) for at in range(len(call.inputs))])
    axis = range(len(shape) + 1)[call.option("axis", 0)]
    return call.dense((*shape[:axis], len(call.inputs), *shape[axis:]))


@RULES.of("Unpack")
def _unpack(call: Call) -> Outputs:
    shape = replaced(call.shape(0), call.option("axis", 0))
    return [call.dense(shape) for _ in range(call.option("num", 0))]


@RULES.of("ConcatV2")
def _concat(call: Call) -> Label:
    shapes = [call.shape(at) for at in range(len(call.inputs) - 1)]
    axis = call.axis(-1, len(shapes[0]))
    for shape in shapes:
        avoid_rows(shape, axis)
    lengths = [shape[axis] for shape in shapes]
    total = sum(filter(is_int, lengths)) if None not in lengths else None
    return call.dense(common_shape([replaced(shape, axis, total) for shape in shapes]))


@RULES.of("Split")
def _split(call: Call) -> Outputs:
    shape, count = call.shape(1), call.option("num_split", 0)
    axis = call.axis(0, len(shape))
    size = shape[axis]
    return [call.dense(replaced(shape, axis, size // count if is_int(size) else None)) for _ in range(count)]


@RULES.of("SplitV")
def _split_unevenly(call: Call) -> Outputs:
    shape = call.shape(0)
    axis = call.axis(2, len(shape))
    return [call.dense(replaced(shape, axis, None if size == -1 else size)) for size in call.numbers(1)]


@RULES.of("Slice")
def _slice(call: Call) -> Label:
    starts, sizes = call.numbers(1), call.sizes(2)
    result: list[Dim] = []
    for old, start, size in zip(call.shape(0, len(starts)), starts, sizes, strict=True):
        if isinstance(old, Length):
            if start != 0 or not (size == -1 or (size == old and old.is_exact)):
                raise Unproved(ACROSS)
            result.append(old)
        elif is_symbol(size):
            raise Unproved(SIZE_AS_VALUE)
        elif size == -1:
            result.append(old - start if is_int(old) and is_int(start) else None)
        else:
            result.append(size)
    return call.dense(result)


@RULES.of("StridedSlice")
def strided_slice(call: Call) -> Label:
    shape = call.shape(0)
    sizes = iter(shape)
    result: list[Dim] = []
    picks_instance = False
    for cut in slices.cuts(call, len(shape)):
        if cut.kind == "new":
            result.append(1)
            continue
        size = next(sizes)
        if cut.kind == "pick" and isinstance(cut.start, Step) and cut.start.picks_from(size):
            picks_instance = True
        else:
            result += cut.applied_to(size)
    return Whole(tuple(result), is_single=True) if picks_instance else call.dense(result)


@RULES.of("Pad PadV2 MirrorPad")
def _pad(call: Call) -> Label:
    margins = call.numbers(1)
    result: list[Dim] = []
    for size, before, after in zip(call.shape(0, len(margins) // 2), margins[::2], margins[1::2], strict=True):
        if before == after == 0:
            result.append(size)
        else:
            result.append(size + before + after if is_int(size) and is_int(before) and is_int(after) else None)
    return call.dense(result)


@RULES.of("Tile")
def tile(call: Call) -> Label:
    multiples = call.sizes(1)
    pairs = list(zip(call.shape(0, len(multiples)), multiples, strict=True))
    if any(isinstance(size, Length) and multiple != 1 for size, multiple in pairs):
        raise Unproved(ACROSS)
    return call.dense([times(size, multiple) for size, multiple in pairs])


@RULES.of("Fill")
def _fill(call: Call) -> Label:
    return call.dense(call.sizes(0))


@RULES.of("BroadcastTo")
def _broadcast_to(call: Call) -> Label:
    return call.dense(broadcast([call.shape(0), tuple(call.sizes(1))]))


@RULES.of("Range")
def _range(call: Call) -> Label:
    if all(isinstance(label, Whole) for label in call.inputs):
        return call.dense([None])
    (length,) = call.sizes(1)
    if not (is_scalar(call.inputs[0], 0) and is_scalar(call.inputs[2], 1)):
        raise Unproved(SIZE_AS_VALUE)
    return Positions((length,), pointable(length))


@RULES.of("Gather GatherV2 ResourceGather")
def gather(call: Call) -> Label:
    shape = call.take(0, Resource).holds if call.node.op == "ResourceGather" else call.shape(0)
    if shape is None:
        raise Unproved()
    axis, shared = call.axis(2, len(shape)) if call.node.op == "GatherV2" else 0, call.option("batch_dims", 0)
    if shared < 0 or shared > axis:
        raise Unproved()
    if (step := step_of(call.inputs[1])) and step.picks_from(shape[axis]):
        return Whole(replaced(shape, axis), is_single=True)
    indexes = pointing_into(call, 1, shape[axis])
    leading = [common(sizes) for sizes in zip(shape[:shared], indexes[:shared], strict=True)]
    return call.dense((*leading, *shape[shared:axis], *indexes[shared:], *shape[axis + 1 :]))


def pointing_into(call: Call, at: int, size: Dim) -> Shape:
    """The shape of indexes along an axis. Those along a row axis must each stay within their instance."""
    if not isinstance(size, Length):
        return call.shape(at)
    indexes = call.inputs[at]
    if not isinstance(indexes, Positions) or indexes.into != size or indexes.column_axis is not None:
        raise Unproved(ACROSS)
    return call.take(at, Positions).shape


@RULES.of("GatherNd")
def _gather_nd(call: Call) -> Label:
    shape = call.shape(0)
    if isinstance(call.inputs[1], Positions):
        positions = call.take(1, Positions)
        *leading, depth = positions.shape
        if positions.into != shape[0] or positions.column_axis != (None if depth == 1 else len(leading)):
            raise Unproved(ACROSS)
    else:
        *leading, depth = call.shape(1)
        if is_int(depth):
            avoid_rows(shape, *range(depth))
    if not is_int(depth) or not depth:
        raise Unproved()
    return call.dense((*leading, *shape[depth:]))


def as_rows(call: Call, at: int = 0) -> Call:
    """The same call, as if an input's positions were plain values."""
    return call.with_input(at, Rows(call.take(at, Positions).shape))
