"""Errors that point at an instance, and how to say where that instance came from.

Every layer, the graph included, calls an instance `instances[N]`, counting within the batch that it was given. A
caller that knows better (a file and a line, or the position in a longer list) renames them.
"""

import contextlib
import re
from collections.abc import Callable, Iterator

from estimator_export.errors import Error

_INSTANCE = re.compile(r"instances\[(\d+)\]")


def instance(index: int) -> str:
    """The name of an instance in a list."""
    return f"instances[{index}]"


def culprit(error: Exception) -> int | None:
    """The index of the first instance that an error names."""
    named = _INSTANCE.search(str(error))
    return int(named[1]) if named else None


@contextlib.contextmanager
def renamed(location: Callable[[int], str]) -> Iterator[None]:
    """Rewrites each `instances[N]` in an error of ours as `place(N)`."""

    def rename(match: re.Match[str]) -> str:
        try:
            return location(int(match[1]))
        except IndexError:  # The words came from the user's own text.
            return match[0]

    try:
        yield
    except Error as error:
        error.args = (_INSTANCE.sub(rename, str(error)),)
        raise
