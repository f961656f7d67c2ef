"""Names of tf.contrib whose successors are spelled or called a little differently."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from estimator_export._base.tensor_types import TensorLike, Tensors
from estimator_export._base.tf_private.contrib import lookup_ops
from estimator_export.errors import ConfigError

v1 = tf.compat.v1
_Table: TypeAlias = lookup_ops.LookupInterface
_Transformation = Callable[[tf.data.Dataset], tf.data.Dataset]


class ModeKeys:
    """tf.contrib.learn's names for the modes, whose values are tf.estimator's."""

    TRAIN = "train"
    EVAL = "eval"
    INFER = "infer"

    @classmethod
    def validate(cls, key: str) -> None:
        """Refuses what is not a mode."""
        if key not in (cls.TRAIN, cls.EVAL, cls.INFER):
            raise ConfigError(f"mode must be 'train', 'eval' or 'infer', got {key!r}.")


def batch_and_drop_remainder(batch_size: TensorLike) -> _Transformation:
    """`Dataset.batch` with `drop_remainder`, for `Dataset.apply`."""
    return lambda dataset: dataset.batch(batch_size, drop_remainder=True)


def padded_batch_and_drop_remainder(
    batch_size: TensorLike, padded_shapes: object, padding_values: object = None
) -> _Transformation:
    """`Dataset.padded_batch` with `drop_remainder`, for `Dataset.apply`."""
    return lambda dataset: dataset.padded_batch(batch_size, padded_shapes, padding_values, drop_remainder=True)


def sloppy_interleave(map_func: Callable[..., object], cycle_length: int, block_length: int = 1) -> _Transformation:
    """A parallel `Dataset.interleave` in no fixed order, for `Dataset.apply`."""
    return v1.data.experimental.parallel_interleave(map_func, cycle_length, block_length, sloppy=True)


def read_batch_features(
    file_pattern: str | Sequence[str],
    batch_size: int,
    features: Tensors,
    reader: Callable[..., tf.data.Dataset] = v1.data.TFRecordDataset,
    reader_args: Sequence[object] | None = None,
    randomize_input: bool = True,
    num_epochs: int | None = None,
    capacity: int = 10000,
) -> Tensors:
    """The next batch of parsed tf.Examples from some files."""
    dataset = v1.data.experimental.make_batched_features_dataset(
        file_pattern, batch_size, features, reader, None, reader_args, num_epochs, randomize_input, capacity
    )
    return v1.data.make_one_shot_iterator(dataset).get_next()


def index_table_from_tensor(
    mapping: TensorLike,
    num_oov_buckets: int = 0,
    default_value: int = -1,
    hasher_spec: lookup_ops.HasherSpec = lookup_ops.FastHashSpec,
    dtype: tf.DType = tf.string,
    name: str | None = None,
) -> _Table:
    """A table from each item of `mapping` to its position."""
    return lookup_ops.index_table_from_tensor(mapping, num_oov_buckets, default_value, hasher_spec, dtype, name)


def string_to_index_table_from_tensor(
    mapping: TensorLike,
    num_oov_buckets: int = 0,
    default_value: int = -1,
    hasher_spec: lookup_ops.HasherSpec = lookup_ops.FastHashSpec,
    name: str | None = None,
) -> _Table:
    """`index_table_from_tensor`, for strings."""
    return index_table_from_tensor(mapping, num_oov_buckets, default_value, hasher_spec, name=name)


def string_to_index_table_from_file(
    vocabulary_file: str | None = None,
    num_oov_buckets: int = 0,
    vocab_size: int | None = None,
    default_value: int = -1,
    hasher_spec: lookup_ops.HasherSpec = lookup_ops.FastHashSpec,
    name: str | None = None,
) -> _Table:
    """A table from each line of a file to its number."""
    settings = (vocabulary_file, num_oov_buckets, vocab_size, default_value, hasher_spec)
    return lookup_ops.index_table_from_file(*settings, name=name)


def index_to_string_table_from_tensor(
    mapping: TensorLike, default_value: str = "UNK", name: str | None = None
) -> _Table:
    """A table from each position in `mapping` to its string."""
    return lookup_ops.index_to_string_table_from_tensor(mapping, default_value, name)


def string_to_index(
    tensor: TensorLike, mapping: TensorLike, default_value: int = -1, name: str | None = None
) -> tf.Tensor:
    """The positions of some strings in `mapping`."""
    return index_table_from_tensor(mapping, default_value=default_value, name=name).lookup(tensor)


def index_to_string(
    tensor: TensorLike, mapping: TensorLike, default_value: str = "UNK", name: str | None = None
) -> tf.Tensor:
    """The strings at some positions in `mapping`."""
    return index_to_string_table_from_tensor(mapping, default_value, name).lookup(tensor)


def safe_embedding_lookup_sparse(
    embedding_weights: TensorLike | Sequence[TensorLike],
    sparse_ids: tf.SparseTensor,
    sparse_weights: tf.SparseTensor | None = None,
    combiner: str | None = None,
    default_id: int | None = None,
    name: str | None = None,
    partition_strategy: str = "div",
    max_norm: float | None = None,
) -> tf.Tensor:
    """The function of `tf.nn`, where no combiner means the mean."""
    settings = (combiner or "mean", default_id, name, partition_strategy, max_norm)
    return v1.nn.safe_embedding_lookup_sparse(embedding_weights, sparse_ids, sparse_weights, *settings)


def load_checkpoint(filepattern: str) -> Any:
    """A reader of a checkpoint, or of a folder's latest."""
    return v1.train.load_checkpoint(filepattern)


def load_variable(checkpoint_dir: str, name: str) -> np.ndarray:
    """One variable's value in a checkpoint, or in a folder's latest."""
    return v1.train.load_variable(checkpoint_dir, name)


def list_variables(checkpoint_dir: str) -> list[tuple[str, list[int]]]:
    """The names and shapes in a checkpoint, or in a folder's latest."""
    return v1.train.list_variables(checkpoint_dir)


def init_from_checkpoint(checkpoint_dir: str, assignment_map: Mapping[str, object]) -> None:
    """Has variables start from their values in a checkpoint, or in a folder's latest."""
    v1.train.init_from_checkpoint(checkpoint_dir, assignment_map)


def export_all_saved_models(estimator: Any, *args: object, **kwargs: object) -> bytes:
    """`Estimator.experimental_export_all_saved_models`."""
    return estimator.experimental_export_all_saved_models(*args, **kwargs)
