"""An architecture.json and a model.h5 from an old Keras project: exported to take image files, and then verified.

python samples/keras_files.py runs/keras_files
"""

import argparse
import io
import os
import sys
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import numpy as np
import tf_keras as keras
from PIL import Image

import estimator_export as ee

COLORS = ["red", "green", "blue"]


def pictures(count, seed):
    """Noisy pictures in which one color is stronger, and that color's index."""
    rng = np.random.default_rng(seed)
    classes = rng.integers(0, 3, count)
    return (rng.integers(0, 128, (count, 16, 16, 3)) + 127 * np.eye(3)[classes, None, None]).astype("uint8"), classes


def old_project(folder):
    """Trains a model and leaves only its two files, as many Keras 2 tutorials do."""
    layers = keras.layers
    model = keras.Sequential([keras.Input((16, 16, 3)), layers.AveragePooling2D(16), layers.Flatten()])
    model.add(layers.Dense(3, activation="softmax", name="scores"))
    model.compile(keras.optimizers.Adam(0.1), "sparse_categorical_crossentropy")
    pixels, classes = pictures(1024, seed=0)
    model.fit(pixels / 255, classes, epochs=2, verbose=0)
    (folder / "architecture.json").write_text(model.to_json())
    model.save_weights(folder / "model.h5")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the model's files and the export go")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    keras.utils.set_random_seed(0)
    old_project(folder)

    # The same as: estimator-export export architecture.json export --weights model.h5 --like keras --scale 0..1 ...
    source, weights = folder / "architecture.json", folder / "model.h5"
    serving_input_fn = ee.build_serving_input_fn(ee.Image((16, 16), like="keras"))
    outputs = ee.label_scores(COLORS)
    export = ee.export_model(source, folder / "export", serving_input_fn, weights=weights, outputs=outputs)

    instances = []
    pixels, classes = pictures(4, seed=1)
    for picture in pixels:
        Image.fromarray(picture).save(file := io.BytesIO(), "PNG")
        instances.append({"image_bytes": file.getvalue()})
    for row, index in zip(ee.Predictor(export).predict(instances), classes, strict=True):
        print(f"A {COLORS[index]} picture is called {max(row, key=row.get)}: {row}")

    report = ee.verify(
        source, export, instances=instances, weights=weights, serving_input_fn=serving_input_fn, outputs=outputs
    )
    print(report)
    if not report.ok:
        sys.exit(1)


if __name__ == "__main__":
    main()
