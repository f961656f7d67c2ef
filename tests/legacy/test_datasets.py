"""The readers of MNIST and of small CSV files. `test_contrib_recorded.py` compares the batches with 1.15's."""

import gzip
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from estimator_export import ConfigError
from estimator_export.legacy.contrib import datasets

IMAGES = struct.pack(">4I", 2051, 3, 2, 2) + bytes(range(0, 240, 20))
LABELS = struct.pack(">2I", 2049, 3) + bytes([7, 0, 9])


def write_mnist(folder, pack=gzip.compress, suffix=".gz"):
    for split in ("train", "t10k"):
        (folder / f"{split}-images-idx3-ubyte{suffix}").write_bytes(pack(IMAGES))
        (folder / f"{split}-labels-idx1-ubyte{suffix}").write_bytes(pack(LABELS))


@pytest.mark.parametrize(("pack", "suffix"), [(gzip.compress, ".gz"), (bytes, ".gz"), (bytes, "")])
def test_mnist_is_read_packed_or_not(tmp_path, pack, suffix):
    write_mnist(tmp_path, pack, suffix)
    data = datasets.read_data_sets(tmp_path, one_hot=True, validation_size=1)
    np.testing.assert_allclose(data.train.images, np.arange(80, 240, 20).reshape(2, 4) / 255, rtol=1e-6)
    assert [part.labels.argmax(1).tolist() for part in data] == [[0, 9], [7], [7, 0, 9]]


def test_a_missing_file_is_named_and_nothing_is_downloaded(tmp_path):
    with pytest.raises(ConfigError, match="no train-images-idx3-ubyte.gz in .* downloads nothing"):
        datasets.read_data_sets(tmp_path)


@pytest.mark.parametrize("whole", [IMAGES, gzip.compress(IMAGES)], ids=["plain", "packed"])
def test_a_file_that_is_cut_anywhere_is_refused(tmp_path, whole):
    write_mnist(tmp_path)
    for size in range(len(whole)):
        (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(whole[:size])
        with pytest.raises(ConfigError, match="train-images"):
            datasets.read_data_sets(tmp_path, validation_size=0)


@given(st.lists(st.integers(1, 5), max_size=12))
def test_batches_give_every_example_once_in_each_epoch(sizes):
    data = datasets.DataSet(np.arange(5, dtype=np.uint8).reshape(5, 1), np.arange(5), dtype="uint8")
    seen = []
    for size in sizes:
        images, labels = data.next_batch(size)
        assert images[:, 0].tolist() == labels.tolist()
        seen += labels.tolist()
    assert len(seen) == sum(sizes)
    assert all(len(set(epoch)) == len(epoch) for epoch in (seen[start : start + 5] for start in range(0, len(seen), 5)))


def test_a_csv_file_is_read_as_users_save_it(tmp_path):
    (tmp_path / "iris.csv").write_bytes(b"\xef\xbb\xbf2,2,setosa\r\n1.5,2,0\r\n\r\n3,4,1\r\n")
    data, target = datasets.load_csv_with_header(tmp_path / "iris.csv", int, np.float32)
    assert (data.tolist(), target.tolist()) == ([[1.5, 2], [3, 4]], [0, 1])
    (tmp_path / "iris.csv").write_text("3,2\n1,2,0\n")
    with pytest.raises(ConfigError, match="1,2, got 3,2"):
        datasets.load_csv_with_header(tmp_path / "iris.csv", int, np.float32)
