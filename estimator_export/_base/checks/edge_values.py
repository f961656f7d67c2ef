"""Edge cases: large, negative, longer and empty versions of a real instance, and extreme values for its numbers."""

import contextlib
import copy
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import numpy as np
from google.protobuf.message import DecodeError

from estimator_export._base.checks import sample_images
from estimator_export._base.wire import csv_lines, examples, protos
from estimator_export._base.wire.instances import Feeds
from estimator_export._base.wire.signature import Content, Signature

Change = Callable[[np.ndarray], np.ndarray]

_LARGE = 120  # It fits every integer type, and does no harm as a size or a count.
_HUGE = 1e9  # As a time in seconds is. Twice this still fits an int32.
_LONGER = 5
_MOST_COLUMNS = 16


class EdgeCase(NamedTuple):
    """Numeric feeds with some values changed.

    Attributes:
        kind: What those values are, such as `negative`.
        changed: The feeds that hold them.
    """

    kind: str
    changed: Feeds

    @property
    def may_overflow(self) -> bool:
        return self.kind in ("huge", "infinite")


def of(signature: Signature, row: Feeds, *, has_ids: bool) -> Iterator[Feeds]:
    """Versions of one instance's feeds. Each changes one kind of value, since the model may refuse any of them.

    Args:
        has_ids: Integers index an embedding or a sequence. Extreme ones would be out of range, on which TensorFlow logs
            a warning or ends the process.
    """
    changes: list[tuple[str, Change]] = [
        ("f", lambda values: (np.abs(values) + 1) * _LARGE),
        ("f", lambda values: -np.abs(values) - 1),
        ("f", np.zeros_like),
        ("iu", lambda values: np.full_like(values, _LARGE)),
        ("i", lambda values: np.full_like(values, -1)),
        ("O", lambda values: _each(values, lambda text: b"%s %s,%s" % (text, text, b" ".join([text] * _LONGER)))),
        ("O", lambda values: _each(values, lambda text: text + b"00")),  # A larger number, if it is one.
        ("O", lambda values: _each(values, lambda text: b"-" + text)),
        ("O", lambda values: _each(values, lambda _: b"")),
    ]
    contents = {name: signature.inputs[name].content for name in row}
    versions = [
        {name: _changed(array, contents[name], kinds, change) for name, array in row.items()}
        for kinds, change in changes
        if not (has_ids and "i" in kinds)
    ]
    for repeats in (_LONGER, 0):
        versions.append({name: _resized(array, contents[name], repeats) for name, array in row.items()})
    return (version for version in versions if any(not np.array_equal(version[name], row[name]) for name in row))


def least_huge(dtype: np.dtype) -> float:
    """Where the values that `of_numbers` calls huge begin. In a narrow type, that is at half of its largest."""
    return min(_HUGE, float((np.finfo if dtype.kind == "f" else np.iinfo)(dtype).max) // 2)


def of_numbers(feeds: Feeds, sizes: Collection[str]) -> Iterator[EdgeCase]:
    """Each kind of value in each feed, in each of its columns and in all feeds, since the model may refuse any.

    They are the limits of a converter's kernels, whatever the instance. Those of `of` only have to stand out beside it.

    Args:
        sizes: The feeds that decide how large a tensor is or how long a loop runs. They get nothing huge.
    """
    random = np.random.default_rng(0)

    def varied(low: float) -> Change:
        return lambda values: random.uniform(low, 2 * low, values.shape)

    def huge(values: np.ndarray) -> np.ndarray:
        if values.dtype.kind == "f":
            return varied(least_huge(values.dtype))(values)
        limit = np.iinfo(values.dtype).max
        return random.integers(limit // 2, limit, values.shape, values.dtype)

    changes: list[tuple[str, str, Change]] = [
        ("zero", "fiub", np.zeros_like),
        ("true", "b", np.ones_like),
        ("negative", "fi", lambda values: np.full_like(values, -1)),
        ("negative", "fi", lambda values: -varied(10)(values)),
        ("large", "fiu", lambda values: _LARGE - varied(10)(values)),
        ("negative", "fi", lambda values: varied(10)(values) - _LARGE),
        ("huge", "fiu", huge),
        ("huge", "fi", lambda values: -huge(values)),
        ("NaN", "f", lambda values: np.full_like(values, np.nan)),
        ("infinite", "f", lambda values: np.full_like(values, np.inf)),
        ("infinite", "f", lambda values: np.full_like(values, -np.inf)),
    ]
    for kind, types, change in changes:
        is_safe = kind not in ("huge", "NaN", "infinite")
        changed = {
            name: np.asarray(change(array)).astype(array.dtype)
            for name, array in feeds.items()
            if array.dtype.kind in types and (is_safe or name not in sizes)
        }
        for name, array in changed.items():
            yield EdgeCase(kind, {name: array})
            if array.ndim > 1 and 1 < array.shape[-1] <= _MOST_COLUMNS:
                for is_column in np.eye(array.shape[-1], dtype=bool):
                    yield EdgeCase(kind, {name: np.where(is_column, array, feeds[name])})
        if len(changed) > 1:
            yield EdgeCase(kind, changed)


def with_digits(signature: Signature, feeds: Feeds) -> Feeds:
    """Feeds whose plain strings are numbers, for a model that parses them."""
    digits = dict(feeds)
    for name, array in feeds.items():
        if array.dtype == object and signature.inputs[name].content.kind == "other":
            digits[name] = np.array([b"%d" % (index + 1) for index in range(array.size)], object).reshape(array.shape)
    return digits


def _each(strings: np.ndarray, change: Callable[[bytes], bytes]) -> np.ndarray:
    return np.fromiter(map(change, strings.flat), object, strings.size).reshape(strings.shape)


def _changed(array: np.ndarray, content: Content, kinds: str, change: Change) -> np.ndarray:
    """Changes the values of some NumPy kinds, inside records and lines too."""
    if content.base64 or content.kind == "image":
        return array
    if content.kind == "example":

        def feature(name: str, values: np.ndarray) -> np.ndarray:
            inner = content.fields[name].content if name in content.fields else Content()
            return _changed(values, inner, kinds, change)

        return _each(array, lambda record: _with_features(record, feature))
    if content.kind == "csv":
        return _each(array, lambda line: _with_cells(line, content, kinds, change))
    with np.errstate(over="ignore"):
        return change(array).astype(array.dtype) if array.dtype.kind in kinds else array


def _resized(array: np.ndarray, content: Content, repeats: int) -> np.ndarray:
    """Repeats the values of each feature of open length. An image becomes a larger white one, or a black one."""
    if content.base64:
        return array
    if content.kind == "image":
        size = content.image_size or (8 * repeats + 8, 12 * repeats + 8)
        return _each(array, lambda _: sample_images.file_for(content, np.full((*size, 3), 255 if repeats else 0)))
    if content.kind != "example":
        return array

    def feature(name: str, values: np.ndarray) -> np.ndarray:
        info = content.fields.get(name)
        if info and info.content.kind == "image":
            return _resized(values, info.content, repeats)
        is_open = not info or None in (info.shape or ())[name in content.lists :]
        return np.tile(values, repeats) if is_open else values

    return _each(array, lambda record: _with_features(record, feature, max(repeats, 1)))


def _with_features(record: bytes, change: Callable[[str, np.ndarray], np.ndarray], step_repeats: int = 1) -> bytes:
    try:
        example = protos.SequenceExample.FromString(record)  # A `tf.Example` reads as one that has only a context.
    except DecodeError:
        return record
    features = list(example.context.feature.items())
    for name, steps in example.feature_lists.feature_list.items():
        repeated = copy.deepcopy(list(steps.feature)) * step_repeats
        del steps.feature[:]
        steps.feature.extend(repeated)
        features += [(name, step) for step in steps.feature]
    for name, feature in features:
        if (values := examples.values_of(feature)) is not None:
            getattr(feature, feature.WhichOneof("kind")).value[:] = change(name, values).tolist()
    return example.SerializeToString(deterministic=True)


def _with_cells(line: bytes, content: Content, kinds: str, change: Change) -> bytes:
    cells = csv_lines.split(line.decode("latin-1"), content.delimiter)
    changed = list(cells)
    for index, cell in enumerate(cells):
        with contextlib.suppress(ValueError, OverflowError):  # It is text, or a long id.
            number = np.array(int(cell), np.int64) if cell.lstrip("-").isdigit() else np.array(float(cell))
            changed[index] = str(_changed(number, Content(), kinds, change))
    return line if changed == cells else csv_lines.join(changed, content.delimiter).encode("latin-1")
