"""The labels that a loop's variables end with, whichever way the graph spells the loop."""

from collections.abc import Callable, Sequence

from estimator_export._base.graph.independence.labels import (
    BATCH,
    Label,
    Rows,
    Step,
    Unknown,
    Unproved,
    Whole,
    first_unknown,
    holding,
    is_int,
    is_same_constant,
    is_scalar,
)
from estimator_export._base.graph.independence.lists import Progress, RowList, StepList, either
from estimator_export._base.wire.messages import NodeDef

Round = Callable[[Sequence[Label]], tuple[Label, Sequence[Label]]]
"""From the variables to the condition and the next variables."""

_MOST_ROUNDS = 32


class Stop(Exception):
    """Something may run that the proof cannot answer for, whether or not it reaches an output."""

    def __init__(self, cause: Unknown) -> None:
        super().__init__(cause.reason)
        self.cause = cause


def fills_rows(variables: Sequence[Label]) -> bool:
    """Whether a loop is given an empty list with a place for each instance."""
    return any(isinstance(label, RowList) and label.progress is Progress.EMPTY for label in variables)


def over_instances(node: NodeDef, initial: Sequence[Label], run: Round) -> list[Label]:
    """A loop whose step `i` may read row `i` and whole tensors, and may write row `i`.

    Each variable is taken for a counter, a list of results or a constant. One that turns out otherwise carries
    something from one instance to the next, and the loop is tried again with that one unknown.
    """
    variables: list[Label] = [holding(Step.THIS) if _is_zero(label) else label for label in initial]
    while True:
        condition, results = run(variables)
        wrong = [at for at, pair in enumerate(zip(variables, results, strict=True)) if not _is_kept(*pair)]
        if not wrong:
            break
        for at in wrong:
            carried = first_unknown([results[at]]) or Unknown(node, "carries a value from one instance to the next")
            variables[at] = initial[at] if results[at] is variables[at] else carried
    if not is_scalar(condition, Step.IS_IN_BATCH):
        raise Stop(first_unknown([condition]) or Unknown(node, "does not take one step for each instance"))

    def final(variable: Label, result: Label) -> Label:
        if isinstance(result, RowList) and result.before is variable:
            return RowList(result.shape, Progress.FULL, result.handle)
        return holding(BATCH) if is_scalar(variable, Step.THIS) else variable

    return [final(*pair) for pair in zip(variables, results, strict=True)]


def _is_zero(label: Label) -> bool:
    return isinstance(label, Whole) and is_int(label.scalar) and label.scalar == 0


def _is_kept(variable: Label, result: Label) -> bool:
    if is_scalar(variable, Step.THIS):
        return is_scalar(result, Step.NEXT)
    if isinstance(result, RowList) and result.before is variable:
        return True
    return result is variable or isinstance(variable, Unknown) or is_same_constant(variable, result)


def over_steps(node: NodeDef, initial: Sequence[Label], run: Round) -> list[Label]:
    """A loop that takes as many steps for an instance alone as in a batch, such as that of a recurrent layer.

    Each variable's label is widened until it is true of every step.
    """
    variables = list(initial)
    is_widened = [False] * len(variables)
    for _ in range(_MOST_ROUNDS):
        condition, results = run(variables)
        if not isinstance(condition, Whole):
            raise Stop(first_unknown([condition]) or Unknown(node, "takes a number of steps that the batch decides"))
        is_settled = True
        for at, (variable, result) in enumerate(zip(variables, results, strict=True)):
            if result is variable or isinstance(variable, Unknown):
                continue
            try:
                wider = first_unknown([result]) or either(variable, result, is_single=condition.is_single)
            except Unproved as error:
                wider = Unknown(node, str(error))
            if not is_widened[at] or _facts(wider) != _facts(variable):
                variables[at], is_widened[at], is_settled = wider, True, False
        if is_settled:
            return variables
    raise Stop(Unknown(node, "has variables that keep changing their form"))


def _facts(label: Label | None) -> object:
    """All that `either` keeps of a label."""
    if isinstance(label, StepList):
        return label.length, _facts(label.element), label.is_single
    if isinstance(label, Whole):
        return label.shape, label.scalar, label.is_single
    return label.shape if isinstance(label, Rows) else label
