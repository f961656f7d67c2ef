"""Properties of the parsers and codecs."""

import base64
import contextlib
import gc
import io
import json
import textwrap

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from estimator_export import RequestError
from estimator_export._base.wire import arrays, binary, dtypes, examples, jsontext, protos, tensor_protos
from estimator_export._base.wire.readers import tfrecord

SHAPES = hnp.array_shapes(min_dims=0, max_dims=3, max_side=3)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["b64", "x"]), inner, max_size=2),
    max_leaves=8,
)


def tensors(name):
    if name == "string":
        return hnp.arrays(object, SHAPES, elements=st.binary(max_size=6) | st.text(max_size=4).map(str.encode))
    if name == "bfloat16":
        return hnp.arrays("float16", SHAPES).map(lambda array: array.astype(dtypes.to_numpy(name)))
    return hnp.arrays(name, SHAPES)


def assert_same(got, wanted):
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    if wanted.dtype.name == "bfloat16":
        got, wanted = got.astype("float32"), wanted.astype("float32")
    np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize("name", [name for name in dtypes.DTYPES if "complex" not in name])
@given(data=st.data(), short=st.booleans(), output=st.sampled_from(["y", "y_bytes"]))
def test_any_tensor_survives_json(name, data, short, output):
    array = data.draw(tensors(name))
    text = jsontext.dumps(arrays.to_json(array, output, short_floats=short))
    assert_same(arrays.from_json(jsontext.loads(text), name), array)


@pytest.mark.parametrize("name", dtypes.DTYPES)
@given(data=st.data())
def test_tensor_protos_agree_with_tensorflow(name, data):
    array = data.draw(tensors(name))
    ours, theirs = protos.Tensor(), tf.make_tensor_proto(0)
    tensor_protos.fill(ours, array)
    theirs.ParseFromString(ours.SerializeToString())
    assert_same(tf.make_ndarray(theirs), array)
    assert_same(tensor_protos.to_array(ours), array)
    packed = tf.io.serialize_tensor(tf.constant(array, tf.as_dtype(name))).numpy()
    assert_same(tensor_protos.to_array(protos.Tensor.FromString(packed)), array)


@given(
    st.integers(0, 25),
    st.lists(st.integers(-1, 4), max_size=3),
    st.binary(max_size=16),
    st.lists(st.integers(0, 300), max_size=4),
)
def test_any_tensor_proto_is_read_or_refused(dtype, shape, content, values):
    proto = protos.Tensor(
        dtype=dtype,
        tensor_shape={"dim": [{"size": n} for n in shape]},
        tensor_content=content,
        int_val=values,
        scomplex_val=values,
    )
    with contextlib.suppress(RequestError):
        assert list(tensor_protos.to_array(proto).shape) == shape


def test_a_short_typed_field_is_filled_with_its_last_value():
    assert tensor_protos.to_array(tf.make_tensor_proto([1, 2], shape=[4])).tolist() == [1, 2, 2, 2]
    assert tensor_protos.to_array(tf.make_tensor_proto(b"a\0", shape=[2])).tolist() == [b"a\0"] * 2


@given(JSON, st.sampled_from(["float64", "int64", "uint8", "bool"]))
def test_any_json_is_kept_as_it_is_or_refused(value, dtype):
    with contextlib.suppress(RequestError):
        array = arrays.from_json(value, dtype)
        np.testing.assert_array_equal(array, np.array(value, dtype))
        assert dtype == "float64" or array.tolist() == value
        assert "null" not in json.dumps(value)


@pytest.mark.parametrize(
    ("value", "dtype", "words"),
    [
        ([1.9], "int64", "not whole"),
        ([256], "uint8", "outside 0..255"),
        ([2**63], "int64", "outside"),
        ([1e17], "int64", "too large to be an exact integer"),
        ([1e39], "float32", "too large for float32"),
        ([10**400], "float64", "too large"),
        ([1.0, True], "float32", "true or false"),
        ([1], "bool", "a number"),
        (["1"], "float32", "a string"),
        ([None], "float32", "null"),
        ([1], "string", "a number"),
        (["\ud800"], "string", "surrogate"),
        ([[1], 2], "int32", "side by side"),
        ([[1], [1, 2]], "int32", r"\(1 and 2\)"),
        ([np.array([1.5])], "int32", "not whole"),
        ([np.array([-1])], "uint8", "outside"),
        ([np.array([True])], "float32", "bool"),
        ([np.array([1j])], "float32", "complex"),
        ([np.array(["1"])], "float32", "a string"),
    ],
)
def test_nothing_is_cast(value, dtype, words):
    with pytest.raises(RequestError, match=words):
        arrays.from_json(value, dtype)


def test_numpy_and_python_values_mix_without_loss():
    assert arrays.from_json([np.array([2**53 + 1]), [np.int8(3)], (4.0,)], "int64").tolist() == [[2**53 + 1], [3], [4]]
    assert arrays.from_json([np.array(["é"]), [b"\0"]], "string").tolist() == [["é".encode()], [b"\0"]]


@given(st.binary(max_size=99), st.booleans(), st.booleans(), st.sampled_from(["", "\n", "\r\n  "]), st.booleans())
def test_every_spelling_of_base64_gives_the_same_bytes(data, url_safe, padded, line_end, uri):
    text = (base64.urlsafe_b64encode if url_safe else base64.b64encode)(data).decode()
    text = text if padded else text.rstrip("=")
    text = line_end.join(textwrap.wrap(text, 16, break_on_hyphens=False)) + line_end
    assert binary.decode("data:image/png;base64," * uri + text) == data


@pytest.mark.parametrize("text", ["aGVs bG8h", "aGVs*bG8h", "aGVsb", "aA==aA==", "a-b/", "b'aGVs'", "aGVsé", 3])
def test_broken_base64_is_refused(text):
    with pytest.raises(RequestError):
        binary.decode(text)


@given(st.binary(max_size=30) | JSON.map(json.dumps).map(str.encode))
def test_any_text_is_json_or_refused(text):
    with contextlib.suppress(RequestError):
        value = jsontext.loads(text)
        assert jsontext.dumps(jsontext.loads(jsontext.dumps(value))) == jsontext.dumps(value)


FEATURES = (
    st.lists(st.integers(-(2**63), 2**63 - 1), min_size=1)
    | st.lists(st.floats(width=32, allow_nan=False), min_size=1)
    | st.lists(st.binary(), min_size=1)
)


@given(st.dictionaries(st.text(max_size=4), FEATURES, max_size=3))
def test_examples_read_back_in_tensorflow(features):
    parsed = tf.train.Example.FromString(examples.serialize(features)).features.feature
    assert {name: list(getattr(f, f.WhichOneof("kind")).value) for name, f in parsed.items()} == features


@pytest.mark.parametrize("value", [[1, 2.0], [[1]], None, [1, "a"], {"c": 1}])
def test_unfit_features_are_refused(value):
    with pytest.raises(RequestError, match="feature 'x'"):
        examples.serialize({"x": value})


@given(records=st.lists(st.binary(max_size=20), min_size=1, max_size=4), where=st.integers(0))
def test_tfrecords_are_read_and_any_damage_is_seen(tmp_path_factory, records, where):
    path = tmp_path_factory.getbasetemp() / "records"
    with tf.io.TFRecordWriter(str(path)) as writer:
        for record in records:
            writer.write(record)
    data = bytearray(path.read_bytes())
    assert list(tfrecord.read(io.BytesIO(data))) == records
    assert isinstance(list(tfrecord.read(io.BytesIO(data[:-1])))[-1], RequestError)
    data[where % len(data)] ^= 1
    read = list(tfrecord.read(io.BytesIO(data)))
    assert sum(isinstance(record, RequestError) for record in read) == 1
    assert all(got == wanted for got, wanted in zip(read, records, strict=False) if isinstance(got, bytes))


def test_a_typed_field_that_would_be_misread_is_refused():
    with pytest.raises(RequestError, match="in double_val, not in float_val"):
        tensor_protos.to_array(protos.Tensor(dtype=1, tensor_shape={"dim": [{"size": 2}]}, double_val=[1, 2]))
    with pytest.raises(RequestError, match="1 values do not make"):
        tensor_protos.to_array(
            protos.Tensor(dtype=7, tensor_shape={"dim": [{"size": 10**5}]}, string_val=[bytes(10**6)])
        )


@pytest.mark.parametrize("collecting", [True, False])
def test_parsing_leaves_the_garbage_collector_as_it_was(collecting):
    (gc.enable if collecting else gc.disable)()
    try:
        assert (jsontext.loads("[1]"), jsontext.loads("[Infinity]")) == ([1], [float("inf")])
        assert gc.isenabled() == collecting
    finally:
        gc.enable()
