"""What a spreadsheet adds to a CSV file, which a model that reads cells by position would take for data.

The model sees one line at a time. Only the file shows another separator, a title, a header's order or a totals line.
"""

import dataclasses
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence

from estimator_export._base.wire import csv_lines
from estimator_export._base.wire.readers.instance_files import Record
from estimator_export._base.wire.signature import Content
from estimator_export.errors import ConfigError, RequestError

HEAD = 50
"""How many of a file's first lines show its layout."""
_MOST_SUMMED = 10_000

_SEPARATORS = {";": "semicolons", "\t": "tabs", ",": "commas", "|": "vertical bars"}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")
_DECIMAL_COMMA = re.compile(r"[-+]?\d[\d.'\s]*,\d+(e[-+]?\d+)?")
_YEAR = re.compile(r"(19|20)\d\d")
_TOTALS_LABEL = re.compile(
    r"""[-+\d\s.,;|"]*(\w+\ )?
    ((sub)?total[es]?|totaal|sum|summ[ae]|suma|somm[ae]|gesamt\w*|ergebnis|average|mean|итого|合計|合计)\b""",
    re.IGNORECASE | re.VERBOSE,
)
_USUAL_NAMES = frozenset(
    {"text", "sentence", "review", "comment", "message", "content", "description", "document", "body", "tweet"}
    | {"query", "question", "name", "title", "url", "path", "filename", "input", "inputs", "id", "key", "label"}
)
"""What columns of text are often called. A model that reads only text takes these for data."""
_EXTENSION = re.compile(r"\.[ct]sv\b", re.IGNORECASE)
_AS_JSON = "If it is data, give the lines as JSON strings."


def check_heads(heads: Iterable[tuple[str, Sequence[str]]], content: Content, *, skip_header: bool) -> None:
    """Refuses files whose first lines show that the model would misread them.

    Args:
        heads: each file's name, and its first lines that are not empty.
        content: what the graph shows of the input that takes the lines.
        skip_header: the user says that the first line is a header.
    """
    has_own_names = bool(content.columns)
    content = dataclasses.replace(content, columns=content.columns or content.inferred_columns)
    orders: dict[frozenset[str], tuple[str, list[str]]] = {}
    for path, lines in heads:
        if not lines:
            continue
        delimiter = "\t" if content.kind != "csv" and "\t" in lines[0] else content.delimiter
        table = [_cells(line, delimiter) for line in lines]
        if len(content.fields) > 1 and content.kind == "csv":
            _check_separator(path, lines, content)
            _check_title(path, table, content, skip_header)
        if skip_header and _starts_with_data(table, content):
            raise ConfigError(
                f"{path}: the first line holds numbers where the second does, so --skip-header would drop a record. "
                "Leave that flag out, or give every file a header of names."
            )
        if skip_header or _names_columns(table[0], content):
            _check_order(path, table[0], content)
            other, order = orders.setdefault(frozenset(table[0]), (path, table[0]))
            if not has_own_names and table[0] != order:
                raise ConfigError(
                    f"The headers of {other} and {path} name the same columns in different orders, and the model "
                    "reads cells by position. Save both in the order that the model was trained on."
                )


def checked(records: Iterable[Record], name: str, content: Content, *, is_file: bool = False) -> Iterator[Record]:
    """The lines of one file or request without a header, up to the first that is no instance, which raises."""
    records = iter(records)
    head = list(itertools.islice(records, HEAD))
    check_heads([(name, [record.instance for record in head])], content, skip_header=False)
    body = Body(content, name if is_file else None)
    for record in itertools.chain(head, records):
        if reason := body.why_not_data(record.instance):
            raise RequestError(f"{record.location}: {reason}")
        yield record


class Body:
    """Is shown the lines that are meant as data, in order, and knows a header, empty rows and totals.

    Args:
        path: The file, if the first of those lines is its first line.
    """

    def __init__(self, content: Content, path: str | None = None) -> None:
        self._delimiter, self._names = content.delimiter, _USUAL_NAMES.union(content.columns, content.inferred_columns)
        self._may_be_header = path is not None and (content.kind == "csv" or bool(_EXTENSION.search(path)))
        self._is_table = content.kind == "csv" and len(content.fields) > 1
        self._above: list[str] = []
        self._sums: dict[int, float] = {}
        self._summed = self._count = 0
        self._first_cell_may_be_empty = False

    def why_not_data(self, line: str) -> str | None:
        """Why the next line is no instance, if it is not."""
        may_be_header, self._may_be_header = self._may_be_header, False
        if may_be_header and self._is_header(line):
            return (
                "This looks like the header line: it holds names of columns. Remove it, or give batch predict "
                f"--skip-header. {_AS_JSON}"
            )
        if not self._is_table:
            return None
        lacks_first_cell = line.startswith(self._delimiter)
        if lacks_first_cell and not line.replace(self._delimiter, "").strip():
            return f"The line has only empty cells, as a spreadsheet saves an empty row. Remove it. {_AS_JSON}"
        has_label = bool(_TOTALS_LABEL.match(line))
        is_first_without = lacks_first_cell and not self._first_cell_may_be_empty and self._count > 1
        if (has_label or is_first_without) and self._is_totals(line, has_label):
            return f"This is a totals line: it sums up the lines above it. Remove it. {_AS_JSON}"
        self._first_cell_may_be_empty |= lacks_first_cell
        self._count += 1
        if self._count <= _MOST_SUMMED:
            self._above.append(line)
        return None

    def _is_header(self, line: str) -> bool:
        cells = _cells(line, "\t" if "\t" in line else self._delimiter)
        return 2 * sum(cell in self._names for cell in cells) > len(cells) and not _numbers(cells)

    def _is_totals(self, line: str, has_label: bool) -> bool:
        for above in self._above:  # Lines are parsed only when needed, which for most files is never.
            for column, value in _numbers(_cells(above, self._delimiter)).items():
                self._sums[column] = self._sums.get(column, 0) + value
        self._summed += len(self._above)
        self._above.clear()
        cells = _cells(line, self._delimiter)
        matches = [
            self._sums_up(value, self._sums[column], is_mean=bool({"average", "mean"} & set(cells)))
            for column, value in _numbers(cells).items()
            if self._sums.get(column)
        ]
        return any(matches) if has_label else bool(matches) and all(matches)

    def _sums_up(self, value: float, total: float, *, is_mean: bool) -> bool:
        if is_mean:
            return math.isclose(value, total / self._summed, rel_tol=0.01)
        if self._count > self._summed:  # Only the file's first lines were added up.
            return value / total >= 1 and abs(total) > _MOST_SUMMED / 100
        return math.isclose(value, total, rel_tol=0.001)  # A spreadsheet sums the values, and saves them rounded.


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip().lower() for cell in csv_lines.split(line, delimiter, skip_spaces=True)]


def _numbers(cells: Sequence[str]) -> dict[int, float]:
    return {column: float(cell) for column, cell in enumerate(cells) if _NUMBER.fullmatch(cell)}


def _check_separator(path: str, lines: Sequence[str], content: Content) -> None:
    """`A1;12,50` has two cells by either separator. One line that fits only the model's separator clears the file."""
    own, count = content.delimiter, len(content.fields)

    def fits(line: str, separator: str) -> bool:
        cells = _cells(line, separator)
        only_in_numbers = all(_DECIMAL_COMMA.fullmatch(cell) for cell in cells if own in cell)
        return len(cells) == count and (only_in_numbers or len(_cells(line, own)) != count)

    for separator, name in _SEPARATORS.items():
        fitting = [line for line in lines if separator != own and fits(line, separator)]
        if fitting and all(line in fitting or len(_cells(line, own)) < count for line in lines):
            raise ConfigError(
                f"{path}: the cells are separated by {name}, but the model reads {_SEPARATORS.get(own, repr(own))}. "
                f"Save the file with that separator, and with decimal points, not decimal commas. If the {name} are "
                "part of a value, put quotes around that cell."
            )


def _check_title(path: str, table: Sequence[list[str]], content: Content, skip_header: bool) -> None:
    if _names_columns(table[0], content):
        return
    titles = list(itertools.takewhile(lambda cells: not any(cells[1:]), table))
    below = table[len(titles) :]
    has_header_below = any(_names_columns(cells, content) for cells in table[1:])
    if has_header_below or (titles and below and (skip_header or _has_words_for_numbers(below[0], content))):
        raise ConfigError(
            f"{path}: a title or other lines stand above the header. Remove them, so that the file starts with "
            f"{'its header' if skip_header else 'its first record'}."
        )


def _names_columns(cells: Sequence[str], content: Content) -> bool:
    """Whether a line is largely made of the model's names for its columns."""
    known = [cell for cell in cells if cell in content.columns]
    return len(set(known)) > 1 and 2 * len(known) >= len(cells)


def _has_words_for_numbers(cells: Sequence[str], content: Content) -> bool:
    numeric = [cell for cell, info in zip(cells, content.fields.values(), strict=False) if info.dtype != "string"]
    return bool(numeric) and all(cells) and not _numbers(cells)


def _starts_with_data(table: Sequence[list[str]], content: Content) -> bool:
    first = table[0]
    numbers = _numbers(first)
    if len(table) < 2 or not numbers or any(cell in content.columns for cell in first):
        return False
    is_numbered = first == [str(column) for column in range(len(first))]  # As pandas names columns by default.
    are_years = all(_YEAR.fullmatch(first[column]) for column in numbers)
    return not (is_numbered or are_years) and numbers.keys() == _numbers(table[1]).keys()


def _check_order(path: str, names: Sequence[str], content: Content) -> None:
    columns = content.columns
    for at, name in enumerate(names):
        if name in columns and columns[at : at + 1] != (name,):
            raise ConfigError(
                f"{path}: the header has {name!r} in another place than the model, which reads cells by "
                f"position. Save the file with its columns in this order: {', '.join(dict.fromkeys(columns))}."
            )
