"""`decode_prediction_log`, on messages of TF Serving's own classes."""

import contextlib

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from tensorflow_serving.apis import prediction_log_pb2

from estimator_export import RequestError, decode_prediction_log
from estimator_export._base.wire import dtypes, examples, tensor_protos


def predict_log(inputs=(), **outputs):
    log = prediction_log_pb2.PredictionLog()
    log.log_metadata.model_spec.name = log.predict_log.response.model_spec.name = "model"
    log.predict_log.response.model_spec.version.value = 3
    for name, value in dict(inputs).items():
        log.predict_log.request.inputs[name].CopyFrom(tf.make_tensor_proto(value))
    for name, value in outputs.items():
        log.predict_log.response.outputs[name].CopyFrom(
            value if hasattr(value, "DESCRIPTOR") else tf.make_tensor_proto(value)
        )
    return log


def test_ten_floats_in_tensor_content_in_every_form():
    numbers = np.linspace(0, 1, 10, dtype=np.float32)[np.newaxis]
    log = predict_log({"examples": [b"record"]}, probabilities=numbers)
    response = log.predict_log.response
    assert len(response.outputs["probabilities"].tensor_content) == 40
    for form in (log, response, log.SerializeToString(), response.SerializeToString()):
        assert decode_prediction_log(form) == [{"probabilities": numbers[0].tolist()}]
    assert decode_prediction_log(("a", log)) == [("a", {"probabilities": numbers[0].tolist()})]


@pytest.mark.parametrize("packed", [True, False], ids=["tensor_content", "typed field"])
@pytest.mark.parametrize("name", sorted(set(dtypes.DTYPES) - {"string"}))
def test_every_type(name, packed):
    array = np.array([[1, 0], [0, 3]]).astype(dtypes.to_numpy(name))
    tensor = tf.make_tensor_proto(0)
    tensor.Clear()
    tensor_protos.fill(tensor, array)
    if packed:
        tensor.ClearField(dtypes.DTYPES[name].field)
        tensor.tensor_content = array.tobytes()
    np.testing.assert_array_equal(tf.io.parse_tensor(tensor.SerializeToString(), name).numpy(), array)
    expected = {"boo": [[True, False], [False, True]], "com": [[[1, 0], [0, 0]], [[0, 0], [3, 0]]]}
    assert [row["y"] for row in decode_prediction_log(predict_log(y=tensor))] == expected.get(
        name[:3], [[1, 0], [0, 3]]
    )


def test_strings_and_quantized_numbers():
    log = predict_log(
        key=["é".encode(), b"\xff"], png_bytes=["a", "b"], level=tf.make_tensor_proto([(-3,), (4,)], tf.qint8)
    )
    assert decode_prediction_log(log) == [
        {"key": "é", "level": -3, "png_bytes": {"b64": "YQ=="}},
        {"key": {"b64": "/w=="}, "level": 4, "png_bytes": {"b64": "Yg=="}},
    ]


def test_the_outputs_of_one_instance_need_no_batch_axis():
    assert decode_prediction_log(predict_log(total=3, y=[[1, 2]])) == [{"total": 3, "y": [1, 2]}]
    for request in ({"x": b"image"}, {"x": [b"image"]}):
        assert decode_prediction_log(predict_log(request, scores=[1, 2, 3])) == [{"scores": [1, 2, 3]}]


@pytest.mark.parametrize(
    "log",
    [predict_log(a=[1, 2], b=[1, 2, 3]), predict_log({"x": [1, 2]}, a=[1, 2, 3]), predict_log({"x": [1, 2]}, total=3)],
    ids=["outputs disagree", "more than were asked for", "fewer than were asked for"],
)
def test_outputs_that_are_not_rows_are_refused(log):
    with pytest.raises(RequestError, match="one row per instance"):
        decode_prediction_log(log)


def test_classify_regress_and_multi_inference():
    classify, regress, both = (prediction_log_pb2.PredictionLog() for _ in range(3))
    for score in (0.25, 0.0):
        classes = classify.classify_log.response.result.classifications.add().classes
        classes.add(label="cat", score=score), classes.add(label="dog", score=1 - score)
        regress.regress_log.response.result.regressions.add(value=score)
    results = both.multi_inference_log.response.results
    results.add(model_spec={"signature_name": "c"}, classification_result=classify.classify_log.response.result)
    results.add(model_spec={"signature_name": "r"}, regression_result=regress.regress_log.response.result)
    classes = [{"classes": ["cat", "dog"], "scores": scores} for scores in ([0.25, 0.75], [0, 1])]
    values = [{"outputs": 0.25}, {"outputs": 0}]
    merged = [{"c": c, "r": r} for c, r in zip(classes, values, strict=True)]
    for log, rows in ((classify, classes), (regress, values), (both, merged)):
        for form in (log, log.SerializeToString(), getattr(log, log.WhichOneof("log_type")).response):
            assert decode_prediction_log(form) == rows


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ("text", "got a string"),
        (b"", "0 bytes that hold no response"),
        (tf.train.Example(), "Expected a PredictionLog"),
        (examples.serialize({"a": 1}), "bytes"),
        (prediction_log_pb2.PredictionLog(), "holds no predict"),
    ],
    ids=["text", "no bytes", "an example", "an example's bytes", "an empty log"],
)
def test_other_things_are_refused(value, words):
    with pytest.raises(RequestError, match=words):
        decode_prediction_log(value)


def test_a_damaged_tensor_is_named():
    log = predict_log(y=np.ones((1, 10), np.float32))
    log.predict_log.response.outputs["y"].tensor_content = bytes(36)
    with pytest.raises(RequestError, match=r"Output 'y'.*36 bytes of tensor_content do not make float32 \[1, 10\]"):
        decode_prediction_log(log)


@given(st.data())
def test_damaged_bytes_give_rows_or_our_error(data):
    damaged = bytearray(predict_log({"x": [1, 2]}, y=np.ones((2, 2), np.float32), key=["a", "b"]).SerializeToString())
    damaged[data.draw(st.integers(0, len(damaged) - 1))] = data.draw(st.integers(0, 255))
    with contextlib.suppress(RequestError):
        assert all(isinstance(row, dict) for row in decode_prediction_log(damaged))
