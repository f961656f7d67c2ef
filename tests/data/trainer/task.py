"""Learns y = 3x through train_and_evaluate. Each training process leaves `<task>.<pid>` in the job folder."""

import argparse
import os
import time
from pathlib import Path

import tensorflow as tf

from estimator_export import estimator

v1 = tf.compat.v1


def model_fn(features, labels, mode):
    y = features["x"] * v1.get_variable("slope", initializer=0.0)
    if mode == estimator.ModeKeys.PREDICT:
        return estimator.EstimatorSpec(mode, {"y": y})
    loss = tf.reduce_mean((y - labels) ** 2)
    train_op = v1.train.GradientDescentOptimizer(0.02).minimize(loss, v1.train.get_global_step())
    return estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def input_fn():
    return tf.data.Dataset.from_tensors(({"x": [1.0, 2.0]}, [3.0, 6.0])).repeat()


def serving_input_fn():
    x = v1.placeholder(tf.float32, [None])
    return estimator.export.ServingInputReceiver({"x": x}, {"x": x})


class Pace(estimator.SessionRunHook):
    """Signs in after each step. Goes slowly until the test creates the file `hurry`."""

    def __init__(self, folder, config):
        self._mark = folder / f"{config.task_type}{config.task_id}.{os.getpid()}"

    def after_run(self, run_context, run_values):
        self._mark.touch()
        if not self._mark.with_name("hurry").exists():
            time.sleep(1)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--job-dir", type=Path)
    parser.add_argument("--max-steps", type=int)
    parser.add_argument("--batches", type=int, default=-1)
    args = parser.parse_args()
    config = estimator.RunConfig(
        args.job_dir / "model", save_checkpoints_steps=20, keep_checkpoint_max=0, experimental_max_worker_delay_secs=0
    )
    exporter = estimator.LatestExporter("exporter", serving_input_fn)
    estimator.train_and_evaluate(
        estimator.Estimator(model_fn, config=config),
        estimator.TrainSpec(lambda: input_fn().take(args.batches), args.max_steps, [Pace(args.job_dir, config)]),
        estimator.EvalSpec(input_fn, 1, exporters=exporter, start_delay_secs=0, throttle_secs=5),
    )


if __name__ == "__main__":
    main()
