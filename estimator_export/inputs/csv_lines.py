"""`build_csv_serving_input_fn`: fields read from lines of comma-separated text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export.errors import ConfigError
from estimator_export.inputs import refusal
from estimator_export.inputs.base import Input
from estimator_export.inputs.builder import Features, Passthrough, ServingInputFn
from estimator_export.inputs.narrowing import narrowed, wide_dtype
from estimator_export.inputs.tensor import Tensor

_INPUT = "csv_row"
_QUOTED = r'"(?:[^"]|"")*"'
_CELL = rf'(?:{_QUOTED}|[^",\r\n]*)'
_FLOAT = r"[+-]?(?:(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?|nan|inf|infinity)"
_INTEGER = r"-?\d+"
_MAX_NUMBER_LENGTH = 31  # TensorFlow 2.15 parses nothing longer.


class _CsvInputFn(ServingInputFn):
    def __init__(self, features: Features, passthrough: Passthrough, columns: Sequence[str] | None) -> None:
        super().__init__(features, passthrough)
        for field, input in self.fields.items():
            if not isinstance(input, Tensor):
                raise ConfigError(f"A CSV line holds text, so {field!r} must be a Tensor, not {type(input).__name__}.")
            if not all(input.shape):
                raise ConfigError(f"{field!r} must take a fixed number of CSV cells, but has shape {input.shape}.")
        self._cells: list[str] = []  # the column of each cell in a line
        for column in _checked_columns(columns, list(self.fields)):
            count = self.fields[column].request_spec.shape.num_elements() if column in self.fields else 1
            self._cells += [column] * count

    def _receive(self) -> tuple[dict[str, tf.Tensor], dict[str, tf.Tensor]]:
        lines = tf.compat.v1.placeholder(tf.string, [None], name=_INPUT)
        cells = self._split(lines)
        values: dict[str, tf.Tensor] = {}
        for field in sorted(self.fields, key=self._cells.index):
            own = [cell for cell, column in zip(cells, self._cells, strict=True) if column == field]
            previous = list(values.values())[-1:]  # Waiting for it gives the same line the same refusal each time.
            with tf.control_dependencies(previous):
                values[field] = _parsed(tf.stack(own, 1), self.fields[field])
        return {_INPUT: lines}, values

    def _split(self, lines: tf.Tensor) -> list[tf.Tensor]:
        """Each cell's text. DecodeCSV's own errors count records their own way and quote the line, so none is left."""
        lines = tf.strings.regex_replace(lines, r"^\x{FEFF}|\r?\n?$", "")
        not_utf8 = ~tf.strings.regex_full_match(lines, "(?s).*")
        unquoted = tf.strings.regex_replace(lines, _QUOTED, "")
        counts = tf.strings.length(tf.strings.regex_replace(unquoted, "[^,]+", "")) + 1
        columns = ", ".join(dict.fromkeys(self._cells))
        separator = tf.where(
            tf.strings.regex_full_match(unquoted, r"(?s).*[;\t].*"), " Only commas separate cells.", ""
        )
        checks = [
            (not_utf8, "is not UTF-8 text. Save the file as UTF-8."),
            (tf.equal(lines, ""), f"is blank, but needs the cells {columns}."),
            (
                ~tf.strings.regex_full_match(lines, rf"{_CELL}(?:,{_CELL})*"),
                "has a stray quote or line break. Put quotes around the whole cell, and double those inside it.",
            ),
            (
                tf.not_equal(counts, len(self._cells)),
                refusal.text("has ", counts, f" cells, but needs {len(self._cells)}: {columns}.", separator),
            ),
        ]
        problems = refusal.first_problem(*checks)
        check = refusal.refuse_first(tf.not_equal(problems, ""), f"{_INPUT} ", problems)
        cells = tf.io.decode_csv(refusal.after([check], lines), [[""]] * len(self._cells))
        names = tf.strings.lower(tf.strings.strip(tf.stack(cells, 1)))
        read = [column in self.fields or len(self.fields) == 1 for column in self._cells]
        # `_base/graph/inputs/contents.py` finds the names of the columns in this comparison.
        header = tf.reduce_all(tf.equal(names, [column.lower() for column in self._cells]) | ~tf.constant(read), 1)
        if len(set(self._cells)) == 1:  # One word may be both a name and a value. Only a file shows its first line.
            return [refusal.after([header], cell) for cell in cells]
        check = refusal.refuse_first(header, f"{_INPUT} is the header line. Leave that line out.")
        return [refusal.after([check], cell) for cell in cells]

    def _pack(self, values: dict[str, np.ndarray], count: int) -> dict[str, np.ndarray]:
        lines = []
        for row in range(count):
            flat = {field: iter(np.ravel(batch[row : row + 1]).tolist()) for field, batch in values.items()}
            lines.append(b",".join(_cell(next(flat[column])) if column in flat else b"" for column in self._cells))
        return {_INPUT: np.array(lines, object)}


def build_csv_serving_input_fn(
    features: Features, *, passthrough: Passthrough = (), columns: Sequence[str] | None = None
) -> ServingInputFn:
    """Makes a `serving_input_fn` whose one input, `csv_row`, takes CSV lines, as `--text-instances` sends them.

    Args:
        features: As for `build_serving_input_fn`, with `Tensor`s only. One of shape `(3,)` takes three cells. An empty
            cell gets the default; without one it is refused, unless it is a string.
        passthrough: As for `build_serving_input_fn`.
        columns: The fields in the order of a line's cells. Any other name stands for a cell that is ignored, such as
            the label. The default is the order of `features`, then that of `passthrough`.

    Returns:
        A function for `export_model`, `Estimator.export_saved_model` or an exporter.

    Examples:
        >>> serving_input_fn = ee.build_csv_serving_input_fn({"km": ee.Tensor(), "toll": ee.Tensor(default=0.0)})
        >>> folder = ee.export_model(lambda km, toll: {"fare": 2 * km + toll}, "export", serving_input_fn)
        >>> ee.local_predict(folder, ["1.5,4", "1.5,"])
        {'predictions': [{'fare': 7.0}, {'fare': 3.0}]}
    """
    return _CsvInputFn(features, passthrough, columns)


def _checked_columns(columns: Any, fields: list[str]) -> list[str]:
    if columns is None:
        return fields
    if isinstance(columns, str | set | frozenset) or not all(isinstance(column, str) for column in columns):
        raise ConfigError(f"columns must be a list of names in the order of a line's cells, got {columns!r}.")
    names = list(columns)
    for field in fields:
        if names.count(field) != 1:
            raise ConfigError(
                f"columns must name each field once, but has {field!r} {names.count(field)} times: {names}."
            )
    return names


def _cell(value: object) -> bytes:
    return b'"%s"' % value.replace(b'"', b'""') if isinstance(value, bytes) else repr(value).encode()


def _parsed(cells: tf.Tensor, input: Input) -> tf.Tensor:
    """One field's cells, `[batch, cells]`, in the shape and dtype that the input declares."""
    spec, default = input.request_spec, input.default_value
    if spec.dtype == tf.string:
        values, empty = cells, tf.equal(cells, "")
    else:
        cells = tf.strings.lower(tf.strings.strip(cells))
        empty = tf.equal(cells, "")
        values = _numbers(cells, empty, input)
    if default is not None:
        values = tf.where(empty, tf.constant(default.ravel(), spec.dtype), values)
    return tf.reshape(values, [-1, *spec.shape.as_list()])


def _numbers(cells: tf.Tensor, empty: tf.Tensor, input: Input) -> tf.Tensor:
    dtype = input.request_spec.dtype
    if dtype.is_floating:
        pattern, expected = _FLOAT, "a number, such as -1.5"
    elif dtype == tf.bool:
        cells = tf.strings.regex_replace(tf.strings.regex_replace(cells, "^true$", "1"), "^false$", "0")
        pattern, expected = "[01]", "true, false, 1 or 0"
    else:
        # pandas writes 3.0 in a column that has gaps, and TensorFlow 2.15 reads no plus sign.
        cells = tf.strings.regex_replace(cells, r"^(?:\+|(-))?(\d+)(?:\.0*)?$", r"\1\2")
        pattern, expected = _INTEGER, "a whole number that fits in 64 bits"
    valid = tf.strings.regex_full_match(cells, pattern) & (tf.strings.length(cells) <= _MAX_NUMBER_LENGTH)
    if dtype.is_integer:
        valid &= _fits_int64(cells, valid)
    problems = refusal.first_problem(
        (tf.reduce_any(empty, 1) & (input.default_value is None), "is empty, and has no default."),
        (
            tf.reduce_any(tf.equal(cells, input.field.lower()), 1) & ~tf.reduce_all(valid | empty, 1),
            "holds its own name, so this is the header line. Leave that line out.",
        ),
        (~tf.reduce_all(valid | empty, 1), f"must be {expected}."),
    )
    check = refusal.refuse_first(tf.not_equal(problems, ""), f"the cell {input.field} ", problems)
    wide = tf.float64 if dtype.is_floating else wide_dtype(dtype)
    numbers = tf.strings.to_number(tf.reshape(refusal.after([check], tf.where(empty, "0", cells)), [-1]), wide)
    instances = tf.range(tf.size(numbers)) // cells.shape.as_list()[1]
    return tf.reshape(narrowed(numbers, dtype, instances, input.field), tf.shape(cells))


def _fits_int64(cells: tf.Tensor, whole: tf.Tensor) -> tf.Tensor:
    """Compares with 2**63 in two halves, since parsing a larger number would fail in TensorFlow's own words."""
    digits = tf.strings.regex_replace(tf.where(whole, cells, "0"), "^-?", "0" * 10)
    halves = (tf.strings.regex_replace(digits, r"^(\d*?\d)(\d{9})$", half) for half in (r"\1", r"\2"))
    high, low = (tf.strings.to_number(tf.strings.regex_replace(half, r"^0+(\d)", r"\1"), tf.float64) for half in halves)
    most_high, most_low = divmod(2**63 - 1, 10**9)
    negative = tf.cast(tf.strings.regex_full_match(cells, "-.*"), tf.float64)
    return (high < most_high) | (tf.equal(high, most_high) & (low <= most_low + negative))
