"""What answers show by themselves: NaN, and changes from one call to another."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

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


def difference(
    before: Answers, after: Answers, tolerance: float, *, half: bool = False, shaken: ties.Shaken | None = None
) -> tuple[str, compare.Gap] | None:
    """The first output in which two answers to the same instances differ by more than rounding and ties explain.

    Args:
        half: As for `compare.measure`. It always holds for an output of 16-bit floats.
        shaken: As for `ties.explain`.
    """
    for name in (name for name in before if name in after):
        is_float = compare.is_float(before[name][0])
        is_half = half or (is_float and before[name][0].itemsize == 2)
        gap = compare.measure(before[name], after[name], tolerance, equal_nan=True, half=is_half)
        if not gap.ok and (is_float or not ties.explain(name, before, after, np.flatnonzero(gap.excess > 1), shaken)):
            return name, gap
    return None


def of_batches(
    expected: Mapping[str, np.ndarray],
    got: Mapping[str, ArrayLike],
    tolerance: float,
    *,
    has_rows: Callable[[str, np.ndarray], bool] = lambda *_: True,
    half: bool = False,
    shaken: ties.Shaken | None = None,
) -> tuple[str, compare.Gap] | None:
    """As `difference`, for whole batches. `got` must have every output that is expected."""
    before, after = {}, {}
    for name, wanted in expected.items():
        answered = np.asarray(got[name])
        if wanted.size and wanted.shape[:1] == answered.shape[:1] and has_rows(name, wanted):
            before[name], after[name] = compare.as_rows(wanted), compare.as_rows(answered)
        else:
            before[name], after[name] = [wanted], [answered]
    return difference(before, after, tolerance, half=half, shaken=shaken)


def batch_difference(expected: Mapping[str, np.ndarray], got: Mapping[str, ArrayLike], tolerance: float) -> str | None:
    """`of_batches`, in words."""
    found = of_batches(expected, got, tolerance)
    return f"for one row, {found[0]!r} is {found[1].words}." if found else None


def change(
    before: Answers, after: Answers, tolerance: float, *, half: bool = False, shaken: ties.Shaken | None = None
) -> Change | None:
    """As `difference`, for two calls of one model, which may pad its outputs to other lengths."""
    first, second = {}, {}
    for name in (name for name in before if name in after):
        first[name], second[name] = zip(*map(_overlap, before[name], after[name]), strict=True)
    if not (found := difference(first, second, max(tolerance, compare.TOLERANCE), half=half, shaken=shaken)):
        return None
    name, gap = found
    return Change(f"For the same instance, output {name!r} became {gap.words}.", gap.excess > 1)


def _overlap(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The part that two answers share. An output may be padded to the batch's longest row, which is no fault."""
    if first.ndim != second.ndim:  # A model that squeezes its output drops the batch axis of a lone instance too.
        return (first.ravel(), second.ravel()) if first.size == second.size else (first, first)
    common: Any = (*(slice(min(sizes)) for sizes in zip(first.shape, second.shape, strict=True)), Ellipsis)
    return first[common], second[common]
