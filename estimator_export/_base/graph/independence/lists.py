"""Rules for tensor lists and TensorFlow 1's tensor arrays, in which loops keep their results."""

import dataclasses
import enum

from estimator_export._base.graph.independence.calls import Call, Outputs, Rules, refined
from estimator_export._base.graph.independence.labels import (
    ACROSS,
    BATCH,
    SIZE_AS_VALUE,
    Dim,
    Label,
    Length,
    Positions,
    Rows,
    Shape,
    Sizes,
    Unproved,
    Whole,
    holding,
    is_int,
    is_same_constant,
    is_symbol,
    items_of,
    pointable,
    row_axis,
    step_of,
)

RULES = Rules()


@dataclasses.dataclass(eq=False)
class ArrayHandle(Label):
    """A tensor array. Its label travels with its flow, which tells all only while one node writes to it."""

    writer: str | None = None


@dataclasses.dataclass(eq=False)
class StepList(Label):
    """A list whose length has nothing to do with the batch, such as one of steps in time.

    Attributes:
        element: What is true of each, or `None` before any is written.
        is_single: Its length, or which places are written, depends on the instance that a loop is at.
    """

    length: int | None
    element: Whole | Rows | None
    is_single: bool = False
    handle: ArrayHandle | None = None

    @property
    def element_shape(self) -> Shape | None:
        return self.element.shape if self.element else None


class Progress(enum.Enum):
    EMPTY = enum.auto()
    THIS_STEP = enum.auto()
    FULL = enum.auto()


@dataclasses.dataclass(eq=False)
class RowList(Label):
    """A list along a row axis, each of whose elements depends on its own instance alone.

    Attributes:
        is_fixed: Its elements have a declared shape, and are zeros until they are written. So it is always full.
        before: In `THIS_STEP`, the list that this step wrote to.
    """

    length: Length
    shape: Shape | None
    progress: Progress
    handle: ArrayHandle | None = None
    is_fixed: bool = False
    before: "RowList | None" = None


def as_whole(label: Label) -> Label:
    """A list that holds no rows as a plain value, for ops that have no rule."""
    if isinstance(label, StepList) and not isinstance(label.element, Rows) and not label.handle:
        return Whole((), is_single=label.is_single or bool(label.element and label.element.is_single))
    return label


def either(first: Label, second: Label, *, is_single: bool = False) -> Label:
    """The label of a value that is one of two. `is_single` says that the choice depends on a loop's instance."""
    if first is second:
        return first
    if isinstance(first, StepList) and isinstance(second, StepList) and first.handle is second.handle:
        length = first.length if first.length == second.length else None
        element = _either_element(first.element, second.element)
        return _step_list(length, element, is_single or first.is_single or second.is_single, first.handle)
    first, second = as_whole(first), as_whole(second)
    if isinstance(first, Whole) and isinstance(second, Whole):
        if is_same_constant(first, second):
            return holding(first.scalar)
        return Whole(_either_shape(first.shape, second.shape), None, is_single or first.is_single or second.is_single)
    if isinstance(first, Rows) and isinstance(second, Rows) and not is_single:
        shape = _either_shape(first.shape, second.shape)
        if shape is not None and row_axis(shape) is not None:
            return Rows(shape)
    raise Unproved("gives values of two kinds")


def _either_shape(first: Shape | None, second: Shape | None) -> Shape | None:
    if first is None or second is None or len(first) != len(second):
        return None
    return tuple(one if one == other else None for one, other in zip(first, second, strict=True))


def _either_element(first: Whole | Rows | None, second: Whole | Rows | None) -> Whole | Rows | None:
    if not (first and second):
        return first or second
    element = either(first, second)
    assert isinstance(element, Whole | Rows)
    return element


def _step_list(length: Dim, element: Whole | Rows | None, is_single: bool, handle: ArrayHandle | None) -> StepList:
    if isinstance(element, Rows):
        is_of_batch = all(size.axis is BATCH.axis for size in element.shape if isinstance(size, Length))
        if is_single or not is_of_batch:
            raise Unproved()
        element = Rows(element.shape)
    elif element:
        element = Whole(element.shape, is_single=element.is_single)
    return StepList(length if is_int(length) else None, element, is_single, handle)


def _empty(call: Call, at: int, handle: ArrayHandle | None = None) -> Label:
    if isinstance(call.inputs[at], Sizes):
        (rows,) = call.sizes(at)
        return RowList(pointable(rows), None, Progress.EMPTY, handle)
    length = call.take(at, Whole).scalar
    return StepList(length if is_int(length) else None, None, call.is_single, handle)


def _unstacked(call: Call, at: int, handle: ArrayHandle | None = None) -> Label:
    length, *shape = call.shape(at)
    if call.is_single and is_symbol(length):
        raise Unproved()
    if is_symbol(length):
        return RowList(pointable(length), tuple(shape), Progress.FULL, handle)
    element = Rows(tuple(shape)) if isinstance(call.inputs[at], Rows) else Whole(tuple(shape))
    return _step_list(length, element, call.is_single, handle)


def _read(items: Label, index: Label, declared: Shape | None) -> Label:
    step = step_of(index)
    if isinstance(items, RowList) and items.progress is Progress.FULL and step and step.picks_from(items.length):
        return Whole(items.shape, is_single=True)
    if not (isinstance(items, StepList) and isinstance(index, Whole)):
        raise Unproved("reads another instance than its loop is at")
    refined(items.element_shape, declared)
    return _element(items, items.element_shape, index.is_single)


def _element(items: StepList, shape: Shape | None, is_single: bool) -> Label:
    """One or all of a list's elements, in some shape."""
    is_single = is_single or items.is_single
    if not isinstance(items.element, Rows):
        return Whole(shape, is_single=is_single or bool(items.element and items.element.is_single))
    if is_single or shape is None:
        raise Unproved()
    return Rows(shape)


def _written(items: Label, index: Label, value: Label) -> Label:
    step = step_of(index)
    if isinstance(items, RowList) and step and step.picks_from(items.length) and isinstance(value, Whole):
        if items.is_fixed and items.progress is Progress.FULL:
            return dataclasses.replace(items, progress=Progress.THIS_STEP, before=items)
        if items.progress is Progress.EMPTY and step.kind == "this":
            return dataclasses.replace(items, shape=value.shape, progress=Progress.THIS_STEP, before=items)
    if not (isinstance(items, StepList) and isinstance(index, Whole) and isinstance(value, Whole | Rows)):
        raise Unproved("writes another instance than its loop is at")
    element = _either_element(items.element, value)
    return _step_list(None, element, items.is_single or index.is_single, items.handle)


def _stacked(call: Call, items: Label, length: int | None, declared: Shape | None) -> Label:
    """The kernels refuse elements that differ from each other, or from the declared shape."""
    if isinstance(items, RowList) and items.progress is Progress.FULL and not call.is_single:
        if (shape := refined(items.shape, declared)) is None:
            raise Unproved("stacks results whose rank the graph does not show")
        return Rows((items.length, *shape))
    if not isinstance(items, StepList):
        raise Unproved()
    shape = refined(items.element_shape, declared)
    return _element(items, None if shape is None else (length, *shape), call.is_single)


def _element_shape(call: Call, at: int) -> Shape | None:
    """The shape in an input, where the scalar -1 is an unknown rank."""
    items = items_of(call.inputs[at])
    if items is None or items.ndim != 1:
        call.take(at, Whole)
        return None
    shape, source = tuple(call.sizes(at)), call.inputs[0]
    element = source.element if isinstance(source, StepList) else None
    has_its_rows = isinstance(element, Rows) and all(
        size == own or not is_symbol(size) for size, own in zip(shape, element.shape, strict=True)
    )
    if any(map(is_symbol, shape)) and not has_its_rows:  # A place that nothing wrote to gets zeros of this shape.
        raise Unproved(SIZE_AS_VALUE)
    return shape


@RULES.of("TensorListReserve")
def _reserve(call: Call) -> Label:
    call.take(0, Whole)
    items, shape = _empty(call, 1), _element_shape(call, 0)
    if isinstance(items, RowList) and shape is not None and all(is_int(size) and size >= 0 for size in shape):
        return RowList(items.length, shape, Progress.FULL, is_fixed=True)
    return items


@RULES.of("TensorListScatterIntoExistingList")
def _scatter_into(call: Call) -> Label:
    """This kernel checks no shape, so the values must be known to have the list's."""
    items, values, indexes = call.take(0, RowList), call.take(1, Rows), call.take(2, Positions)
    if not (items.is_fixed and items.progress is Progress.FULL and values.shape[1:] == items.shape):
        raise Unproved()
    if indexes.into != items.length or indexes.shape != (pointable(values.shape[0]),):
        raise Unproved(ACROSS)
    return dataclasses.replace(items)


@RULES.of("TensorListFromTensor")
def _from_tensor(call: Call) -> Label:
    return _unstacked(call, 0)


@RULES.of("TensorListGetItem")
def _get_item(call: Call) -> Label:
    if isinstance(shape := call.inputs[2], Whole) and shape.is_single:
        raise Unproved()
    return _read(call.inputs[0], call.inputs[1], _element_shape(call, 2))


@RULES.of("TensorListSetItem")
def _set_item(call: Call) -> Label:
    items = call.inputs[0]
    result = _written(*call.inputs)
    if isinstance(items, StepList) and isinstance(result, StepList):
        result.length = None if call.option("resize_if_index_out_of_bounds", False) else items.length
    return result


@RULES.of("TensorListStack")
def _stack(call: Call) -> Label:
    items = call.inputs[0]
    return _stacked(call, items, items.length if isinstance(items, StepList) else None, _element_shape(call, 1))


@RULES.of("TensorArrayV3")
def _array(call: Call) -> Outputs:
    handle = ArrayHandle()
    return {"handle": [handle], "flow": [_empty(call, 0, handle)]}


def _flow(call: Call, *, writes: bool = False) -> StepList | RowList:
    handle, flow = call.take(0, ArrayHandle), call.inputs[-1]
    if not isinstance(flow, StepList | RowList) or flow.handle is not handle:
        raise Unproved()
    if writes:
        handle.writer = handle.writer or call.node.name
        if handle.writer != call.node.name:
            raise Unproved("is the second node that writes to its array")
    return flow


def _takes_every_instance(call: Call, flow: StepList | RowList) -> bool:
    """Whether the indexes count through the batch. Positions that have the batch's shape can do nothing else."""
    indexes = call.inputs[1]
    if isinstance(flow, StepList):
        call.take(1, Whole)
    elif not (isinstance(indexes, Positions) and indexes.shape == (indexes.into,) == (flow.length,) == (BATCH,)):
        raise Unproved(ACROSS)
    return isinstance(flow, RowList)


@RULES.of("TensorArrayScatterV3")
def _scatter(call: Call) -> Label:
    flow = _flow(call, writes=True)
    result = _unstacked(call, 2, flow.handle)
    has_instances = isinstance(result, RowList) and result.length == BATCH
    if not (has_instances if _takes_every_instance(call, flow) else isinstance(result, StepList)):
        raise Unproved(ACROSS)
    if isinstance(flow, StepList) and isinstance(result, StepList):
        return _step_list(None, result.element, flow.is_single or result.is_single, flow.handle)
    return result


@RULES.of("TensorArrayReadV3")
def _read_array(call: Call) -> Label:
    return _read(_written_flow(call), call.inputs[1], None)


@RULES.of("TensorArrayWriteV3")
def _write_array(call: Call) -> Label:
    return _written(_flow(call, writes=True), call.inputs[1], call.inputs[2])


@RULES.of("TensorArraySizeV3")
def _array_size(call: Call) -> Label:
    flow = _flow(call)
    return holding(flow.length) if isinstance(flow, RowList) else Whole((), is_single=flow.is_single)


@RULES.of("TensorArrayGatherV3")
def _gather_array(call: Call) -> Label:
    flow = _written_flow(call)
    _takes_every_instance(call, flow)
    return _stacked(call, flow, None, call.declared_shape("element_shape"))


def _written_flow(call: Call) -> StepList | RowList:
    """An empty array's flow says nothing of what another node may have written by the time it is read."""
    flow = _flow(call)
    if isinstance(flow, StepList) and flow.element is None:
        raise Unproved()
    return flow
