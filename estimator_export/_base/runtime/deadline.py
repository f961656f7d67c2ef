"""A time by which all of a thread's calls of a model must end, however many a piece of work makes."""

import contextlib
import contextvars
import math
import time
from collections.abc import Iterator

_DEADLINE = contextvars.ContextVar("deadline", default=math.inf)


@contextlib.contextmanager
def until(deadline: float) -> Iterator[None]:
    """Within the block, TensorFlow cancels a call that runs past `deadline`, which is on `time.monotonic`."""
    token = _DEADLINE.set(deadline)
    try:
        yield
    finally:
        _DEADLINE.reset(token)


def timeout_ms() -> int:
    """The time that a call may now take, where 0 is no limit."""
    deadline = _DEADLINE.get()
    return 0 if deadline == math.inf else max(1, math.ceil(1000 * (deadline - time.monotonic())))
