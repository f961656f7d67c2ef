"""TensorFlow's feature columns, of either API, as `columns`."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from estimator_export._base import tf_private
from estimator_export._base.tensor_types import FeatureColumn
from estimator_export._tools.feature_columns import formulas
from estimator_export._tools.feature_columns.columns import (
    DEFAULT_HASH_KEY,
    MISSING,
    Bag,
    Buckets,
    Crossed,
    Dense,
    Embedded,
    Hashed,
    Identity,
    Indicator,
    Numbers,
    Vocabulary,
)
from estimator_export.errors import ConfigError


class Reader:
    """Describes TensorFlow's columns, and keeps a list of all that it has described."""

    def __init__(self, specs: dict[str, tf.TensorSpec]) -> None:
        """`specs` are the features that `input_fn` gives, as far as they are known."""
        self._specs = specs
        self._by_id: dict[int, Any] = {}
        self.columns: list[Any] = []

    def dense(self, column: FeatureColumn) -> Dense:
        """A column as an input of a DNN."""
        described = self.read(column)
        return Indicator(Bag(described)) if isinstance(described, Buckets) else described

    def bag(self, column: FeatureColumn) -> Bag:
        """A categorical column."""
        described = self.read(column)
        return described if isinstance(described, Bag) else Bag(described)

    def read(self, column: FeatureColumn) -> Any:
        """Any column."""
        if id(column) not in self._by_id:
            self._by_id[id(column)] = self._describe(column)
            self.columns.append(self._by_id[id(column)])
        return self._by_id[id(column)]

    def _describe(self, column: FeatureColumn) -> Any:
        match tf_private.column_kind(column):
            case "Numeric":
                return self._numbers(column)
            case "Bucketized":
                source = self.read(column.source_column)
                boundaries = tuple(map(float, column.boundaries))
                return Buckets(source, boundaries, (len(boundaries) + 1) * column.source_column.shape[0])
            case "IdentityCategorical":
                default = None if column.default_value is None else int(column.default_value)
                return Identity(column.key, int(column.num_buckets), default)
            case "VocabularyListCategorical":
                return _vocabulary(column, column.vocabulary_list)
            case "VocabularyFileCategorical":
                return _vocabulary(column, _vocabulary_file(column))
            case "HashedCategorical":
                return Hashed(column.key, _id_dtype(column), int(column.hash_bucket_size))
            case "Crossed":
                if column.hash_key and column.hash_key != DEFAULT_HASH_KEY:
                    raise _refusal(column, "has its own hash_key, and Keras's HashedCrossing takes none")
                return Crossed(column.name, tuple(self._crossed_parts(column)), int(column.hash_bucket_size))
            case "WeightedCategorical":
                return self._weighted(column)
            case "Indicator":
                return Indicator(self.bag(column.categorical_column))
            case "Embedding" | "SharedEmbedding":
                return self._embedded(column)
        raise _refusal(column, f"is a {type(column).__name__}, which has no match among Keras's stock layers")

    def _numbers(self, column: FeatureColumn) -> Numbers:
        shape, dtype = tuple(column.shape), column.dtype
        if given := self._specs.get(column.key):
            dtype = given.dtype
            if given.shape[1:].is_fully_defined():
                shape = tuple(given.shape.as_list()[1:]) or (1,)
        if not column.normalizer_fn:  # Only a normalizer sees the values before they become float32.
            dtype = tf.float32
        role = f"The normalizer_fn of the column {column.name!r}"
        normalizer = formulas.translate(column.normalizer_fn, tf.TensorSpec([None, *shape], dtype), role)
        return Numbers(column.key, shape, dtype.name, normalizer)

    def _crossed_parts(self, column: FeatureColumn) -> list[Any]:
        parts = []
        for key in column.keys:
            if isinstance(key, str):
                parts.append(key)
            elif tf_private.column_kind(key) == "Crossed":
                parts += self._crossed_parts(key)
            else:
                parts.append(self.read(key))
        return parts

    def _weighted(self, column: FeatureColumn) -> Bag:
        ids = self.read(column.categorical_column)
        if isinstance(ids, Crossed | Bag):
            raise _refusal(column, "weighs a crossed or a weighted column, whose ids have no fixed place in a row")
        if isinstance(ids, Buckets):  # TensorFlow weighs the plain bucket numbers.
            ids = dataclasses.replace(ids, apart=False)
        return Bag(ids, column.weight_feature_key)

    def _embedded(self, column: FeatureColumn) -> Embedded:
        shared_name, dimension, trainable = tf_private.embedding_table(column)
        max_norm = None if column.max_norm is None else float(column.max_norm)
        bag, safe = self.bag(column.categorical_column), column.use_safe_embedding_lookup
        return Embedded(bag, int(dimension), column.combiner or "mean", max_norm, trainable, shared_name, safe)


def _refusal(column: FeatureColumn, reason: str) -> ConfigError:
    return ConfigError(f"to_keras cannot convert the column {column.name!r}: it {reason}.")


def _id_dtype(column: FeatureColumn) -> str:
    return "int64" if column.dtype.is_integer else "string"


def _vocabulary(column: FeatureColumn, values: Iterable[Any]) -> Vocabulary:
    try:
        values = tuple(int(value) if column.dtype.is_integer else str(tf.compat.as_text(value)) for value in values)
    except UnicodeDecodeError:
        raise _refusal(column, "has a vocabulary that is not UTF-8, which a .keras file cannot hold") from None
    default = MISSING if column.default_value is None else int(column.default_value)
    return Vocabulary(column.key, _id_dtype(column), values, int(column.num_oov_buckets), default)


def _vocabulary_file(column: FeatureColumn) -> list[Any]:
    """The file's entries, as TensorFlow's own reader sees them."""
    path, size = column.vocabulary_file, column.vocabulary_size
    try:
        if getattr(column, "file_format", None) == "tfrecord_gzip":
            return list(tf.data.TFRecordDataset(path, "GZIP").take(size).as_numpy_iterator())
        index = tf.lookup.TextFileIndex
        lines = tf.lookup.TextFileInitializer(path, tf.int64, index.LINE_NUMBER, tf.string, index.WHOLE_LINE, size)
        table = tf.lookup.StaticHashTable(lines, "", experimental_is_anonymous=True)
    except tf.errors.OpError as error:
        raise _refusal(column, f"has a vocabulary file, {path}, that cannot be read ({error.message})") from error
    return list(table.lookup(tf.range(size, dtype=tf.int64)).numpy())
