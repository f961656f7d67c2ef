"""A small seeded model, written against either Estimator API, and readers for what a run leaves on disk."""

import os
from pathlib import Path

import numpy as np
import tensorflow as tf

from estimator_export import estimator

v1 = tf.compat.v1

X = np.random.default_rng(0).normal(size=(40, 3)).astype("float32")
Y = X @ np.array([[1.0], [-2.0], [0.5]], "float32")


def model_fn_for(api=estimator, **overrides):
    """A two-layer model with dropout. An override is a spec field, or a function from the defaults to one."""

    def model_fn(features, labels, mode):
        hidden = tf.nn.tanh(features["x"] @ v1.get_variable("hidden", [3, 4]))
        if mode == api.ModeKeys.TRAIN:
            hidden = tf.nn.dropout(hidden, 0.1)
        y = hidden @ v1.get_variable("top", [4, 1])
        fields = {"predictions": {"y": y}}
        if mode != api.ModeKeys.PREDICT:
            fields["loss"] = v1.losses.mean_squared_error(labels, y)
            fields["eval_metric_ops"] = {"mae": v1.metrics.mean_absolute_error(labels, y)}
        if mode == api.ModeKeys.TRAIN:
            fields["train_op"] = v1.train.AdamOptimizer(0.05).minimize(fields["loss"], v1.train.get_global_step())
        changes = {name: value(fields) if callable(value) else value for name, value in overrides.items()}
        return api.EstimatorSpec(mode, **{**fields, **changes})

    return model_fn


def make(folder, api=estimator, model_fn=None, warm_start_from=None, **config):
    config = api.RunConfig(**{"tf_random_seed": 7, **config})
    return api.Estimator(model_fn or model_fn_for(api), str(folder), config, warm_start_from=warm_start_from)


def once():
    """Five batches."""
    return tf.data.Dataset.from_tensor_slices(({"x": X}, Y)).batch(8)


def forever():
    return once().repeat()


def serving_input_fn():
    x = v1.placeholder(tf.float32, [None, 3], name="x")
    return estimator.export.ServingInputReceiver({"x": x}, {"x": x})


def meta_graphs(export):
    """`{first tag: MetaGraphDef}` of a SavedModel."""
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    saved = SavedModel.FromString(Path(os.fsdecode(export), "saved_model.pb").read_bytes())
    return {graph.meta_info_def.tags[0]: graph for graph in saved.meta_graphs}


def signatures(export, tag="serve"):
    return {name: value for name, value in meta_graphs(export)[tag].signature_def.items() if not name.startswith("__")}


def events(folder):
    return [event for path in sorted(Path(folder).glob("events.*")) for event in v1.train.summary_iterator(str(path))]


def scalars(folder, tag):
    """`{step: value}` of one tag in a folder's event files."""
    return {e.step: value.simple_value for e in events(folder) for value in e.summary.value if value.tag == tag}


def saved_steps(folder):
    return sorted(int(path.stem.rpartition("-")[2]) for path in Path(folder).glob("model.ckpt-*.index"))


class Recorder(v1.train.SessionRunHook):
    """Notes each call that it gets, and the loss of each step."""

    def __init__(self, stop_after=None):
        self.calls, self.losses, self._stop_after = [], [], stop_after

    def begin(self):
        self.calls.append("begin")

    def after_create_session(self, session, coord):
        self.calls.append("session")

    def before_run(self, run_context):
        self.calls.append("before")
        return v1.train.SessionRunArgs(v1.get_collection(v1.GraphKeys.LOSSES)[-1:])

    def after_run(self, run_context, run_values):
        self.calls.append(int(run_context.session.run(v1.train.get_global_step())))
        self.losses += run_values.results
        if len(self.losses) == self._stop_after:
            run_context.request_stop()

    def end(self, session):
        self.calls.append("end")


class Listener(v1.train.CheckpointSaverListener):
    """Notes each call that it gets."""

    def __init__(self, stop_at=None):
        self.calls, self._stop_at = [], stop_at

    def begin(self):
        self.calls.append("begin")

    def before_save(self, session, global_step_value):
        self.calls.append(("before", global_step_value))

    def after_save(self, session, global_step_value):
        self.calls.append(("after", global_step_value))
        return global_step_value == self._stop_at

    def end(self, session, global_step_value):
        self.calls.append(("end", global_step_value))
