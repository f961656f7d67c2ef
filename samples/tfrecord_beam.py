"""TFRecords of JPEG images, through a Keras model on Apache Beam, to readable probabilities.

python samples/tfrecord_beam.py    # needs the beam and samples extras
"""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import apache_beam as beam
import keras
import tensorflow as tf
from sklearn.datasets import load_digits

import estimator_export as ee
from estimator_export.batch import Predict

IMAGE = ee.Image((8, 8), channels=1, field="image_raw")


def digits():
    """The 1,797 digits of the UCI collection (E. Alpaydin and C. Kaynak), as JPEG files and labels."""
    data = load_digits()
    pixels = (data.images[..., None] * 255 / 16).round().astype("uint8")
    return [tf.io.encode_jpeg(image).numpy() for image in pixels], data.target


def train(jpegs, labels):
    hidden = keras.layers.Dense(64, "relu", kernel_initializer=keras.initializers.GlorotUniform(seed=0))
    head = keras.layers.Dense(10, "softmax", kernel_initializer="zeros")
    model = keras.Sequential([keras.Input((8, 8, 1)), keras.layers.Flatten(), hidden, head])
    model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")
    model.fit(IMAGE.decode(tf.constant(jpegs)), labels, batch_size=100, epochs=15, shuffle=False, verbose=0)
    return model


def write_records(path, jpegs):
    """A tf.Example for each image: the file under `image_raw`, and its name under `key`."""
    with tf.io.TFRecordWriter(str(path)) as records:
        for key, jpeg in jpegs.items():
            example = tf.train.Example()
            example.features.feature["image_raw"].bytes_list.value.append(jpeg)
            example.features.feature["key"].bytes_list.value.append(key.encode())
            records.write(example.SerializeToString())


def predict(export_dir, records, output):
    # Beam's default local runner first downloads Prism. This one is part of the Python package.
    with beam.Pipeline(runner="FnApiRunner") as pipeline:
        examples = pipeline | beam.io.ReadFromTFRecord(str(records))
        rows, failures = examples | Predict(export_dir).with_exception_handling()
        rows | beam.Map(json.dumps) | "Rows" >> beam.io.WriteToText(str(output / "rows"))
        failures | beam.Map(lambda failure: failure.reason) | "Errors" >> beam.io.WriteToText(str(output / "errors"))


def read_lines(folder, pattern):
    return [line for shard in sorted(folder.glob(pattern)) for line in shard.read_text("utf-8").splitlines()]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=Path, default=Path("runs"), metavar="DIR", help="where each run gets a folder")
    runs = parser.parse_args().runs
    runs.mkdir(parents=True, exist_ok=True)
    run = runs / Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=runs)).name

    jpegs, labels = digits()
    model = train(jpegs[:1500], labels[:1500])
    held_out = {f"{labels[index]}/{index}.jpg": jpegs[index] for index in range(1500, len(jpegs))}
    write_records(run / "digits.tfrecord", {**held_out, "broken.jpg": b"This is no image."})

    serving_input_fn = ee.build_example_serving_input_fn(IMAGE, passthrough=["key"])
    export_dir = ee.export_model(model, run / "export", serving_input_fn, outputs=lambda p: {"probabilities": p})

    predict(export_dir, run / "digits.tfrecord", run)

    rows = [json.loads(line) for line in read_lines(run, "rows-*")]
    for row in rows[:5]:
        print(row["key"], "probabilities:", *(f"{value:.2f}" for value in row["probabilities"]))
    for reason in read_lines(run, "errors-*"):
        print("Set aside:", reason)
    right = sum(row["key"][0] == str(row["probabilities"].index(max(row["probabilities"]))) for row in rows)
    print(f"Held-out accuracy through Beam: {right / len(rows):.1%} ({right} of {len(rows)}). The files are in {run}")


if __name__ == "__main__":
    main()
