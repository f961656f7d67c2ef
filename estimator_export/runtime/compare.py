"""How far apart two sides' values for one output are."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from estimator_export.wire.signature import show_shape

Rows = Sequence[np.ndarray]

_SMALL = 0.01
"""Where all of an output's values are below this, the tolerance shrinks with them, or any two would agree."""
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


def measure(expected: Rows, got: Rows, tolerance: float) -> Gap:
    """Compares row by row. Shapes are never broadcast, integers and strings must be equal, and NaN equals nothing."""
    if (expected[0].dtype == object) != (got[0].dtype == object):
        words = "numbers, not strings" if expected[0].dtype == object else "strings, not numbers"
        return Gap(math.inf, np.full(len(got), math.inf), words, comparable=False)
    floats = is_float(expected[0])  # A class or an id gets no tolerance for having become a float.
    floor = min(1, magnitude([*expected, *got]) / _SMALL) if floats else 0
    largest, excess, words = 0.0, np.zeros(len(got)), ""
    worst, same_shape = 1.0, True
    for index, (first, second) in enumerate(zip(expected, got, strict=True)):
        if first.shape != second.shape:
            apart, excess[index] = math.inf, math.inf
            here = f"shape {show_shape(second.shape)}, not {show_shape(first.shape)}"
        elif first.size:
            distances, ratios = _distances(first.ravel(), second.ravel(), tolerance, floor, floats)
            at = int(ratios.argmax())
            apart, excess[index] = float(distances.max()), ratios[at]
            here = f"{_shown(second.flat[at])}, not {_shown(first.flat[at])}" if ratios[at] > worst else ""
        else:
            continue
        largest = max(largest, apart)
        if excess[index] > worst:
            worst, words, same_shape = excess[index], here, first.shape == second.shape
    return Gap(largest, excess, words, comparable=expected[0].ndim == got[0].ndim and same_shape)


def magnitude(rows: Rows) -> float:
    """The largest finite absolute value."""
    values = (np.abs(row.astype(np.float64)) for row in rows)
    return max(float(row[np.isfinite(row)].max(initial=0)) for row in values)


def _distances(
    first: np.ndarray, second: np.ndarray, tolerance: float, floor: float, floats: bool
) -> tuple[np.ndarray, np.ndarray]:
    unequal = np.where(first == second, 0, math.inf)
    if first.dtype == object:
        return unequal, unequal
    first, second = first.astype(np.float64), second.astype(np.float64)
    with np.errstate(all="ignore"):
        distances = np.where(unequal, np.nan_to_num(np.abs(first - second), nan=math.inf, posinf=math.inf), 0)
        if not floats:
            return distances, unequal
        ratios = distances / (tolerance * np.maximum(np.abs(first), floor))
    return distances, np.where(distances > 0, np.nan_to_num(ratios, nan=math.inf, posinf=math.inf), 0)


def _shown(value: object) -> str:
    if not isinstance(value, bytes):
        return str(value)
    return repr(value.decode(errors="replace")) if len(value) <= _LONGEST_TEXT else f"{len(value)} bytes"
