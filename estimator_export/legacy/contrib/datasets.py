"""The readers of `tf.contrib.learn.datasets` that tutorials use: MNIST and small CSV files. Nothing is downloaded."""

import collections
import csv
import gzip
import io
import math
import os
import struct
import zlib
from typing import IO

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike, DTypeLike

from estimator_export._base.files.archives import GZIP_START
from estimator_export._base.runtime.locate import PathLike
from estimator_export.errors import ConfigError, ConfigTypeError

Dataset = collections.namedtuple("Dataset", "data target")
Datasets = collections.namedtuple("Datasets", "train validation test")

DEFAULT_SOURCE_URL = "https://storage.googleapis.com/cvdf-datasets/mnist/"
_IDX_OF_BYTES = b"\0\0\x08"
_FAKE_EXAMPLES, _FAKE_PIXELS, _DIGITS = 10000, 784, 10


class DataSet:
    """Images and labels in memory, handed out in batches."""

    def __init__(
        self,
        images: np.ndarray,
        labels: np.ndarray,
        fake_data: bool = False,
        one_hot: bool = False,
        dtype: tf.DType = tf.float32,
        reshape: bool = True,
        seed: int | None = None,
    ) -> None:
        if tf.as_dtype(dtype) not in (tf.uint8, tf.float32):
            raise ConfigTypeError(f"dtype must be tf.uint8 or tf.float32, got {dtype!r}.")
        if len(images) != len(labels):
            raise ConfigError(f"There are {len(images)} images, but {len(labels)} labels.")
        graph_seed, own_seed = tf.compat.v1.get_seed(seed)
        if graph_seed is not None:  # As in 1.15, the order of the batches comes from NumPy's global generator.
            np.random.seed(graph_seed if seed is None else own_seed)
        if reshape and not fake_data:
            images = images.reshape(len(images), math.prod(images.shape[1:]))
        if tf.as_dtype(dtype) == tf.float32 and not fake_data:
            images = images.astype(np.float32) * np.float32(1 / 255)
        self.one_hot = one_hot
        self._images = images
        self._labels = labels
        self._num_examples = _FAKE_EXAMPLES if fake_data else len(images)
        self._epochs_completed = 0
        self._index_in_epoch = 0

    @property
    def images(self) -> np.ndarray:
        """The images, in the order of this epoch."""
        return self._images

    @property
    def labels(self) -> np.ndarray:
        """The labels, in the order of this epoch."""
        return self._labels

    @property
    def num_examples(self) -> int:
        """How many images there are."""
        return self._num_examples

    @property
    def epochs_completed(self) -> int:
        """How often `next_batch` has started again."""
        return self._epochs_completed

    def next_batch(self, batch_size: int, fake_data: bool = False, shuffle: bool = True) -> tuple[ArrayLike, ArrayLike]:
        """The next images and labels. A batch that passes the end goes on into the next epoch."""
        if fake_data:
            label = [1] + [0] * (_DIGITS - 1) if self.one_hot else 0
            return [[1] * _FAKE_PIXELS] * batch_size, [label] * batch_size
        if shuffle and self._epochs_completed == self._index_in_epoch == 0:
            self._shuffle()
        images, labels = self._take(batch_size)
        if len(images) == batch_size:
            return images, labels
        self._epochs_completed += 1
        self._index_in_epoch = 0
        if shuffle:
            self._shuffle()
        more_images, more_labels = self._take(batch_size - len(images))
        return np.concatenate([images, more_images]), np.concatenate([labels, more_labels])

    def _take(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        rows = slice(self._index_in_epoch, self._index_in_epoch + count)
        self._index_in_epoch += count
        return self._images[rows], self._labels[rows]

    def _shuffle(self) -> None:
        order = np.random.permutation(self._num_examples)
        self._images, self._labels = self._images[order], self._labels[order]


def read_data_sets(
    train_dir: PathLike,
    fake_data: bool = False,
    one_hot: bool = False,
    dtype: tf.DType = tf.float32,
    reshape: bool = True,
    validation_size: int = 5000,
    seed: int | None = None,
    source_url: str = DEFAULT_SOURCE_URL,
) -> Datasets:
    """The four MNIST files in a folder, packed or not. The first `validation_size` training images are set aside."""
    if fake_data:
        return Datasets(*(DataSet(np.empty(0), np.empty(0), True, one_hot, dtype, seed=seed) for _ in Datasets._fields))

    def read(split: str) -> tuple[np.ndarray, np.ndarray]:
        with _open(train_dir, f"{split}-images", 3, source_url) as file:
            images = extract_images(file)
        with _open(train_dir, f"{split}-labels", 1, source_url) as file:
            return images, extract_labels(file, one_hot)

    (images, labels), test = read("train"), read("t10k")
    if not 0 <= validation_size <= len(images):
        raise ConfigError(f"validation_size must be from 0 to {len(images)}, got {validation_size}.")
    train = images[validation_size:], labels[validation_size:]
    validation = images[:validation_size], labels[:validation_size]
    return Datasets(*(DataSet(*part, dtype=dtype, reshape=reshape, seed=seed) for part in (train, validation, test)))


def load_mnist(train_dir: PathLike = "MNIST-data") -> Datasets:
    """`read_data_sets` with its defaults."""
    return read_data_sets(train_dir)


def load_dataset(name: str, size: str = "small", test_with_fake_data: bool = False) -> Datasets:
    """MNIST, from the folder `MNIST-data`."""
    if name != "mnist":
        raise ConfigError(f"load_dataset has only 'mnist', got {name!r}. Use scikit-learn or tensorflow-datasets.")
    return load_mnist()


def extract_images(f: IO[bytes]) -> np.ndarray:
    """An MNIST file's images, as `[image, row, column, 1]`."""
    return _read_idx(f, rank=3)[..., np.newaxis]


def extract_labels(f: IO[bytes], one_hot: bool = False, num_classes: int = _DIGITS) -> np.ndarray:
    """An MNIST file's labels."""
    labels = _read_idx(f, rank=1)
    return dense_to_one_hot(labels, num_classes) if one_hot else labels


def dense_to_one_hot(labels_dense: np.ndarray, num_classes: int) -> np.ndarray:
    """A row for each label, with 1 in the label's column."""
    return np.eye(num_classes)[labels_dense.ravel()]


def load_csv_with_header(
    filename: PathLike, target_dtype: DTypeLike, features_dtype: DTypeLike, target_column: int = -1
) -> Dataset:
    """The features and targets of a file whose first line starts with the numbers of examples and of features."""
    header, *rows = _read_csv(filename)
    found = _as_dataset(rows, target_dtype, features_dtype, target_column)
    if [field.strip() for field in header[:2]] != [str(size) for size in found.data.shape]:
        raise ConfigError(
            f"{os.fsdecode(filename)}: its first line must start with the numbers of examples and features, "
            f"{','.join(map(str, found.data.shape))}, got {','.join(header[:2])}."
        )
    return found


def load_csv_without_header(
    filename: PathLike, target_dtype: DTypeLike, features_dtype: DTypeLike, target_column: int = -1
) -> Dataset:
    """The features and targets of a file with one example a line."""
    return _as_dataset(_read_csv(filename), target_dtype, features_dtype, target_column)


def _open(folder: PathLike, stem: str, rank: int, source_url: str | None) -> IO[bytes]:
    name = f"{stem}-idx{rank}-ubyte"
    for spelling in (f"{name}.gz", name, f"{stem}.idx{rank}-ubyte"):
        path = tf.io.gfile.join(os.fsdecode(folder), spelling)
        if tf.io.gfile.exists(path) and not tf.io.gfile.isdir(path):
            return tf.io.gfile.GFile(path, "rb")
    raise ConfigError(
        f"There is no {name}.gz in {os.fsdecode(folder)!r}, and this reader downloads nothing. "
        f"Put the four MNIST files there. 1.15 took this one from {source_url or DEFAULT_SOURCE_URL}{name}.gz"
    )


def _read_idx(file: IO[bytes], rank: int) -> np.ndarray:
    name, data = getattr(file, "name", "The file"), file.read()
    try:
        data = gzip.decompress(data) if data.startswith(GZIP_START) else data
    except (OSError, EOFError, zlib.error) as error:
        raise ConfigError(f"{name} is damaged or cut short ({error}). Download it again.") from error
    header = struct.Struct(f">4s{rank}I")
    if len(data) < header.size or not data.startswith(_IDX_OF_BYTES + bytes([rank])):
        raise ConfigError(f"{name} is not an MNIST file of {'labels' if rank == 1 else 'images'}.")
    _, *shape = header.unpack_from(data)
    if len(data) - header.size < math.prod(shape):
        raise ConfigError(f"{name} is cut short: it should hold {shape[0]} examples. Download it again.")
    return np.frombuffer(data, np.uint8, math.prod(shape), header.size).reshape(shape)


def _read_csv(filename: PathLike) -> list[list[str]]:
    with tf.io.gfile.GFile(os.fsdecode(filename), "rb") as file:
        text = file.read().decode("utf-8-sig")
    rows = [row for row in csv.reader(io.StringIO(text, newline="")) if "".join(row).strip()]
    if not rows:
        raise ConfigError(f"{os.fsdecode(filename)} is empty.")
    return rows


def _as_dataset(
    rows: list[list[str]], target_dtype: DTypeLike, features_dtype: DTypeLike, target_column: int
) -> Dataset:
    targets = [row.pop(target_column) for row in rows]
    return Dataset(np.array(rows, features_dtype), np.array(targets, target_dtype))
