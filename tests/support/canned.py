"""One catalogue of canned models and heads, and one way to observe each, for this package and the real tf.estimator.

On TensorFlow 2.15, `python -m support.canned` (from tests/) records the real one's results in data/canned/.
"""

import contextlib
import dataclasses
import functools
import gc
import json
import tempfile
import types
import zlib
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from estimator_export import estimator
from estimator_export.estimator._common.keras_support import keras2
from estimator_export.estimator._heads import v1 as v1_heads
from support.paths import DATA

v1, fc = tf.compat.v1, tf.feature_column
RECORDED = DATA / "canned" / "recorded.json"
NAMES = ["ant", "bee", "cow"]

_rng = np.random.RandomState(7)
FEATURES = {
    "size": _rng.randn(6, 2).astype(np.float32),
    "age": _rng.uniform(0, 3, 6).astype(np.float32),
    "tags": np.array([["a", "b"], ["c", ""], ["", ""], ["b", "zzz"], ["a", "a"], ["c", "b"]]),
    "other": np.array(["a", "b", "c", "a", "b", "c"]),
    "tag_weights": np.array([[1, 2], [0.5, 0], [0, 0], [1, 1], [3, 1], [2, 0.5]], np.float32),
    "weight": np.array([1, 0.5, 2, 0, 1.5, 3], np.float32),
    "two_weights": _rng.uniform(0.5, 2, (6, 2)).astype(np.float32),
}
BITS = np.array([0, 1, 1, 0, 1, 1])
IDS = np.array([[0], [2], [1], [1], [2], [0]], np.int32)
NUMBERS = _rng.uniform(0, 1, 6).astype(np.float32)
PAIRS = _rng.randint(0, 5, (6, 2)).astype(np.float32)
MULTI_HOT = np.array([[1, 0, 1], [0, 0, 0], [0, 1, 0], [1, 1, 1], [0, 0, 1], [1, 0, 0]])


def named(ids):
    return np.array(NAMES)[ids]


def sparse(values):
    """Makes labels that give the first two examples two and one of `values`, and the last example one."""
    return lambda: tf.SparseTensor([[0, 0], [0, 1], [1, 0], [5, 0]], values, [6, 2])


def tags(key="tags"):
    return fc.categorical_column_with_vocabulary_list(key, ["a", "b", "c"])


def wide():
    age = fc.bucketized_column(fc.numeric_column("age"), [1.0, 2.0])
    weighted = fc.weighted_categorical_column(tags(), "tag_weights")
    return [weighted, fc.numeric_column("size", [2]), age, fc.crossed_column([age, "other"], 4)]


def deep():
    return [fc.numeric_column("size", [2]), fc.embedding_column(tags(), 2), fc.indicator_column(tags("other"))]


def both(**options):
    return {"linear_feature_columns": wide()[:2], "dnn_feature_columns": deep(), "dnn_hidden_units": [3], **options}


def ours():
    return types.SimpleNamespace(v2=estimator, v1=estimator.v1, heads=v1_heads)


def real():
    from tensorflow_estimator.python.estimator.canned import head

    return types.SimpleNamespace(v2=tf.estimator, v1=v1.estimator, heads=head)


def absolute_error(labels, logits, features):
    return tf.abs(tf.cast(labels, tf.float32) - logits) * tf.reshape(features["age"], [-1, 1])


def decaying_sgd():
    return v1.train.MomentumOptimizer(v1.train.exponential_decay(0.1, v1.train.get_global_step(), 1, 0.5), 0.9)


@dataclasses.dataclass(frozen=True)
class Case:
    """`make(api, model_dir)` gives an estimator, where `api` is `ours()` or `real()`."""

    name: str
    make: Callable
    labels: object

    def __str__(self):
        return self.name


def _model(version, name, labels, options=dict, note=""):
    def make(api, model_dir):
        given = options()
        if "head" in given:
            given["head"] = given["head"](api)
        return getattr(getattr(api, version), name)(model_dir=model_dir, **given)

    return Case("-".join(filter(None, [version, name, note])), make, labels)


def _in_both(name, labels, options=dict, note=""):
    return [_model(version, name, labels, options, note) for version in ("v1", "v2")]


def _under(version, name, note, head, labels, options=dict):
    return _model(version, name, labels, lambda: {"head": head, **options()}, note)


def _with_penalty(version, note, make_head, labels):
    """A head in the user's own model_fn, with a regularization loss."""

    def make(api, model_dir):
        def model_fn(features, labels, mode):
            head = make_head(api)
            kernel = v1.get_variable("kernel", [2, head.logits_dimension], use_resource=True)
            how = {"optimizer": v1.train.AdamOptimizer(0.1)}
            if version == "v2":
                how = {"optimizer": keras2().optimizers.legacy.Adam(0.1), "trainable_variables": [kernel]}
                how["optimizer"].iterations = v1.train.get_global_step()
            penalties = [tf.nn.l2_loss(kernel), tf.constant(0.25)]
            logits = features["size"] @ kernel
            return head.create_estimator_spec(features, mode, logits, labels, regularization_losses=penalties, **how)

        return api.v2.Estimator(model_fn, model_dir)

    return Case(f"{version}-model_fn-{note}", make, labels)


def _logit_fns(api, model_dir):
    def model_fn(features, labels, mode, config):
        builders = api.v1.experimental
        fns = [builders.linear_logit_fn_builder(1, wide()[:2], "sqrtn")]
        fns.append(builders.dnn_logit_fn_builder(1, [2], deep(), tf.tanh, None, None, True))
        logits = sum(builders.call_logit_fn(fn, features, mode, {}, config) for fn in fns)
        optimizer = v1.train.AdagradOptimizer(0.1)
        return api.heads._regression_head().create_estimator_spec(features, mode, logits, labels, optimizer)

    return api.v1.Estimator(model_fn, model_dir)


def _three_heads(api):
    heads = [
        api.v2.MultiClassHead(3, label_vocabulary=NAMES, name="kind"),
        api.v2.RegressionHead(2, "weight", name="size"),
        api.v2.BinaryClassHead(name="flag"),
    ]
    return api.v2.MultiHead(heads, [1.0, 0.25, 2.0])


def _shared(api_columns):
    return [*api_columns([tags(), tags("other")], 2), fc.numeric_column("age")]


def _shared_in(version):
    """The real 2.x models never train a shared table, so there the two can only be compared on a frozen one."""
    if version == "v1":
        return _shared(fc.shared_embeddings)
    table = v1.constant_initializer([0.5, -0.25, 0.125])
    return _shared(functools.partial(fc.shared_embeddings, initializer=table, trainable=False))


def _linear(**options):
    return lambda: {"feature_columns": wide(), **options}


def _small(**options):
    return lambda: {"feature_columns": [fc.numeric_column("size", [2])], **options}


def _dnn(**options):
    return lambda: {"feature_columns": deep(), "hidden_units": [3, 2], **options}


_WEIGHTED = {"weight_column": "weight"}
_VOCABULARY = {"n_classes": 3, "label_vocabulary": NAMES}
_THREE_LABELS = {"kind": named(IDS), "size": PAIRS, "flag": BITS}
_BY_NONZERO = v1.losses.Reduction.SUM_BY_NONZERO_WEIGHTS

# fmt: off
CASES = [
    *_in_both("BaselineClassifier", named(IDS), lambda: {**_VOCABULARY, **_WEIGHTED}),
    *_in_both("BaselineRegressor", PAIRS, lambda: {"label_dimension": 2, "optimizer": "Adam"}),
    *_in_both("LinearClassifier", named(BITS), _linear(label_vocabulary=NAMES[:2], **_WEIGHTED)),
    *_in_both("LinearRegressor", PAIRS, _linear(label_dimension=2, sparse_combiner="mean", optimizer="Adam")),
    *_in_both("DNNClassifier", named(IDS), _dnn(batch_norm=True, activation_fn="tanh", **_VOCABULARY, **_WEIGHTED)),
    *_in_both("DNNRegressor", NUMBERS, _dnn(optimizer="Adam", activation_fn=tf.nn.elu, dropout=0.0)),
    *_in_both("DNNLinearCombinedClassifier", IDS, lambda: both(n_classes=3, batch_norm=True, **_WEIGHTED)),
    *_in_both("DNNLinearCombinedRegressor", NUMBERS, lambda: both(dnn_optimizer="Adam", linear_optimizer="Adam")),
    *_in_both("DNNLinearCombinedRegressor", NUMBERS, lambda: {"linear_feature_columns": deep()}, "wide-only"),
    *_in_both("DNNLinearCombinedRegressor", NUMBERS, lambda: both(linear_feature_columns=[], dnn_optimizer="RMSProp"),
              "deep-only"),
    *(_model(version, name, NUMBERS, lambda v=version, more=more: {"feature_columns": _shared_in(v), **more},
             "shared-embedding")
      for name, more in [("DNNRegressor", {"hidden_units": [], "optimizer": "SGD"}),
                         ("LinearRegressor", {"optimizer": None})]
      for version in ("v1", "v2")),
    _model("v1", "DNNLinearCombinedRegressor", NUMBERS,
           lambda: both(dnn_feature_columns=_shared(v1.feature_column.shared_embedding_columns),
                        linear_feature_columns=[*wide()[:1], *_shared(v1.feature_column.shared_embedding_columns)[2:]]),
           "1x-columns"),
    _model("v1", "LinearRegressor", NUMBERS,
           lambda: {"feature_columns": _shared(v1.feature_column.shared_embedding_columns)}, "1x-columns"),
    _model("v1", "DNNRegressor", NUMBERS,
           _dnn(input_layer_partitioner=v1.fixed_size_partitioner(2), optimizer=decaying_sgd), "partitioned"),
    _model("v1", "LinearClassifier", BITS,
           lambda: {"feature_columns": [tags()], "partitioner": v1.fixed_size_partitioner(2)}, "partitioned"),

    _under("v1", "BaselineEstimator", "binary",
           lambda api: api.heads._binary_logistic_head_with_sigmoid_cross_entropy_loss(
               "weight", [0.3, 0.6], loss_reduction=_BY_NONZERO, name="flag"), BITS),
    _under("v1", "LinearEstimator", "multi-class",
           lambda api: api.heads._multi_class_head_with_softmax_cross_entropy_loss(
               3, "weight", loss_reduction=v1.losses.Reduction.MEAN), IDS, _small()),
    _under("v1", "DNNEstimator", "regression",
           lambda api: api.heads._regression_head(
               fc.numeric_column("two_weights", [2]), 2, v1.losses.Reduction.SUM_OVER_BATCH_SIZE, absolute_error,
               tf.exp, "size"), PAIRS, _dnn(optimizer="Adam")),
    _under("v1", "DNNLinearCombinedEstimator", "2x-head", lambda api: api.v1.MultiLabelHead(3), MULTI_HOT, both),
    _under("v2", "BaselineEstimator", "poisson", lambda api: api.v2.PoissonRegressionHead(2, "weight"), PAIRS),
    _under("v2", "LinearEstimator", "logistic",
           lambda api: api.v2.LogisticRegressionHead(fc.numeric_column("weight", normalizer_fn=tf.sqrt), "sum"),
           NUMBERS, _small()),
    _under("v2", "LinearEstimator", "binary",
           lambda api: api.v2.BinaryClassHead("weight", [0.3, 0.6], loss_fn=absolute_error, name="flag"),
           BITS.astype(bool), _small()),
    _under("v2", "LinearEstimator", "multi-label-names",
           lambda api: api.v2.MultiLabelHead(3, "weight", [0.5], NAMES, classes_for_class_based_metrics=["bee"]),
           sparse(["ant", "cow", "bee", "bee"]), _small()),
    _under("v2", "DNNEstimator", "multi-label-ids",
           lambda api: api.v2.MultiLabelHead(3, classes_for_class_based_metrics=[2]),
           sparse(np.array([0, 2, 1, 1])), _dnn()),
    _under("v2", "DNNLinearCombinedEstimator", "multi", _three_heads, _THREE_LABELS, both),

    _with_penalty("v1", "binary",
                  lambda api: api.heads._binary_logistic_head_with_sigmoid_cross_entropy_loss("weight", [0.5]),
                  NUMBERS),
    _with_penalty("v2", "regression",
                  lambda api: api.v2.RegressionHead(2, "two_weights", inverse_link_fn=tf.nn.softplus, name="n"), PAIRS),
    _with_penalty("v2", "multi", _three_heads, _THREE_LABELS),
    Case("v1-logit_fns", _logit_fns, NUMBERS),
]
# fmt: on


def tensors(values):
    return values() if callable(values) else tf.nest.map_structure(tf.constant, values)


def _seeded(name, shape):
    return np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape)


def _session(model, mode, labels, weights):
    """Builds one mode in the current graph. Variables take `weights`, and the other trainable ones seeded values."""
    v1.train.create_global_step()
    rows = None if mode == "infer" else 6  # A known batch size halves the time that building takes.
    features = {key: v1.placeholder_with_default(value, [rows, *value.shape[1:]]) for key, value in FEATURES.items()}
    spec = model.model_fn(features, None if mode == "infer" else tensors(labels), mode, model.config)
    seeded = {one.op.name: _seeded(one.op.name, one.shape.as_list()) for one in v1.trainable_variables()}
    known = {**seeded, **weights}
    # Grappler would take longer than these graphs do.
    config = v1.ConfigProto(graph_options={"rewrite_options": {"disable_meta_optimizer": True}})
    session = v1.Session(config=config)
    feeds = {one.initializer.inputs[1]: known[one.op.name] for one in v1.global_variables() if one.op.name in known}
    session.run([v1.global_variables_initializer(), v1.local_variables_initializer(), v1.tables_initializer()], feeds)
    return spec, session


def _saved_name(variable):
    part = variable._save_slice_info
    return f"{part.full_name} {part.spec}" if part else variable.op.name


@contextlib.contextmanager
def _without_collection():
    """Building a graph sets off Python's collector again and again, and TensorFlow's heap is large."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@_without_collection()
def observe(case, api):
    """Trains for three steps from seeded weights, then evaluates and predicts. Returns all that a user could see."""
    seen = {}
    with tempfile.TemporaryDirectory() as folder, tf.Graph().as_default():
        model = case.make(api, folder)  # In a graph, because 1.x shared embeddings refuse eager mode.
    with tf.Graph().as_default():
        spec, session = _session(model, "train", case.labels, {})
        with session:
            seen["summaries"] = sorted(summary.op.name for summary in v1.get_collection(v1.GraphKeys.SUMMARIES))
            seen["names"] = _training_names(spec)
            for _ in range(3):
                session.run(spec.train_op)
            weights = session.run({one.op.name: one for one in v1.global_variables()})
            seen["variables"] = {_saved_name(one): weights[one.op.name] for one in v1.global_variables()}
    with tf.Graph().as_default():
        spec, session = _session(model, "eval", case.labels, weights)
        with session:
            for scale in (1, -2):
                feeds = {
                    v1.get_default_graph().get_tensor_by_name("PlaceholderWithDefault:0"): FEATURES["size"] * scale
                }
                session.run([update for _, update in spec.eval_metric_ops.values()], feeds)
            values = {key: value for key, (value, _) in spec.eval_metric_ops.items()}
            seen["metrics"] = session.run({**values, "loss": spec.loss})
    with tf.Graph().as_default():
        spec, session = _session(model, "infer", None, weights)
        with session:
            seen["predictions"] = session.run({str(key): tensor for key, tensor in spec.predictions.items()})
            seen["signatures"] = {key: _signature(output, session) for key, output in spec.export_outputs.items()}
            seen["names"].update(_serving_names(spec))
    return seen


def _training_names(spec):
    """The tensors that logging hooks spell out: the losses, and what each layer gives."""
    summaries = [summary.op for summary in v1.get_collection(v1.GraphKeys.SUMMARIES)]
    shown = {op.name: op.inputs[1].name for op in summaries if "loss" in op.name or op.name.endswith("activation")}
    return {"loss": spec.loss.name, **shown}


def _serving_names(spec):
    """The tensors that clients and `freeze_graph` spell out: the outputs, and the layers that lead to them."""
    ops = v1.get_default_graph().get_operations()
    layers = [op.name for op in ops if op.type in ("MatMul", "BiasAdd") or op.name.endswith("input_layer/concat")]
    return {"layers": sorted(layers), **{str(key): tensor.name for key, tensor in spec.predictions.items()}}


def _signature(output, session):
    signature = output.as_signature_def({"examples": v1.placeholder(tf.string, [None])})
    return {
        "method": signature.method_name,
        "types": {
            key: f"{info.dtype} {[d.size for d in info.tensor_shape.dim]}" for key, info in signature.outputs.items()
        },
        "names": {key: info.name for key, info in signature.outputs.items()},
        "values": session.run({key: info.name for key, info in signature.outputs.items()}),
    }


@functools.cache
def observed_here(name):
    return observe(next(case for case in CASES if case.name == name), ours())


def condensed(seen):
    """`seen` as JSON values, with each array of floats reduced to its shape and a weighted mean."""
    if isinstance(seen, dict):
        return {key: condensed(value) for key, value in sorted(seen.items())}
    if not isinstance(seen, np.ndarray | np.generic):
        return seen
    if seen.dtype.kind != "f":
        return " ".join([str(seen.shape), *seen.astype(str).ravel()])
    mean = np.average(seen.ravel(), weights=np.arange(seen.size) + 1.0)
    return {str(seen.shape): float(f"{mean:.8g}")}


def differences(got, expected, place=""):
    """Where two results differ: in any name, shape or type, or in a float by more than 1e-5."""
    if isinstance(expected, dict):
        found = [f"{place}/{key} is {'extra' if key in got else 'missing'}" for key in set(got) ^ set(expected)]
        return found + [
            line for key in expected if key in got for line in differences(got[key], expected[key], f"{place}/{key}")
        ]
    got, expected = np.asarray(got), np.asarray(expected)
    if (got.shape, got.dtype) == (expected.shape, expected.dtype):
        inexact = expected.dtype.kind == "f"
        if np.all(abs(got - expected) <= 1e-5 * np.maximum(1, abs(expected)) if inexact else got == expected):
            return []
    return [f"{place}: {got.tolist()} is not {expected.tolist()}"]


if __name__ == "__main__":
    lines = [f"{json.dumps(case.name)}: {json.dumps(condensed(observe(case, real())))}" for case in CASES]
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8")
