"""Reads a long JSON text a piece at a time.

Parsed whole, short rows take 80 times the memory of their text, and one call of the parser holds the interpreter lock
for seconds. Here a long list stays text, cut at its own commas. Every piece goes through `jsontext.loads`, and is
refused unless it is a run of whole values, so a cut in the wrong place could only give an error.
"""

import codecs
import itertools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from estimator_export._base.wire import jsontext
from estimator_export._base.wire.jsontext import JsonError

PIECE_BYTES = 128 * 1024
WHOLE_COST = 32 * 2**20
"""A text is parsed whole if its `cost` is within this, as that of one picture of 224x224x3 numbers is."""
_MOST_KEYS = 10_000
_DEEPEST = 40
_SHORT_MEMBER = 1024
_SPACE = re.compile(rb"[ \t\r\n]*")
_KEY = re.compile(rb'[ \t\r\n]*("[^"\\]*(?:\\.[^"\\]*){0,1000}")[ \t\r\n]*:')
_QUOTE, _COMMA = b'",'
_STEPS = np.zeros(256, np.int8)
_STEPS[list(b"[{")], _STEPS[list(b"]}")] = 1, -1
_MARKS = bytes(byte in b'[]{}",' for byte in range(256))


class LongList:
    """A list that is known to be JSON, and is parsed again whenever it is read. Its items may hold others like it."""

    def __init__(self, text: bytes, parts: list[slice | list[object]], length: int) -> None:
        self._text, self._parts, self._length = text, parts, length

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[object]:
        return itertools.chain.from_iterable(self.pieces())

    def pieces(self) -> Iterator[list[object]]:
        """The items, a few at a time. No piece is empty."""
        for part in self._parts:
            yield jsontext.loads(b"[%b]" % self._text[part]) if isinstance(part, slice) else part

    def cost(self) -> int:
        """About how much memory `list(self)` takes."""
        return sum(cost(self._text[part]) for part in self._parts if isinstance(part, slice))


def cost(text: bytes) -> int:
    """About how much memory a text's values take as Python objects, beside the contents of strings."""
    return 40 * text.count(b",") + 300 * (text.count(b"[") + text.count(b"{"))


def loads(text: bytes) -> Any:
    """Like `jsontext.loads`, but a long list of a costly text comes as a `LongList`."""
    if len(text) <= PIECE_BYTES or cost(text) <= WHOLE_COST:
        return jsontext.loads(text)
    start = len(codecs.BOM_UTF8) if text.startswith(codecs.BOM_UTF8) else 0
    return _value(text, start, len(text), 0, PIECE_BYTES)


def _value(text: bytes, start: int, stop: int, depth: int, short: int) -> Any:
    start = _after_space(text, start)
    opening = text[start : start + 1]
    if stop - start <= short or opening not in (b"[", b"{"):
        return _parse(text, start, stop)
    if depth > _DEEPEST:
        raise _error("the values are nested too deeply", text, start)
    cuts = _cuts(text, start, stop, every=opening == b"{")
    end = cuts[-1]
    if opening + text[end : end + 1] not in (b"[]", b"{}"):
        raise _error("Expecting ',' delimiter", text, end)
    spans = [(left + 1, right) for left, right in itertools.pairwise(cuts)]
    if _after_space(text, start + 1) == end:
        value: object = [] if opening == b"[" else {}
    else:
        value = (_list if opening == b"[" else _object)(text, spans, depth + 1)
    if (extra := _after_space(text, end + 1)) < stop:
        raise _error("Expecting ',' delimiter" if depth else "Extra data", text, extra)
    return value


def _list(text: bytes, spans: list[tuple[int, int]], depth: int) -> LongList:
    parts: list[slice | list[object]] = []
    length = 0
    for start, stop in spans:
        first = _after_space(text, start)
        if first == stop:
            raise _error("Expecting value", text, stop)
        if stop - start > PIECE_BYTES and text[first] in b"[{":  # Only a single item is longer than a piece.
            parts.append([_value(text, start, stop, depth, PIECE_BYTES)])
            length += 1
        else:
            parts.append(slice(start, stop))
            length += len(_parse(text, start, stop, bracketed=True))
    return LongList(text, parts, length)


def _object(text: bytes, spans: list[tuple[int, int]], depth: int) -> dict[str, object]:
    members = {}
    for start, stop in spans:
        if not (key := _KEY.match(text, start, stop)):
            raise _error("Expecting a name in double quotes and a colon", text, _after_space(text, start))
        members[_parse(text, *key.span(1))] = _value(text, key.end(), stop, depth, _SHORT_MEMBER)
    return members


def _cuts(text: bytes, start: int, stop: int, *, every: bool) -> list[int]:
    """The positions of the bracket at `start`, of its own commas, and of the bracket that closes it.

    Without `every`, only the first and last comma in each `PIECE_BYTES` of text are given.
    """
    cuts, position, depth, quotes = [start], start, 0, 0
    while position < stop:
        window = text[position : min(position + PIECE_BYTES, stop)].replace(b"\\\\", b"__").replace(b'\\"', b"__")
        places = np.flatnonzero(np.frombuffer(window.translate(_MARKS), bool))
        marks = np.frombuffer(window, np.uint8)[places]
        quoted = quotes + np.cumsum(marks == _QUOTE, dtype=np.int32)
        outside = (quoted & 1) == 0
        depths = depth + np.cumsum(_STEPS[marks] * outside, dtype=np.int32)
        closing = places[depths == 0][:1]
        commas = places[(marks == _COMMA) & outside & (depths == 1)]
        if closing.size:
            commas = commas[commas < closing[0]]
        if not every and len(commas) > 1:
            commas = commas[[0, -1]]
        cuts += (position + commas).tolist()
        if every and len(cuts) > _MOST_KEYS:
            raise _error(f"an object has more than {_MOST_KEYS:,} names", text, start)
        if closing.size:
            return [*cuts, position + int(closing[0])]
        if marks.size:
            depth, quotes = int(depths[-1]), int(quoted[-1])
        position += len(window) + window.endswith(b"\\")  # What follows a last backslash is escaped.
    raise _error("the text ends within a list, an object or a string", text, stop)


def _parse(text: bytes, start: int, stop: int, *, bracketed: bool = False) -> Any:
    try:
        # The space keeps a byte order mark from passing in the middle of a text.
        return jsontext.loads((b"[%b]" if bracketed else b" %b") % text[start:stop])
    except JsonError as error:
        origin = _error("", text, start)
        column = error.column + (origin.column - 2 if error.line == 1 else 0)
        raise JsonError(error.reason, origin.line + error.line - 1, max(column, 1)) from error


def _after_space(text: bytes, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _error(reason: str, text: bytes, position: int) -> JsonError:
    return JsonError(reason, text.count(b"\n", 0, position) + 1, position - text.rfind(b"\n", 0, position))
