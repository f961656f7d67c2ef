"""Which of a target's outputs stands for which of the reference's, and whether they all agree."""

import dataclasses
import math
from collections.abc import Collection

import numpy as np

from estimator_export._base.checks import compare
from estimator_export._base.checks.compare import Answers, Gap, Rows


@dataclasses.dataclass(frozen=True)
class Pair:
    """An output of the reference, or a part of one, and the target's output for it."""

    source: str
    output: str
    expected: Rows
    got: Rows
    gap: Gap
    part: str = ""

    @property
    def label(self) -> str:
        return self.output if self.output == self.source else f"{self.output} = {self.source}{self.part}"


@dataclasses.dataclass(frozen=True)
class Outcome:
    """Two sides' answers to the same instances.

    Attributes:
        missing: The reference's outputs that nothing stands for.
        extra: The target's outputs that were compared with nothing.
    """

    pairs: list[Pair]
    missing: list[str]
    extra: list[str]

    @property
    def worst(self) -> float:
        """The worst difference, in multiples of what is allowed."""
        return math.inf if self.missing else max((pair.gap.worst for pair in self.pairs), default=math.inf)

    @property
    def ok(self) -> bool:
        return self.worst <= 1

    @property
    def largest(self) -> float:
        return max((pair.gap.largest for pair in self.pairs), default=math.inf)

    def ranked(self, count: int) -> list[int]:
        """The indexes of `count` instances, those that differ most first."""
        excess = np.max([np.zeros(count), *(pair.gap.excess for pair in self.pairs)], axis=0)
        return np.argsort(-excess, kind="stable").tolist()


def pair_outputs(expected: Answers, got: Answers, tolerance: float, keys: Collection[str] = ()) -> Outcome:
    """Pairs outputs by name and then, where names differ, by value. `keys` are paired by name only."""

    def pair(source: str, output: str, rows: Rows | None = None, part: str = "") -> Pair:
        rows = expected[source] if rows is None else rows
        return Pair(source, output, rows, got[output], compare.measure(rows, got[output], tolerance), part)

    def left() -> tuple[list[str], list[str]]:
        sources, outputs = {found.source for found in pairs}, {found.output for found in pairs}
        return [name for name in expected if name not in sources], [name for name in got if name not in outputs]

    def unpaired() -> list[list[str]]:
        return [[name for name in names if name not in keys] for names in left()]

    pairs = [pair(name, name) for name in expected if name in got]
    if "labels" in got and "labels" not in expected:  # `top_k` may have shortened a model's own output of this name.
        pairs = [found for found in pairs if found.output != "scores" or found.gap.comparable]
    sources, outputs = unpaired()
    pairs += _closest([pair(source, output) for source in sources for output in outputs])
    for source in unpaired()[0]:
        rows, outputs = expected[source], unpaired()[1]
        if not compare.is_float(rows[0]) or {row.shape for row in rows} != {(rows[0].size,)}:
            continue
        table = np.stack(rows)
        scalars = [name for name in outputs if got[name][0].ndim == 0 and compare.is_float(got[name][0])]
        if len(scalars) == table.shape[1]:  # One output a label, as `label_scores` gives.
            columns = _columns(table, np.stack([got[name] for name in scalars], 1))
            pairs += [pair(source, scalars[at], list(table[:, column]), f"[{column}]") for column, at in columns]
        elif {"labels", "scores"} <= set(outputs) and got["scores"][0].ndim == 1:  # As `top_k` gives.
            pairs.append(pair(source, "scores", list(-np.sort(-table)[:, : len(got["scores"][0])]), ", the highest"))
    sources, outputs = unpaired()
    if len(sources) == len(outputs) == 1:
        pairs.append(pair(sources[0], outputs[0]))
    if "labels" in unpaired()[1]:  # With as many as there are classes, `top_k`'s scores have the shape of the model's.
        pairs = [
            pair(found.source, "scores", [-np.sort(-row) for row in found.expected], ", the highest")
            if found.output == "scores" and not found.part and not found.gap.ok and _sorted(found)
            else found
            for found in pairs
        ]
    return Outcome(pairs, *left())


def _sorted(pair: Pair) -> bool:
    return pair.gap.comparable and all(row.ndim == 1 and (np.diff(row) <= 0).all() for row in pair.got)


def _closest(candidates: list[Pair]) -> list[Pair]:
    chosen: list[Pair] = []
    for pair in sorted(candidates, key=lambda pair: (pair.gap.worst, pair.gap.largest)):
        if pair.gap.comparable and not any(pair.source == old.source or pair.output == old.output for old in chosen):
            chosen.append(pair)
    return chosen


def _columns(expected: np.ndarray, got: np.ndarray) -> list[tuple[int, int]]:
    """For each column of one table, the nearest column of the other that is still free."""
    taken = np.zeros(got.shape[1], bool)
    chosen = []
    for column in range(expected.shape[1]):
        distances = np.nan_to_num(np.abs(got - expected[:, [column]]).max(0).astype(np.float64), nan=1e300)
        chosen.append((column, at := int(np.where(taken, np.inf, distances).argmin())))
        taken[at] = True
    return chosen
