"""The main job: train a small CNN on image files, export it to take image bytes, and check it with `local predict`.

python samples/digits.py                 # scikit-learn's handwritten digits
python samples/digits.py --images DIR    # your own images, as DIR/<class>/<file>
"""

import argparse
import base64
import json
import os
import random
import shlex
import subprocess
import sys
import time
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import tensorflow as tf
import tf_keras as keras

import estimator_export as ee
from estimator_export import estimator

SUFFIXES = {".png", ".jpg", ".jpeg", ".gif", ".bmp"}
BATCH_SIZE = 32


def model_fn(features, labels, mode, params):
    layers = keras.layers
    network = keras.Sequential(
        [
            layers.Conv2D(16, 3, padding="same", activation="relu"),
            layers.MaxPool2D(),
            layers.Conv2D(32, 3, padding="same", activation="relu"),
            layers.MaxPool2D(),
            layers.Flatten(),
            layers.Dense(64, activation="relu"),
            layers.Dense(len(params["classes"])),
        ]
    )
    logits = network(features["image"])
    best = tf.argmax(logits, axis=1)
    if mode == estimator.ModeKeys.PREDICT:
        label = tf.gather(params["classes"], best)
        return estimator.EstimatorSpec(mode, {"label": label, "score": tf.reduce_max(tf.nn.softmax(logits), axis=1)})

    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
    if mode == estimator.ModeKeys.EVAL:
        accuracy = tf.compat.v1.metrics.accuracy(labels, best)
        return estimator.EstimatorSpec(mode, loss=loss, eval_metric_ops={"accuracy": accuracy})
    step = tf.compat.v1.train.get_global_step()
    rate = tf.compat.v1.train.cosine_decay(0.004, step, params["steps"])
    train_op = tf.compat.v1.train.AdamOptimizer(rate).minimize(loss, step)
    return estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def train_and_export(model_dir, image, classes, train_files, eval_files, steps):
    """Trains, and returns the folder of versions. One `ee.Image` prepares both training files and requests."""

    def dataset(files):
        paths = [str(path) for path in files]
        labels = [classes.index(path.parent.name) for path in files]
        batches = tf.data.Dataset.from_tensor_slices((paths, labels)).map(lambda p, y: (tf.io.read_file(p), y))
        return batches.batch(BATCH_SIZE).map(lambda contents, y: ({"image": image.decode(contents)}, y))

    def train_input_fn():
        return dataset(train_files).unbatch().cache().shuffle(10_000).repeat().batch(BATCH_SIZE)

    random.seed(0)  # Keras seeds its initialisers from Python's generator.
    config = estimator.RunConfig(tf_random_seed=0)
    serving_input_fn = ee.build_serving_input_fn({"image": image}, passthrough=["key"])
    estimator.train_and_evaluate(
        estimator.Estimator(model_fn, model_dir, config, params={"classes": classes, "steps": steps}),
        estimator.TrainSpec(train_input_fn, max_steps=steps),
        estimator.EvalSpec(
            lambda: dataset(eval_files),
            steps=None,
            exporters=estimator.LatestExporter("exporter", serving_input_fn),
        ),
    )
    return model_dir / "export" / "exporter"


def write_digits(folder):
    """Writes the 1,797 digits of the UCI collection (E. Alpaydin and C. Kaynak) as 8x8 PNG files."""
    from PIL import Image
    from sklearn.datasets import load_digits

    digits = load_digits()
    for index, (pixels, label) in enumerate(zip(digits.images, digits.target, strict=True)):
        path = folder / str(label) / f"{index:04}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((pixels * 255 / 16).round().astype("uint8")).save(path)
    return folder


def split(folder):
    """The class names, the files to train on, and one file in five of each class to hold out."""
    by_class = {}
    for path in sorted(folder.glob("*/*")):
        hidden = path.name.startswith(".") or path.parent.name.startswith(".")
        if path.suffix.lower() in SUFFIXES and path.is_file() and not hidden:
            by_class.setdefault(path.parent.name, []).append(path)
    counts = {name: len(files) for name, files in by_class.items()}
    if len(counts) < 2 or min(counts.values()) < 2:
        sys.exit(f"{folder}: expected two or more class folders with two or more images each, found {counts}.")
    train_files, held_out = [], []
    for files in by_class.values():
        random.Random(0).shuffle(files)
        held_out += files[::5]
        train_files += [path for index, path in enumerate(files) if index % 5]
    random.Random(0).shuffle(train_files)
    random.Random(0).shuffle(held_out)
    return list(by_class), train_files, held_out


def write_instances(path, files):
    with path.open("w", encoding="utf-8") as lines:
        for file in files:
            content = base64.b64encode(file.read_bytes()).decode()
            print(json.dumps({"image_bytes": {"b64": content}, "key": f"{file.parent.name}/{file.name}"}), file=lines)
    return path


def local_predict(export_dir, instances, *flags):
    """Prints the command, runs it and returns its output."""
    program = Path(sys.executable).with_name("estimator-export")
    start = [program] if program.exists() else [sys.executable, "-m", "estimator_export"]
    command = [*start, "local", "predict", "--model-dir", export_dir, "--json-instances", instances, *flags]
    print(f"\n$ {shlex.join(map(str, command))}", flush=True)
    done = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=False)
    if done.returncode:
        sys.exit(done.returncode)
    return done.stdout


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", type=Path, metavar="DIR", help="a folder of class folders")
    parser.add_argument("--steps", type=int, default=600, help="training steps (default: %(default)s)")
    parser.add_argument("--runs", type=Path, default=Path("runs"), metavar="DIR", help="where each run gets a folder")
    args = parser.parse_args()

    folder = args.images or write_digits(args.runs / "digits")
    image = ee.Image((32, 32), channels=3) if args.images else ee.Image((16, 16), channels=1)
    classes, train_files, held_out = split(folder)
    run = args.runs / time.strftime("%Y%m%d-%H%M%S")
    run.mkdir(parents=True)
    print(f"Training on {len(train_files)} files of {folder}, in {len(classes)} classes, into {run}", flush=True)
    export_dir = train_and_export(run / "model", image, classes, train_files, held_out, args.steps)

    print(local_predict(export_dir, write_instances(run / "few.jsonl", held_out[:5])), end="")
    output = local_predict(export_dir, write_instances(run / "held_out.jsonl", held_out), "--format", "json")
    rows = json.loads(output)["predictions"]
    right = sum(row["label"] == row["key"].partition("/")[0] for row in rows)
    print(f"Held-out accuracy through the export: {right / len(rows):.1%} ({right} of {len(rows)})")


if __name__ == "__main__":
    main()
