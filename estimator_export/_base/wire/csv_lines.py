"""One CSV line and its cells."""

import csv
import io
from collections.abc import Iterable


def split(line: str, delimiter: str, *, skip_spaces: bool = False) -> list[str]:
    """A line's cells. What is no CSV, such as a very long text, has none."""
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=skip_spaces))
    except csv.Error:
        return []


def join(cells: Iterable[object], delimiter: str) -> str:
    """A line with quotes around the cells that need them."""
    line = io.StringIO()
    csv.writer(line, delimiter=delimiter, lineterminator="\n").writerow(cells)
    return line.getvalue().removesuffix("\n")
