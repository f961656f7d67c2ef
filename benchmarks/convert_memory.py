"""The memory that converting an export to ONNX adds to a process's peak, as a multiple of the export's weights."""

import resource
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import estimator_export as ee
from benchmarks.harness import Row
from benchmarks.processes import measure

WEIGHTS = 100 * 2**20


def export(kind: str, folder: str) -> None:
    """One table, the same as a canned model's embedding, or many convolutions."""
    import tensorflow as tf

    if kind == "table":
        table = tf.Variable(tf.random.normal([WEIGHTS // 4 // 128, 128]))
        request = ee.build_serving_input_fn({"id": ee.Tensor((), "int64")})
        ee.export_model(lambda id: {"y": tf.gather(table, id)}, folder, request)
    elif kind == "canned":
        words = tf.feature_column.categorical_column_with_hash_bucket("word", WEIGHTS // 4 // 128)
        model = ee.estimator.DNNRegressor([4], [tf.feature_column.embedding_column(words, 128)], f"{folder}.run")
        model.train(lambda: ({"word": tf.constant(["a"])}, tf.constant([1.0])), steps=1)
        model.export_saved_model(folder, ee.build_serving_input_fn({"word": ee.Tensor((), "string")}))
    else:
        kernels = [tf.Variable(tf.random.normal([2, 2, 256, 256], stddev=1 / 32)) for _ in range(WEIGHTS // 2**20)]

        def network(x: tf.Tensor) -> dict[str, tf.Tensor]:
            for kernel in kernels:
                x += 0.1 * tf.tanh(tf.nn.conv2d(x, kernel, 1, "SAME"))
            return {"y": x}

        ee.export_model(network, folder, ee.build_serving_input_fn({"x": ee.Tensor((1, 1, 256))}))


def convert(folder: str) -> None:
    """Prints how many bytes `convert` adds, after a tiny model has loaded all of the code."""
    import psutil

    ee.convert(lambda x: {"y": 2 * x}, f"{folder}.tiny.onnx", ee.build_serving_input_fn({"x": ee.Tensor()}))
    before = psutil.Process().memory_info().rss
    ee.convert(folder, f"{folder}.onnx")
    assert WEIGHTS < Path(f"{folder}.onnx").stat().st_size < 1.01 * WEIGHTS
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) - before)


def rows() -> Iterator[Row]:
    for kind in ("table", "canned", "convolutions"):
        with tempfile.TemporaryDirectory() as scratch:
            measure(sys.executable, "-m", __name__, kind, Path(scratch, "export"))
            added = int(measure(sys.executable, "-m", __name__, Path(scratch, "export")).stdout)
            yield Row(f"convert to ONNX ({kind}), memory added / the weights", [added / WEIGHTS], at_most=8)


if __name__ == "__main__":
    (export if len(sys.argv) == 3 else convert)(*sys.argv[1:])
