"""A model reads a CSV line's cells by position. A header can show that they are in another order."""

import csv
from collections.abc import Iterable

from estimator_export.errors import ConfigError
from estimator_export.wire.signature import Content


def check(first_lines: Iterable[tuple[str, str]], content: Content, *, are_headers: bool) -> None:
    """Refuses a file whose header puts a column elsewhere than the model, or another file's header, does.

    Args:
        first_lines: each file's path and first line.
        content: what the graph shows of the input that takes the lines.
        are_headers: the user says so. Otherwise a line is a header if it is largely made of the model's names.
    """
    columns = list(content.columns)
    orders: dict[frozenset[str], tuple[str, list[str]]] = {}
    for path, line in first_lines:
        names = _names(line, content)
        known = [name for name in names if name in columns]
        if not (are_headers or (len(set(known)) > 1 and 2 * len(known) >= len(names))):
            continue
        misplaced = [name for at, name in enumerate(names) if name in known and columns[at : at + 1] != [name]]
        if misplaced:
            raise ConfigError(
                f"{path}: the header has {misplaced[0]!r} in another place than the model, which reads cells by "
                f"position. Save the file with its columns in this order: {', '.join(dict.fromkeys(columns))}."
            )
        other, order = orders.setdefault(frozenset(names), (path, names))
        if not columns and names != order:
            raise ConfigError(
                f"The headers of {other} and {path} name the same columns in different orders, and the model reads "
                "cells by position. Save both in the order that the model was trained on."
            )


def _names(line: str, content: Content) -> list[str]:
    delimiter = "\t" if content.kind != "csv" and "\t" in line else content.delimiter
    try:
        return [name.strip().lower() for name in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    except csv.Error:  # It is no CSV, such as a very long text.
        return []
