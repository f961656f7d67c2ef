"""Feature columns of either API, as plain data. The Keras layers, the probes and the JSON are all made from it."""

import dataclasses
import re
from collections.abc import Callable, Iterator
from typing import Any

from estimator_export._tools.feature_columns import formulas

MISSING = -1
DEFAULT_HASH_KEY = 0xDECAFCAFFE

# Columns compare by identity. `column_objects.Reader` makes one for each of TensorFlow's, however often it is used.


@dataclasses.dataclass(frozen=True, eq=False)
class Numbers:
    """A numeric feature. `shape` is one row's."""

    key: str
    shape: tuple[int, ...]
    dtype: str
    normalizer: formulas.Formula


@dataclasses.dataclass(frozen=True, eq=False)
class Buckets:
    """Each number's bucket. With `apart`, each position in the row has its own range of ids."""

    source: Numbers
    boundaries: tuple[float, ...]
    size: int
    apart: bool = True


@dataclasses.dataclass(frozen=True, eq=False)
class Identity:
    key: str
    size: int
    default: int | None
    dtype: str = "int64"


@dataclasses.dataclass(frozen=True, eq=False)
class Vocabulary:
    key: str
    dtype: str
    values: tuple[Any, ...]
    oov_buckets: int
    default: int

    @property
    def size(self) -> int:
        return len(self.values) + self.oov_buckets


@dataclasses.dataclass(frozen=True, eq=False)
class Hashed:
    key: str
    dtype: str
    size: int


@dataclasses.dataclass(frozen=True, eq=False)
class Crossed:
    """`parts` are other columns, and the keys of features that are crossed as they are."""

    name: str
    parts: tuple["Ids | str", ...]
    size: int


Ids = Buckets | Identity | Vocabulary | Hashed | Crossed


@dataclasses.dataclass(frozen=True, eq=False)
class Bag:
    """A row's ids, and the key of the feature that weighs them."""

    ids: Ids
    weight_key: str | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class Indicator:
    bag: Bag


@dataclasses.dataclass(frozen=True, eq=False)
class Embedded:
    """An embedding.

    Attributes:
        shared_name: the name of the table, if several columns use it.
        safe: whether rows may be empty, and whether a mean leaves out weights that are not positive.
    """

    bag: Bag
    dimension: int
    combiner: str
    max_norm: float | None
    trainable: bool
    shared_name: str | None
    safe: bool


Dense = Numbers | Indicator | Embedded


def plain_name(name: str) -> str:
    """A name that a layer or a file's input can have."""
    return re.sub(r"[^A-Za-z0-9_.-]", "_", name)


def with_keys(column: Any, change: Callable[[str], str]) -> Any:
    """A column, or the key of a raw part of a cross, with each key changed."""
    if isinstance(column, str):
        return change(column)
    if isinstance(column, Crossed):
        return dataclasses.replace(column, name="", parts=tuple(with_keys(part, change) for part in column.parts))
    if isinstance(column, Buckets):
        return dataclasses.replace(column, source=with_keys(column.source, change))
    return dataclasses.replace(column, key=change(column.key))


def keys_of(column: Ids | str) -> Iterator[str]:
    """The features that a column's ids come from."""
    if isinstance(column, Crossed):
        for part in column.parts:
            yield from keys_of(part)
    elif isinstance(column, Buckets):
        yield column.source.key
    else:
        yield column if isinstance(column, str) else column.key


def blank(dtype: str) -> str | int:
    """The value that means "missing" in a dense feature."""
    return "" if dtype == "string" else MISSING if "int" in dtype else 0
