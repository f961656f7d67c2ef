"""The labels that a loop's variables end with, whichever way the graph spells the loop."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import NamedTuple

from estimator_export._base.graph.independence.labels import (
    Label,
    Length,
    Masked,
    Rows,
    Step,
    Unknown,
    Unproved,
    Verdict,
    Whole,
    first_unknown,
    holding,
    is_int,
    is_same_constant,
    step_of,
)
from estimator_export._base.graph.independence.lists import Progress, RowList, StepList, either
from estimator_export._base.wire.messages import NodeDef

_MOST_ROUNDS = 32
_BY_THE_BATCH = "takes a number of steps that the batch decides"


class Stop(Exception):
    """Something may run that the proof cannot answer for, whether or not it reaches an output."""

    def __init__(self, cause: Unknown) -> None:
        super().__init__(cause.reason)
        self.cause = cause


class Loop(NamedTuple):
    """A loop's node, and its two functions of the variables. The body is also told whether it is at one instance."""

    node: NodeDef
    condition: Callable[[Sequence[Label]], Label]
    body: Callable[[Sequence[Label], bool], Sequence[Label]]


def results_of(loop: Loop, initial: Sequence[Label]) -> list[Label]:
    """The labels of the variables when the loop ends."""
    step = step_of(loop.condition(_with_counters(initial, None)))
    if step and step.kind == "in range" and step.along:
        return _over_rows(loop, initial, step.along)
    return _over_steps(loop, initial)


def _with_counters(variables: Sequence[Label], along: Length | None) -> list[Label]:
    return [holding(Step("this", along)) if _is_zero(label) else label for label in variables]


def _over_rows(loop: Loop, initial: Sequence[Label], along: Length) -> list[Label]:
    """A loop whose step `i` may read whole tensors, and read and write the slices of the instance that slice `i` is of.

    Each variable is taken for a counter, a list of results or a constant. One that turns out otherwise carries
    something from one instance to the next, and the loop is tried again with that one unknown.
    """
    variables = _with_counters(initial, along)
    while True:
        results = loop.body(variables, True)
        wrong = [at for at, pair in enumerate(zip(variables, results, strict=True)) if not _is_kept(*pair)]
        if not wrong:
            break
        for at in wrong:
            carried = Unknown(loop.node, "carries a value from one instance to the next")
            variables[at] = initial[at] if results[at] is variables[at] else first_unknown([results[at]]) or carried
    if step_of(condition := loop.condition(variables)) != Step("in range", along):
        raise Stop(first_unknown([condition]) or Unknown(loop.node, "does not take one step for each instance"))

    def final(variable: Label, result: Label) -> Label:
        if isinstance(result, RowList) and result.before is variable:
            return dataclasses.replace(result, progress=Progress.FULL, before=None)
        return holding(along) if step_of(variable) else variable

    return [final(*pair) for pair in zip(variables, results, strict=True)]


def _is_zero(label: Label) -> bool:
    return isinstance(label, Whole) and is_int(label.scalar) and label.scalar == 0


def _is_kept(variable: Label, result: Label) -> bool:
    if step := step_of(variable):
        return step.kind == "this" and step_of(result) == Step("next", step.along)
    if isinstance(result, RowList) and result.before is variable:
        return True
    return result is variable or isinstance(variable, Unknown) or is_same_constant(variable, result)


def _over_steps(loop: Loop, initial: Sequence[Label]) -> list[Label]:
    """A loop that takes as many steps for an instance alone as in a batch, such as that of a recurrent layer.

    Or it goes on while any row is unfinished, and leaves the finished ones as they are. Each variable's label is
    widened until it is true of every step.
    """
    variables = list(initial)
    is_widened = [False] * len(variables)
    for _ in range(_MOST_ROUNDS):
        condition, results = loop.condition(variables), loop.body(variables, False)
        unfinished = condition.any_of if isinstance(condition, Verdict) else None
        has_flags = unfinished in variables and _rests(unfinished, results[variables.index(unfinished)], unfinished)
        if not (isinstance(condition, Whole) or has_flags):
            raise Stop(first_unknown([condition]) or Unknown(loop.node, _BY_THE_BATCH))
        is_single = isinstance(condition, Whole) and condition.is_single
        is_settled = True
        for at, (variable, result) in enumerate(zip(variables, results, strict=True)):
            if result is variable or isinstance(variable, Unknown):
                continue
            try:
                wider = first_unknown([result]) or either(variable, result, is_single=is_single)
            except Unproved as error:
                wider = Unknown(loop.node, str(error))
            if not is_widened[at] or _facts(wider) != _facts(variable):
                variables[at], is_widened[at], is_settled = wider, True, False
        if is_settled:
            return [
                variable if not has_flags or _rests(variable, result, unfinished) else Unknown(loop.node, _BY_THE_BATCH)
                for variable, result in zip(variables, results, strict=True)
            ]
    raise Stop(Unknown(loop.node, "has variables that keep changing their form"))


def _rests(variable: Label | None, result: Label, unfinished: Label | None) -> bool:
    """Whether a step leaves a variable's finished rows as they are."""
    if result is variable:
        return True
    is_masked = isinstance(result, Masked) and result.mask is unfinished and result.otherwise is variable
    return is_masked and _facts(result) == _facts(variable) and isinstance(result, Rows) and None not in result.shape


def _facts(label: Label | None) -> object:
    """All that `either` keeps of a label."""
    if isinstance(label, StepList):
        return label.length, _facts(label.element), label.is_single
    if isinstance(label, Whole):
        return label.shape, label.scalar, label.is_single
    return label.shape if isinstance(label, Rows) else label
