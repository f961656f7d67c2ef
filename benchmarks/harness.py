"""Times us and a peer in turn, and reports the ratio.

Each benchmark module has a function `rows()` that yields `Row`s. It asserts that both sides give the same results
before it times them.
"""

import dataclasses
import statistics
import time
from collections.abc import Callable, Sequence


@dataclasses.dataclass(frozen=True)
class Row:
    """One line of the report: a ratio for each round, and the bound that their median must keep."""

    work: str
    ratios: Sequence[float]
    at_least: float | None = None
    at_most: float | None = None
    note: str = ""

    @property
    def median(self) -> float:
        return statistics.median(self.ratios)

    @property
    def held(self) -> bool:
        return (self.at_least or 0) <= self.median <= (self.at_most or float("inf"))

    def __str__(self) -> str:
        target = f">= {self.at_least}" if self.at_least else f"<= {self.at_most}" if self.at_most else ""
        verdict = "" if not target else "held" if self.held else "MISSED"
        spread = f"({min(self.ratios):.2f} to {max(self.ratios):.2f})" if len(self.ratios) > 1 else ""
        return f"{self.work:<62}{self.median:7.2f}x {spread:<19}{target:<9}{verdict:<7}{self.note}".rstrip()


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The mean wall time of one call."""
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    return (time.perf_counter() - start) / repeats


def race(
    work: str,
    ours: Callable[[], object],
    peer: Callable[[], object],
    *,
    at_least: float | None = None,
    rounds: int = 7,
    repeats: int = 1,
) -> Row:
    """Warms both up, then times them in turn. A ratio above 1 means that we are faster."""
    ours(), peer()
    times = [(seconds(ours, repeats), seconds(peer, repeats)) for _ in range(rounds)]
    ours_ms, peer_ms = (1000 * statistics.median(side) for side in zip(*times, strict=True))
    note = f"{ours_ms:,.1f} ms against {peer_ms:,.1f} ms"
    return Row(work, [theirs / mine for mine, theirs in times], at_least, note=note)
