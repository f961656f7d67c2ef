"""The demo's Estimator, and instances for it."""

import json
from pathlib import Path

import numpy as np
import tensorflow as tf

import estimator_export as ee
from estimator_export._base.wire import binary
from samples import digits

SERVING_INPUT_FN = ee.build_serving_input_fn({"image": ee.Image((16, 16), channels=1)}, passthrough=["key"])


def input_fn(batches: int) -> tf.data.Dataset:
    pixels = np.random.default_rng(0).random((64, 16, 16, 1), np.float32)
    return tf.data.Dataset.from_tensors(({"image": pixels}, np.arange(64) % 10)).repeat(batches)


def estimator(model_dir: Path) -> "ee.estimator.Estimator":
    return ee.estimator.Estimator(digits.model_fn, model_dir, params={"classes": list("0123456789"), "steps": 10})


def export(folder: Path) -> Path:
    """Trains briefly in `folder/model`, and gives the version folder."""
    trained = estimator(folder / "model").train(lambda: input_fn(10))
    return Path(trained.export_saved_model(folder / "export", SERVING_INPUT_FN).decode())


def write_instances(path: Path, count: int) -> Path:
    pixels = np.random.default_rng(0).integers(0, 256, (16, 8, 8, 1), np.uint8)
    images = [binary.wrap(tf.io.encode_png(image).numpy()) for image in pixels]
    with path.open("w") as lines:
        lines.writelines(json.dumps({"image_bytes": images[n % 16], "key": str(n)}) + "\n" for n in range(count))
    return path
