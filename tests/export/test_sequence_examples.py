"""`tf.SequenceExample` records: shown, built from named features, and taken off."""

import base64
import json

import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import estimator_export as ee
from support import graphs
from support.commands import invoke
from support.reported_models import frame, sequences

v1 = tf.compat.v1
FULL = {"age": 30, "waits": [[1, 2], [3, 4]], "notes": [5, 6], "tags": [["ab", "c"], []], "bills": [[1, 2], [], [4]]}
SHORT = {"age": 1, "waits": [[2, 2]]}
ANSWERS = [{"mean": 35, "notes": 11, "letters": 3, "bills": 25}, {"mean": 5, "notes": 0, "letters": 0, "bills": 0}]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return graphs.save(tmp_path_factory.mktemp("sequences") / "1", sequences)


def test_inspect_shows_the_features(model):
    shown = invoke("inspect", model).stdout
    assert "a serialized tf.SequenceExample" in shown
    found = json.loads(invoke("inspect", model, "--format=json").stdout)["signatures"]["serving_default"]
    features = {name: (one["shape"], one["optional"]) for name, one in found["inputs"]["records"]["features"].items()}
    assert features == {
        "age": ([], False),
        "town": ([-1], True),
        "waits": ([-1, 2], False),
        "notes": ([-1], True),
        "tags": ([-1, -1], True),
        "bills": ([-1, -1], True),
    }


def test_named_features_get_the_answers(model):
    assert ee.Predictor(model).predict([FULL, SHORT]) == ANSWERS


@given(
    st.lists(st.lists(st.text(max_size=3), max_size=3), max_size=3),
    st.lists(st.integers(-(2**63), 2**63 - 1), max_size=3),
)
def test_request_writes_what_tensorflow_reads(model, tags, notes):
    written = invoke("request", model, "-", stdin=json.dumps(SHORT | {"tags": tags, "notes": notes})).stdout
    record = tf.train.SequenceExample.FromString(base64.b64decode(json.loads(written)["records"]["b64"]))
    lists = record.feature_lists.feature_list
    assert [[tag.decode() for tag in step.bytes_list.value] for step in lists["tags"].feature] == tags
    assert [list(step.int64_list.value) for step in lists["notes"].feature] == [[note] for note in notes]
    assert record.context.feature["age"].float_list.value == [1]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"waits": 1}, "a list with a value for each step"),
        ({"waits": [[1, 2], [3]]}, "step 1 got 1 value"),
        ({"wait": []}, "'waits'"),
    ],
)
def test_a_feature_that_does_not_fit_is_named(model, change, words):
    with pytest.raises(ee.RequestError, match=rf"instances\[1\].*{words}"):
        ee.Predictor(model).predict([SHORT, SHORT | change])


def test_export_takes_the_parser_off(model, tmp_path):
    result = invoke("export", model, tmp_path, "--features")
    assert result.exit_code == 0, result.stderr
    nan = float("nan")
    padded = FULL | {"tags": [["ab", "c"], ["", ""]], "bills": [[1, 2], [nan, nan], [4, nan]]}
    assert ee.Predictor(tmp_path).predict([padded]) == ANSWERS[:1]
    assert ee.Predictor(tmp_path).predict([SHORT]) == ANSWERS[1:]


def _single(record):
    return tf.io.parse_single_sequence_example(record, None, {"x": tf.io.FixedLenSequenceFeature([], tf.float32)})[1][
        "x"
    ]


def _of_1x(records):
    options = {"Nfeature_list_dense": 1, "feature_list_dense_types": [tf.float32], "feature_list_dense_shapes": [[]]}
    empty = dict.fromkeys(["context_sparse_keys", "context_dense_keys", "feature_list_sparse_keys"], [])  # noqa: RUF024
    parsed = tf.raw_ops.ParseSequenceExample(
        serialized=records,
        debug_name=tf.constant([], tf.string),
        context_dense_defaults=[],
        feature_list_dense_missing_assumed_empty=[],
        feature_list_dense_keys=["x"],
        **empty,
        **options,
    )
    return parsed.feature_list_dense_values[0]


def _single_of_1x(record):
    empty = dict.fromkeys(["context_sparse_keys", "context_dense_keys", "feature_list_sparse_keys"], [])  # noqa: RUF024
    parsed = tf.raw_ops.ParseSingleSequenceExample(
        serialized=record,
        debug_name="",
        context_dense_defaults=[],
        feature_list_dense_keys=[tf.constant("x")],
        feature_list_dense_missing_assumed_empty=tf.constant([], tf.string),
        feature_list_dense_types=[tf.float32],
        feature_list_dense_shapes=[[]],
        **empty,
    )
    return parsed.feature_list_dense_values[0]


@pytest.mark.parametrize(
    ("parse", "shape"),
    [(_single, ()), (_single_of_1x, None), (_of_1x, [None]), (tf.function(_of_1x, autograph=False), [None])],
)
def test_each_parser_is_read(tmp_path, parse, shape):
    def build():
        records = v1.placeholder(tf.string, shape)
        return {"records": records}, {"y": tf.reduce_sum(parse(records), -1)}

    model = graphs.save(tmp_path / "1", build)
    instances = [{"x": [1, 2, 3]}, {"x": [4]}]
    assert ee.Predictor(model).predict(instances) == [{"y": 6}, {"y": 4}]
    assert invoke("export", model, tmp_path / "plain", "--features").exit_code == 0
    assert [ee.Predictor(tmp_path / "plain").predict([one]) for one in instances] == [[{"y": 6}], [{"y": 4}]]


def test_padding_that_changes_an_answer_does_not_reach_a_caller_and_stops_an_export(tmp_path):
    def build():
        records = graphs.placeholder("string")
        return {"records": records}, {"y": tf.reduce_mean(_of_1x(records), 1)}

    model = graphs.save(tmp_path / "1", build)
    assert ee.Predictor(model).predict([{"x": [2]}, *[{"x": [4, 4]}] * 8]) == [{"y": 2}, *[{"y": 4}] * 8]
    with pytest.raises(ee.ExportError, match="allow_batch_dependence"):
        ee.export_model(model, tmp_path / "export")


def test_a_folder_of_frames_becomes_the_steps_of_one_record(tmp_path):
    def build():
        record = v1.placeholder(tf.string, ())
        _, lists = tf.io.parse_single_sequence_example(
            record, None, {"frames": tf.io.FixedLenSequenceFeature([], tf.string)}
        )
        levels = tf.map_fn(lambda file: tf.io.decode_png(file)[0, 0, 0], lists["frames"], fn_output_signature=tf.uint8)
        return {"record": record}, {"levels": levels[tf.newaxis]}

    for number in (9, 10):
        tf.io.write_file(str(tmp_path / f"clip/{number}.png"), frame(number))
    assert ee.Predictor(graphs.save(tmp_path / "1", build)).predict([tmp_path / "clip"]) == [{"levels": [9, 10]}]


def test_a_sequences_parser_gets_no_regress_signature(tmp_path):
    def input_fn():
        records = tf.compat.v1.placeholder(tf.string, [None])
        steps = {"x": tf.io.FixedLenSequenceFeature((), tf.float32, allow_missing=True)}
        return ee.ServingInputReceiver(tf.io.parse_sequence_example(records, {}, steps)[1], {"records": records})

    with pytest.raises(ee.Error, match="tf.Example"):
        ee.export_model(lambda features: tf.reduce_sum(features["x"], 1), tmp_path, input_fn, regress=True)
