"""The three builders: fields as placeholders, in tf.Example records and in CSV lines."""

import contextlib
import csv
import io

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import estimator_export as ee
from estimator_export import Bytes, Tensor
from support.images import read, refusal_in, refused

BUILDERS = [ee.build_serving_input_fn, ee.build_example_serving_input_fn, ee.build_csv_serving_input_fn]


@contextlib.contextmanager
def serving(serving_input_fn):
    """A function from a request's tensors to the features and the passthrough, as lists."""
    with tf.Graph().as_default() as graph:
        receiver = serving_input_fn()
    features = receiver.features if isinstance(receiver.features, dict) else {"bare": receiver.features}

    def call(**request):
        feeds = {receiver.receiver_tensors[name]: value for name, value in request.items()}
        return {name: value.tolist() for name, value in session.run(features | receiver.passthrough, feeds).items()}

    call.receiver = receiver
    with contextlib.closing(tf.compat.v1.Session(graph=graph)) as session:
        yield call


def example(**fields):
    record = tf.train.Example()
    for name, values in fields.items():
        kind = {bytes: "bytes_list", float: "float_list", int: "int64_list"}[type(values[0])]
        getattr(record.features.feature[name], kind).value.extend(values)
    return record.SerializeToString()


def test_placeholders_are_flat_and_batched_and_the_model_never_sees_a_key():
    features = {"a b": Tensor((2, None), "int32"), "été": Tensor(field="y")}
    with serving(ee.build_serving_input_fn(features, passthrough={"id": Tensor((), "int64")})) as call:
        specs = {name: (t.dtype.name, t.shape.as_list()) for name, t in call.receiver.receiver_tensors.items()}
        assert specs == {"a b": ("int32", [None, 2, None]), "y": ("float32", [None]), "id": ("int64", [None])}
        assert list(call.receiver.features) == ["a b", "été"]
        assert call(**{"a b": [[[1], [2]]]}, y=[0.5], id=[2**62]) == {"a b": [[[1], [2]]], "été": [0.5], "id": [2**62]}


def test_one_bare_input_gives_a_bare_feature():
    with serving(ee.build_serving_input_fn(Tensor(), passthrough=["key"])) as call:
        assert call(input=[1], key=["k"]) == {"bare": [1], "key": [b"k"]}


def test_a_default_fills_the_batch():
    optional = {"pair": Tensor((2,), default=1), "name": Tensor((), "string", default="é")}
    with serving(ee.build_serving_input_fn({"x": Tensor(), **optional})) as call:
        assert call(x=[5, 6], name=["a", "b"]) == {"x": [5, 6], "pair": [[1, 1], [1, 1]], "name": [b"a", b"b"]}
        assert call(x=[]) == {"x": [], "pair": [], "name": []}
    with serving(ee.build_serving_input_fn(optional)) as call:
        assert call(pair=np.zeros((3, 2)))["name"] == ["é".encode()] * 3


@pytest.mark.parametrize("build", BUILDERS)
def test_a_sample_is_a_valid_request_for_the_same_values_in_every_format(build):
    features = {"f": Tensor((2, 2)), "i": Tensor((), "uint8"), "b": Tensor((2,), bool), "s": Tensor((), str)}
    expected = ee.build_serving_input_fn(features, passthrough=["key"]).sample(3)
    serving_input_fn = build(features, passthrough=["key"])
    with serving(serving_input_fn) as call:
        assert call(**serving_input_fn.sample(3)) == {name: batch.tolist() for name, batch in expected.items()}
        assert call(**serving_input_fn.sample(0)) == {name: [] for name in expected}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: BUILDERS[0]({"a": ee.Image((2, 2)), "b": ee.Image((2, 2))}), "both read the field 'image_bytes'"),
        (lambda: BUILDERS[0]({"key": Tensor()}, passthrough=["key"]), "both read the field 'key'"),
        (lambda: BUILDERS[0]({}), "features is empty"),
        (lambda: BUILDERS[0]({"a": tf.float32}), "must be an Image, a Tensor or Bytes"),
        (lambda: BUILDERS[0](Tensor(), passthrough=[Tensor()]), "list of names"),
        (lambda: BUILDERS[0](Tensor())(), "only runs inside a graph"),
        (lambda: BUILDERS[1](Tensor((None, None))), "more than one open axis"),
        (lambda: BUILDERS[2](ee.Image((2, 2))), "must be a Tensor, not Image"),
        (lambda: BUILDERS[2](Tensor((None,))), "fixed number of CSV cells"),
        (lambda: BUILDERS[2]({"a": Tensor()}, columns=["b"]), "has 'a' 0 times"),
        (lambda: Tensor("int64"), "The dtype comes second"),
        (lambda: Tensor((), "complex64"), "dtype must be"),
        (lambda: Tensor((), "int32", default=0.5), "not a value of dtype int32"),
        (lambda: Tensor((), "uint8", default=-1), "not a value of dtype uint8"),
        (lambda: Tensor((), "string", default=0), "not a value of dtype string"),
        (lambda: Tensor((2,), default=[1, 2, 3]), r"must have shape \(2,\)"),
        (lambda: Bytes("wav"), "must be a function"),
    ],
)
def test_a_description_that_cannot_work_is_refused(make, message):
    with pytest.raises(ee.ConfigError, match=message):
        make()


def test_bytes_go_through_the_users_decoder():
    def samples(wav):
        return tf.audio.decode_wav(wav, desired_channels=1, desired_samples=3).audio[:, 0]

    wav = tf.audio.encode_wav([[0.5], [-0.25]], 8000).numpy()
    serving_input_fn = ee.build_serving_input_fn({"sound": Bytes(samples, field="wav_bytes")})
    assert serving_input_fn.sample() is None
    with serving(serving_input_fn) as call:
        assert call(wav_bytes=[wav, wav]) == {"sound": [[0.5, -0.25, 0]] * 2}


def test_bytes_of_different_lengths_are_never_padded():
    with serving(ee.build_serving_input_fn({"x": Bytes(lambda data: tf.io.decode_raw(data, tf.uint8))})) as call:
        assert call(x=[b"\1\2", b"\3\4"]) == {"x": [[1, 2], [3, 4]]}
        assert call(x=[]) == {"x": []}
        with refused(r"instances\[2\]: x decodes to shape 1, but instances\[0\] has 2"):
            call(x=[b"ab", b"cd", b"e"])


@pytest.fixture(scope="module")
def records():
    features = {
        "n": Tensor((), "int32"),
        "w": Tensor((2,), default=[1, 2]),
        "ids": Tensor((None,), "int64", default=[0]),
    }
    with serving(ee.build_example_serving_input_fn(features)) as call:
        yield lambda *examples: call(examples=examples)


def test_each_record_gets_its_own_defaults(records):
    assert records(example(n=[1], ids=[7]), example(n=[2], w=[3.0, 4.0], other=[b"x"])) == {
        "n": [1, 2],
        "w": [[1, 2], [3, 4]],
        "ids": [[7], [0]],
    }


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (example(m=[1]), "the tf.Example has no n"),
        (b"", "the tf.Example has no n"),
        (example(n=[1], w=[1.0]), "w has 1 values in the tf.Example, but needs 2"),
        (example(n=[2**31]), "n is outside the range of int32"),
        (example(n=[1], ids=[1, 2]), r"ids has length 2, but instances\[0\] has 1"),
        (b"this film was great", "examples must be a serialized tf.Example, but is plain text.*SerializeToString"),
        (b'{"n": 1}', "examples must be a serialized tf.Example, but is JSON text"),
        (read("png_rgb.png"), "examples must be a serialized tf.Example, but is a PNG image"),
    ],
    ids=range(8),
)
def test_a_bad_record_is_refused_by_index(records, record, message):
    with refused(rf"^instances\[1\]: {message}"):
        records(example(n=[1]), record)


@pytest.fixture(scope="module")
def lines():
    features = {"city": Tensor((), "string"), "age": Tensor((), "int32"), "xy": Tensor((2,), default=-1)}
    columns = ["age", "label", "city", "xy", "member"]
    passthrough = {"member": Tensor((), "bool", default=False)}
    with serving(ee.build_csv_serving_input_fn(features, passthrough=passthrough, columns=columns)) as call:
        yield lambda *rows: call(csv_row=rows)


@pytest.mark.parametrize(
    "line",
    ["30,x,Köln,.5,,1", '\ufeff"30",x,"Köln",0.5,"",TRUE\r\n', " +30.0 ,,Köln, 5E-1, ,true\r"],
)
def test_a_line_as_people_save_it_gives_the_same_values(lines, line):
    assert lines(line) == {"age": [30], "city": ["Köln".encode()], "xy": [[0.5, -1]], "member": [True]}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "csv_row is blank"),
        ("1,x,a,2,3", "csv_row has 5 cells, but needs 6: age, label, city, xy, member.$"),
        ("1;x;a;2;3;1", "csv_row has 1 cells.*Only commas"),
        ('1,x,a"b,2,3,1', "csv_row has a stray quote"),
        (b"1,x,K\xf6ln,2,3,1", "csv_row is not UTF-8"),
        ("Age,label,city,x,y,member", "the cell age .* header line"),
        (",x,a,2,3,1", "the cell age is empty, and has no default"),
        ("1.5,x,a,2,3,1", "the cell age must be a whole number"),
        ("9999999999999999999,x,a,2,3,1", "the cell age must be a whole number"),
        ("3000000000,x,a,2,3,1", "age is outside the range of int32"),
        ('1,x,a,2,"3,5",1', "the cell xy must be a number"),
        ("1,x,a,2,1e39,1", "xy is outside the range of float32"),
        ("1,x,a,2,3,yes", "the cell member must be true, false, 1 or 0"),
    ],
)
def test_a_bad_line_is_refused_by_index(lines, line, message):
    with refused(rf"^instances\[1\]: {message}"):
        lines("1,x,a,2,3,0", line)


def test_the_header_of_a_table_of_strings_is_not_an_instance():
    with serving(ee.build_csv_serving_input_fn({"a": Tensor((), str), "b": Tensor((), str)})) as call:
        assert call(csv_row=["a,c"]) == {"a": [b"a"], "b": [b"c"]}
        with refused(r"instances\[0\]: csv_row is the header line"):
            call(csv_row=["a,b"])


def test_the_extremes_of_int64_survive_a_line():
    with serving(ee.build_csv_serving_input_fn(Tensor((2,), "int64"))) as call:
        assert call(csv_row=[f"{2**63 - 1},{-(2**63)}"]) == {"bare": [[2**63 - 1, -(2**63)]]}


@settings(max_examples=60)
@given(st.integers(-(2**31), 2**31 - 1), st.text(), st.floats(width=32, allow_nan=False))
def test_whatever_the_csv_module_writes_is_read_back(lines, age, city, x):
    line = io.StringIO()
    csv.writer(line).writerow([age, city, city, x, x, True])
    assert lines(line.getvalue()) == {"age": [age], "city": [city.encode()], "xy": [[x, x]], "member": [True]}


@settings(max_examples=100)
@given(st.lists(st.text('01.e-+" \r\n,né', max_size=3), min_size=4, max_size=4))
def test_any_line_is_read_or_refused_in_our_words(lines, cells):
    try:
        outcome = len(lines("{},{},{},{},1,0".format(*cells))["age"])
    except tf.errors.InvalidArgumentError as error:
        outcome = (refusal_in(error) or error.message)[:13]
    assert outcome in (1, "instances[0]:")
