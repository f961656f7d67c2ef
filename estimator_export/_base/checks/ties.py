"""The one rule for ties: a class may change only where the scores of the two classes concerned are all but equal."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from estimator_export._base.checks import compare
from estimator_export._base.checks.compare import Answers, Rows

ROUNDING = 1e-6
"""Scores that differ by this share of their size are tied."""
Shaken = Callable[[], Sequence[Answers]]
"""Gives the same instances' answers several times over, with the scores moved by `ROUNDING`."""


def explain(
    output: str, before: Answers, after: Answers, instances: Iterable[int], shaken: Shaken | None = None
) -> bool:
    """Whether ties among the scores in some other output account for each change of these instances' classes.

    Args:
        output: An integer or string output, which holds the best class or the few best, in order.
        shaken: Shows the ties of a model whose scores are not among its outputs.
    """
    old, new = before[output], after[output]
    scores = [
        name
        for name, rows in before.items()
        if compare.is_float(rows[0]) and rows[0].ndim and len(rows) == len(old) == len(after.get(name, ()))
    ]
    # An output that never tells two classes apart would excuse anything, so it counts only if there is no other.
    scores = [name for name in scores if any((row != row[..., :1]).any() for row in before[name])] or scores
    rankings = [_Ranking(old, before[name], after[name]) for name in scores]
    unexplained = [at for at in instances if not any(ranking.allows(at, new[at]) for ranking in rankings)]
    if not unexplained or not shaken:
        return not unexplained
    outcomes = [answers[output] for answers in shaken() if len(answers[output]) == len(old)]
    return all(_are_among([old[at], new[at]], [rows[at] for rows in outcomes]) for at in unexplained)


def _are_among(pair: Rows, outcomes: Rows) -> bool:
    """Whether each class in which two answers differ is one that rounding was seen to give in that place."""
    if not outcomes or len({row.shape for row in (*pair, *outcomes)}) > 1:
        return False
    is_seen = [(np.stack(outcomes) == row).any(axis=0) for row in pair]
    return bool(((pair[0] == pair[1]) | (is_seen[0] & is_seen[1])).all())


class _Ranking:
    """A class output, beside a float output that may hold its scores."""

    def __init__(self, classes: Rows, scores: Rows, other_scores: Rows) -> None:
        self._classes, self._scores, self._other_scores = classes, scores, other_scores
        self._known: dict[bytes, set[int]] = {}
        """The columns that each label has been seen to stand for, where no tie leaves a doubt."""
        if classes[0].dtype == object:
            for index, row in enumerate(classes):
                for label, columns in zip(row.flat, self._tied_columns(index), strict=False):
                    if len(columns) == 1:
                        self._known.setdefault(label, set()).update(columns)

    def allows(self, index: int, changed: np.ndarray) -> bool:
        """Whether an instance's classes may become `changed`."""
        classes, tied = self._classes[index], self._tied_columns(index)
        if classes.shape != changed.shape or not tied:
            return False
        for old, new, columns in zip(classes.flat, changed.flat, tied, strict=True):
            if old != new and not (len(columns) > 1 and self._is_among(old, new, index, columns)):
                return False
        return True

    def _is_among(self, old: bytes | int, new: bytes | int, index: int, columns: set[int]) -> bool:
        if not isinstance(old, bytes) or not isinstance(new, bytes):
            return self._is_listed(old, new, index, columns) or {old, new} <= columns
        if self._holds_the_best_alone(index):
            return self._is_listed(old, new, index, columns)
        return all(self._known.get(label, columns) <= columns for label in (old, new))

    def _holds_the_best_alone(self, index: int) -> bool:
        """Whether the scores are those of the listed classes, as `top_k` gives them, and not one for each class."""
        scores = self._scores[index]
        return scores.shape == self._classes[index].shape and scores.ndim == 1 and bool((np.diff(scores) <= 0).all())

    def _is_listed(self, old: bytes | int, new: bytes | int, index: int, columns: set[int]) -> bool:
        """Whether two classes change places within such a list. The tie may go on past its end."""
        if not self._holds_the_best_alone(index):
            return False
        listed = self._classes[index].tolist()
        return (listed.index(new) if new in listed else len(listed) - 1) in columns and listed.index(old) in columns

    def _tied_columns(self, index: int) -> list[set[int]]:
        """For each of an instance's classes, the columns whose scores tie for its rank. Empty if the shapes differ."""
        classes, scores = self._classes[index], self._scores[index].astype(np.float64)
        other = self._other_scores[index]
        if scores.shape != other.shape or not scores.size or not classes.size:
            return []
        scores, other = (array.reshape(-1, array.shape[-1]) for array in (scores, other))
        ranks, left = divmod(classes.size, len(scores))
        if left or ranks > scores.shape[1]:
            return []
        tied = []
        with np.errstate(invalid="ignore"):
            for row, other_row in zip(scores, other, strict=True):
                moved = np.abs(row - other_row)  # The caller holds these differences to its tolerance.
                for column in np.argsort(-row, kind="stable")[:ranks]:
                    margin = ROUNDING * abs(row[column]) + moved + moved[column]
                    tied.append(set(np.flatnonzero(np.abs(row - row[column]) <= margin).tolist()))
        return tied
