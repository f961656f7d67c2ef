"""A small job, and everything that it stores. `python -m support.stored FOLDER` records that for this release."""

import contextlib
import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf

import estimator_export as ee
from estimator_export import estimator
from estimator_export._base.wire import binary
from estimator_export.batch import in_process, job, output

v1 = tf.compat.v1
SERVING_INPUT_FN = ee.build_serving_input_fn({"image": ee.Image((2, 2))}, passthrough=["key"])


def model_fn(features, labels, mode):
    weights = v1.get_variable("weights", initializer=[0.1, 0.2, 0.3])
    predictions = tf.reduce_sum(features["image"] * weights, (1, 2, 3))
    if mode == estimator.ModeKeys.PREDICT:
        return estimator.EstimatorSpec(mode, {"y": predictions})
    loss = tf.reduce_mean((predictions - labels) ** 2)
    train_op = v1.train.AdamOptimizer(0.01).minimize(loss, v1.train.get_global_step())
    return estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def train(model_dir, steps, evaluated_on=5.0):
    """Trains towards 5, and exports if the loss is the best so far."""
    features = {"image": np.ones((1, 2, 2, 3), np.float32)}
    model = estimator.Estimator(model_fn, str(model_dir), estimator.RunConfig(keep_checkpoint_max=1))
    best = estimator.BestExporter("best", SERVING_INPUT_FN)
    estimator.train_and_evaluate(
        model,
        estimator.TrainSpec(lambda: tf.data.Dataset.from_tensors((features, [5.0])).repeat(), steps),
        estimator.EvalSpec(lambda: tf.data.Dataset.from_tensors((features, [evaluated_on])), exporters=best),
    )
    return model


class Interrupts(estimator.Exporter):
    name = "interrupts"

    def export(self, *args, **kwargs):
        raise KeyboardInterrupt


def finish(model_dir, second_exporter):
    """One step, and then two exporters. The first keeps one version, and its model answers NaN in `faulty`."""

    def build(features, labels, mode):
        spec = model_fn(features, labels, mode)
        is_faulty = model_dir == "faulty" and spec.predictions
        return (
            spec._replace(predictions={"y": spec.predictions["y"] * np.nan}, export_outputs=None) if is_faulty else spec
        )

    def input_fn():
        return tf.data.Dataset.from_tensors(({"image": np.ones((1, 2, 2, 3), np.float32)}, [5.0]))

    pixels = ee.build_serving_input_fn({"image": ee.Tensor((2, 2, 3))})
    exporters = [estimator.LatestExporter("first", pixels, exports_to_keep=1), second_exporter(pixels)]
    estimator.train_and_evaluate(
        estimator.Estimator(build, model_dir, estimator.RunConfig(keep_checkpoint_max=1)),
        estimator.TrainSpec(input_fn, 1),
        estimator.EvalSpec(input_fn, exporters=exporters),
    )


def export_with_an_asset():
    Path("words.txt").write_text("a\nb\nc\n")
    index = tf.lookup.TextFileIndex
    words = tf.lookup.TextFileInitializer("words.txt", tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER)
    table = tf.lookup.StaticHashTable(words, -1)
    serving_input_fn = ee.build_serving_input_fn({"word": ee.Tensor((), str)})
    ee.export_model(lambda word: {"id": table.lookup(word)}, "with_an_asset", serving_input_fn)
    Path("words.txt").unlink()


def batch_plan():
    return job.plan("model/export/best", ["instances.jsonl"], batch_size=2)


def record():
    train("model", 5)
    for folder in ("interrupted", "faulty"):
        with contextlib.suppress(KeyboardInterrupt):
            finish(folder, lambda _: Interrupts())
    [version] = Path("faulty/export/first").iterdir()
    shutil.move(version, "faulty_version")
    shutil.rmtree("faulty")
    for pattern in ("*/events.*", "*/*.meta", "*/graph.pbtxt"):  # They name the machine.
        for path in Path().glob(pattern):
            path.unlink()
    for folder in list(Path().glob("*/eval")):
        shutil.rmtree(folder)
    export_with_an_asset()
    ee.convert("model/export/best", "converted.onnx")
    images = np.random.default_rng(0).integers(0, 256, (5, 4, 4, 3), np.uint8)
    instances = [{"image_bytes": binary.wrap(tf.io.encode_png(image).numpy()), "key": "k"} for image in images]
    Path("instances.jsonl").write_text("".join(f"{json.dumps(instance)}\n" for instance in instances))
    Path("answers.json").write_text(json.dumps(ee.Predictor("model/export/best").predict(instances)))

    def interrupt(tally, _):
        if tally.records:
            raise KeyboardInterrupt

    try:
        in_process.run(batch_plan(), output.OutputFolder("batch"), progress=interrupt)
    except KeyboardInterrupt:
        return
    raise AssertionError("The job was to be left unfinished.")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True)
    os.chdir(sys.argv[1])
    record()
