"""Labelled outputs, and the reasons why a result cannot be a signature."""

import collections
import itertools

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import estimator_export as ee
from estimator_export.outputs import apply_outputs
from support import graphs

SCORES = tf.constant([[0.25, 0.5, 0.125], [0.75, 0.0, 1.0]])
LABELS = ["tabby cat", "犬", "a/b:0"]


def lists(outputs):
    return {name: tensor.numpy().tolist() for name, tensor in outputs.items()}


def test_labels_in_any_script_are_served_as_keys(tmp_path):
    rows = [dict(zip(LABELS, row, strict=True)) for row in SCORES.numpy().tolist()]

    def build():
        x = graphs.placeholder("float32", 3)
        return {"x": x}, ee.label_scores(LABELS)(x)

    assert ee.Predictor(graphs.save(tmp_path / "1", build)).predict([{"x": row} for row in SCORES.numpy()]) == rows


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: {"p": x}, lambda x: [x], np.asarray])
def test_top_k_gives_the_best_first(wrap):
    assert lists(ee.top_k(np.array(["a", "b", "c"]), 2)(wrap(SCORES))) == {
        "labels": [[b"b", b"a"], [b"c", b"a"]],
        "scores": [[0.5, 0.25], [1.0, 0.75]],
    }


@settings(max_examples=40)
@given(
    st.lists(st.lists(st.integers(0, 3), min_size=6, max_size=6), min_size=1, max_size=3),
    st.sampled_from([("aéc", -1, 3), ("aéc", 3, 3), ("aéc_", -1, 3), (["", "ch", "é", " "], 0, 0), ("a_éc", 1, 1)]),
)
def test_ctc_text_merges_repeats_and_then_drops_blanks(paths, convention):
    vocabulary, blank, blank_class = convention
    texts = ["".join(vocabulary[c] for c, _ in itertools.groupby(path) if c != blank_class) for path in paths]
    assert lists(ee.ctc_text(vocabulary, blank=blank)(tf.one_hot(paths, 4))) == {"text": [t.encode() for t in texts]}


def test_an_empty_batch_gives_no_rows():
    assert lists(ee.ctc_text("ab", blank=-1)(tf.zeros([0, 5, 3]))) == {"text": []}
    assert lists(ee.label_scores(["a"])(tf.zeros([0, 1]))) == {"a": []}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ee.label_scores(["a", "b"])(SCORES), "2 labels need 2 scores per instance, but the model gives 3"),
        (lambda: ee.top_k(list("abcd"), 1)(SCORES), "4 labels need 4 scores"),
        (lambda: ee.label_scores(["a", "b"])(SCORES[:, :1]), "one sigmoid unit"),
        (lambda: ee.label_scores(LABELS)(SCORES[0]), r"shape \[batch, classes\]"),
        (lambda: ee.label_scores(LABELS)({"a": SCORES, "b": SCORES}), "Choose one"),
        (lambda: ee.label_scores(LABELS)([SCORES, SCORES]), "Choose one"),
        (lambda: ee.label_scores(["a", "a"]), "'a' comes more than once"),
        (lambda: ee.label_scores(["a", ""]), "label 1 is empty"),
        (lambda: ee.label_scores({"dog": 1, "cat": 0}), "in the order of the classes, got a dict"),
        (lambda: ee.label_scores({"dog", "cat"}), "in the order of the classes, got a set"),
        (lambda: ee.label_scores("labels.txt"), "got a str"),
        (lambda: ee.top_k(LABELS, 4), "k must be from 1 to the number of labels, 3"),
        (lambda: ee.ctc_text("ab", blank=3), "blank must be a class from 0 to 2"),
        (
            lambda: ee.ctc_text("ab", blank=0)(tf.zeros([1, 4, 3])),
            "fits 2 classes, but the model gives 3.*needs an entry",
        ),
        (lambda: ee.ctc_text("ab", blank=-1)(tf.zeros([1, 4, 4])), "fits 2 or 3 classes"),
    ],
)
def test_labels_that_do_not_fit_are_refused(make, message):
    with pytest.raises(ee.ConfigError, match=message):
        make()


@pytest.mark.parametrize("shape", [None, [None, None]])
def test_a_count_that_is_only_known_when_serving_is_checked_then(shape):
    function = tf.function(ee.top_k(LABELS, 1), input_signature=[tf.TensorSpec(shape)])
    assert function(SCORES)["labels"].shape == (2, 1)
    with pytest.raises(
        tf.errors.InvalidArgumentError, match="3 labels need 3 scores per instance, but the model gives 2"
    ):
        function(SCORES[:, :2])


def test_tensors_get_their_names():
    assert list(apply_outputs(None, SCORES)) == ["output"]
    assert list(apply_outputs(lambda p: {"p": p}, SCORES)) == ["p"]
    assert list(apply_outputs(lambda p: collections.namedtuple("Pair", "a b")(p, p), SCORES)) == ["a", "b"]


@pytest.mark.parametrize(
    ("outputs", "why"),
    [
        (lambda p: [{"cat": p[0, 0]}, {"cat": p[1, 0]}], "returned a list of dicts"),
        (lambda p: "cat", "returned a Python string"),
        (lambda p: {"labels": ["cat", "dog"]}, "under 'labels', a list of Python strings"),
        (lambda p: {"scores": {"cat": p}}, "under 'scores', a dict"),
        (lambda p: [p, p], "a name of its own"),
        (lambda p: None, "returned None"),
        (lambda p: {}, "an empty dict"),
        (lambda p: {0: p}, "the key 0"),
        (lambda p: [dict(zip(LABELS, row, strict=True)) for row in p], "in Python"),
        (lambda p: LABELS[tf.argmax(p[0])], "in Python"),
        (lambda p: p.numpy(), "in Python"),
        (lambda p: np.argmax(p), "in Python"),
        (lambda p: float(p[0, 0]), "in Python"),
    ],
)
def test_what_cannot_be_a_signature_is_explained(outputs, why):
    with tf.Graph().as_default(), pytest.raises(ee.ExportError, match=f"{why}.*label_scores.*top_k.*ctc_text"):
        apply_outputs(outputs, graphs.placeholder("float32", 3))


def test_sparse_and_ragged_outputs_are_told_how_to_become_dense():
    with pytest.raises(ee.ExportError, match="tf.sparse.to_dense"):
        apply_outputs(tf.sparse.from_dense, SCORES)
    with pytest.raises(ee.ExportError, match="to_tensor"):
        apply_outputs(tf.RaggedTensor.from_tensor, SCORES)
