"""What a `StridedSlice` does to each axis."""

import dataclasses
from typing import Literal

from estimator_export._base.graph.independence.calls import Call
from estimator_export._base.graph.independence.labels import (
    ACROSS,
    SIZE_AS_VALUE,
    Dim,
    Item,
    Length,
    Sizes,
    Unproved,
    Whole,
    is_int,
    is_symbol,
    items_of,
)
from estimator_export._base.graph.ops import slice_part

Bound = Item | Literal["open"]


@dataclasses.dataclass(frozen=True)
class Cut:
    """One part of an index, as in `x[start:stop:step]`, `x[start]` or `x[None]`. A bound of `None` is not known."""

    kind: Literal["range", "pick", "new"] = "range"
    start: Bound = "open"
    stop: Bound = "open"
    step: Item = 1

    def as_index(self) -> slice | int | None:
        """Python's form of a cut whose numbers are known."""
        start, stop, step = (bound if is_int(bound) else None for bound in (self.start, self.stop, self.step))
        if self.kind == "range":
            return slice(start, stop, step)
        return start if self.kind == "pick" else None

    def keeps_all(self, size: Dim) -> bool:
        """Whether an axis of this length stays as it is."""
        ends_with_it = self.stop == "open" or (isinstance(size, Length) and size.is_exact and self.stop == size)
        return self.kind == "range" and self.start in ("open", 0) and self.step == 1 and ends_with_it

    def applied_to(self, size: Dim) -> list[Dim]:
        """The axis, if any, that is left of one."""
        if self.keeps_all(size):
            return [size]
        if is_symbol(size):
            raise Unproved(ACROSS)
        bounds = (self.start, self.stop, self.step)
        if any(is_symbol(bound) for bound in bounds if bound != "open"):
            raise Unproved(SIZE_AS_VALUE)
        if self.kind == "pick":
            return []
        index = self.as_index()
        is_known = is_int(size) and isinstance(index, slice) and None not in bounds
        return [len(range(size)[index]) if is_known else None]  # type: ignore[arg-type, index]


def cuts(call: Call, rank: int) -> list[Cut]:
    """A cut for each axis of the input and each new one, in order."""
    starts, stops, steps = (_bounds(call, at) for at in (1, 2, 3))
    found: list[Cut] = []
    ellipsis_at = None
    for at, (start, stop, step) in enumerate(zip(starts, stops, steps, strict=True)):
        kind, from_start, to_end = slice_part(call.node, at)
        if kind == "ellipsis":
            ellipsis_at = len(found)
        elif kind == "pick" and (from_start or to_end or step != 1):  # Python writes no such index.
            raise Unproved()
        elif kind == "new":
            found.append(Cut(kind))
        elif kind == "pick":
            found.append(Cut(kind, start))
        else:
            found.append(Cut(kind, "open" if from_start else start, "open" if to_end else stop, step))
    spare = rank - sum(cut.kind != "new" for cut in found)
    if spare < 0:
        raise Unproved()
    at = len(found) if ellipsis_at is None else ellipsis_at
    return [*found[:at], *[Cut()] * spare, *found[at:]]


def _bounds(call: Call, at: int) -> list[Item]:
    items = items_of(call.take(at, Sizes) if isinstance(call.inputs[at], Sizes) else call.take(at, Whole))
    if items is None:
        raise Unproved()
    return list(items.flat)
