"""Large weights reach an ONNX file without passing through the converter, and too large ones are refused at once."""

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf

import estimator_export as ee
from support import converted

v1, layers = tf.compat.v1, keras.layers


def test_large_weights_of_each_kind_are_stored_as_their_ops_read_them(tmp_path):
    words, pixels = keras.Input((3,), dtype="int32", name="words"), keras.Input((3, 3, 256), name="pixels")
    state = layers.LSTM(256)(layers.Embedding(1200, 300)(words))
    seen = layers.Flatten()(layers.Conv2D(128, 3)(pixels))
    model = keras.Model({"words": words, "pixels": pixels}, {"state": state, "seen": seen})
    file = ee.convert(model, tmp_path / "model.onnx")
    inputs = {"words": np.int32([[0, 7, 1199]]), "pixels": np.random.default_rng(0).random((1, 3, 3, 256), np.float32)}
    for name, got in converted.run(file, inputs).items():
        np.testing.assert_allclose(got, model(inputs)[name], atol=1e-5)
    onnx.checker.check_model(file)
    graph = onnx.load(file).graph
    assert {one.name for one in graph.input} == {"words", "pixels"}
    [convolution] = [node for node in graph.node if node.op_type == "Conv"]
    assert [list(one.dims) for one in graph.initializer if one.name == convolution.input[1]] == [[128, 256, 3, 3]]


def test_a_large_constant_converts(tmp_path):
    table = np.arange(600_000, dtype="float32").reshape(-1, 2)
    request = ee.build_serving_input_fn({"id": ee.Tensor((), "int64")})
    file = ee.convert(lambda id: {"y": tf.gather(table, id)}, tmp_path / "model.onnx", request)
    assert converted.run(file, {"id": np.int64([299_999])})["y"].tolist() == [[599_998, 599_999]]


@pytest.mark.parametrize(("suffix", "title"), [(".onnx", "ONNX"), (".tflite", "LiteRT")])
def test_an_export_past_the_limit_is_refused_before_its_weights_are_read(tmp_path, suffix, title):
    with tf.Graph().as_default() as graph:
        ids = v1.placeholder(tf.int64, [None])
        table = v1.get_variable("table", [2**22, 160])
        signature = v1.saved_model.predict_signature_def({"id": ids}, {"y": tf.gather(table, ids)})
        meta_graph = v1.train.export_meta_graph(graph=graph)
    meta_graph.meta_info_def.tags.append("serve")
    meta_graph.signature_def["serving_default"].CopyFrom(signature)
    (tmp_path / "export").mkdir()
    body = meta_graph.SerializeToString()
    saved_model = tf.compat.v1.train.BytesList(value=[body]).SerializeToString()
    (tmp_path / "export/saved_model.pb").write_bytes(b"\x12" + saved_model[1:])  # The graph is its second field.
    with pytest.raises(ee.ExportError, match=rf"2\.50 GiB of weights, and one {title} file holds less than 2 GiB"):
        ee.convert(tmp_path / "export", tmp_path / f"model{suffix}")


def test_a_function_past_the_limit_is_refused_before_it_is_exported(tmp_path):
    """The variable only declares that size, which spares the test the memory."""
    table = tf.Variable(tf.zeros([1, 1]), shape=tf.TensorShape(None))
    table._shape = tf.TensorShape([2**22, 160])
    request = ee.build_serving_input_fn({"id": ee.Tensor((), "int64")})
    with pytest.raises(ee.ExportError, match=r"2\.50 GiB of weights"):
        ee.convert(lambda id: {"y": tf.gather(table, id)}, tmp_path / "model.onnx", request)
