"""What is known of a tensor.

Labels are compared by identity, and one object stands for one value at run time. So a rule hands on an input's label
only if it hands on that very value.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterable
from typing import Literal, TypeGuard

import numpy as np

from estimator_export._base.wire.messages import NodeDef

MOST_ITEMS = 64
"""The values of a larger tensor are not followed."""


class Unproved(Exception):
    """A rule does not cover its inputs. The message follows the word "which"."""

    def __init__(self, reason: str = "has no rule for these inputs") -> None:
        super().__init__(reason)


ACROSS = "works across the batch axis"
SIZE_AS_VALUE = "uses the batch's size as a value"
UNKNOWN_RANK = "has an input whose rank the graph does not show"


@dataclasses.dataclass(eq=False)
class RowAxis:
    """An axis whose slices each belong to one instance, in the instances' order: the batch, or a sparse one's entries.

    An instance's slices are the whole of the tensor that it gets alone.
    """

    is_full: bool = False
    """Every instance has a slice."""
    is_distinct: bool = False
    """It is that of `Unique`'s result. Instances share its slices, so nothing may ask whose one is."""
    chosen_from: "RowAxis | None" = None
    """An instance with no slice on that axis has none on this one."""

    def is_within(self, other: "RowAxis") -> bool:
        return self is other or bool(self.chosen_from and self.chosen_from.is_within(other))

    @functools.cached_property
    def filled(self) -> "RowAxis":
        """The axis that has one slice more for each instance that has none here."""
        return RowAxis(is_full=True)


@dataclasses.dataclass(frozen=True)
class Length:
    """The length of a row axis, times the number of slices that each of its own has become. `None` is not known."""

    axis: RowAxis
    factor: int | None = 1

    @property
    def is_exact(self) -> bool:
        """Whether equal objects are equal lengths."""
        return self.factor is not None


BATCH = Length(RowAxis(is_full=True))


class Width:
    """The length of the batch's longest sparse row."""


@dataclasses.dataclass(frozen=True)
class Step:
    """What a loop over the slices of a row axis computes from its counter.

    Attributes:
        kind: The counter itself, one more, whether it is below `along`, or a place that belongs to the same instance.
        along: The axis that it counts or points along. `None` while that is still to be seen from the loop's condition.
    """

    kind: Literal["this", "next", "in range", "place"]
    along: Length | None

    def picks_from(self, size: object) -> bool:
        """Whether it is an index, on an axis of this length, of a slice of the instance that the loop is at."""
        return self.kind in ("this", "place") and self.along is not None and self.along == size


Dim = int | Length | Width | None
"""`None` is not known, but is the same for an instance alone and in a batch."""
Shape = tuple[Dim, ...]
Item = Dim | float | Step


@dataclasses.dataclass(eq=False)
class Label:
    """A tensor that the rules know something of."""


@dataclasses.dataclass(eq=False)
class Unknown(Label):
    """It may depend on other instances, because of this node."""

    node: NodeDef
    reason: str
    order: int = dataclasses.field(default_factory=itertools.count().__next__)


@dataclasses.dataclass(eq=False)
class Whole(Label):
    """It has the same value alone and in a batch, so any stateless op may read it.

    Attributes:
        shape: `None` for an unknown rank.
        items: The values of a small one, as objects, with `None` for those that are not known.
        is_single: It depends on the instance that a loop is at. Otherwise it is shared by all.
    """

    shape: Shape | None = None
    items: np.ndarray | None = None
    is_single: bool = False

    @property
    def scalar(self) -> float | None:
        """The value of a known scalar."""
        return self.items.item() if self.items is not None and self.items.ndim == 0 else None


@dataclasses.dataclass(eq=False)
class Resource(Whole):
    """A variable of a declared shape, or a table of scalars."""

    holds: Shape | None = None


@dataclasses.dataclass(eq=False)
class Rows(Label):
    """Exactly one of its axes is a row axis."""

    shape: Shape


@dataclasses.dataclass(eq=False)
class Sizes(Label):
    """A few integers, of which some change with the batch. They may shape a tensor, and never become its values."""

    items: np.ndarray


@dataclasses.dataclass(eq=False)
class Positions(Label):
    """Rows whose values point along a row axis, each to a slice of its own instance.

    Attributes:
        column_axis: If given, only the first place on this axis points, as in a sparse tensor's indices.
        within: The dense shape that such indices are known to lie in.
    """

    shape: Shape
    into: Length
    column_axis: int | None = None
    within: Shape | None = None


@dataclasses.dataclass(eq=False)
class Padded(Label):
    """Rows with a `Width` among their axes. What an instance does not have alone holds `fill`."""

    shape: Shape
    fill: float


@dataclasses.dataclass(eq=False)
class Verdict(Label):
    """Whether something holds for all rows or, without `of_all`, for any. It may decide only whether a call fails.

    Attributes:
        count: That this axis has so many slices for each instance, which holds if the verdict equals `of_all`.
        any_of: The booleans of which it says that at least one is true, perhaps among other conditions that are shared.
        any_on: The axis of which it says just that it has a slice.
    """

    of_all: bool
    count: tuple[RowAxis, int] | None = None
    any_of: Rows | None = None
    any_on: RowAxis | None = None


@dataclasses.dataclass(eq=False)
class Masked(Rows):
    """Rows that are those of `otherwise` wherever the vector `mask` is false."""

    mask: Label
    otherwise: Label


def is_symbol(item: Item) -> bool:
    """Whether a value changes with the batch."""
    return isinstance(item, Length | Width | Step)


def is_int(item: object) -> TypeGuard[int]:
    return type(item) is int


def row_axis(shape: Shape) -> int | None:
    """Where a shape has its row axis."""
    return next((axis for axis, size in enumerate(shape) if isinstance(size, Length)), None)


def known_size(shape: Iterable[Dim]) -> int | None:
    """The number of elements, if every axis is a plain number."""
    sizes = list(shape)
    return math.prod(filter(is_int, sizes)) if all(map(is_int, sizes)) else None


def times(first: Item, second: Item) -> Dim:
    """The product of two lengths."""
    if is_int(second) and second == 1 and isinstance(first, Width):
        return first
    if is_symbol(second) and not is_symbol(first):
        return times(second, first)
    if isinstance(first, Length) and (second is None or (is_int(second) and second > 0)):
        return Length(first.axis, first.factor and second and first.factor * second)
    if is_symbol(first):
        raise Unproved(SIZE_AS_VALUE)
    return first * second if is_int(first) and is_int(second) else None


def product(sizes: Iterable[Item]) -> Dim:
    total: Dim = 1
    for size in sizes:
        total = times(total, size)
    return total


def items_of(label: Label) -> np.ndarray | None:
    """The values of a small tensor, known or not."""
    if isinstance(label, Whole | Sizes) and label.items is not None:
        return label.items
    if isinstance(label, Whole) and label.shape is not None:
        size = known_size(label.shape)
        if size is not None and size <= MOST_ITEMS:
            return np.full(tuple(filter(is_int, label.shape)), None)
    return None


def holding(values: object, *, is_single: bool = False) -> Whole | Sizes:
    """The label of a small tensor with these values. `is_single` is said of those that are not known."""
    items = np.array(values, object)
    is_single = is_single and any(
        item is None or (isinstance(item, Length) and not item.is_exact) for item in items.flat
    )
    if not any(map(is_symbol, items.flat)):
        return Whole(items.shape, items, is_single)
    if is_single:
        raise Unproved(SIZE_AS_VALUE)
    return Sizes(items)


def is_scalar(label: Label, item: Item) -> bool:
    """Whether a tensor is known to be this one value."""
    items = items_of(label)
    return items is not None and items.ndim == 0 and items.item() == item


def step_of(label: Label) -> Step | None:
    """The step that a scalar holds."""
    is_step = isinstance(label, Sizes) and label.items.ndim == 0 and isinstance(label.items.item(), Step)
    return label.items.item() if isinstance(label, Sizes) and is_step else None


def pointable(size: Item) -> Length:
    """A row axis whose places may be counted."""
    if not isinstance(size, Length) or not size.is_exact or size.axis.is_distinct:
        raise Unproved(ACROSS)
    return size


def is_same_constant(first: Label, second: Label) -> bool:
    """Whether two tensors are known to be one integer or boolean."""
    return isinstance(first, Whole) and isinstance(first.scalar, int) and is_scalar(second, first.scalar)


def first_unknown(labels: Iterable[Label]) -> Unknown | None:
    unknown = (label for label in labels if isinstance(label, Unknown))
    return min(unknown, key=lambda label: label.order, default=None)
