"""Receivers, tf.estimator's two builders, and the explanations of a hand-written serving_input_fn's mistakes."""

import types

import numpy as np
import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export import estimator
from estimator_export.inputs.calling import call_serving_input_fn
from estimator_export.inputs.receivers import ServingInputReceiver, TensorServingInputReceiver, graph_passthrough

v1 = tf.compat.v1


@pytest.fixture(autouse=True)
def graph():
    with tf.Graph().as_default() as graph:
        yield graph


def strings():
    return v1.placeholder(tf.string, [None])


def test_a_receiver_is_the_originals_tuple():
    x, other = strings(), strings()
    receiver = ServingInputReceiver(x, x, {"raw": other})
    features, tensors, alternatives = receiver
    assert (features, tensors, alternatives) == ({"feature": x}, {"input": x}, {"raw": {"input": other}}) == receiver
    assert receiver.passthrough == {}
    assert TensorServingInputReceiver(x, x) == (x, {"input": x}, None)


def test_passthrough_is_beside_the_tuple_and_survives_replace(graph):
    x, key = strings(), strings()
    receiver = ServingInputReceiver({"x": x, 0: x}, {"x": x, "key": key}, passthrough={"key": key})
    assert len(receiver) == 3
    assert receiver._replace(features=x).passthrough == graph_passthrough() == {"key": key}
    assert not v1.train.export_meta_graph().collection_def
    with tf.Graph().as_default():
        assert graph_passthrough() == {}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda x: ServingInputReceiver(None, x), "features must be defined"),
        (lambda x: ServingInputReceiver(x, {1: x}), "receiver_tensors keys must be strings"),
        (lambda x: ServingInputReceiver({"a": [1]}, x), r"features\['a'\] must be a Tensor"),
        (lambda x: ServingInputReceiver(x, {"a": {"b": x}}), "A signature is flat"),
        (lambda x: ServingInputReceiver(x, x, [x]), "receiver_tensors_alternatives must be a dict"),
        (lambda x: TensorServingInputReceiver({"a": x}, x), "use ServingInputReceiver"),
    ],
)
def test_what_the_original_refuses_is_a_value_error(make, message):
    with pytest.raises(ValueError, match=message):
        make(strings())


@pytest.mark.parametrize(
    "make",
    [
        lambda x: ServingInputReceiver({"spectrogram": x}, {"image_bytes": {"b64": x}}),
        lambda x: ServingInputReceiver({"image_bytes": {"b64": x}}, x),
        lambda x: ServingInputReceiver(x, {"b64": x}),
        lambda x: ServingInputReceiver(x, x, {"other": {"image_bytes": {"b64": x}}}),
        lambda x: types.SimpleNamespace(features=x, receiver_tensors={"image_bytes": {"b64": x}}),
        lambda x: estimator.export.build_raw_serving_input_receiver_fn({"image_bytes": {"b64": x}})(),
        lambda x: ee.build_serving_input_fn({"image_bytes": {"b64": ee.Image((2, 2))}}),
        lambda x: ee.build_serving_input_fn({"b64": ee.Tensor()}),
        lambda x: ee.Image((2, 2), field="b64"),
    ],
)
def test_b64_in_a_signature_is_explained(make):
    with pytest.raises(ee.ConfigError, match=r"(?s)only in the JSON.*whole batch of raw bytes.*build_serving_input_fn"):
        call_serving_input_fn(lambda: make(strings()))


@pytest.mark.parametrize(
    "loop",
    [
        lambda images: {"spectrogram": image for image in images},  # noqa: B035
        lambda images: [images[i] for i in range(len(images))],
        lambda images: [images[i] for i in range(images.shape[0])],
        lambda images: [images[i] for i in range(tf.shape(images)[0])],
        lambda images: tf.unstack(images),
        lambda images: tf.io.decode_jpeg(images),
    ],
)
def test_a_python_loop_over_the_batch_is_explained_with_its_line(loop):
    with pytest.raises(ee.ConfigError, match=r"(?s)test_receivers.py:\d+: .*whole batch.*tf.map_fn") as caught:
        call_serving_input_fn(lambda: loop(strings()))
    assert isinstance(caught.value, TypeError)


def test_other_errors_pass_unchanged():
    with pytest.raises(ValueError, match="^invalid literal"):
        call_serving_input_fn(lambda: int("x"))


def test_a_foreign_receiver_becomes_ours_with_its_features_untouched():
    x = strings()
    receiver = call_serving_input_fn(lambda: types.SimpleNamespace(features=[x], receiver_tensors=x))
    assert (*receiver, receiver.passthrough) == ([x], {"input": x}, None, {})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: lambda: ({}, {}), "End it with: return ServingInputReceiver"),
        (lambda: lambda: ee.build_serving_input_fn(ee.Tensor()), "returned another function"),
        (lambda: ee.build_serving_input_fn(ee.Tensor())(), "without calling it"),
    ],
)
def test_what_is_not_a_serving_input_fn_is_explained(make, message):
    with pytest.raises(ee.ConfigError, match=message):
        call_serving_input_fn(make())


def classic_receivers(module):
    """What the two builders of `module` make, as plain data."""
    with tf.Graph().as_default():
        models = {"x": v1.placeholder(tf.int32, [7, 2], name="model"), "y": v1.placeholder(tf.string, name="any")}
    spec = {"n": tf.io.FixedLenFeature([2], tf.int64)}
    with tf.Graph().as_default():
        made = [
            module.build_raw_serving_input_receiver_fn(models)(),
            module.build_raw_serving_input_receiver_fn(models, 4)(),
            module.build_parsing_serving_input_receiver_fn(spec)(),
        ]
        return [tf.nest.map_structure(lambda t: (t.name, t.dtype.name, str(t.shape)), tuple(r)[:2]) for r in made]


def test_the_raw_and_parsing_builders():
    raw, fixed, parsing = classic_receivers(estimator.export)
    assert raw[0] == raw[1] == {"x": ("model:0", "int32", "(None, 2)"), "y": ("any:0", "string", "<unknown>")}
    assert fixed[1]["x"][2] == "(4, 2)"
    assert parsing[1] == {"examples": ("input_example_tensor:0", "string", "(None,)")}
    assert parsing[0]["n"][1:] == ("int64", "(None, 2)")


@pytest.mark.oracle
def test_the_builders_match_the_originals():
    assert classic_receivers(estimator.export) == classic_receivers(tf.estimator.export)


@pytest.mark.oracle
def test_the_real_receivers_nested_b64_is_explained():
    with pytest.raises(ee.ConfigError, match="only in the JSON"):
        call_serving_input_fn(lambda: tf.estimator.export.ServingInputReceiver(strings(), {"a": {"b64": strings()}}))


@pytest.mark.oracle
def test_the_real_estimator_exports_our_serving_input_fn_with_a_key(tmp_path):
    def model_fn(features, mode):
        assert set(features) == {"pixels"}
        mean = tf.reduce_mean(features["pixels"], [1, 2, 3]) + v1.get_variable("bias", initializer=1.0)
        step = v1.train.get_global_step().assign_add(1)
        return tf.estimator.EstimatorSpec(mode, {"mean": mean}, tf.constant(0.0), step)

    estimator = tf.estimator.Estimator(model_fn, str(tmp_path))
    estimator.train(lambda: {"pixels": tf.zeros([1, 30, 45, 3])}, steps=1)
    serving_input_fn = ee.build_serving_input_fn({"pixels": ee.Image((30, 45), scale="0..255")}, passthrough=["key"])
    folder = ee.forward_features(estimator, "key").export_saved_model(str(tmp_path / "export"), serving_input_fn)
    with v1.Session() as session:
        file = session.run(tf.io.encode_png(np.full((2, 2, 3), 9, np.uint8)))
    assert ee.Predictor(folder).predict([{"image_bytes": file, "key": "a"}]) == [{"mean": 10.0, "key": "a"}]
