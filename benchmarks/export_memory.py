"""The peak memory of exporting a model with 1 GiB of weights, as a multiple of those weights."""

import resource
import struct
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


def freeze_a_table(file: str) -> None:
    """Writes the same model as a frozen graph."""
    import tensorflow as tf

    with tf.Graph().as_default() as graph:
        table = tf.compat.v1.placeholder(tf.float32, [ROWS, WIDTH], "table")
        tf.reduce_sum(tf.gather(table, tf.compat.v1.placeholder(tf.int64, [None], "id")), 1, name="y")
    graph_def = graph.as_graph_def()
    node = graph_def.node[0]
    node.op, value = "Const", node.attr["value"].tensor
    value.dtype, value.tensor_content = node.attr["dtype"].type, struct.pack("<f", 1) * (ROWS * WIDTH)
    value.tensor_shape.CopyFrom(node.attr.pop("shape").shape)
    Path(file).write_bytes(graph_def.SerializeToString())


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        old, new = Path(scratch, "old"), Path(scratch, "new")
        added = int(measure(sys.executable, "-m", __name__, old).stdout)
        yield Row("export_model, memory added / the weights", [added / WEIGHTS], at_most=2)
        peak = measure(*CLI, "export", old, new, "--key", "key").peak_bytes
        assert ee.Predictor(new).predict([{"id": 3, "key": "k"}]) == [{"key": "k", "y": WIDTH}]
        yield Row("export --key, peak memory / the weights", [peak / WEIGHTS], at_most=3.5)
    with tempfile.TemporaryDirectory() as scratch:
        old, new = Path(scratch, "frozen.pb"), Path(scratch, "new")
        measure(sys.executable, "-m", __name__, old)
        peak = measure(*CLI, "export", old, new, "--key", "key").peak_bytes
        assert ee.Predictor(new).predict([{"id": 3, "key": "k"}]) == [{"key": "k", "y": WIDTH}]
        yield Row("export --key of a frozen graph, peak memory / the weights", [peak / WEIGHTS], at_most=3.5)


if __name__ == "__main__":
    (freeze_a_table if sys.argv[1].endswith(".pb") else export_a_table)(sys.argv[1])
