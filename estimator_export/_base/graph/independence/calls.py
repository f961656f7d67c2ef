"""One node with its inputs' labels, as a rule sees it, and the tables that hold the rules."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from estimator_export._base.graph.independence.labels import (
    ACROSS,
    SIZE_AS_VALUE,
    UNKNOWN_RANK,
    Dim,
    Label,
    Length,
    Rows,
    Shape,
    Sizes,
    Step,
    Unproved,
    Whole,
    Width,
    is_int,
    items_of,
    row_axis,
)
from estimator_export._base.wire.messages import NodeDef
from estimator_export._base.wire.signature import shape_from_proto

L = TypeVar("L", bound=Label)
T = TypeVar("T")

_FIELDS = {bool: "b", int: "i", bytes: "s"}


class Call:
    """A rule reads inputs through these methods. `dense` then refuses a result that ignores any other with rows."""

    def __init__(self, node: NodeDef, inputs: Sequence[Label]) -> None:
        self.node, self.inputs = node, inputs
        self._unread = {at for at, label in enumerate(inputs) if not isinstance(label, Whole)}

    @property
    def is_single(self) -> bool:
        """Whether an input depends on the instance that a loop is at."""
        return any(isinstance(label, Whole) and label.is_single for label in self.inputs)

    def take(self, at: int, kind: type[L]) -> L:
        """An input that must have this kind of label."""
        label = self.inputs[at]
        if not isinstance(label, kind):
            raise Unproved(SIZE_AS_VALUE) if isinstance(label, Sizes) else Unproved()
        self._unread.discard(at % len(self.inputs))
        return label

    def shape_or_none(self, at: int) -> Shape | None:
        """The shape of an input that is whole or has rows."""
        return self.take(at, Rows).shape if isinstance(self.inputs[at], Rows) else self.take(at, Whole).shape

    def shape(self, at: int, rank: int | None = None) -> Shape:
        """The same, with a known rank. `rank` is the only one that the op takes."""
        shape = self.shape_or_none(at)
        if shape is None and rank is not None:
            return (None,) * rank
        if shape is None:
            raise Unproved(UNKNOWN_RANK)
        if rank not in (None, len(shape)):
            raise Unproved()
        return shape

    def weights(self, at: int, rank: int | None = None) -> Shape:
        """The shape of an input that must be whole."""
        self.take(at, Whole)
        return self.shape(at, rank)

    def sizes(self, at: int) -> list[Dim]:
        """The values of an input that gives lengths. The rule must make each that is a symbol an axis of its result."""
        label = self.take(at, Sizes) if isinstance(self.inputs[at], Sizes) else self.take(at, Whole)
        items = items_of(label)
        if items is None or any(isinstance(item, Step | float) for item in items.flat):
            raise Unproved("has a shape that the graph does not show")
        return list(items.flat)

    def numbers(self, at: int) -> list[int | None]:
        """The values of an input that must be whole."""
        self.take(at, Whole)
        return [size if is_int(size) else None for size in self.sizes(at)]

    def constants(self, at: int) -> list[int]:
        """The values of an input that must be known."""
        numbers = self.numbers(at)
        if None in numbers:
            raise Unproved("has an axis that is not a constant")
        return list(filter(is_int, numbers))

    def axis(self, at: int, rank: int) -> int:
        """The axis that an input names, counted from the front."""
        (axis,) = self.constants(at)
        return range(rank)[axis]

    def option(self, name: str, default: T) -> T:
        """An attribute, which an export may have left out if it has the op's default."""
        field = _FIELDS.get(type(default), "list")
        value = self._attribute(name, field)
        if value is None:
            return default
        return list(value.i) if field == "list" else value  # type: ignore[return-value]

    def dtype(self, name: str) -> int | None:
        """The number of the element type in an attribute."""
        return self._attribute(name, "type")

    def declared_shape(self, name: str) -> Shape | None:
        """The shape in an attribute."""
        proto = self._attribute(name, "shape")
        return None if proto is None else shape_from_proto(proto)

    def dense(self, shape: Sequence[Dim] | None) -> Whole | Rows:
        """The label of a result of this shape, which has rows if any input has."""
        if self._unread:
            self.take(min(self._unread), Whole)
        if all(isinstance(label, Whole) for label in self.inputs):
            return Whole(None if shape is None else tuple(shape), is_single=self.is_single)
        if shape is None or sum(isinstance(size, Length) for size in shape) != 1 or self.is_single:
            raise Unproved(ACROSS)
        if any(isinstance(size, Width) for size in shape):
            raise Unproved("pads each row to the batch's longest")
        return Rows(tuple(shape))

    def with_input(self, at: int, label: Label) -> "Call":
        """The same node with one other input."""
        return Call(self.node, [*self.inputs[:at], label, *self.inputs[at + 1 :]])

    def _attribute(self, name: str, field: str) -> Any:
        if name not in self.node.attr:
            return None
        if not self.node.attr[name].HasField(field):  # A function's caller fills it in.
            raise Unproved(f"has no plain value for {name!r}")
        return getattr(self.node.attr[name], field)


Outputs = Label | Sequence[Label] | dict[str, Sequence[Label]]
"""An op with several output arguments gives them by name, in order."""
Rule = Callable[[Call], Outputs | None]
"""It gives `None` to leave the node to the op's next rule, and raises `Unproved` if no other could cover it."""
R = TypeVar("R", bound=Rule)


class Rules(dict[str, Rule]):
    """A module's rules, by op."""

    def of(self, ops: str) -> Callable[[R], R]:
        """Decorates the rule of some ops, whose names are given with spaces between them."""

        def add(rule: R) -> R:
            self.update(dict.fromkeys(ops.split(), rule))
            return rule

        return add


def avoid_rows(shape: Shape, *axes: int) -> None:
    """Refuses an op that works along some axes if one of them is the row axis."""
    if row_axis(shape) in [range(len(shape))[axis] for axis in axes]:
        raise Unproved(ACROSS)


def replaced(shape: Shape, axis: int, *sizes: Dim) -> Shape:
    """A shape with other axes, or none, in the place of one."""
    axis = range(len(shape))[axis]
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def common(sizes: Sequence[Dim]) -> Dim:
    """The length of an axis on which the op demands that some tensors agree."""
    lengths = [size for size in sizes if isinstance(size, Length)]
    if not lengths:
        return next(filter(is_int, sizes), None)
    axis, factors = lengths[0].axis, {length.factor for length in lengths}
    if len(lengths) < len(sizes) or any(length.axis is not axis for length in lengths):
        raise Unproved(ACROSS)
    if len(factors - {None}) > 1 or (None in factors and not axis.is_full):
        raise Unproved(ACROSS)
    return Length(axis, max(factors, key=bool))


def common_shape(shapes: Sequence[Shape]) -> Shape:
    """The shape of some tensors that the op demands to be alike."""
    return tuple(common(sizes) for sizes in zip(*shapes, strict=True))


def broadcast(shapes: Sequence[Shape]) -> Shape:
    """NumPy's rule. A tensor without rows must be known to have a length of 1 on the others' row axis."""
    rank = max(map(len, shapes))
    aligned = [(1,) * (rank - len(shape)) + shape for shape in shapes]
    return tuple(common([size for size in sizes if size != 1] or [1]) for sizes in zip(*aligned, strict=True))


def refined(shape: Shape | None, declared: Sequence[Dim] | None) -> Shape | None:
    """A shape after a kernel has checked it against a declared one, in which -1 or `None` is any length."""
    if declared is None:
        return shape
    wanted = [size if is_int(size) and size >= 0 else None for size in declared]
    if shape is None:
        return tuple(wanted)
    return tuple(size if fixed is None else common([size, fixed]) for size, fixed in zip(shape, wanted, strict=True))
