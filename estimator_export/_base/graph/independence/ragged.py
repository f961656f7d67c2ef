"""Rules for a ragged feature that is given a default, checked for its length and then made dense.

That is how `build_example_serving_input_fn` reads each field.
"""

import dataclasses

from estimator_export._base.graph.independence import slices
from estimator_export._base.graph.independence.calls import Call, Outputs, Rules
from estimator_export._base.graph.independence.labels import (
    BATCH,
    Label,
    Length,
    RowAxis,
    Rows,
    Unknown,
    Verdict,
    Whole,
    is_int,
    is_scalar,
)

RULES = Rules()


@dataclasses.dataclass(eq=False)
class Splits(Label):
    """Where each instance's entries start, and where the last one's end."""

    entries: RowAxis


@dataclasses.dataclass(eq=False)
class _Starts(Label):
    """Where each instance's entries start or, for those that are `missing`, where a default follows all entries."""

    entries: RowAxis
    missing: Label | None = None


@dataclasses.dataclass(eq=False)
class _Limits(Label):
    """Where they end. From `starts` to here lie the entries of the axis `taken`."""

    taken: RowAxis
    starts: _Starts | None = None


@dataclasses.dataclass(eq=False)
class _Counts(Rows):
    """How many entries of the axis `taken` each instance has: those of `entries`, unless it is `missing`."""

    taken: RowAxis
    entries: RowAxis
    missing: Label | None = None


@dataclasses.dataclass(eq=False)
class _Miscounted(Rows):
    """Whether each instance has another number of entries than this."""

    count: tuple[RowAxis, int]


@dataclasses.dataclass(eq=False)
class _WithDefault(Label):
    """All the entries, and then a default's values."""

    entries: RowAxis


@dataclasses.dataclass(eq=False)
class _Choice(Label):
    """For each entry of `taken`, its place in a `_WithDefault`."""

    taken: RowAxis
    entries: RowAxis


def once_counted(label: Label, count: tuple[RowAxis, int]) -> Label:
    """The label of a tensor that waits for an `Assert` that each instance has so many entries."""
    entries, each = count
    if isinstance(label, Rows) and label.shape[:1] == (Length(entries),):
        return Rows((Length(BATCH.axis, each), *label.shape[1:]))
    return label


def _shared_number(label: Label) -> int | None:
    return label.scalar if isinstance(label, Whole) and is_int(label.scalar) else None


@RULES.of("StridedSlice")
def _bounds(call: Call) -> Label | None:
    if isinstance(splits := call.inputs[0], Splits):
        cuts = slices.cuts(call, 1)
        if cuts == [slices.Cut(stop=-1)]:
            return _Starts(splits.entries)
        if cuts == [slices.Cut(start=1)]:
            return _Limits(splits.entries)
    return None


@RULES.of("Sub")
def _counts(call: Call) -> Label | None:
    match call.inputs:
        case [_Limits(taken, None), _Starts(entries, None)] if taken is entries:
            return _Counts((BATCH,), entries, entries)
    return None


@RULES.of("SelectV2")
def _default_where_missing(call: Call) -> Label | None:
    missing, default, own = call.inputs
    if isinstance(missing, Rows) and missing.shape == (BATCH,):
        if isinstance(own, _Starts) and not own.missing and is_scalar(default, Length(own.entries)):
            return _Starts(own.entries, missing)
        if isinstance(own, _Counts) and not own.missing and (_shared_number(default) or -1) > 0:
            return _Counts((BATCH,), RowAxis(), own.entries, missing)
    return None


@RULES.of("AddV2")
def _limits(call: Call) -> Label | None:
    match call.inputs:
        case [_Starts(entries, missing) as starts, _Counts() as counts]:
            if counts.entries is entries and counts.missing is missing:
                return _Limits(counts.taken, starts)
    return None


@RULES.of("RaggedRange")
def _choice(call: Call) -> Outputs | None:
    starts, limits, step = call.inputs
    if isinstance(limits, _Limits) and limits.starts and limits.starts is starts and _shared_number(step) == 1:
        return {
            "rt_nested_splits": [Unknown(call.node, "numbers the batch's entries")],
            "rt_dense_values": [_Choice(limits.taken, limits.starts.entries)],
        }
    return None


@RULES.of("ConcatV2")
def _append_default(call: Call) -> Label | None:
    match call.inputs:
        case [Rows((Length(entries, 1),)), Whole(is_single=False), Whole()] if entries is not BATCH.axis:
            return _WithDefault(entries)
    return None


@RULES.of("GatherV2")
def _choose(call: Call) -> Label | None:
    match call.inputs:
        case [_WithDefault(entries), _Choice() as choice, Whole()] if choice.entries is entries:
            return None if call.option("batch_dims", 0) else Rows((Length(choice.taken),))
    return None


@RULES.of("NotEqual")
def _miscounted(call: Call) -> Label | None:
    counts, wanted = call.inputs
    if isinstance(counts, _Counts) and (count := _shared_number(wanted)) and count > 0:
        return _Miscounted((BATCH,), (counts.taken, count))
    return None


@RULES.of("Any")
def _any_miscounted(call: Call) -> Label | None:
    wrong = call.inputs[0]
    if isinstance(wrong, _Miscounted) and call.constants(1) == [0] and not call.option("keep_dims", False):
        return Verdict(of_all=False, count=wrong.count)
    return None
