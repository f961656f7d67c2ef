"""Instances that name the features of a `tf.Example`, on every route that builds the record."""

import base64
import json

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, seed, settings
from hypothesis import strategies as st

import estimator_export as ee
from estimator_export._base.graph.description import Description
from estimator_export._base.wire import named_features
from estimator_export._base.wire.serving import metadata
from support import graphs
from support.commands import invoke
from support.graphs import placeholder

SPEC = {
    "age": tf.io.FixedLenFeature([], tf.float32),
    "grid": tf.io.FixedLenFeature([2, 2], tf.int64, [[0, 0], [0, 7]]),
    "words": tf.io.VarLenFeature(tf.string),
}
ROWS = [{"age": 50, "words": ["a", "bc"], "key": "k"}, {"age": 0.5, "grid": [[1, 2.0], [3, 4]], "key": "l"}]
ANSWERS = [{"key": "k", "y": 50 + 7 + 3}, {"key": "l", "y": 0.5 + 10}]


def total(parsed, axes):
    letters = tf.strings.length(tf.sparse.to_dense(parsed["words"]))
    grid = tf.reduce_sum(parsed["grid"], [-1, -2])
    return parsed["age"] + tf.cast(grid, tf.float32) + tf.cast(tf.reduce_sum(letters, axes), tf.float32)


def whole(records):
    return total(tf.io.parse_example(records, SPEC), 1)


def one_by_one(records):
    def one(record):
        (indices,), (values,), (shape,), (age, grid) = tf.raw_ops.ParseSingleExample(
            serialized=record,
            dense_defaults=[tf.constant([], tf.float32), tf.constant([[0, 0], [0, 7]], tf.int64)],
            num_sparse=1,
            sparse_keys=["words"],
            dense_keys=["age", "grid"],
            sparse_types=[tf.string],
            dense_shapes=[[], [2, 2]],
        )
        return total({"age": age, "grid": grid, "words": tf.SparseTensor(indices, values, shape)}, 0)

    return tf.map_fn(one, records, fn_output_signature=tf.float32)


def twice(records):
    parts = [tf.io.parse_example(records, {name: feature}) for name, feature in SPEC.items()]
    return total(parts[0] | parts[1] | parts[2], 1)


def save(folder, parse=whole):
    def build():
        records, key = placeholder("string"), placeholder("string")
        return {"examples": records, "key": key}, {"y": parse(records), "key": tf.identity(key)}

    return graphs.save(folder, build)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save(tmp_path_factory.mktemp("parsing") / "1")


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize("parse", [whole, one_by_one, twice, lambda text: whole(tf.io.decode_base64(text))])
def test_features_get_the_types_that_the_graph_declares(tmp_path, parse):
    assert ee.Predictor(save(tmp_path, parse)).predict(ROWS) == ANSWERS


def test_features_may_be_nested_numpy_or_mixed_with_records(model):
    example = tf.train.Example()
    example.features.feature["age"].float_list.value.append(2)
    record = example.SerializeToString()
    instances = [
        {"examples": {"age": [1]}, "key": ""},
        {"examples": record, "key": ""},
        {"age": np.float64(3), "grid": [True, False, 0, 0], "words": b"\xff", "key": ""},
        {"age": 4, "grid": [], "words": [], "key": ""},
    ]
    assert [row["y"] for row in ee.Predictor(model).predict(instances)] == [8, 9, 5, 11]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"wrods": ["a"]}, "no feature 'wrods'.*Did you mean 'words'"),
        ({"age": "50"}, "Feature 'age' is float32 .* got a string"),
        ({"age": True}, "got true or false"),
        ({"age": []}, "got 0 value"),
        ({"grid": [1.5, 0, 0, 0]}, "not whole"),
        ({"grid": [1, 2, 3]}, "got 3 value.* needs 4"),
        ({"grid": [[1, 2, 3, 4]]}, r"got shape \[1, 4\]"),
        ({"words": 7}, "got a number"),
        ({"words": None}, "Leave out"),
    ],
)
def test_a_feature_that_does_not_fit_is_refused_by_name(model, change, words):
    with pytest.raises(ee.RequestError, match=rf"^instances\[1\] .*{words}"):
        ee.Predictor(model).predict([ROWS[0], ROWS[0] | change])


def test_a_missing_feature_is_refused_unless_it_has_a_default(model, tmp_path):
    with pytest.raises(ee.RequestError, match=r"Feature 'age' \(float32 \[\]\) is missing"):
        ee.Predictor(model).predict([{"key": ""}])
    features = {"a": ee.Tensor((), "int32"), "examples": ee.Tensor((2,), "int32", default=[1, 2])}
    ee.export_model(lambda a, examples: a + examples[:, 1], tmp_path, ee.build_example_serving_input_fn(features))
    predictor = ee.Predictor(tmp_path)
    assert predictor.predict([{"a": 1}, {"a": 1, "examples": [5, 6]}]) == [{"output": 3}, {"output": 7}]
    with pytest.raises(ee.RequestError, match="Feature 'a' .* is missing"):
        predictor.predict([{}])


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.txt"])
def test_batch_predict_sets_a_misspelt_record_aside(model, tmp_path, name):
    (tmp_path / name).write_text(lines([*ROWS, {"aeg": 1, "key": "m"}]))
    paths = ["--input-paths", tmp_path / name, "--output-path", tmp_path / "out"]
    invoke("batch", "predict", "--model-dir", model, *paths)
    results = "".join(path.read_text() for path in (tmp_path / "out").glob("prediction.results*"))
    assert [json.loads(line) for line in results.splitlines()] == ANSWERS
    assert "no feature 'aeg'" in "".join(path.read_text() for path in (tmp_path / "out").glob("*errors*"))


def test_request_writes_records_for_other_servers(model, tmp_path):
    (tmp_path / "rows.JSONL").write_text(lines(ROWS))
    written = invoke("request", model, tmp_path / "rows.JSONL").stdout
    assert written == invoke("request", model, "--json-instances", "-", stdin=lines(ROWS)).stdout
    instances = [json.loads(line) for line in written.splitlines()]
    features = tf.train.Example.FromString(base64.b64decode(instances[0]["examples"]["b64"])).features.feature
    assert (features["age"].float_list.value, set(features)) == ([50], {"age", "words"})
    assert ee.Predictor(model).predict(instances) == ANSWERS
    refused = invoke("request", model, "-", stdin=lines([ROWS[0], {"Age": 1, "key": ""}]))
    assert (refused.exit_code, refused.stdout) == (1, "")
    assert "stdin, line 2" in refused.stderr


def test_request_guesses_types_only_when_told_to(model, tmp_path):
    reply = tmp_path / "metadata.json"
    reply.write_text(json.dumps(metadata.to_json("m", 1, Description(model).meta_graph.signature_def)))
    row = lines([{"age": 50.0, "key": "k"}])
    assert invoke("request", reply, "-", stdin=row).exit_code == 1
    guessed = invoke("request", reply, "-", "--example", stdin=row)
    assert "80.0 a float" in guessed.stderr
    assert ee.Predictor(model).predict([json.loads(guessed.stdout)]) == [{"key": "k", "y": 57}]


def test_records_read_back_as_their_features(model):
    signature = Description(model).signatures["serving_default"]

    @seed(0)
    @settings(max_examples=50, deadline=None, database=None)
    @given(
        st.floats(allow_nan=False, width=32),
        st.lists(st.integers(-(2**63), 2**63 - 1), min_size=4, max_size=4),
        st.lists(st.binary()),
    )
    def check(age, grid, words):
        instance = named_features.to_record(signature, {"age": age, "grid": grid, "words": words}, "")
        parsed = tf.io.parse_single_example(instance["examples"], SPEC)
        assert parsed["age"] == age
        assert parsed["grid"].numpy().ravel().tolist() == grid
        assert parsed["words"].values.numpy().tolist() == words

    check()
