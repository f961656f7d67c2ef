"""TensorFlow's ops on strings, and on the sparse or ragged rows that they give. A batch has one row."""

import re
from typing import Any

import numpy as np

from estimator_export._tools.convert.script.library.requests import each


def to_text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def from_text(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def lower(texts: Any) -> np.ndarray:
    """Changes ASCII letters only."""
    return each(bytes.lower, texts)


def upper(texts: Any) -> np.ndarray:
    """Changes ASCII letters only."""
    return each(bytes.upper, texts)


def lower_unicode(texts: Any) -> np.ndarray:
    return each(lambda text: text.decode(errors="replace").lower().encode(), texts)


def upper_unicode(texts: Any) -> np.ndarray:
    return each(lambda text: text.decode(errors="replace").upper().encode(), texts)


def strip(texts: Any) -> np.ndarray:
    return each(bytes.strip, texts)


def lengths(texts: Any, *, in_characters: bool = False) -> np.ndarray:
    return each(lambda text: len(to_text(text) if in_characters else text), texts, "int32")


def substring(texts: Any, start: int, length: int, *, in_characters: bool = False) -> np.ndarray:
    def cut(text: Any) -> Any:
        if abs(start) > len(text):
            raise ValueError(f"a string has no position {start}")
        return text[start:] if length < 0 else text[start:][:length]

    return each(lambda text: from_text(cut(to_text(text))) if in_characters else cut(text), texts)


def as_string(numbers: Any, form: bytes = b"%d") -> np.ndarray:
    return each(lambda number: form % number, numbers)


def join(parts: list[Any], separator: bytes) -> np.ndarray:
    return join_along(np.stack(np.broadcast_arrays(*(np.asarray(part, object) for part in parts))), 0, separator)


def join_along(texts: np.ndarray, axis: int, separator: bytes) -> np.ndarray:
    rows = np.moveaxis(texts, axis, -1)
    joined = [separator.join(rows[index]) for index in np.ndindex(rows.shape[:-1])]
    return np.array(joined, object).reshape(rows.shape[:-1])


def regex_matches(texts: Any, pattern: str) -> np.ndarray:
    return each(lambda text: bool(re.fullmatch(pattern, to_text(text), re.ASCII)), texts, bool)


def regex_replace(texts: Any, pattern: str, rewrite: str, count: int = 0) -> np.ndarray:
    def replace(text: bytes) -> bytes:
        ends = [-1]

        def replacement(match: re.Match[str]) -> str:
            # RE2 takes no empty match that touches the match before it.
            is_skipped = match.start() == match.end() == ends[-1]
            ends.append(match.end())
            return "" if is_skipped else match.expand(rewrite)

        return from_text(re.sub(pattern, replacement, to_text(text), count=count, flags=re.ASCII))

    return each(replace, texts)


def split(texts: np.ndarray, separator: bytes | None = None, most: int = -1) -> np.ndarray:
    """The parts of one string, between a separator or else between runs of white space."""
    parts = texts.item().split(separator, most)
    has_empty_rest = separator is None and len(parts) == most
    return np.array([*parts, b""] if has_empty_rest else parts, object)


def split_at_any(texts: np.ndarray, delimiters: bytes, *, skip_empty: bool = True) -> np.ndarray:
    text = texts.item()
    parts = re.split(b"[%s]" % re.escape(delimiters), text) if text else []
    return np.array([part for part in parts if part or not skip_empty], object)


def split_bytes(texts: np.ndarray) -> np.ndarray:
    return np.array([bytes([byte]) for byte in texts.item()], object)


def code_points(texts: np.ndarray) -> np.ndarray:
    return np.array([ord(character) for character in texts.item().decode(errors="replace")], "int32")


def characters(points: np.ndarray) -> np.ndarray:
    return each(lambda point: chr(point).encode(), points)


def ngrams(words: np.ndarray, widths: list[int], separator: bytes, *, keep_short: bool = False) -> np.ndarray:
    row = words.tolist()
    found = [separator.join(row[at : at + width]) for width in widths for at in range(len(row) - width + 1)]
    return np.array([separator.join(row)] if keep_short and row and not found else found, object)


def row_indices(values: np.ndarray) -> np.ndarray:
    """The indices of a sparse tensor whose one row is `values`."""
    return np.stack([np.zeros(len(values), "int64"), np.arange(len(values), dtype="int64")], 1)


def to_dense(indices: np.ndarray, shape: Any, values: np.ndarray, padding: Any) -> np.ndarray:
    dense = np.empty(shape, values.dtype)
    dense.fill(padding)
    dense[tuple(indices.T)] = values
    return dense


def to_length(values: np.ndarray, length: int, padding: Any) -> np.ndarray:
    """One row, cut or padded."""
    row = np.empty((1, length, *values.shape[1:]), values.dtype)
    row.fill(padding)
    row[0, : len(values)] = values[:length]
    return row
