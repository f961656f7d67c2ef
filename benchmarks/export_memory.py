"""The peak memory of exporting a model with 1 GiB of weights, as a multiple of those weights."""

import resource
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import estimator_export as ee
from benchmarks.harness import Row
from benchmarks.processes import CLI, measure

ROWS, WIDTH = 2**21, 128
WEIGHTS = ROWS * WIDTH * 4


def export_a_table(base: str) -> None:
    """Prints how many bytes `export_model` adds to this process's peak."""
    import psutil
    import tensorflow as tf

    table = tf.Variable(tf.ones([ROWS, WIDTH]))

    def model(id: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"y": tf.reduce_sum(tf.gather(table, id), 1)}

    model(tf.constant([0]))  # As after training: a table that has been gathered from is copied by each read.
    before = psutil.Process().memory_info().rss
    ee.export_model(model, base, ee.build_serving_input_fn({"id": ee.Tensor((), "int64")}))
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) - before)


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        old, new = Path(scratch, "old"), Path(scratch, "new")
        added = int(measure(sys.executable, "-m", __name__, old).stdout)
        yield Row("export_model, memory added / the weights", [added / WEIGHTS], at_most=2)
        peak = measure(*CLI, "export", old, new, "--key", "key").peak_bytes
        assert ee.Predictor(new).predict([{"id": 3, "key": "k"}]) == [{"key": "k", "y": WIDTH}]
        yield Row("export --key, peak memory / the weights", [peak / WEIGHTS], at_most=3.5)


if __name__ == "__main__":
    export_a_table(sys.argv[1])
