"""Follows the values of small tensors: constants, shapes and the arithmetic on them."""

import operator
from collections.abc import Callable

import numpy as np

from estimator_export._base.graph.independence import slices
from estimator_export._base.graph.independence.calls import Call, Outputs, Rule, Rules
from estimator_export._base.graph.independence.labels import (
    BATCH,
    MOST_ITEMS,
    SIZE_AS_VALUE,
    Item,
    Label,
    Length,
    Padded,
    Positions,
    Rows,
    Shape,
    Sizes,
    Step,
    Unproved,
    Whole,
    Width,
    holding,
    is_int,
    is_symbol,
    items_of,
    known_size,
    pointable,
    product,
    times,
)
from estimator_export._base.wire import dtypes, tensor_protos
from estimator_export._base.wire.signature import shape_from_proto

RULES = Rules()
INDEX_TYPES = (dtypes.DTYPES["int32"].number, dtypes.DTYPES["int64"].number)

_FOLLOWED_TYPES = (*INDEX_TYPES, dtypes.DTYPES["bool"].number, dtypes.DTYPES["float32"].number)
_LARGEST = 2**31 - 1
_COMPARISONS = {
    "Equal": operator.eq,
    "NotEqual": operator.ne,
    "Less": operator.lt,
    "LessEqual": operator.le,
    "Greater": operator.gt,
    "GreaterEqual": operator.ge,
}
_ARITHMETIC = {
    "Add": operator.add,
    "AddV2": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "FloorDiv": operator.floordiv,
    "FloorMod": operator.mod,
    "Maximum": max,
    "Minimum": min,
    "LogicalAnd": operator.and_,
    "LogicalOr": operator.or_,
}
_REDUCTIONS = {"Max": "Maximum", "Min": "Minimum", "All": "LogicalAnd", "Any": "LogicalOr", "Sum": "Add"}


@RULES.of("Const")
def _constant(call: Call) -> Label:
    proto = call.node.attr["value"].tensor
    shape = shape_from_proto(proto.tensor_shape)
    size = None if shape is None else known_size(shape)
    if proto.dtype in _FOLLOWED_TYPES and size is not None and size <= MOST_ITEMS:
        return Whole(shape, tensor_protos.to_array(proto).astype(object))
    return Whole(shape)


def _shape_of(label: Label) -> Shape | None:
    if isinstance(label, Sizes):
        return label.items.shape
    if not isinstance(label, Whole | Rows | Positions | Padded):
        raise Unproved()
    return label.shape


@RULES.of("Shape ShapeN Size Rank")
def _measure(call: Call) -> Outputs:
    def measure(label: Label) -> Label:
        shape, is_single = _shape_of(label), isinstance(label, Whole) and label.is_single
        if shape is None:
            return Whole((None,) if call.node.op.startswith("Shape") else (), is_single=is_single)
        if call.node.op == "Rank":
            return holding(len(shape))
        return holding(product(shape) if call.node.op == "Size" else shape, is_single=is_single)

    return [measure(label) for label in call.inputs]


def _folds(ops: str) -> Callable[[Callable[..., object]], Rule]:
    """Makes a rule of a function from a call and its inputs' values to the result's, or to `NotImplemented`."""

    def add(fold: Callable[..., object]) -> Rule:
        def rule(call: Call) -> Outputs | None:
            inputs = []
            for label in call.inputs:
                if (items := items_of(label)) is None:
                    return None
                inputs.append(items)
            has_sizes = any(isinstance(label, Sizes) for label in call.inputs)
            try:
                values = fold(call, *inputs)
            except Unproved:
                if has_sizes:
                    raise
                return None
            if call.node.op == "Unpack":
                return [holding(part, is_single=call.is_single) for part in np.array(values, object)]
            if values is NotImplemented or np.array(values, object).size > MOST_ITEMS:
                return None
            return holding(values, is_single=call.is_single)

        return RULES.of(ops)(rule)

    return add


def _each(function: Callable[..., Item], *inputs: np.ndarray) -> np.ndarray:
    together = np.broadcast(*inputs)
    return np.array([function(*items) for items in together], object).reshape(together.shape)


@_folds("Cast")
def _cast(call: Call, values: np.ndarray) -> object:
    to_index, to_bool = call.dtype("DstT") in INDEX_TYPES, call.dtype("DstT") == dtypes.DTYPES["bool"].number

    def cast(item: Item) -> Item:
        if is_symbol(item) and not (to_index and (not isinstance(item, Step) or item.kind != "in range")):
            raise Unproved(SIZE_AS_VALUE)
        if to_bool:
            return bool(item) if isinstance(item, int) else None
        return item if is_symbol(item) or (to_index and is_int(item) and abs(item) <= _LARGEST) else None

    return _each(cast, values)


@_folds("LogicalNot")
def _not(call: Call, values: np.ndarray) -> object:
    return _each(lambda item: _combine("Equal", item, False), values)


@_folds(" ".join([*_ARITHMETIC, *_COMPARISONS]))
def _binary(call: Call, first: np.ndarray, second: np.ndarray) -> object:
    return _each(lambda one, other: _combine(call.node.op, one, other), first, second)


def _combine(op: str, first: Item, second: Item) -> Item:
    if isinstance(first, Step) or isinstance(second, Step):
        return _count(op, first, second)
    if is_symbol(first) or is_symbol(second):
        return times(first, second) if op == "Mul" else _compare_lengths(op, first, second)
    if not (isinstance(first, int) and isinstance(second, int)) or (op.startswith("Floor") and not second):
        return None
    result = (_COMPARISONS.get(op) or _ARITHMETIC[op])(first, second)  # type: ignore[operator]
    return result if abs(result) <= _LARGEST else None


def _count(op: str, first: Item, second: Item) -> Item:
    """What a loop over the instances may do with its counter."""
    match op, first, second:
        case "Add" | "AddV2", Step("this", along), 1:
            return Step("next", along)
        case "Less", Step("this", along), Length() as limit if along in (None, limit):
            return Step("in range", pointable(limit))
        case "LogicalAnd", Step("in range"), _ if second in (first, True):
            return first
        case "LogicalAnd", True, Step("in range"):
            return second
    raise Unproved("uses an instance's place in the batch as a value")


def _compare_lengths(op: str, first: Item, second: Item) -> Item:
    """What comes out the same for every batch of one instance or more."""
    if first == second and (isinstance(first, Width) or (isinstance(first, Length) and first.is_exact)):
        if op in _COMPARISONS:
            return _COMPARISONS[op](0, 0)
        if op in ("Maximum", "Minimum"):
            return first
    number = second if first == BATCH else first if second == BATCH else None
    if is_int(number) and number <= 1:
        if op in ("Maximum", "Minimum"):
            return BATCH if op == "Maximum" else number
        if op in _COMPARISONS:
            outcomes = {_COMPARISONS[op](*((size, number) if first == BATCH else (number, size))) for size in (1, 2)}
            if len(outcomes) == 1:
                return outcomes.pop()
    raise Unproved(SIZE_AS_VALUE)


@_folds(" ".join(["Prod", *_REDUCTIONS]))
def _reduce(call: Call, values: np.ndarray, _: np.ndarray) -> object:
    axes = call.constants(1)
    if values.ndim == 0 and not axes:
        return values
    if values.ndim != 1 or axes not in ([0], [-1]) or not (values.size or call.node.op == "Prod"):
        raise Unproved()
    total: Item
    if call.node.op == "Prod" and not values.size:
        total = 1 if call.dtype("T") in INDEX_TYPES else None
    else:
        total, *others = values
        for other in others:
            total = _combine(_REDUCTIONS.get(call.node.op, "Mul"), total, other)
    return [total] if call.option("keep_dims", False) else total


@_folds("Pack")
def _pack(call: Call, *parts: np.ndarray) -> object:
    return np.stack(parts, call.option("axis", 0))


@_folds("Unpack")
def _unpack(call: Call, values: np.ndarray) -> object:
    return np.moveaxis(values, call.option("axis", 0), 0)


@_folds("ConcatV2")
def _concat(call: Call, *inputs: np.ndarray) -> object:
    return np.concatenate(inputs[:-1], call.axis(-1, inputs[0].ndim))


@_folds("GatherV2")
def _gather(call: Call, values: np.ndarray, indexes: np.ndarray, _: np.ndarray) -> object:
    wanted = np.array(call.constants(1), int).reshape(indexes.shape)
    if call.option("batch_dims", 0) or (wanted < 0).any():
        raise Unproved()
    return np.take(values, wanted, call.axis(2, values.ndim))


@_folds("Slice")
def _slice(call: Call, values: np.ndarray, *_: np.ndarray) -> object:
    bounds = zip(call.constants(1), call.constants(2), strict=True)
    return values[tuple(slice(start, None if size < 0 else start + size) for start, size in bounds)]


@_folds("StridedSlice")
def _strided_slice(call: Call, values: np.ndarray, *_: np.ndarray) -> object:
    for at in (1, 2, 3):
        call.constants(at)
    return values[tuple(cut.as_index() for cut in slices.cuts(call, values.ndim))]


@_folds("Reshape")
def _reshape(call: Call, values: np.ndarray, _: np.ndarray) -> object:
    return values.reshape(call.constants(1))


@_folds("ExpandDims")
def _expand(call: Call, values: np.ndarray, _: np.ndarray) -> object:
    return np.expand_dims(values, call.axis(1, values.ndim + 1))


@_folds("Squeeze")
def _squeeze(call: Call, values: np.ndarray) -> object:
    return values.squeeze(tuple(call.option("squeeze_dims", list[int]())) or None)


@_folds("Fill")
def _fill(call: Call, _: np.ndarray, value: np.ndarray) -> object:
    if isinstance(call.inputs[0], Sizes):
        return NotImplemented
    shape = call.constants(0)
    if (known_size(shape) or 0) > MOST_ITEMS:
        raise Unproved()
    return np.full(shape, value.item(), object)


@_folds("Range")
def _range(call: Call, *_: np.ndarray) -> object:
    if isinstance(call.inputs[1], Sizes):
        return NotImplemented
    (start,), (limit,), (step,) = (call.constants(at) for at in range(3))
    return list(range(start, limit, step)[: MOST_ITEMS + 1])
