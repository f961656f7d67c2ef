"""Output arrays as JSON text, in pieces. As Python objects, a whole reply would take many times its size."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from estimator_export._base.wire import arrays, jsontext, rows
from estimator_export._base.wire.dialects import Dialect
from estimator_export._base.wire.instances import take

VALUES_AT_ONCE = 10_000
Outputs = Mapping[str, np.ndarray]


def in_rows(outputs: Outputs, dialect: Dialect) -> Iterator[bytes]:
    """The list that `rows.from_outputs` gives."""
    count, size = len(next(iter(outputs.values()))), sum(array.size for array in outputs.values())
    if max(size, count) <= VALUES_AT_ONCE:
        yield jsontext.dumps(list(rows.from_outputs(outputs, dialect)))
    elif size > VALUES_AT_ONCE * count:
        one_by_one = ({name: array[row, ...] for name, array in outputs.items()} for row in range(count))
        yield from _joined(b"[]", (in_columns(row, dialect) for row in one_by_one))
    else:
        yield from listed(list(rows.from_outputs(take(outputs, *span), dialect)) for span in spans(count, size))


def in_columns(outputs: Outputs, dialect: Dialect) -> Iterator[bytes]:
    """An object of whole tensors or, if the dialect does not name a lone output, that tensor."""
    tensors = {name: _tensor(array, name, dialect) for name, array in outputs.items()}
    if len(tensors) == 1 and not dialect.names_lone_output:
        return tensors.popitem()[1]
    return as_object(tensors)


def as_object(members: Mapping[str, Iterable[bytes]]) -> Iterator[bytes]:
    """An object, from the text of each of its values."""

    def member(name: str) -> Iterator[bytes]:
        yield jsontext.dumps(name) + b":"
        yield from members[name]

    return _joined(b"{}", map(member, members))


def listed(parts: Iterable[list[object]]) -> Iterator[bytes]:
    """One list of the JSON values in several, none of which is empty."""
    return _joined(b"[]", ([jsontext.dumps(part)[1:-1]] for part in parts))


def spans(count: int, size: int) -> Iterator[tuple[int, int]]:
    """The starts and stops of the pieces, for `count` rows that hold `size` values in all."""
    step = max(1, VALUES_AT_ONCE * count // max(size, count, 1))
    return ((start, start + step) for start in range(0, count, step))


def _tensor(array: np.ndarray, name: str, dialect: Dialect) -> Iterator[bytes]:
    def values(part: np.ndarray) -> Any:
        return arrays.to_json(part, name, short_floats=dialect.short_floats)

    if array.size <= VALUES_AT_ONCE:
        yield jsontext.dumps(values(array))
    elif array.size > VALUES_AT_ONCE * len(array):
        yield from _joined(b"[]", (_tensor(row, name, dialect) for row in array))
    else:
        yield from listed(values(array[start:stop]) for start, stop in spans(len(array), array.size))


def _joined(brackets: bytes, items: Iterable[Iterable[bytes]]) -> Iterator[bytes]:
    yield brackets[:1]
    for index, item in enumerate(items):
        if index:
            yield b","
        yield from item
    yield brackets[1:]
