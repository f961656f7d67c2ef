"""One serving_input_fn for an Estimator and for the Keras model that takes over its weights. No client changes.

python samples/successor.py runs/successor
"""

import argparse
import os
import tempfile
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import keras
import numpy as np
import tensorflow as tf

import estimator_export as ee
from estimator_export import estimator

v1 = tf.compat.v1

CITIES = ["Lagos", "Lima", "Oslo"]


def serving_input_fn():
    """Hand-written in the days of TensorFlow 1, with placeholders and a lookup table."""
    request = {"city": v1.placeholder(tf.string, [None]), "km": v1.placeholder(tf.float32, [None])}
    cities = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(CITIES, tf.range(len(CITIES))), -1)
    features = {"city": tf.one_hot(cities.lookup(request["city"]), len(CITIES)), "km": request["km"][:, None]}
    return ee.ServingInputReceiver(features, request)


def rides():
    """A fare is 2 a kilometre, plus 1, 3 or 5 by city."""
    rng = np.random.default_rng(0)
    city = np.eye(3, dtype="float32")[rng.integers(0, 3, 64)]
    km = rng.uniform(0, 2, (64, 1)).astype("float32")
    dataset = tf.data.Dataset.from_tensors(({"city": city, "km": km}, 2 * km + city @ np.float32([[1], [3], [5]])))
    return dataset.repeat()


def export_estimator(folder):
    def model_fn(features, labels, mode):
        fare = tf.concat([features["city"], features["km"]], 1) @ v1.get_variable("prices", [4, 1])
        if mode == estimator.ModeKeys.PREDICT:
            return estimator.EstimatorSpec(mode, {"fare": fare})
        loss = tf.reduce_mean(tf.square(fare - labels))
        train_op = v1.train.GradientDescentOptimizer(0.2).minimize(loss, v1.train.get_global_step())
        return estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)

    model = estimator.Estimator(model_fn, tempfile.mkdtemp(prefix="estimator-", dir=folder)).train(rides, steps=300)
    return model.export_saved_model(folder / "export", serving_input_fn)


def export_keras(folder, trained):
    inputs = {"city": keras.Input((3,), name="city"), "km": keras.Input((1,), name="km")}
    fare = keras.layers.Dense(1, use_bias=False, name="fare")(keras.layers.Concatenate()(list(inputs.values())))
    model = keras.Model(inputs, fare)
    print(ee.load_checkpoint(model, trained))  # From here, `fit` would go on where the Estimator stopped.
    return ee.export_model(model, folder / "export", serving_input_fn)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the two versions go")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)

    instances = [{"city": "Lima", "km": 1.5}, {"city": "Oslo", "km": 1.0}]
    old = os.fsdecode(export_estimator(folder))
    for name, version in (("Estimator", old), ("Keras", export_keras(folder, old))):
        fares = [round(row["fare"][0], 1) for row in ee.Predictor(version).predict(instances)]
        print(f"{name} answers {fares} from {version}")


if __name__ == "__main__":
    main()
