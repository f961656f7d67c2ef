"""The writer of a folder's event file."""

import shutil

import tensorflow as tf

from estimator_export.estimator._saving.events import write_metrics
from support.regression import events, scalars


def test_a_new_folder_keeps_the_graph_that_its_writer_starts_with(tmp_path):
    for folder in (str(tmp_path / str(attempt)) for attempt in range(50)):  # The writer's thread may or may not lag.
        with tf.Graph().as_default():
            write_metrics(folder, {"global_step": 1, "loss": 0.5})
        assert [event.WhichOneof("what") for event in events(folder)].count("graph_def") == 1


def test_a_wiped_folder_gets_a_new_file(tmp_path):
    folder = str(tmp_path / "eval")
    with tf.Graph().as_default():
        write_metrics(folder, {"global_step": 1, "loss": 0.5})
        shutil.rmtree(folder)
        write_metrics(folder, {"global_step": 2, "loss": 0.25})
    assert scalars(folder, "loss") == {2: 0.25}
