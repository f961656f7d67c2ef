"""What the image decoder costs a graph: its compact form, and the session that an Estimator's datasets share."""

import numpy as np
import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export import estimator
from estimator_export._base.graph.building import cutting
from estimator_export._base.graph.graph import Graph
from estimator_export.estimator import _graphs
from estimator_export.inputs import compaction
from support import graphs
from support.images import read, refused

v1 = tf.compat.v1

IMAGE = ee.Image((6, 9))
FILES = [read(name) for name in ("png_rgb.png", "gif_animated.gif", "jpeg_exif6_ii.jpg", "bmp_8bit_palette.bmp")]


def op_types(graph):
    graph_def = graph.as_graph_def()
    in_functions = [node for function in graph_def.library.function for node in function.node_def]
    return [node.op for node in [*graph_def.node, *in_functions]]


def test_compaction_keeps_each_needed_computation_once_and_in_order():
    @tf.function
    def function(x):
        tf.sqrt(x)
        with tf.control_dependencies([tf.exp(x)]):
            later = tf.identity(x)
        return tf.identity(x * 2) + x * 2, later

    [compacted] = compaction.compact(function.get_concrete_function(tf.TensorSpec([])))
    assert [node.op for node in compacted.node_def] == ["Exp", "Identity", "Const", "Mul", "AddV2"]
    assert compacted.node_def[1].input == ["input_0", f"^{compacted.node_def[0].name}"]


def test_the_decoder_is_small_and_has_few_functions_which_like_images_share():
    with tf.Graph().as_default() as graph:
        files = graphs.placeholder("string")
        IMAGE.decode(files)
        first, functions = len(op_types(graph)), len(graph.as_graph_def().library.function)
        ee.Image((6, 9), field="other").decode(files)
    assert first < 800
    assert len(op_types(graph)) < first + 20
    assert functions <= 15


def test_two_images_of_different_sizes_share_most_of_the_decoder():
    with tf.Graph().as_default() as graph:
        files = graphs.placeholder("string")
        IMAGE.decode(files)
        first = len(op_types(graph))
        ee.Image((7, 7)).decode(files)
    assert len(op_types(graph)) < 1.7 * first


def test_a_decoders_own_error_is_never_hidden_by_a_cancellation():
    gif = read("gif_still.gif")
    damaged = gif[:-60] + bytes([255] * 20) + gif[-40:]
    for _ in range(50):
        with pytest.raises(tf.errors.InvalidArgumentError, match="Invalid GIF data"):
            IMAGE.decode([*FILES, damaged])


@pytest.fixture
def seen():
    """The types of the ops in the last graph of each mode."""
    return {}


@pytest.fixture
def model(tmp_path, seen):
    """An Estimator that predicts its pixels, with one thread for its ops."""

    def model_fn(features, labels, mode):
        seen[mode] = op_types(v1.get_default_graph())
        step = v1.train.get_global_step().assign_add(1)
        return estimator.EstimatorSpec(mode, {"pixels": features["x"] + 0}, tf.reduce_mean(features["x"]), step)

    session_config = v1.ConfigProto(inter_op_parallelism_threads=1, use_per_session_threads=True)
    return estimator.Estimator(model_fn, tmp_path, estimator.RunConfig(session_config=session_config))


def batches(files=FILES, decode=IMAGE.decode):
    return tf.data.Dataset.from_tensor_slices(files).batch(2).map(lambda pair: {"x": decode(pair)})


def one_by_one(files=FILES):
    return tf.data.Dataset.from_tensor_slices(files).map(lambda file: {"x": IMAGE.decode(file)}, 4).batch(2)


@pytest.mark.parametrize("input_fn", [batches, one_by_one])
def test_an_estimators_dataset_gives_the_same_pixels_with_only_the_decoder_of_plain_files(model, seen, input_fn):
    pixels = [row["pixels"] for row in model.predict(input_fn)]
    np.testing.assert_array_equal(pixels, IMAGE.decode(FILES))
    assert "DecodeJpeg" in seen["infer"]
    assert "DecodeImage" not in seen["infer"]


@pytest.mark.parametrize(("input_fn", "has_decoder"), [(batches, False), (one_by_one, True)])
def test_training_on_single_files_keeps_the_decoder_in_its_graph(model, seen, input_fn, has_decoder):
    model.train(input_fn, steps=2)
    assert ("DecodeImage" in seen["train"]) == has_decoder


def test_an_estimators_dataset_refuses_as_serving_does(model):
    with refused(r"^instances\[1\]: image_bytes is a PNG image that is truncated"):
        model.evaluate(lambda: batches([FILES[0], FILES[0][:99]]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="Invalid PNG"):
        model.evaluate(lambda: batches([read("bad/bad_checksum_png.png")]))
    mixed = [b"", b"", *FILES[:2], FILES[2], read("bad/bad_checksum_png.png")]
    assert len(list(model.predict(lambda: batches(mixed).ignore_errors()))) == 2


def test_a_function_that_training_traced_is_exported_with_the_decoder(model):
    decode = tf.function(lambda files: IMAGE.decode(files))

    def serving_input_fn():
        files = graphs.placeholder("string")
        return ee.ServingInputReceiver({"x": decode(files)}, {"image_bytes": files})

    export = model.train(lambda: batches(decode=decode)).export_saved_model(model.model_dir, serving_input_fn)
    answers = ee.Predictor(export.decode()).predict([{"image_bytes": file} for file in FILES])
    np.testing.assert_array_equal(np.float32([row["pixels"] for row in answers]), IMAGE.decode(FILES))


def test_a_dataset_that_a_server_runs_keeps_the_decoder_in_its_graph():
    config = estimator.RunConfig()
    config._evaluation_master = "grpc://localhost:1"  # Nothing connects to it.
    with tf.Graph().as_default() as graph:
        estimator.Estimator(lambda features, labels: None, config=config)._call_input_fn(batches, "eval")
    assert "DecodeImage" in op_types(graph)


def test_a_function_that_was_traced_beforehand_keeps_the_decoder_in_the_dataset(model, seen):
    decode = tf.function(IMAGE.decode).get_concrete_function(tf.TensorSpec([None], tf.string))
    model.evaluate(lambda: batches(decode=decode))
    assert "DecodeImage" in seen["eval"]


def test_a_dataset_for_the_data_service_holds_the_whole_decoder():
    def input_fn():
        service = tf.data.experimental.service.distribute("parallel_epochs", "grpc://localhost:1")  # Nothing runs.
        return batches().apply(service)

    with tf.Graph().as_default() as graph:
        dataset = _graphs.build_input(estimator.RunConfig(), "eval", input_fn)
        start = v1.data.make_initializable_iterator(dataset).initializer
    graph_def = graph.as_graph_def()
    used = cutting.part_of(graph_def, Graph(graph_def).top.upstream([start.name]).values())
    types = {node.op for function in used.library.function for node in function.node_def}
    assert "DecodeImage" in types
    assert "PyFuncStateless" not in types
