"""Rows as gcloud prints them: a table, JSON or YAML, made piece by piece so that memory stays flat."""

import collections
import contextlib
import json
import logging
import re
import shutil
import sys
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator
from typing import IO

from estimator_export.errors import ConfigError

_log = logging.getLogger(__name__)

LONGEST_CELL_ON_A_TERMINAL = 1_000
"""A longer cell is abridged there. In a file or a pipe, every cell is whole."""
_ABRIDGED_CELL = 80

_WORD_START = re.compile(r"(?<=[a-z0-9])(?=[A-Z]+(?:[A-Z][a-z]|$))|(?<!^)(?=[A-Z][a-z])")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

Rows = Iterable[dict[str, object]]


def render(rows: Rows, form: str, *, terminal: bool = False) -> Iterator[str]:
    """The text of `{"predictions": rows}` in one of gcloud's formats."""
    if form == "table":
        yield from _table(rows, terminal)
    elif form == "json":
        yield from _json(rows)
    elif form == "yaml":
        from estimator_export.cli import yaml_printer

        yield from yaml_printer.render(rows, short_float)
    else:
        collections.deque(rows, 0)


@contextlib.contextmanager
def spooled_stdout() -> Iterator[IO[bytes]]:
    """A file that is copied to stdout if the block succeeds, so that a failure leaves stdout empty."""
    if sys.stdout is None:
        raise ConfigError("stdout is closed, so the results have nowhere to go. Redirect it to a file instead.")
    with tempfile.TemporaryFile() as spool:
        yield spool
        spool.seek(0)
        shutil.copyfileobj(spool, sys.stdout.buffer)
        sys.stdout.flush()


def printable(text: str) -> str:
    """Text in which a terminal finds no control characters to obey, except tabs and line feeds."""
    return _CONTROL.sub(lambda control: repr(control[0])[1:-1], text)


def align(rows: list[list[str]]) -> list[str]:
    """A small table's lines."""
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    return [_table_row(row, widths).removesuffix("\n") for row in rows]


def short_float(number: float) -> str:
    """Six significant digits, but no exponent for a large number below a billion."""
    text = f"{number:.6}"
    exponent = int(text.partition("e")[2] or 0)
    return f"{number:.1f}" if 0 < exponent < 9 else text


def _json(rows: Rows) -> Iterator[str]:
    opening = '{\n  "predictions": [\n    '
    for row in rows:
        yield opening + indented(row, "\n    ")
        opening = ",\n    "
    yield "\n  ]\n}\n"


def indented(value: object, margin: str = "\n") -> str:
    """`json.dumps(indent=2)`, which runs in pure Python, with the innermost lists left to the C encoder."""
    if not value or not isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    inner = margin + "  "
    comma = f",{inner}"
    if isinstance(value, dict):
        members = (f"{indented(key, inner)}: {indented(item, inner)}" for key, item in sorted(value.items()))
        return "{" + inner + comma.join(members) + margin + "}"
    if isinstance(value[0], int | float):
        items = json.dumps(value, separators=(comma, ":"))[1:-1]
    else:
        items = comma.join(indented(item, inner) for item in value)
    return f"[{inner}{items}{margin}]"


def _table(rows: Rows, terminal: bool) -> Iterator[str]:
    longest = LONGEST_CELL_ON_A_TERMINAL if terminal else sys.maxsize
    widths: dict[str, int] = {}
    abridged = set()
    with tempfile.TemporaryFile("w+", encoding="utf-8") as spool:  # The widths are known only after the last row.
        for row in rows:
            cells = []
            for name, value in sorted(row.items()):
                cell = _cell(value, longest)
                if len(cell) > longest:
                    abridged.add(name)
                    cell = f"{cell[:_ABRIDGED_CELL]}..."
                if terminal:
                    cell = printable(cell)
                widths[name] = max(widths.get(name, 0), *map(_width, cell.split("\n")))
                cells.append(cell)
            spool.write(json.dumps(cells) + "\n")
        headings = [_WORD_START.sub("_", name).upper() for name in widths]
        columns = [max(width, _width(heading)) for width, heading in zip(widths.values(), headings, strict=True)]
        yield _table_row(headings, columns)
        spool.seek(0)
        yield from (_table_row(json.loads(line), columns) for line in spool)
    if abridged:
        _log.warning("The table abridges %s. --format json gives every value.", ", ".join(map(repr, sorted(abridged))))


def _cell(value: object, longest: int) -> str:
    """A value's text. Of a long list, only enough is written to show that it is too long."""
    if not (isinstance(value, list) and value and isinstance(value[0], list)):
        return short_float(value) if isinstance(value, float) else str(value)
    parts, length = [], 0
    for item in value:
        parts.append(_cell(item, longest))
        if (length := length + len(parts[-1])) > longest:
            break
    return f"[{', '.join(parts)}]"


def _table_row(cells: list[str], widths: list[int]) -> str:
    pieces = [cell.removesuffix("\n").split("\n") for cell in cells]
    text = ""
    for index in range(max(map(len, pieces))):
        parts = [lines[index] if index < len(lines) else "" for lines in pieces]
        padded = (part + " " * (width - _width(part)) for part, width in zip(parts, widths, strict=True))
        text += "  ".join(padded).rstrip(" ") + "\n"
    return text


def _width(text: str) -> int:
    """The columns that text takes on a terminal."""
    if text.isascii():
        return len(text)
    composed = unicodedata.normalize("NFC", text)
    visible = (c for c in composed if not unicodedata.combining(c) and unicodedata.category(c) != "Cf")
    return sum(2 if unicodedata.east_asian_width(c) in "FW" else 1 for c in visible)
