"""Each schedule of tf.contrib.learn.Experiment on a one-weight model. It writes to the current folder."""

import glob
import json
import os

import tensorflow as tf
from tensorflow.contrib import learn
from tensorflow.contrib.learn.python.learn import learn_runner
from tensorflow.contrib.learn.python.learn.estimators import run_config
from tensorflow.contrib.learn.python.learn.utils import saved_model_export_utils

from plain import plain


def model_fn(features, labels, mode):
    y = features["x"] * tf.get_variable("w", initializer=0.0)
    if mode == learn.ModeKeys.INFER:
        return tf.estimator.EstimatorSpec(mode, {"y": y})
    loss = tf.reduce_mean(tf.square(y - labels))
    train_op = tf.train.GradientDescentOptimizer(0.05).minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def data():
    return tf.data.Dataset.from_tensors(({"x": [1.0, 2.0]}, [3.0, 6.0])).repeat(6)


def serving():
    inputs = {"x": tf.placeholder(tf.float32, [None])}
    return tf.estimator.export.ServingInputReceiver(inputs, inputs)


def run(folder, schedule=None, save_steps=None, strategies=(), **options):
    """What a schedule returns, what its strategy was given, and the folders that it leaves."""
    calls = []

    def note(estimator, path, checkpoint_path, eval_result):
        calls.append([path.decode(), checkpoint_path, eval_result["global_step"]])
        return len(calls)

    def experiment_fn(config, hparams):
        estimator = tf.estimator.Estimator(model_fn, config=config)
        exports = [learn.ExportStrategy("notes", note), *strategies]
        return learn.Experiment(estimator, data, data, eval_steps=hparams.steps, export_strategies=exports, **options)

    config = run_config.RunConfig(model_dir=folder, save_checkpoints_steps=save_steps, num_cores=1)
    result = learn_runner.run(experiment_fn, None, schedule, config, tf.contrib.training.HParams(steps=1))
    if isinstance(result, tuple):
        result = result[0], [type(item).__name__ for item in result[1]]
    return {
        "result": result.model_dir if isinstance(result, tf.estimator.Estimator) else result,
        "calls": calls,
        "evaluations": sorted(glob.glob(folder + "/eval*")),
        "versions": [os.path.dirname(os.path.dirname(path)) for path in glob.glob(folder + "/export/*/*/*.pb")],
    }


def in_output_dir(output_dir):
    return learn.Experiment(tf.estimator.Estimator(model_fn, output_dir), data, data, train_steps=2)


def stop_early():
    """The loss only falls, so the highest is that of the first evaluation."""
    monitor = learn.monitors.ValidationMonitor(
        input_fn=data,
        every_n_steps=1,
        early_stopping_rounds=2,
        early_stopping_metric_minimize=False,
        check_interval_secs=None,
    )
    found = run("i", save_steps=1, train_monitors=[monitor], min_eval_frequency=100)
    found["monitor"] = [monitor.early_stopped, monitor.best_step, monitor.best_metrics]
    return found


def results():
    servo = [saved_model_export_utils.make_export_strategy(serving, exports_to_keep=1)]
    now = {"eval_delay_secs": 0, "continuous_eval_throttle_secs": 0}
    found = {}
    found["default"] = run("a", train_steps=3, strategies=servo)
    found["already trained"] = run("a", train_steps=3, strategies=servo)
    found["input ends first"] = run("b", train_steps=50, min_eval_frequency=0)
    found["no limit"] = run("b")
    found["train"] = run("c", "train", train_steps=2)
    found["evaluate"] = run("c", "evaluate", **now)
    found["continuous_eval"] = run("c", "continuous_eval", train_steps=2, **now)
    found["continuous_eval_on_train_data"] = run("c", "continuous_eval_on_train_data", train_steps=2, **now)
    found["in turns"] = run("d", "continuous_train_and_eval", train_steps=3, train_steps_per_iteration=2)
    found["test"] = run("e", "test")
    found["local_run"] = run("f", "local_run", train_steps=2)
    found["every checkpoint"] = run("g", save_steps=2, train_steps=4, checkpoint_and_export=True)
    found["every checkpoint"]["calls"] = [call for call in found["every checkpoint"]["calls"] if call[2] > 0]
    found["stopped early"] = stop_early()
    found["output_dir"] = learn.learn_runner.run(in_output_dir, "h")
    return plain(found)


if __name__ == "__main__":
    print(json.dumps(results()))
