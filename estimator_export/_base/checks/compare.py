"""The one comparison of answers: how far apart two sets of values for one output are."""

import dataclasses
import math
from collections.abc import Mapping, Sequence

import numpy as np

from estimator_export._base.wire.signature import show_shape

Rows = Sequence[np.ndarray]

Answers = Mapping[str, Rows]
"""Each output's value for each instance."""

TOLERANCE = 1e-4
HALF_PRECISION_ROUNDING = 0.02
_SMALL = 0.01
"""Below this, the tolerance shrinks with the value, or any two small scores would agree."""
_WIDE = 32
_LONGEST_TEXT = 40


@dataclasses.dataclass(frozen=True)
class Gap:
    """Two sides' values for one output.

    Attributes:
        largest: The largest absolute difference.
        excess: For each instance, its worst difference in multiples of what is allowed.
        words: Both values at the worst place.
    """

    largest: float
    excess: np.ndarray
    words: str = ""
    comparable: bool = True

    @property
    def worst(self) -> float:
        return float(self.excess.max(initial=0))

    @property
    def ok(self) -> bool:
        return self.worst <= 1


def is_float(array: np.ndarray) -> bool:
    return "float" in array.dtype.name


def as_rows(array: np.ndarray) -> list[np.ndarray]:
    """An array's rows, or a scalar once."""
    return [array[row, ...] for row in range(len(array))] if array.ndim else [array]


def measure(expected: Rows, got: Rows, tolerance: float, *, equal_nan: bool = False, half: bool = False) -> Gap:
    """Compares element by element. Shapes are never broadcast, and integers and strings must be equal.

    Args:
        tolerance: How far a float may be off, in multiples of its `_scale`.
        equal_nan: Whether NaN agrees with NaN.
        half: Allow for the rounding of a model that computes in 16 bits, too.
    """
    if (expected[0].dtype == object) != (got[0].dtype == object):
        words = "numbers, not strings" if expected[0].dtype == object else "strings, not numbers"
        return Gap(math.inf, np.full(len(got), math.inf), words, comparable=False)
    floats = is_float(expected[0])  # A class or an id gets no tolerance for having become a float.
    size = magnitude([*expected, *got]) if floats else 0
    floor = _floor(expected, size) if floats else 0
    rounding = HALF_PRECISION_ROUNDING * _scale(np.array(magnitude(expected)), 0) if half and floats else 0
    largest, excess = 0.0, np.zeros(len(got))
    worst, words, same_shape = 1.0, "", True
    for index, (first, second) in enumerate(zip(expected, got, strict=True)):
        if first.shape != second.shape:
            largest = excess[index] = math.inf
            here = f"shape {show_shape(second.shape)}, not {show_shape(first.shape)}"
        elif first.size:
            distances = _distances(first.ravel(), second.ravel(), equal_nan)
            ratios = np.where(distances > 0, math.inf, 0)
            if floats:
                with np.errstate(all="ignore"):
                    allowed = np.maximum(tolerance * _scale(first, floor), rounding)
                    ratios = np.fmin(distances / allowed, ratios)
            at = int(ratios.argmax())
            largest, excess[index] = max(largest, float(distances.max())), ratios[at]
            here = f"{_shown(second.flat[at])}, not {_shown(first.flat[at])}"
        if excess[index] > worst:
            worst, words, same_shape = excess[index], here, first.shape == second.shape
    return Gap(largest, excess, words, comparable=expected[0].ndim == got[0].ndim and same_shape)


def magnitude(rows: Rows) -> float:
    """The largest finite absolute value."""
    return max(float(_sizes(row).max(initial=0)) for row in rows)


def _sizes(row: np.ndarray) -> np.ndarray:
    return np.nan_to_num(np.abs(row.ravel().astype(np.float64)), posinf=0)


def _scale(row: np.ndarray, floor: np.ndarray | float) -> np.ndarray:
    """What each value's tolerance is a share of: the value from 1 up, 1 down to `_SMALL`, and then less and less."""
    sizes = _sizes(row)
    return np.maximum(np.maximum(sizes, np.minimum(sizes / _SMALL, 1)), floor)


def _floor(rows: Rows, size: float) -> np.ndarray | float:
    """The least scale. A value near 0 is often a difference of larger ones, and carries their rounding.

    It is a tenth, or less for an output whose values are all small. It rises to a hundredth of what that element
    usually is in the other instances or, in a wide output, of what the other elements are.
    """
    least = min(0.1, size / _SMALL)
    if len({row.shape for row in rows}) > 1 or not rows[0].size:
        return least
    table = np.stack([_sizes(row) for row in rows])
    usual = np.quantile(table, 0.5, axis=0, method="lower")
    if rows[0].size >= _WIDE:
        usual = np.maximum(usual, np.quantile(usual, 0.9))
    return np.maximum(least, usual / 100)


def _distances(first: np.ndarray, second: np.ndarray, equal_nan: bool) -> np.ndarray:
    """The absolute differences. They are infinite for unequal strings and for NaN."""
    equal = first == second
    if first.dtype == object:
        return np.where(equal, 0, math.inf)
    first, second = first.astype(np.float64), second.astype(np.float64)
    if equal_nan:
        equal |= np.isnan(first) & np.isnan(second)
    with np.errstate(all="ignore"):
        apart = np.nan_to_num(np.abs(first - second), nan=math.inf, posinf=math.inf)
    return np.where(equal, 0, np.where(apart > 0, apart, 1))  # Large integers can differ and be the same double.


def _shown(value: object) -> str:
    if not isinstance(value, bytes):
        return str(value)
    return repr(value.decode(errors="replace")) if len(value) <= _LONGEST_TEXT else f"{len(value)} bytes"
