"""A side whose answers change between calls, or with the other instances in a batch."""

from collections.abc import Iterator, Sequence

import numpy as np

from estimator_export._base.checks import answers, compare, sample_requests
from estimator_export._base.checks.compare import Answers
from estimator_export._base.checks.probe import text_length
from estimator_export._base.graph import ops
from estimator_export._base.graph.training_mode import Change, Suspect, TrainingModeFindings
from estimator_export._base.wire.instances import Feeds, to_feeds
from estimator_export._tools.verify.caller import Caller
from estimator_export._tools.verify.cases import Case
from estimator_export._tools.verify.report import Report
from estimator_export.errors import Error

_CASES = 4
_REPEATS = 2


def check(report: Report, caller: Caller, cases: Sequence[Case]) -> bool:
    """Calls one side again, and in other batches, and gives the changes to the detector that exports use too."""
    if not (caller.signature.series and caller.signature.fixed_rows):  # Those cases may be the steps of one series.
        cases = _chosen(cases)
    training_mode = caller.side.training_mode()

    def first_change(pairs: Iterator[tuple[Answers, Answers]]) -> Change | None:
        changes = (
            answers.change(*pair, report.tolerance, half=bool(training_mode and training_mode.half_precision))
            for pair in pairs
        )
        return next(filter(None, changes), None)

    first = caller.answers(cases)
    repeated = first_change((first, caller.answers(cases)) for _ in range(_REPEATS))
    mixes = [] if repeated else _other_batches(caller, cases, first)
    mixed = first_change(iter(mixes))
    training_mode = training_mode or TrainingModeFindings(
        padding=Suspect(None, False) if mixed and _is_like_padding(mixed, cases) else None
    )
    shows_floats = bool(mixes) and any(compare.is_float(rows[0]) for rows in first.values())
    if finding := training_mode.diagnose(repeated, mixed, is_conclusive=shows_floats):
        report.blame_for(caller.name, finding)
        return True
    if suspect := training_mode.random or training_mode.statistics:
        report.note(
            f"{caller.name} has an op of training mode, {ops.named(suspect.node)}, which changed no answer here."
        )
    if not mixes and caller.signature.fixed_batch != 1:
        report.note(f"{caller.name} was not tried with other rows in a batch. Give two or more instances of one shape.")
    return False


def _chosen(cases: Sequence[Case]) -> list[Case]:
    """A few cases from all over, with the shortest and the longest."""
    lengths = [_length(case) for case in cases]
    indexes = {*np.linspace(0, len(cases) - 1, _CASES).astype(int), np.argmin(lengths), np.argmax(lengths)}
    return [cases[int(index)] for index in sorted(indexes)]


def _length(case: Case) -> int:
    return text_length(case.fields)


def _is_like_padding(change: Change, cases: Sequence[Case]) -> bool:
    """With no graph to look at: whether only instances changed that are shorter than the longest."""
    lengths = np.array([_length(case) for case in cases])
    return len(change.instances) == len(cases) and bool((lengths[change.instances] < lengths.max()).all())


def _other_batches(caller: Caller, cases: Sequence[Case], together: Answers) -> list[tuple[Answers, Answers]]:
    """Pairs of answers that the same instances got in different batches."""
    if caller.signature.fixed_batch == 1:
        return []
    mixes: list[tuple[Answers, Answers]] = []
    if len(cases) > 1 and caller.signature.fixed_batch is None:
        mixes.append((caller.answers(cases, size=1), together))
    distinct = any(answers.vary(rows, 0) for rows in together.values())
    if mixes and distinct:
        return mixes
    try:  # Copies of one instance have that instance's statistics, so the second copy is changed.
        twice = [cases[0], cases[0]]
        both = [caller.answers(twice), caller.answers(twice, edit=lambda feeds: _with_other_row(feeds, caller))]
    except Error:
        return []
    before, after = ({name: rows[:1] for name, rows in each.items()} for each in both)
    return [*mixes, (before, after)]


def _with_other_row(feeds: Feeds, caller: Caller) -> Feeds:
    """The feeds with another second row."""
    blank = sample_requests.instance(caller.signature) or {}
    changed = {}
    for name, array in feeds.items():
        changed[name] = array = array.copy()
        if array.dtype.kind == "f":
            array[1:2] = array[1:2] * 0.5 + 0.25
        elif name in blank and array[1:2].size:
            array[1:2] = to_feeds(caller.signature, [blank])[name]
    return changed
