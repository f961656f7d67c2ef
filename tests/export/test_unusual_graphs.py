"""Iterators, empty tables and custom ops: each is repaired, or named with what to do."""

import os

import pytest
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

import estimator_export as ee
from support import graphs, old_models, warm
from support.commands import inspected, invoke
from support.reported_models import through_a_filter, through_an_iterator

v1 = tf.compat.v1


def test_an_iterator_is_named_and_export_runs_its_dataset_on_the_whole_request(tmp_path):
    model = graphs.save(tmp_path / "1", through_an_iterator)
    with pytest.raises(ee.ModelError, match=r"tf.data iterator.*estimator-export export MODEL NEW_DIR$"):
        ee.Predictor(model).predict([1.0])
    assert "tf.data iterator" in inspected(model)
    assert "state" not in inspected(model)
    assert "optional" not in invoke("inspect", model).stdout
    folder = ee.export_model(model, tmp_path / "export")
    assert ee.Predictor(folder).predict([0, 1, 2, 3, 4]) == [{"y": y} for y in (10, 20, 30, 40, 50)]


def test_a_dataset_that_may_drop_instances_is_not_repaired(tmp_path):
    model = graphs.save(tmp_path / "1", through_a_filter)
    with pytest.raises(ee.Error, match="--feed input_0=IteratorGetNext:0"):
        ee.export_model(model, tmp_path / "export")
    folder = ee.export_model(model, tmp_path / "export", feeds={"input_0": "IteratorGetNext:0"})
    assert ee.Predictor(folder).predict([1, 2]) == [{"y": 10}, {"y": 20}]


def test_a_call_that_meets_an_empty_table_names_the_repair(tmp_path):
    [model] = old_models.table_never_filled(tmp_path)
    request = invoke("inspect", model, "--format=request").stdout
    result = invoke("local", "predict", "--model-dir", model, "--json-request=-", stdin=request)
    assert "tables_initializer(). To repair it: estimator-export export MODEL NEW_DIR" in result.stderr


@pytest.mark.parametrize("name", ["HomeMade", "Library>Sine", "XlaHomeMade"])
@pytest.mark.parametrize("sine", [tf.sin, tf.function(tf.sin)], ids=["in the graph", "in a function"])
def test_a_custom_op_is_named_whatever_it_is_called(tmp_path, name, sine):
    file = graphs.elementwise(tmp_path / "1", sine) / "saved_model.pb"
    saved = saved_model_pb2.SavedModel.FromString(file.read_bytes())
    graph_def = saved.meta_graphs[0].graph_def
    for node in (*graph_def.node, *(node for function in graph_def.library.function for node in function.node_def)):
        node.op = name if node.op == "Sin" else node.op
    file.write_bytes(saved.SerializeToString())
    predicted = invoke("local", "predict", "--model-dir", tmp_path, "--json-instances=-", stdin="1").stderr
    for message in (inspected(tmp_path), predicted, invoke("export", tmp_path, tmp_path / "export").stderr):
        assert repr(name) in message
        assert "--import" in message
        assert "damaged" not in message


def test_a_stock_op_outside_the_public_list_raises_no_alarm(tmp_path):
    from tensorflow.compiler.tf2xla.python import xla

    assert not inspected(graphs.elementwise(tmp_path / "1", xla.sort))


EXPORTS_A_LIBRARYS_OP = """
import tensorflow as tf, estimator_export as ee
from tensorflow.lite.experimental.microfrontend.python.ops.audio_microfrontend_op import audio_microfrontend
features = lambda x: tf.map_fn(audio_microfrontend, tf.cast(x, tf.int16), fn_output_signature=tf.uint16)
ee.export_model(lambda x: tf.cast(features(x), tf.int32), "export", ee.build_serving_input_fn({"x": ee.Tensor((400,))}))
"""


def test_an_export_names_an_op_that_only_its_own_process_has(tmp_path):
    done = warm.python("-c", EXPORTS_A_LIBRARYS_OP, cwd=tmp_path)
    assert "'AudioMicrofrontend', which stock TensorFlow lacks" in done.stderr


@pytest.mark.parametrize("name", ["", ".meta", ".index", "checkpoint"])
def test_a_checkpoint_whose_prefix_is_its_folder(tmp_path, name):
    def build():
        tf.multiply(graphs.placeholder(name="x"), v1.get_variable("w", initializer=3.0), "y")

    old_models.checkpoint(f"{tmp_path}{os.sep}", build)
    folder = ee.export_model(tmp_path / name, tmp_path / "export", feeds=["x"], fetches=["y"])
    assert ee.Predictor(folder).predict([2.0]) == [{"y": 6.0}]
