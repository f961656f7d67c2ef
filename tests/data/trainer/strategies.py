"""Trains under a cluster's strategy, with this package or, given --real, with tf.estimator.

Each scenario trains in a folder of its own name. Each worker reads rows of its own. The plain model has a moving
average, which no worker in lockstep can read without the others.
"""

import argparse
import json
import os
import sys
import time
from pathlib import Path

import tensorflow as tf

v1 = tf.compat.v1
TASK = json.loads(os.environ["TF_CONFIG"])["task"]


def model_fn(features, labels, mode):
    x = features["x"]
    y = x * v1.get_variable("slope", initializer=0.0, use_resource=True)
    if mode == api.ModeKeys.PREDICT:
        return api.EstimatorSpec(mode, {"y": y})
    loss = v1.losses.mean_squared_error(labels, y, reduction=v1.losses.Reduction.SUM_OVER_BATCH_SIZE)
    average = v1.get_variable(
        "average",
        initializer=0.0,
        trainable=False,
        use_resource=True,
        synchronization=tf.VariableSynchronization.ON_READ,
        aggregation=tf.VariableAggregation.MEAN,
    )
    if mode == api.ModeKeys.EVAL:
        return api.EstimatorSpec(mode, loss=loss)
    with tf.control_dependencies([average.assign((average + x[0, 0]) / 2)]):
        step = v1.train.MomentumOptimizer(0.01, 0.5).minimize(tf.identity(loss), v1.train.get_global_step())
    return api.EstimatorSpec(mode, loss=loss, train_op=step)


def input_fn(input_context=None):
    x = 1.0 + (input_context.input_pipeline_id if input_context else 0)
    return tf.data.Dataset.from_tensors(({"x": [[x], [2 * x]]}, [[3 * x], [6 * x]])).repeat()


def serving_input_fn():
    x = v1.placeholder(tf.float32, [None])
    return api.export.ServingInputReceiver({"x": x}, {"x": x})


class TakeTurns(v1.train.SessionRunHook):
    """Lets the chief and the worker take alternate steps, so that a parameter server's result is repeatable."""

    def __init__(self, max_steps):
        self._max_steps = max_steps

    def after_create_session(self, session, coord):
        self._step = v1.train.get_global_step()
        self._await_turn(session)

    def after_run(self, run_context, run_values):
        if self._await_turn(run_context.session) >= self._max_steps:
            run_context.request_stop()

    def _await_turn(self, session):
        while (step := session.run(self._step)) < self._max_steps and step % 2 != (TASK["type"] == "worker"):
            time.sleep(0.01)
        return step


def train_and_evaluate(model, max_steps, hooks=()):
    if model.config.train_distribute.__class__.__name__.startswith("ParameterServer"):
        hooks = [*hooks, TakeTurns(max_steps)]
        # A worker that finds the variables uninitialized looks again only after 30 seconds.
        while TASK["type"] == "worker" and not model.latest_checkpoint():
            time.sleep(0.05)
    eval_spec = api.EvalSpec(input_fn, 1, exporters=api.LatestExporter("exporter", serving_input_fn))
    api.train_and_evaluate(model, api.TrainSpec(input_fn, max_steps, hooks), eval_spec)


def plain(config):
    train_and_evaluate(api.Estimator(model_fn, config=config), 5)


def canned(config):
    """The buckets' weights have sparse gradients."""
    x = tf.feature_column.numeric_column("x")
    train_and_evaluate(api.LinearRegressor([x, tf.feature_column.bucketized_column(x, [1.5, 3])], config=config), 5)


def resumed_and_stopped_early(config):
    model = api.Estimator(model_fn, config=config)
    hook = api.experimental.make_early_stopping_hook(model, lambda: model.latest_checkpoint().endswith("-5"), None, 1)
    for max_steps in (3, 100):
        train_and_evaluate(model, max_steps, [hook])


class NoRunFails(v1.train.SessionRunHook):
    """After a run that an op has ended, the workers' next exchange fails now and then."""

    def end(self, session):
        assert sys.exc_info()[1].op is None


def uneven_input(config):
    def finite(input_context):
        return input_fn(input_context).take(2 + input_context.input_pipeline_id)

    api.Estimator(model_fn, config=config).train(finite).train(finite, [NoRunFails()])


def keras(config):
    """Each worker makes its model with weights of its own."""
    import tf_keras

    start = tf_keras.initializers.Constant(0.0 if config.is_chief else 100.0)
    x = tf_keras.Input((1,), name="x")
    model = tf_keras.Model(x, tf_keras.layers.Dense(1, use_bias=False, kernel_initializer=start, name="slope")(x))
    model.compile(tf_keras.optimizers.legacy.SGD(0.01, 0.5), "mse")
    train_and_evaluate(api.model_to_estimator(model, config=config, checkpoint_format="saver"), 5)


def make_strategy(kind):
    if kind == "parameter-server":
        return v1.distribute.experimental.ParameterServerStrategy()
    if kind == "eager":  # It starts the task's server itself.
        return tf.distribute.MultiWorkerMirroredStrategy()
    if kind == "graph":  # The only way in which tf.estimator 2.15 can use it.
        v1.disable_eager_execution()
        return tf.distribute.experimental.MultiWorkerMirroredStrategy()
    tf_config = os.environ.pop("TF_CONFIG")  # It learns of the cluster later.
    strategy = tf.distribute.experimental.MultiWorkerMirroredStrategy()
    os.environ["TF_CONFIG"] = tf_config
    return strategy


if __name__ == "__main__":
    scenarios = {one.__name__: one for one in (plain, canned, resumed_and_stopped_early, uneven_input, keras)}
    parser = argparse.ArgumentParser()
    parser.add_argument("strategy", choices=["eager", "graph", "late", "parameter-server"])
    parser.add_argument("scenarios", choices=scenarios, nargs="+")
    parser.add_argument("--job-dir", type=Path)
    parser.add_argument("--real", action="store_true")
    args = parser.parse_args()
    if args.real:
        api = tf.estimator
    else:
        from estimator_export import estimator as api

    strategy = make_strategy(args.strategy)
    for name in args.scenarios:
        scenarios[name](api.RunConfig(str(args.job_dir / name), save_checkpoints_steps=2, train_distribute=strategy))
    print("all scenarios ended", flush=True)
