"""Reading and writing in pieces gives what doing it whole gives. Here the pieces are tiny."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_st

from estimator_export import RequestError
from estimator_export._base.wire import arrays, instances, jsontext, long_json, replies, rows
from estimator_export._base.wire.dialects import GCLOUD, TF_SERVING
from estimator_export._base.wire.signature import Signature, TensorInfo

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)
TEXT = st.text('"\\,[]{}:é a', max_size=8)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-99, 99) | st.floats(allow_nan=False) | TEXT,
    lambda inner: st.lists(inner, max_size=6) | st.dictionaries(TEXT, inner, max_size=4),
    max_leaves=25,
)


@pytest.fixture(scope="module", autouse=True)
def tiny_pieces():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"PIECE_BYTES": 16, "WHOLE_COST": -1, "_SHORT_MEMBER": 4}.items():
            patch.setattr(long_json, name, value)
        patch.setattr(replies, "VALUES_AT_ONCE", 4)
        yield


def whole(value):
    if isinstance(value, list | long_json.LongList):
        items = [whole(item) for item in value]
        assert len(items) == len(value)
        return items
    return {key: whole(item) for key, item in value.items()} if isinstance(value, dict) else value


def outcome(read):
    try:
        return read()
    except RequestError:
        return "refused"


@seeded
@given(VALUES, st.sampled_from([None, 0, 9]), st.sampled_from(["utf-8", "utf-8-sig"]))
def test_any_value_reads_back(value, indent, encoding):
    text = json.dumps(value, indent=indent, ensure_ascii=False).replace("\n", "\r\n").encode(encoding)
    assert whole(long_json.loads(text)) == value


@settings(seeded, max_examples=400)
@given(VALUES, st.integers(0, 200), st.integers(0, 2), st.text('"\\,[]{}: 1\ufeff', max_size=2))
def test_a_damaged_text_is_refused_just_when_the_whole_parser_refuses_it(value, position, removed, inserted):
    text = json.dumps([value, [1, 2], {"key": value}])
    position %= len(text)
    damaged = (text[:position] + inserted + text[position + removed :]).encode()
    assert outcome(lambda: whole(long_json.loads(damaged))) == outcome(lambda: jsontext.loads(damaged))


@pytest.mark.parametrize(
    "text",
    [
        '{"instances": [1, 2, 3, 4, 5, 6, 7, 8, oops, 9]}',
        '{"instances": [1, 2, 3, 4, 5,\n 6, 7,\n 8 9]}',
        '{"instances": [1, 2, 3, 4, 5, 6, 7, 8, 9], "unread": [1, 2, 3, 4, 5, 6, 7, x]}',
        '{"x": [1, 2, 3, 4, 5]}\n{"x": [1, 2, 3, 4, 5]}',
    ],
)
def test_an_error_has_its_place_in_the_whole_text(text):
    with pytest.raises(jsontext.JsonError) as expected:
        jsontext.loads(text)
    with pytest.raises(jsontext.JsonError) as raised:
        long_json.loads(text.encode())
    assert str(raised.value) == str(expected.value)


def test_absurd_texts_are_refused():
    with pytest.raises(RequestError, match="nested too deeply"):
        long_json.loads(b"[" * 100 + b"]" * 100)
    with pytest.raises(RequestError, match="more than 10,000 names"):
        long_json.loads(b"{" + b'"":0,' * 10_001 + b'"":0}')


@seeded
@given(st.recursive(st.sampled_from([1, 2, 2.0, 300]), lambda inner: st.lists(inner, max_size=4), max_leaves=12))
def test_a_tensor_is_the_same_or_refused_alike(value):
    text = json.dumps([value, value, value[:3] if isinstance(value, list) else value]).encode()
    for dtype in ("float32", "uint8", "int64"):

        def read(parse, dtype=dtype):
            return outcome(lambda: repr(arrays.from_json(parse(text), dtype, whole_floats=False)))

        assert read(long_json.loads) == read(jsontext.loads)


SIGNATURE = Signature("s", {"x": TensorInfo("x:0", "int32", (None, None))}, {})


@pytest.mark.parametrize("dialect", [GCLOUD, TF_SERVING])
@pytest.mark.parametrize("odd", [[1, 2], [1], {"x": [1, 2]}, {"y": [1, 2]}, [1, "a"], list(range(20))], ids=str)
def test_instances_give_the_same_feeds_or_the_same_error_wherever_the_odd_ones_begin(dialect, odd):
    def read(parse, text):
        try:
            return instances.to_feeds(SIGNATURE, parse(text), dialect)["x"].tolist()
        except RequestError as error:
            return str(error)

    for position in range(9):
        text = json.dumps([[n, n] for n in range(position)] + [odd] * 3).encode()
        assert read(long_json.loads, text) == read(jsontext.loads, text)


@pytest.mark.parametrize("dialect", [GCLOUD, TF_SERVING])
@settings(seeded, max_examples=60)
@given(numpy_st.arrays("float32", numpy_st.array_shapes(max_dims=3, min_side=0, max_side=5)), st.booleans())
def test_a_reply_is_the_same_in_pieces(dialect, array, alone):
    outputs = {"y": array} if alone else {"y": array, "key_bytes": np.full(len(array), b"k", object)}
    columns = {name: arrays.to_json(one, name, short_floats=dialect.short_floats) for name, one in outputs.items()}
    expected = {
        replies.in_rows: list(rows.from_outputs(outputs, dialect)),
        replies.in_columns: columns["y"] if alone and dialect is TF_SERVING else columns,
    }
    for write, value in expected.items():
        assert json.dumps(json.loads(b"".join(write(outputs, dialect)))) == json.dumps(value)
