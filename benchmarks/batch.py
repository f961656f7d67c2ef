"""`batch predict` against a bare loop over the signature, its memory as the input grows, and its rate on Beam."""

import itertools
import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

from benchmarks.harness import Row, race
from benchmarks.processes import CLI, measure
from estimator_export._base.wire import binary
from estimator_export.batch import in_process, job, output

COUNT = 1920
BATCH_SIZE = 64
TWO_PROCESSES = ["--runner=DirectRunner", "--direct_num_workers=2", "--direct_running_mode=multi_processing"]


def export(folder: Path, size: int, filters: list[int]) -> Path:
    """A classifier of JPEG files, with a convolution for each of `filters`."""
    widths = [3, *filters]
    shapes = [(3, 3, *pair) for pair in itertools.pairwise(widths)] + [(widths[-1], 10)]
    model = tf.Module()
    model.weights = [tf.Variable(tf.random.stateless_normal(shape, [0, 1], stddev=0.1)) for shape in shapes]

    def decode(jpeg: tf.Tensor) -> tf.Tensor:
        return tf.image.resize(tf.io.decode_jpeg(jpeg, 3), (size, size)) / 255

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    def classify(image_bytes: tf.Tensor) -> dict[str, tf.Tensor]:
        pixels = tf.map_fn(decode, image_bytes, fn_output_signature=tf.float32)
        for kernel in model.weights[:-1]:
            pixels = tf.nn.relu(tf.nn.conv2d(pixels, kernel, 2, "SAME"))
        return {"probabilities": tf.nn.softmax(tf.reduce_mean(pixels, (1, 2)) @ model.weights[-1])}

    tf.saved_model.save(model, str(folder), signatures=classify)
    return folder


def jpegs(count: int, size: int) -> list[bytes]:
    blocks = np.random.default_rng(0).uniform(0, 255, (100, 8, 8, 3))
    pixels = tf.cast(tf.image.resize(blocks, (size, size)), tf.uint8)
    return list(itertools.islice(itertools.cycle(tf.io.encode_jpeg(one).numpy() for one in pixels), count))


def write(folder: Path, images: list[bytes]) -> dict[str, Path]:
    """The same images in three formats."""
    (folder / "files").mkdir(parents=True)
    with tf.io.TFRecordWriter(str(folder / "a.tfrecord")) as records, (folder / "a.jsonl").open("w") as lines:
        for number, image in enumerate(images):
            records.write(image)
            print(json.dumps({"image_bytes": binary.wrap(image)}), file=lines)
            (folder / "files" / f"{number:06}.jpg").write_bytes(image)
    return {"TFRecord": folder / "a.tfrecord", "JSON lines": folder / "a.jsonl", "image files": folder / "files"}


def command(model: Path, path: Path, out: Path) -> list[str]:
    flags = [f"--model-dir={model}", f"--input-paths={path}", f"--output-path={out}", "--overwrite"]
    return [*CLI, "batch", "predict", *flags]


def probabilities(out: Path) -> list[list[float]]:
    shards = sorted(out.glob("prediction.results-*"))
    return [json.loads(line)["probabilities"] for shard in shards for line in shard.read_bytes().splitlines()]


def against_bare_loop(work: str, model: Path, images: list[bytes], path: Path, at_least: float | None) -> Row:
    """Our time includes finding the files, loading the model and writing the results. The loop's includes none."""
    out = model.parent / "out"
    loaded = tf.saved_model.load(str(model))
    batches = [tf.constant(images[start : start + BATCH_SIZE]) for start in range(0, len(images), BATCH_SIZE)]

    def ours() -> None:
        in_process.run(job.plan(str(model), [str(path)]), output.OutputFolder(str(out)), overwrite=True)

    def bare() -> list[np.ndarray]:
        return [loaded.signatures["serving_default"](batch)["probabilities"].numpy() for batch in batches]

    ours()
    np.testing.assert_allclose(probabilities(out), np.concatenate(bare()), atol=1e-6)
    return race(f"Batch, {len(images):,} {work} / bare loop", ours, bare, at_least=at_least, rounds=5)


def beam_rate(model: Path, path: Path) -> Row:
    here, there = model.parent / "here", model.parent / "beam"
    alone = measure(*command(model, path, here)).seconds
    on_beam = measure(*command(model, path, there), *TWO_PROCESSES).seconds
    np.testing.assert_allclose(probabilities(there), probabilities(here), atol=1e-6)
    count = len(probabilities(here))
    note = f"{count / on_beam:,.0f} against {count / alone:,.0f} records/s, start-up included"
    return Row(f"Batch, {count:,} JPEGs, Beam with 2 processes / in process", [alone / on_beam], note=note)


def memory(model: Path) -> Iterator[Row]:
    """With the smallest model, whose own memory hides the least."""
    small, large = (write(model.parent / str(count), jpegs(count, 8)) for count in (10_000, 100_000))
    for name in small:
        out = model.parent / "out"
        before, after = (measure(*command(model, files[name], out)).peak_bytes for files in (small, large))
        note = f"{after >> 20} MiB against {before >> 20} MiB"
        yield Row(f"Batch peak memory, {name}, 100,000 / 10,000", [after / before], at_most=1.2, note=note)


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        cnn, tiny = export(folder / "cnn", 96, [32, 64, 128]), export(folder / "tiny", 8, [])
        images = jpegs(COUNT, 128)
        for name, path in write(folder / "photos", images).items():
            yield against_bare_loop(f"JPEGs, small CNN, {name}", cnn, images, path, 0.85)
        shutil.rmtree(folder / "photos")
        yield beam_rate(cnn, write(folder / "photos", images * 5)["TFRecord"])
        images = jpegs(10 * COUNT, 8)
        path = write(folder / "icons", images)["TFRecord"]
        yield against_bare_loop("8x8 JPEGs, one dense layer", tiny, images, path, None)
        yield from memory(tiny)
