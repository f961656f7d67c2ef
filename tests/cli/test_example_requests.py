"""Each request that `inspect` prints, sent to the route that it is for; and inputs that have no batch axis."""

import json
import shlex
import urllib.parse

import pytest
import tensorflow as tf

import estimator_export as ee
from support import graphs, servers
from support.commands import invoke
from support.graphs import v1
from support.paths import DATA


def of(function, **specs):
    def build():
        inputs = {name: spec() if callable(spec) else v1.placeholder(*spec) for name, spec in specs.items()}
        return inputs, {"y": function(**inputs)}

    return build


def switched(x, phase_train):
    off, on = tf.raw_ops.Switch(data=x, pred=phase_train)
    return tf.raw_ops.Merge(inputs=[off * 2, on * 3]).output


def convolved(x):
    return tf.reduce_sum(tf.nn.conv2d(x, tf.ones([7, 7, 3, 1]), 4, "VALID"), [1, 2])


def parsed(records):
    return tf.io.parse_example(records, {"a": tf.io.FixedLenFeature([2], tf.int64)})["a"]


ROWS, TEXT, SOUND = ("float32", [None, 2]), ("string", [None]), ("float32", [None])
KINDS = {
    "switch": of(switched, x=ROWS, phase_train=("bool", ())),
    "switch of unknown rank": of(switched, x=ROWS, phase_train=("bool", None)),
    "switch with a default": of(switched, x=ROWS, phase_train=lambda: v1.placeholder_with_default(False, ())),
    "switch beside a fixed batch": of(
        lambda x, phase_train: tf.reshape(switched(x, phase_train), [4, 2]),
        x=("float32", [4, 2]),
        phase_train=("bool", ()),
    ),
    "cond": of(lambda x, on: tf.cond(on, lambda: x * 3, lambda: x * 2), x=ROWS, on=("bool", None)),
    "dropout": of(lambda x, keep: v1.nn.dropout(x, keep_prob=keep), x=ROWS, keep=("float32", None)),
    "count": of(lambda x, k: tf.math.top_k(x, k).values, x=ROWS, k=("int32", ())),
    "weights": of(lambda x, w: x * w, x=ROWS, w=lambda: v1.placeholder_with_default([1.0, 2.0], [2])),
    "loudness": of(lambda x: tf.reduce_max(x), x=SOUND),
    "running sum": of(lambda x: tf.cumsum(x), x=SOUND),
    "blocks": of(lambda x: tf.reduce_sum(tf.reshape(x, [-1, 3]), 1), x=SOUND),
    "frames": of(lambda x: tf.signal.frame(x, 400, 160)[0], x=SOUND),
    "spectrogram": of(lambda x: tf.abs(tf.signal.stft(x, 400, 160))[:, :2], x=SOUND),
    "clip": of(lambda x: tf.nn.softmax(x[None]), x=("float32", [4])),
    "fixed batch": of(lambda x: tf.reshape(x, [4, 2]) * 2, x=("float32", [4, 2])),
    "labels": of(lambda x: tf.constant(["a", "b", "c"]), x=ROWS),
    "any size": of(convolved, x=("float32", [1, None, None, 3])),
    "any length": of(lambda x: tf.nn.conv1d(x, tf.ones([5, 2, 1]), 1, "VALID"), x=("float32", [None, None, 2])),
    "any rank": of(lambda x: x * 2, x=("float32", None)),
    "digits": of(lambda x: tf.strings.to_number(x), x=TEXT),
    "wav": of(lambda x_bytes: tf.audio.decode_wav(x_bytes).sample_rate, x_bytes=("string", ())),
    "records": of(lambda x: parsed(x), x=TEXT),
    "records in base64": of(lambda x: parsed(tf.io.decode_base64(x)), x=TEXT),
    "records in a column": of(lambda x: parsed(x[:, 0]), x=("string", [None, 1])),
    "csv": of(lambda x: tf.io.decode_csv(x, [0, ""], ";")[0], x=TEXT),
}
UNCLEAR = {
    "matrix of any rank": of(lambda x: x @ tf.ones([5, 1]), x=("float32", None)),
    "raw pixels": of(lambda x: tf.reshape(tf.io.decode_raw(x, tf.uint8), [-1, 784]), x=TEXT),
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    builds = KINDS | UNCLEAR
    return graphs.save(tmp_path_factory.mktemp("kinds") / "1", lambda: {key: build() for key, build in builds.items()})


@pytest.fixture(scope="module")
def server(model):
    with servers.serving("--model_base_path", model.parent) as running:
        yield running


def signatures(model):
    return json.loads(invoke("inspect", model, "--format=json").stdout)["signatures"]


def assert_accepted_locally(model, found):
    body = json.dumps(found["example_request"])
    for command in (["local", "predict", "--model-dir"], ["inspect"]):
        result = invoke(*command, model, "--json-request=-", stdin=body)
        assert result.exit_code == 0, result.stderr


@pytest.mark.parametrize("kind", KINDS)
def test_each_printed_request_is_accepted(model, server, kind):
    found = json.loads(invoke("inspect", model, "--format=json", "--signature-name", kind).stdout)["signatures"][kind]
    assert_accepted_locally(model, found)
    *words, _, _, body, url = shlex.split(found["curl"])
    if body == "@-":
        body = invoke(*words[1:-1]).stdout
    status, reply = server.call(urllib.parse.urlsplit(url).path, body)
    assert status == 200, reply


@pytest.mark.parametrize("export", sorted(DATA.glob("legacy/*/export")), ids=lambda path: path.parent.name)
def test_the_requests_for_old_estimators_exports_are_accepted(export):
    for key, found in signatures(export).items():
        assert ee.Predictor(export, key).predict(found["example_request"]["instances"])


def test_no_request_is_printed_on_a_guess(model):
    found = signatures(model)
    assert [(found[kind]["example_request"], found[kind]["curl"]) for kind in UNCLEAR] == [(None, None)] * 2
    assert "No example request" in invoke("inspect", model, "--signature-name=raw pixels").stdout


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind.startswith("switch")])
def test_each_instance_gets_its_own_switch(model, kind):
    instances = [{"x": [1, 2], "phase_train": False}, {"x": [3, 4], "phase_train": True}]
    assert ee.Predictor(model, kind).predict(instances) == [{"y": [2, 4]}, {"y": [9, 12]}]


def test_a_switch_that_cannot_be_fed_gets_advice(model, server):
    with pytest.raises(ee.RequestError, match="in each instance.*--set phase_train=false"):
        ee.Predictor(model, "switch of unknown rank").predict([{"x": [1, 2]}])
    rows = {"signature_name": "switch of unknown rank", "instances": [{"x": [1, 2], "phase_train": False}] * 2}
    status, reply = server.call("/v1/models/default:predict", rows)
    assert (status, "columnar" in reply["error"]) == (400, True)


@pytest.mark.parametrize(
    ("kind", "answers"),
    [("loudness", [3, 9]), ("running sum", [[1, 3, 6], [4, 9, 15, 22, 30, 39]]), ("blocks", [[6], [15, 24]])],
)
def test_an_instance_may_be_a_whole_series(model, kind, answers):
    rows = ee.Predictor(model, kind).predict([[1, 2, 3], {"x": [4, 5, 6, 7, 8, 9]}])
    assert [row["y"] for row in rows] == answers


def test_a_series_is_never_filled_up_and_a_batch_is_no_series(model, tmp_path):
    clip = ee.Predictor(model, "clip")
    assert clip.predict([[1, 1, 1, 1]]) == [{"y": [0.25] * 4}]
    with pytest.raises(ee.RequestError, match="too few"):
        clip.predict([1])
    with pytest.raises(ee.RequestError, match="one axis too many.*If the axis is time"):
        ee.Predictor(graphs.elementwise(tmp_path, lambda x: x[:, None] * 2)).predict([[1, 2]])


def test_a_fixed_batch_takes_fewer_instances_and_names_a_bad_one(model, tmp_path):
    rows = ee.Predictor(model, "fixed batch").predict([[n, 0] for n in range(5)])
    assert rows == [{"y": [2 * n, 0]} for n in range(5)]
    numbers = graphs.save(tmp_path, of(lambda x: tf.reshape(tf.strings.to_number(x), [4]), x=("string", [4])))
    with pytest.raises(ee.RequestError, match=r"^instances\[5\]"):
        ee.Predictor(numbers).predict([*"12345", "six"])
