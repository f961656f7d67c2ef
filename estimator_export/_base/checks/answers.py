"""What answers show by themselves: NaN, and changes from one call to another."""

from typing import Any

import numpy as np

from estimator_export._base.checks import compare, ties
from estimator_export._base.checks.compare import Answers
from estimator_export._base.graph.findings import Fault, Finding
from estimator_export._base.graph.training_mode import Change


def nan_rows(answers: Answers) -> dict[str, list[int]]:
    """For each output that holds NaN, the instances for which it does."""
    floats = {name: rows for name, rows in answers.items() if compare.is_float(rows[0])}
    found = {name: [at for at, row in enumerate(rows) if np.isnan(row).any()] for name, rows in floats.items()}
    return {name: indexes for name, indexes in found.items() if indexes}


def nan_finding(output: str, instances: str, *, certain: bool = True) -> Finding:
    """The fault of an output that is NaN for some instances."""
    advice = f"It is NaN for {instances}. Check the weights, and for a division by 0 or a log of 0."
    return Finding(Fault.NAN, f"Its output {output!r} is NaN.", (advice,), certain)


def vary(rows: compare.Rows, tolerance: float) -> bool:
    """Whether some instances get different values for an output."""
    return not compare.measure([rows[0]] * len(rows), rows, tolerance).ok


def change(
    before: Answers,
    after: Answers,
    tolerance: float,
    *,
    half: bool = False,
    shaken: ties.Shaken | None = None,
) -> Change | None:
    """How the same instances' answers differ between two calls, if by more than rounding.

    Args:
        shaken: As for `ties.explain`.
    """
    for name in (name for name in before if name in after):
        pairs = [_overlap(*pair) for pair in zip(before[name], after[name], strict=True)]
        first, second = zip(*pairs, strict=True)
        is_half = half or (compare.is_float(first[0]) and first[0].itemsize == 2)
        gap = compare.measure(first, second, max(tolerance, compare.TOLERANCE), equal_nan=True, half=is_half)
        if gap.ok:
            continue
        changed = np.flatnonzero(gap.excess > 1)
        if compare.is_float(first[0]) or not ties.explain(name, before, after, changed, shaken):
            return Change(f"For the same instance, output {name!r} became {gap.words}.", gap.excess > 1)
    return None


def _overlap(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The part that two answers share. An output may be padded to the batch's longest row, which is no fault."""
    if first.ndim != second.ndim:  # A model that squeezes its output drops the batch axis of a lone instance too.
        return (first.ravel(), second.ravel()) if first.size == second.size else (first, first)
    common: Any = (*(slice(min(sizes)) for sizes in zip(first.shape, second.shape, strict=True)), Ellipsis)
    return first[common], second[common]
