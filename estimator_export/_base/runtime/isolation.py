"""Finds the bad instances of a batch, since one of them fails the whole call."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from estimator_export.errors import RequestError

Item = TypeVar("Item")
Result = TypeVar("Result")


def isolate(
    items: Sequence[Item],
    run: Callable[[Sequence[Item]], Result],
    failures: type[Exception] | tuple[type[Exception], ...] = RequestError,
    *,
    _again: bool = False,
) -> Iterator[tuple[Sequence[Item], Result | Exception]]:
    """Runs a batch, and runs it again in parts if it raises one of `failures`.

    Yields each part with its result, in order and only as far as it is asked. An error is given only for a single
    item that fails alone. A batch is cut around the item that the error's `index` names, and otherwise in half.
    """
    outcome: Result | Exception
    try:
        outcome = run(items)
    except failures as error:
        outcome = error
    count = len(items)
    if count == 1 or not isinstance(outcome, Exception):
        try:
            yield items, outcome
        finally:
            del outcome  # An error's traceback holds this frame, so the two would keep the items in a cycle.
        return
    cuts = {0, count}
    culprit = outcome.index if isinstance(outcome, RequestError) else None
    del outcome
    if culprit is not None and culprit < count:
        cuts |= {culprit, culprit + 1}
    if _again or len(cuts) == 2:  # Cutting off one item at a time would take quadratic time when many are bad.
        cuts.add(count // 2)
    for start, stop in itertools.pairwise(sorted(cuts)):
        yield from isolate(items[start:stop], run, failures, _again=True)
