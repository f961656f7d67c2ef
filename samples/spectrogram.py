"""The classic case: a model trained on a dataset of `({'spectrogram': image}, label)` must answer requests of
`{"image_bytes": {"b64": ...}}`. The spectrograms are of synthetic tones that rise, fall or hold steady in noise.

    python samples/spectrogram.py
"""

import argparse
import base64
import io
import os
import time
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import tensorflow as tf
from PIL import Image

import estimator_export as ee
from estimator_export import estimator

SWEEPS = {"falling": -0.15, "steady": 0.0, "rising": 0.15}
SPECTROGRAM = ee.Image((32, 32), channels=1)

# The model's feature is `spectrogram`; the request's field is `image_bytes`. The `b64` wrapper exists only in JSON.
serving_input_fn = ee.build_serving_input_fn({"spectrogram": SPECTROGRAM})


def make_pngs(count, seed):
    """Returns `count` spectrograms as the contents of PNG files, and their labels."""
    random = np.random.default_rng(seed)
    labels = np.arange(count) % len(SWEEPS)
    sweep = np.array(list(SWEEPS.values()))[labels, None]
    frequency = random.uniform(0.15, 0.35, (count, 1)) + sweep * np.linspace(-0.5, 0.5, 4096)
    sound = np.sin(2 * np.pi * frequency.cumsum(axis=1)) + random.normal(0, 0.5, frequency.shape)
    power = np.abs(np.fft.rfft(sound.reshape(count, 64, 64) * np.hanning(64))).transpose(0, 2, 1)
    pixels = (255 * power / power.max(axis=(1, 2), keepdims=True)).astype("uint8")
    return [as_png(image) for image in pixels], labels


def as_png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "png")
    return file.getvalue()


def input_fn(mode):
    training = mode == estimator.ModeKeys.TRAIN
    examples = make_pngs(300, seed=0) if training else make_pngs(60, seed=1)
    batches = tf.data.Dataset.from_tensor_slices(examples).batch(30)
    pairs = batches.map(lambda contents, label: ({"spectrogram": SPECTROGRAM.decode(contents)}, label))
    return pairs.cache().repeat() if training else pairs


def model_fn(features, labels, mode):
    variable = tf.compat.v1.get_variable
    edges = tf.nn.relu(tf.nn.conv2d(features["spectrogram"], variable("filters", [7, 7, 1, 16]), 2, "VALID"))
    logits = tf.reduce_max(edges, axis=[1, 2]) @ variable("weights", [16, len(SWEEPS)])
    best = tf.argmax(logits, axis=1)
    if mode == estimator.ModeKeys.PREDICT:
        return estimator.EstimatorSpec(mode, {"sweep": tf.gather(list(SWEEPS), best)})
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
    train_op = tf.compat.v1.train.AdamOptimizer(0.01).minimize(loss, tf.compat.v1.train.get_global_step())
    metrics = {"accuracy": tf.compat.v1.metrics.accuracy(labels, best)}
    return estimator.EstimatorSpec(mode, loss=loss, train_op=train_op, eval_metric_ops=metrics)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=Path, default=Path("runs"), metavar="DIR", help="where each run gets a folder")
    model_dir = parser.parse_args().runs / time.strftime("spectrogram-%Y%m%d-%H%M%S")

    metrics, (export,) = estimator.train_and_evaluate(
        estimator.Estimator(model_fn, model_dir, estimator.RunConfig(tf_random_seed=0)),
        estimator.TrainSpec(input_fn, max_steps=100),
        estimator.EvalSpec(input_fn, exporters=estimator.FinalExporter("exporter", serving_input_fn)),
    )
    print(f"Held-out accuracy: {metrics['accuracy']:.1%}\nExport: {os.fsdecode(export)}")

    instances = [{"image_bytes": {"b64": base64.b64encode(png).decode()}} for png in make_pngs(len(SWEEPS), seed=2)[0]]
    for truth, row in zip(SWEEPS, ee.local_predict(export, instances)["predictions"], strict=True):
        print(f"A {truth} tone: {row}")


if __name__ == "__main__":
    main()
