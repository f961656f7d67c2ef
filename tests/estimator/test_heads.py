import numpy as np
import pytest
import tensorflow as tf

from estimator_export import ConfigError, estimator
from estimator_export.estimator._heads import v1 as contrib
from support import canned
from support.canned import NAMES

v1 = tf.compat.v1
REFUSAL = (ValueError, tf.errors.InvalidArgumentError)


def pair(*values):
    return lambda: tf.SparseTensor([[0, 0], [1, 0]], values, [2, 1])


# The head's class, its arguments, labels for two examples, and what we say about them.
INVALID = [
    ("BinaryClassHead", {}, [0, 2], "between 0 and 1"),
    ("BinaryClassHead", {}, [-0.5, 1.0], "between 0 and 1"),
    ("BinaryClassHead", {}, [np.nan, 1.0], "between 0 and 1"),
    ("BinaryClassHead", {}, [[0, 1], [1, 0]], "not a one-hot row"),
    ("BinaryClassHead", {}, [0, 1, 1], "labels must have shape"),
    ("BinaryClassHead", {}, [1], "labels must have shape"),
    ("BinaryClassHead", {}, pair(0, 1), "got a SparseTensor"),
    ("BinaryClassHead", {"label_vocabulary": NAMES[:2]}, ["ant", " bee"], "must be in label_vocabulary"),
    ("MultiClassHead", {"n_classes": 3}, [0, 3], "between 0 and 2"),
    ("MultiClassHead", {"n_classes": 3}, [-1, 0], "between 0 and 2"),
    ("MultiClassHead", {"n_classes": 3}, [0.0, 1.0], "integer class numbers"),
    ("MultiClassHead", {"n_classes": 3}, ["ant", "bee"], "needs a label_vocabulary"),
    ("MultiClassHead", {"n_classes": 3}, None, "need labels"),
    ("MultiClassHead", {"n_classes": 3, "label_vocabulary": NAMES}, ["ant", "Bee"], "must be in label_vocabulary"),
    ("MultiClassHead", {"n_classes": 3, "label_vocabulary": NAMES}, [0, 1], "labels must be strings"),
    ("MultiLabelHead", {"n_classes": 3}, [[0, 2, 1], [0, 0, 0]], "multi-hot"),
    ("MultiLabelHead", {"n_classes": 3}, pair(0, 3), "between 0 and 2"),
    ("MultiLabelHead", {"n_classes": 3, "label_vocabulary": NAMES}, pair("ant", "yak"), "must be in label_vocabulary"),
    ("RegressionHead", {"label_dimension": 2}, [1.0, 2.0], "Check label_dimension"),
    ("RegressionHead", {"weight_column": "wide"}, [1.0, 2.0], "weights must have shape"),
    ("RegressionHead", {"weight_column": "absent"}, [1.0, 2.0], "weight_column is 'absent'"),
    ("RegressionHead", {"loss_fn": lambda labels, logits: tf.reduce_sum(logits)}, [1.0, 2.0], "loss_fn's result"),
    ("LogisticRegressionHead", {}, [0.5, 1.5], "between 0 and 1"),
]


def loss_of(head, labels, hide=lambda tensor: tensor):
    labels = labels() if callable(labels) else None if labels is None else hide(tf.constant(labels))
    return head.loss(labels, hide(tf.zeros([2, head.logits_dimension])), {"wide": hide(tf.ones([2, 3]))})


def loss_in_a_graph(head, labels):
    """Runs with no size known in advance, as with a dataset whose last batch is short."""
    with tf.Graph().as_default(), v1.Session() as session:
        loss = loss_of(head, labels, lambda tensor: v1.placeholder_with_default(tensor, [None] * tensor.shape.rank))
        session.run(v1.tables_initializer())
        return session.run(loss)


@pytest.mark.parametrize("compute", [loss_of, loss_in_a_graph])
@pytest.mark.parametrize(("name", "options", "labels", "message"), INVALID)
def test_invalid_labels_are_refused(compute, name, options, labels, message):
    with pytest.raises(ConfigError if compute is loss_of else REFUSAL, match=message):
        compute(getattr(estimator, name)(**options), labels)


@pytest.mark.oracle
@pytest.mark.parametrize(("name", "options", "labels", "message"), INVALID)
def test_invalid_labels_raise_what_the_real_head_raises(name, options, labels, message):
    with pytest.raises(REFUSAL) as real:
        loss_in_a_graph(getattr(tf.estimator, name)(**options), labels)
    with pytest.raises(real.type):
        loss_in_a_graph(getattr(estimator, name)(**options), labels)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: estimator.MultiClassHead(2), "at least 3.*binary head"),
        (lambda: estimator.MultiClassHead(4, label_vocabulary=NAMES), "3 labels, but n_classes is 4"),
        (lambda: estimator.MultiClassHead(3, label_vocabulary="abc"), "list of strings"),
        (lambda: estimator.MultiClassHead(3, label_vocabulary=[1, 2, 3]), "must hold strings"),
        (lambda: estimator.BinaryClassHead(label_vocabulary=["a", "a"]), "repeats a label"),
        (lambda: estimator.BinaryClassHead(thresholds=[1]), "strictly between"),
        (lambda: estimator.BinaryClassHead(loss_reduction="none"), "loss_reduction must be one of"),
        (lambda: estimator.BinaryClassHead(loss_fn=lambda y, logits: 0), "parameter named 'labels'"),
        (lambda: estimator.BinaryClassHead(weight_column=canned.tags()), "name or a numeric_column"),
        (lambda: estimator.MultiLabelHead(3, classes_for_class_based_metrics=["ant"]), "names from label_vocabulary"),
        (lambda: estimator.MultiLabelHead(3, classes_for_class_based_metrics=[3]), "numbers below 3"),
        (lambda: estimator.MultiHead([estimator.RegressionHead()]), "different names"),
        (lambda: estimator.MultiHead([estimator.RegressionHead(name="a")] * 2), "different names"),
        (lambda: estimator.MultiHead([estimator.RegressionHead(name="a")], [1, 2]), "one weight per head"),
        (lambda: loss_of(estimator.MultiHead([estimator.RegressionHead(name="a")]), [1.0]), "labels must be a dict"),
        (lambda: estimator.RegressionHead(2).predictions(tf.ones([2, 3])), r"logits must have shape \[batch, ..., 2\]"),
        (lambda: estimator.BinaryClassHead().predictions(tf.ones([2, 1]), ["scores"]), "keys must be among"),
        (lambda: contrib.regression_head().create_estimator_spec({}, "train", [[1.0]], [1.0]), "got neither"),
        (lambda: contrib.regression_head().create_estimator_spec({}, "predict", [[1.0]]), "one of ModeKeys"),
    ],
)
def test_wrong_arguments_are_refused(make, message):
    with pytest.raises(ConfigError, match=message):
        make()


def test_a_vocabulary_of_the_wrong_length_is_refused_in_both_apis():
    with pytest.raises(ConfigError, match="3 labels, but n_classes is 4"):
        contrib.multi_class_head(4, label_vocabulary=NAMES)
    with pytest.raises(ConfigError, match="3 labels, but n_classes is 2"):
        estimator.BinaryClassHead(label_vocabulary=NAMES)


def overriding(head, name, method):
    """Gives a stock head a class that overrides one method, which takes the original as its first argument."""
    original = getattr(type(head), name)
    head.__class__ = type("Own", (type(head),), {name: lambda *args, **kwargs: method(original, *args, **kwargs)})
    return head


@pytest.mark.parametrize(
    ("make", "labels"),
    [
        (estimator.RegressionHead, [[3.0]]),
        (contrib.regression_head, [[3.0]]),
        (lambda: estimator.MultiHead([estimator.RegressionHead(name="a")]), {"a": [[3.0]]}),
        (lambda: contrib.multi_head([contrib.regression_head(name="a")]), {"a": [[3.0]]}),
    ],
)
def test_an_override_of_the_tpu_spec_is_called_and_can_build_on_the_stock_one(make, labels):
    def tripled(original, *args, **kwargs):
        spec = original(*args, **kwargs)
        return spec._replace(loss=3 * spec.loss)

    with tf.Graph().as_default(), v1.Session() as session:
        head = overriding(make(), "_create_tpu_estimator_spec", tripled)
        spec = head.create_estimator_spec({}, "eval", tf.ones([1, 1]), labels)
        assert session.run(spec.loss) == 12
        assert any(key.startswith("average_loss") for key in spec.eval_metric_ops)


@pytest.mark.parametrize(
    ("make", "name", "result", "loss"),
    [
        (estimator.BinaryClassHead, "_unweighted_loss_and_weights", ([[2.0]], 4.0), 8),
        (estimator.RegressionHead, "_processed_labels", [[4.0]], 9),
        (estimator.PoissonRegressionHead, "_poisson_loss", [[5.0]], 5),
        (estimator.LogisticRegressionHead, "_logistic_loss", [[6.0]], 6),
    ],
)
def test_an_override_of_a_private_part_of_the_loss_is_called(make, name, result, loss):
    head = overriding(make(), name, lambda *args, **kwargs: result)
    assert head.loss(tf.ones([1, 1]), tf.ones([1, 1])) == loss


@pytest.mark.parametrize(
    ("base", "argument", "name"),
    [
        (estimator.BinaryClassHead, None, "_update_auc"),
        (estimator.MultiClassHead, 3, "_class_id_table"),
        (estimator.MultiHead, [estimator.RegressionHead(name="a")], "_split_logits"),
    ],
)
def test_an_override_that_would_not_be_called_is_refused(base, argument, name):
    with pytest.raises(ConfigError, match=f"Own overrides {name}"):
        type("Own", (base,), {name: lambda self: None})(argument)


def test_a_multi_head_gives_only_the_predictions_that_are_asked_for():
    head = estimator.MultiHead([estimator.BinaryClassHead(name="a"), estimator.BinaryClassHead(name="b")])
    found = head.predictions(tf.ones([1, 2]), ["logistic", ("b", "logits")])
    assert set(found) == {("a", "logistic"), ("b", "logistic"), ("b", "logits")}
    with pytest.raises(ConfigError, match="keys must be among"):
        head.predictions(tf.ones([1, 2]), ["scores"])


def test_metrics_add_up_over_eager_batches():
    head = estimator.MultiHead([estimator.BinaryClassHead(name="flag")])
    metrics = head.metrics()
    for label in (1, 0, 0, 0):
        metrics = head.update_metrics(metrics, {}, tf.constant([[3.0]]), {"flag": tf.constant([label])})
    assert (metrics["accuracy/flag"].result(), metrics["accuracy_baseline/flag"].result()) == (0.25, 0.75)


def test_every_step_of_a_sequence_is_an_example():
    logits, weights = tf.zeros([2, 4, 3]), {"w": tf.constant([[1.0, 1, 0, 0], [1, 1, 1, 0]])}
    head = estimator.MultiClassHead(3, "w", loss_reduction="sum")
    assert head.loss(tf.zeros([2, 4], tf.int32), logits, weights).numpy() == pytest.approx(5 * np.log(3))
    assert head.predictions(logits)["class_ids"].shape == (2, 4, 1)


def test_the_contrib_heads_agree_with_the_classes():
    """TensorFlow 2.15 has no contrib to compare with, but the catalogue holds the classes to the real ones."""
    twins = [
        (contrib.multi_label_head, estimator.MultiLabelHead, {"n_classes": 3, "thresholds": [0.4], "name": "tags"}),
        (contrib.poisson_regression_head, estimator.PoissonRegressionHead, {"label_dimension": 2, "name": "count"}),
        (contrib.logistic_regression_head, estimator.LogisticRegressionHead, {"name": "share"}),
    ]
    old = contrib.multi_head([make(weight_column="w", **options) for make, _, options in twins], [1, 2, 3])
    new = estimator.MultiHead([make(weight_column="w", **options) for _, make, options in twins], [1, 2, 3])
    labels = {"tags": canned.MULTI_HOT, "count": canned.PAIRS, "share": canned.NUMBERS}
    seen = []
    for head in (old, new):
        with tf.Graph().as_default(), v1.Session() as session:
            logits, features = tf.constant(np.sin(np.arange(36.0)).reshape(6, 6)), {"w": canned.FEATURES["weight"]}
            spec = head.create_estimator_spec(features, "eval", logits, canned.tensors(labels))
            session.run(v1.local_variables_initializer())
            session.run([update for _, update in spec.eval_metric_ops.values()])
            values = {key: value for key, (value, _) in spec.eval_metric_ops.items() if "precision_recall" not in key}
            signatures = head.create_estimator_spec(features, "infer", logits).export_outputs
            seen.append({**session.run({**values, "loss": spec.loss}), "signatures": sorted(signatures)})
            seen[-1].update(session.run({str(key): tensor for key, tensor in spec.predictions.items()}))
    assert canned.differences(*seen) == ["/('tags', 'classes') is missing"]


def test_a_contrib_multi_head_runs_the_update_ops():
    with tf.Graph().as_default(), v1.Session() as session:
        weight, calls = tf.Variable([[1.0]]), tf.Variable(0, trainable=False)
        v1.add_to_collection(v1.GraphKeys.UPDATE_OPS, calls.assign_add(1))
        head, optimizer = contrib.multi_head([contrib.regression_head(name="y")]), v1.train.AdamOptimizer(0.5)
        spec = head.create_estimator_spec({}, "train", {"y": weight}, {"y": [3.0]}, optimizer)
        session.run(v1.global_variables_initializer())
        session.run(spec.train_op)
        assert (session.run(calls), session.run(weight).item()) == (1, pytest.approx(1.5))
