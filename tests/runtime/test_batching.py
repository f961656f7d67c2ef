"""Whatever batches a tool chooses, each instance gets the answer that it gets alone. No model here is our export."""

import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export._base.runtime.model import Model
from support import batches, graphs
from support.graphs import elementwise, v1


def lengths(text):
    return tf.strings.length(tf.strings.split(text, "|")).to_tensor()


def with_fixed_batch(folder, function):
    def build():
        x = v1.placeholder("float32", [4, 1])
        return {"x": x}, {"y": function(x)}

    return graphs.save(folder, build)


TEXTS = ["ab"] * 130 + ["a|b|c", "abc"] + ["ab"] * 9
NUMBERS = [[number] for number in range(1, 11)]
CASES = {
    "padding in a later batch": (
        lambda folder: elementwise(folder, lambda x: tf.reduce_mean(tf.cast(lengths(x), "float32"), 1), "string"),
        TEXTS,
        [2] * 130 + [1, 3] + [2] * 9,
    ),
    "a padded output": (
        lambda folder: elementwise(folder, lengths, "string"),
        TEXTS,
        [[2]] * 130 + [[1, 1, 1], [3]] + [[2]] * 9,
    ),
    "the batch's mean": (lambda folder: elementwise(folder, lambda x: x - tf.reduce_mean(x)), [1, 2, 6], [0, 0, 0]),
    "a running sum": (lambda folder: elementwise(folder, tf.cumsum, "float32", 1), NUMBERS, NUMBERS),
    "a switch that one late value throws": (
        lambda folder: elementwise(folder, lambda x: tf.where(tf.reduce_max(x) > 1e6, -x, x), "float32", 1),
        [[1]] * 120 + [[1e7], [1]],
        [[1]] * 120 + [[-1e7], [1]],
    ),
    "a fixed batch size": (
        lambda folder: with_fixed_batch(folder, lambda x: x / tf.reduce_max(x)),
        NUMBERS,
        [[1]] * 10,
    ),
    "a squeezed batch axis": (
        lambda folder: elementwise(folder, lambda x: tf.squeeze(tf.tile(x, [1, 3])) @ tf.ones([3, 1]), "float32", 1),
        [[1]] * 65,
        [[3]] * 65,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_each_tool_answers_as_for_the_instance_alone(tmp_path, name):
    build, instances, values = CASES[name]
    model, expected = build(tmp_path / "model"), [{"y": value} for value in values]
    path = batches.write(tmp_path / "a.jsonl", batches.json_lines(instances))
    assert ee.Predictor(model).predict(instances) == expected
    assert ee.Predictor(model, enable_batching=True).predict(instances) == expected
    assert batches.local_rows(model, "--json-instances", path) == expected
    for flags in [[], ["--runner=direct"]] if "padding" in name else [[]]:
        batches.predict(model, path, tmp_path / "out", "--overwrite", *flags)
        assert batches.read(tmp_path / "out") == expected


def test_a_dependence_that_no_probe_finds_changes_no_answer_unless_the_user_vouches(tmp_path, caplog):
    def rarely(x):
        return x + tf.cast(tf.equal(x, 55) & tf.reduce_any(tf.equal(x, 77)), "float32")

    model, instances = elementwise(tmp_path / "model", rarely), [*range(8), 55, 77, 9]
    path = batches.write(tmp_path / "a.jsonl", batches.json_lines(instances))
    for flags, answer in [([], 55), (["--enable-batching"], 56)]:
        assert ee.Predictor(model, enable_batching=bool(flags)).predict(instances)[8] == {"y": answer}
        assert batches.local_rows(model, "--json-instances", path, *flags)[8] == {"y": answer}
        batches.predict(model, path, tmp_path / "out", "--overwrite", *flags)
        assert batches.read(tmp_path / "out")[8] == {"y": answer}
    assert "--enable-batching" not in caplog.text
    ee.Predictor(model).predict([1] * 1000)
    assert "--enable-batching" in caplog.text


def test_local_predict_answers_instances_that_cannot_share_a_batch(tmp_path):
    model = elementwise(tmp_path / "model", lambda x: tf.reduce_sum(x, 1), "int32", None)
    path = batches.write(tmp_path / "a.jsonl", batches.json_lines([[1], [1, 2], [3, 4], [1, 2, 3]]))
    assert batches.local_rows(model, "--json-instances", path) == [{"y": total} for total in (1, 3, 7, 6)]


@pytest.mark.parametrize(
    ("function", "dtype", "instance", "calls"),
    [
        (lambda x: tf.nn.softmax(x[:, None] @ tf.linspace([0.0], [1.0], 50, axis=1)), "float32", lambda n: n / 7, [64]),
        (lambda x: tf.reduce_sum(lengths(x), 1), "string", lambda n: "a|" * (n % 5), [64, 1, 1]),
    ],
    ids=["proved", "harmless padding, vouched for"],
)
def test_independent_instances_still_share_calls(tmp_path, monkeypatch, function, dtype, instance, calls):
    predictor = ee.Predictor(elementwise(tmp_path, function, dtype), enable_batching=dtype == "string")
    instances = [instance(number) for number in range(64)]
    predictor.predict(instances)
    sizes, run = [], Model.run
    monkeypatch.setattr(Model, "run", lambda *call: sizes.append(len(call[2]["x"])) or run(*call))
    predictor.predict(instances)
    assert sizes == calls


def test_a_model_with_state_sees_each_instance_once(tmp_path):
    def build():
        x, calls = graphs.placeholder(), tf.Variable(0.0)
        return {"x": x}, {"y": x + calls.assign_add(1.0)}

    assert ee.Predictor(graphs.save(tmp_path, build)).predict([0] * 6) == [{"y": count} for count in range(1, 7)]
