"""Evaluation results in event files, where TensorBoard, `BestExporter` and early stopping read them."""

import contextlib
import logging
from collections.abc import Iterable, Mapping

import numpy as np
import tensorflow as tf
import tensorflow.compat.v1 as v1
from google.protobuf.message import DecodeError

from estimator_export._base.files import uris
from estimator_export._base.wire.messages import Message

_log = logging.getLogger(__name__)


def event_writer(folder: str) -> v1.summary.FileWriter:
    """The folder's writer, which users' hooks share. It starts a new file if the folder has been wiped."""
    tf.io.gfile.makedirs(folder)
    writer = v1.summary.FileWriterCache.get(folder)
    if not files_in(folder):
        with contextlib.suppress(tf.errors.OpError):
            writer.flush()  # A new writer makes its file on another thread. A second one would overwrite it.
            if not files_in(folder):
                writer.close()
        writer.reopen()
    return writer


def write_metrics(folder: str, metrics: Mapping[str, object], checkpoint_path: str | None = None) -> None:
    """Writes one evaluation, at its `global_step`."""
    summary = v1.Summary()
    for name, value in metrics.items():
        if name != "global_step" and value is not None:
            summary.value.extend(_summary_values(name, value))
    events = event_writer(folder)
    events.add_summary(summary, metrics["global_step"])
    if checkpoint_path:
        source = v1.Summary.Value(tag="checkpoint_path", tensor=tf.make_tensor_proto(checkpoint_path))
        events.add_summary(v1.Summary(value=[source]), metrics["global_step"])
    events.flush()


def read_metrics(event_files: Iterable[str]) -> dict[int, dict[str, float]]:
    """The scalar metrics in the files, as `{global step: {name: value}}` in the order of steps."""
    found: dict[int, dict[str, float]] = {}
    for path in sorted(event_files):
        with contextlib.suppress(tf.errors.DataLossError):  # A killed process leaves half a record at the end.
            for event in v1.train.summary_iterator(path):
                for value in event.summary.value:
                    if value.HasField("simple_value"):
                        found.setdefault(event.step, {})[value.tag] = value.simple_value
    return dict(sorted(found.items()))


def files_in(folder: str) -> list[str]:
    """The paths of a folder's event files."""
    return [tf.io.gfile.join(folder, name) for name in uris.names(folder) if ".tfevents." in name]


def _summary_values(name: str, value: object) -> list[Message]:
    if isinstance(value, int | float | np.integer | np.floating):
        return [v1.Summary.Value(tag=name, simple_value=float(value))]
    if isinstance(value, np.ndarray):
        return [v1.Summary.Value(tag=name, node_name=name, tensor=tf.make_tensor_proto(value))]
    if isinstance(value, bytes):
        with contextlib.suppress(DecodeError):
            parts = list(v1.Summary.FromString(value).value)
            for index, part in enumerate(parts):
                part.tag = f"{name}/{index}"
            return parts
    _log.warning("Metric %r is left out of the event file: it is no number, array or serialized Summary.", name)
    return []
