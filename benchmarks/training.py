"""Training steps a second, against the real tf.estimator. That peer needs TensorFlow 2.15, in its own venv."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from benchmarks.harness import Row
from estimator_export import estimator

v1 = tf.compat.v1
STEPS = 4000
ROUNDS = 5


class Stopwatch(v1.train.CheckpointSaverListener):
    """Times what lies between the first checkpoint and the last: the steps, with every default hook."""

    def after_save(self, session, global_step_value):
        self.started = time.perf_counter()

    def before_save(self, session, global_step_value):
        if global_step_value:
            self.seconds = time.perf_counter() - self.started


def input_fn():
    random = np.random.default_rng(0)
    examples = random.normal(size=(1024, 64)).astype("float32"), random.integers(10, size=1024)
    return tf.data.Dataset.from_tensor_slices(examples).batch(64).cache().repeat()


def train(api, hooks):
    """Returns the seconds that the steps took, and the weights that they reached."""

    def model_fn(features, labels, mode):
        hidden = tf.nn.relu(features @ v1.get_variable("w1", [64, 64]) + v1.get_variable("b1", [64]))
        logits = hidden @ v1.get_variable("w2", [64, 10]) + v1.get_variable("b2", [10])
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits), name="loss_value")
        train_op = v1.train.AdamOptimizer().minimize(loss, v1.train.get_global_step())
        return api.EstimatorSpec(mode, loss=loss, train_op=train_op)

    with tempfile.TemporaryDirectory() as folder:
        stopwatch = Stopwatch()
        model = api.Estimator(model_fn, folder, api.RunConfig(tf_random_seed=0))
        model.train(input_fn, hooks, steps=STEPS, saving_listeners=[stopwatch])
        v1.summary.FileWriterCache.clear()
        return stopwatch.seconds, model.get_variable_value("w1")


def compare(work: str, hooks: list, at_least: float) -> Row:
    rates = []
    for _ in range(ROUNDS):
        (ours, our_weights), (real, real_weights) = train(estimator, hooks), train(tf.estimator, hooks)
        np.testing.assert_array_equal(our_weights, real_weights)
        rates.append((STEPS / ours, STEPS / real))
    note = "{:,.0f} steps/s against {:,.0f}".format(*np.median(rates, axis=0))
    return Row(work, [ours / real for ours, real in rates], at_least, note=note)


def rows() -> Iterator[Row]:
    if not tf.__version__.startswith("2.15."):
        sys.exit(subprocess.call(["make", "--silent", "on-2.15", "GOAL=bench", "ARGS=training"]))
    tf.get_logger().setLevel("ERROR")
    yield compare("Training steps, two-layer MLP, batch 64, default hooks", [], 1.6)
    logging_hook = v1.train.LoggingTensorHook({"loss": "loss_value"}, every_n_iter=100)
    yield compare("The same with a LoggingTensorHook", [logging_hook], 1.3)
    yield compare("The same with an empty hook", [v1.train.SessionRunHook()], 1.3)
