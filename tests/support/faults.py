"""A catalogue of small models, faulty and valid, each a function of a batch `x` of shape [None, 4]."""

import dataclasses
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf

import estimator_export as ee
from estimator_export import estimator

v1 = tf.compat.v1
ROWS = np.random.default_rng(0).normal(size=(5, 4)).astype(np.float32).tolist()
FLOATS = ee.build_serving_input_fn({"x": ee.Tensor((4,))})
WORDS = estimator.export.build_parsing_serving_input_receiver_fn({"x": tf.io.VarLenFeature(tf.string)})


def record(*words):
    example = tf.train.Example()
    example.features.feature["x"].bytes_list.value.extend(word.encode() for word in words)
    return example.SerializeToString()


@dataclasses.dataclass(frozen=True)
class Case:
    """`words` is a pattern that every route's message must match. `local_init_op` makes the Estimator's."""

    name: str
    function: Callable
    words: str = ""
    kind: str = "training mode"
    rejected: bool = True
    """Whether an Estimator rejects its export. `export_model` refuses every faulty case."""
    in_graph: bool = True
    """Whether the graph alone shows the fault, so that `inspect` can."""
    live: bool = True
    """Whether the function can be exported as it is, without an Estimator."""
    fixed: bool = False
    """Whether exporting the faulty SavedModel again repairs it."""
    local_init_op: Callable | None = None
    weight: float = 1.0
    input_fn: Callable = FLOATS
    instances: tuple = tuple(ROWS)

    def __str__(self):
        return self.name

    def trained(self, folder):
        """An Estimator whose one weight starts at 0 and is trained to `weight`."""

        def model_fn(features, labels, mode):
            weight = v1.get_variable("weight", initializer=0.0)
            if mode == estimator.ModeKeys.TRAIN:
                step = tf.group(weight.assign(self.weight), v1.train.get_global_step().assign_add(1))
                return estimator.EstimatorSpec(mode, loss=tf.constant(0.0), train_op=step)
            y = self.function(features["x"])
            y = y * weight if y.dtype.is_floating else y
            scaffold = v1.train.Scaffold(local_init_op=self.local_init_op()) if self.local_init_op else None
            return estimator.EstimatorSpec(mode, {"y": y}, scaffold=scaffold)

        config = estimator.RunConfig(save_summary_steps=0, checkpoint_save_graph_def=False)
        return estimator.Estimator(model_fn, folder, config).train(lambda: (tf.ones([1]), tf.ones([1])), steps=1)

    def exported(self, folder):
        """The folder of an Estimator's export, whether it was published or set aside."""
        try:
            return os.fsdecode(self.trained(folder / "run").export_saved_model(folder / "export", self.input_fn))
        except ee.ExportError:
            (rejected,) = Path(folder, "export").iterdir()
            return str(rejected)


def fused_batch_norm(x):
    return v1.nn.fused_batch_norm(x[:, None, None], [1.0] * 4, [0.0] * 4, is_training=True)[0][:, 0, 0]


def batch_norm(x):
    with tf.name_scope("batch_normalization"):
        return tf.nn.batch_normalization(x, *tf.nn.moments(x, [0]), None, None, 1e-3)


def old_dropout(x, keep_prob):
    """As TensorFlow 1.12 built it."""
    return x / keep_prob * tf.floor(keep_prob + tf.random.uniform(tf.shape(x)))


def switched(x, is_training, *, v1_branches=False):
    flag = v1.placeholder_with_default(is_training, ())
    if not v1_branches:
        return tf.cond(flag, lambda: batch_norm(tf.nn.dropout(x, 0.5)), lambda: x * 2)
    if_false, if_true = tf.raw_ops.Switch(data=x, pred=flag)
    return tf.raw_ops.Merge(inputs=[if_false * 2, batch_norm(tf.nn.dropout(if_true, 0.5))])[0]


def looked_up(x):
    table = v1.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(np.int64([0, 1]), [5.0, 7.0]), 0.0)
    return table.lookup(tf.cast(x, tf.int64))


def bag_of_words(x, *, masked):
    words = tf.sparse.to_dense(x)
    buckets = tf.cast(tf.strings.to_hash_bucket_fast(words, 7) + 1, tf.float32)
    return tf.reduce_sum(buckets * tf.cast(tf.not_equal(words, ""), tf.float32) if masked else buckets, 1)


def dropout_after_the_first_round(x):
    def body(first, rounds, x):
        return False, rounds + 1, tf.cond(first, lambda: x, lambda: tf.nn.dropout(x, 0.5))

    return tf.while_loop(lambda first, rounds, x: rounds < 2, body, (tf.constant(True), tf.constant(0), x))[2]


def weight_from_step():
    """A `local_init_op` that derives a weight from another restored variable, as moving averages are swapped in."""
    (weight,) = v1.trainable_variables()
    return weight.assign(3 * tf.cast(v1.train.get_global_step(), tf.float32), read_value=False)


def local(initial_value):
    return v1.Variable(initial_value, name="local", collections=[v1.GraphKeys.LOCAL_VARIABLES])


DROPOUT, STATISTICS, OTHER_ROWS = "random op.*training mode", "normalises by the batch", "the other instances"
RECORDS = {"input_fn": WORDS, "instances": (record("c"), record("a", "b"))}
MIXING = {"words": OTHER_ROWS, "rejected": False, "in_graph": False}
WEIGHTS = {"kind": "weights", "live": False}

FAULTY = [
    Case("dropout", lambda x: tf.nn.dropout(x, 0.5), DROPOUT),
    Case("old dropout", lambda x: old_dropout(x, 0.5), DROPOUT),
    Case("dropout by hand", lambda x: x * tf.cast(tf.random.uniform(tf.shape(x)) < 0.5, tf.float32), DROPOUT),
    Case("stateless dropout", lambda x: tf.nn.experimental.stateless_dropout(x, 0.5, [1, 2]), DROPOUT),
    Case("dropout behind a class", lambda x: tf.cast(tf.nn.dropout(x, 0.5) > 1e9, tf.int32), DROPOUT),
    Case("flag left on", lambda x: switched(x, True), DROPOUT, live=False),
    Case("1.x flag left on", lambda x: switched(x, True, v1_branches=True), DROPOUT, live=False),
    Case("dropout in a loop", dropout_after_the_first_round, DROPOUT, live=False),
    Case("fused batch norm", fused_batch_norm, STATISTICS),
    Case("batch norm", batch_norm, STATISTICS),
    Case("nan constant", lambda x: x * np.nan, "NaN", "nan"),
    Case("nan weight", tf.identity, "NaN", "nan", live=False, weight=np.nan),
    Case("reset", tf.identity, "initialised again.*'weight'", local_init_op=v1.global_variables_initializer, **WEIGHTS),
    Case("empty table", looked_up, "Nothing initialises the table", fixed=True, local_init_op=tf.no_op, **WEIGHTS),
    Case("unsaved variable", lambda x: x * local(2.0), "'local' was not saved", local_init_op=tf.no_op, **WEIGHTS),
    Case("random on load", lambda x: x * local(tf.random.normal([4])), "'local' is not saved", **WEIGHTS),
    Case("padding", lambda x: bag_of_words(x, masked=False), "Padding counts", "padding", rejected=False, **RECORDS),
    Case("running sum", lambda x: x + 1e-3 * tf.cumsum(x), **MIXING),
    Case("small beside large", lambda x: tf.stack([x[:, 0] * 1e6, tf.nn.softmax(x[:, 1], 0)], 1), **MIXING),
]

# Ordinary rows, from 0 to 1, do not show these. The edge cases do.
SUBTLE = [
    Case("scaled if large", lambda x: tf.cond(tf.reduce_max(x) > 1, lambda: x / 255, lambda: x), **MIXING),
    Case("clipped by norm", lambda x: tf.clip_by_norm(x, 10.0), **MIXING),
    Case("imputed", lambda x: tf.where(x >= 0, x, tf.reduce_mean(tf.maximum(x, 0.0))), **MIXING),
    Case("repeats counted", lambda x: tf.gather(*tf.unique_with_counts(x[:, 0])[:0:-1]), **MIXING),
]

SAMPLING = [
    Case("normal", lambda x: x + tf.exp(x) * tf.random.normal(tf.shape(x))),
    Case("categorical", lambda x: tf.random.categorical(x, 8)),
    Case("yes or no", lambda x: tf.cast(tf.sigmoid(x) >= tf.random.uniform(tf.shape(x)), tf.float32) * 255),
    Case("index", lambda x: x * tf.floor(tf.random.uniform(tf.shape(x)) * 10)),
    Case("exploring", lambda x: tf.where(tf.random.uniform(tf.shape(x)) >= 0.5, x, -x)),
    Case("fixed seed", lambda x: x + tf.random.stateless_normal(tf.shape(x), [1, 2])),
]

VALID = [
    Case("softmax", lambda x: tf.nn.softmax(x @ np.arange(-8, 8, dtype="float32").reshape(4, 4))),
    Case("rate of 0", lambda x: tf.nn.dropout(x, v1.placeholder_with_default(0.0, ())), live=False),
    Case("keep_prob of 1", lambda x: old_dropout(x, v1.placeholder_with_default(1.0, ())), live=False),
    Case("flag off", lambda x: switched(x, False), live=False),
    Case("1.x flag off", lambda x: switched(x, False, v1_branches=True), live=False),
    Case("random projection", lambda x: x @ tf.random.stateless_normal([4, 2], [1, 2])),
    Case("layer norm", lambda x: x - tf.nn.moments(x, [1], keepdims=True)[0]),
    Case("norm of each row", lambda x: tf.map_fn(lambda row: row - tf.nn.moments(row, [0])[0], x)),
    Case("nan for missing", lambda x: tf.where(x < 100, x, np.nan)),
    Case("table", looked_up, live=False),
    Case("local constant", lambda x: x * local(2.0), live=False),
    Case("weights swapped on load", tf.identity, local_init_op=weight_from_step, live=False),
    Case("masked padding", lambda x: bag_of_words(x, masked=True), **RECORDS),
]
