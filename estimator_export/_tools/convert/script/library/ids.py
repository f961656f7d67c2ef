"""The ids of feature columns: vocabularies, hashes, buckets and crosses."""

import itertools
from typing import Any

import farmhash
import numpy as np

from estimator_export._tools.convert.script.library.requests import each, to_bytes


def present(values: np.ndarray, blank: Any) -> np.ndarray:
    """The values of a dense feature, in which `blank` stands for a missing one."""
    return values[values != blank]


def one_row(ids: np.ndarray) -> np.ndarray:
    """Ids as a batch of one. The model takes no empty row, and ignores -1."""
    return ids.reshape(1, -1) if ids.size else np.array([[-1]])


def weights_of(ids: np.ndarray, weights: np.ndarray, *, strict: bool = False) -> np.ndarray:
    """Unless `strict`, a lone id without a weight counts as none, and so does a lone weight."""
    if ids.size != weights.size and (strict or ids.size + weights.size > 1):
        raise ValueError(f"a feature has {ids.size} values, but {weights.size} weights")
    return weights.reshape(1, -1) if ids.size and weights.size else np.zeros((1, 1))


def numbered(vocabulary: list[Any]) -> dict[Any, int]:
    return {key if isinstance(key, int) else to_bytes(key): number for number, key in enumerate(vocabulary)}


def look_up(keys: Any, table: dict[Any, Any], default: Any, dtype: Any = "int64") -> np.ndarray:
    return each(lambda key: table.get(key, default), keys, dtype)


def hashed(values: Any, buckets: int) -> np.ndarray:
    """An integer is hashed as its decimal digits."""
    texts = each(lambda value: value if isinstance(value, bytes) else b"%d" % value, values)
    return each(lambda text: farmhash.fingerprint64(text) % buckets, texts, "int64")


def look_up_or_hash(keys: Any, vocabulary: dict[Any, int], buckets: int) -> np.ndarray:
    """The buckets for unknown keys are numbered after the vocabulary."""
    ids = look_up(keys, vocabulary, -1)
    return np.where(ids >= 0, ids, len(vocabulary) + hashed(keys, buckets))


def in_range(ids: np.ndarray, size: int, default: int) -> np.ndarray:
    return np.where((ids >= 0) & (ids < size), ids, default)


def bucketized(values: np.ndarray, boundaries: list[float], *, apart: bool = False) -> np.ndarray:
    """With `apart`, each position in the row has its own range of ids."""
    ids = np.searchsorted(np.array(boundaries, "float32"), values, side="right")
    return ids + (len(boundaries) + 1) * np.arange(ids.size).reshape(ids.shape) if apart else ids


def crossed(parts: list[np.ndarray], buckets: int, key: int = 0xDECAFCAFFE) -> np.ndarray:
    """An id for each way to take one value from every part."""
    factor = 0xC6A4A7935BD1E995

    def mix(number: int) -> int:
        product = number * factor % 2**64
        return product ^ product >> 47

    ids = []
    for values in itertools.product(*(part.ravel().tolist() for part in parts)):
        total = key
        for value in values:
            number = farmhash.fingerprint64(value) if isinstance(value, bytes) else value
            total = mix(mix(total ^ factor ^ mix(number) * factor))
        ids.append(total % buckets)
    return np.array(ids, "int64")
