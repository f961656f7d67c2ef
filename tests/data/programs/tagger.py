"""Tags words with a fused LSTM in each direction and a CRF. Its vocabularies are files."""

import json
import os

import tensorflow as tf
from tensorflow.python.ops.metrics_impl import _streaming_confusion_matrix

SENTENCES = [(["ada", "likes", "rome"], ["PER", "O", "LOC"]), (["rome", "waits"], ["LOC", "O"])]
for name, entries in {"words.txt": "ada likes rome waits", "tags.txt": "O PER LOC"}.items():
    with open(name, "w") as file:
        file.write("\n".join(entries.split()))


def input_fn():
    shapes = ({"words": [None], "length": []}, [None])
    types = ({"words": tf.string, "length": tf.int32}, tf.string)
    rows = [({"words": words, "length": len(words)}, tags) for words, tags in SENTENCES]
    dataset = tf.data.Dataset.from_generator(lambda: rows, types, shapes).repeat(40)
    return dataset.padded_batch(2, shapes, ({"words": "", "length": 0}, "O"))


def model_fn(features, labels, mode):
    lengths = features["length"]
    ids = tf.contrib.lookup.index_table_from_file("words.txt", num_oov_buckets=1).lookup(features["words"])
    steps = tf.one_hot(tf.transpose(ids), 5)
    cells = tf.contrib.rnn.LSTMBlockFusedCell(4), tf.contrib.rnn.TimeReversedFusedRNN(tf.contrib.rnn.LSTMBlockFusedCell(4))
    both = tf.concat([cell(steps, dtype=tf.float32, sequence_length=lengths)[0] for cell in cells], axis=2)
    logits = tf.layers.dense(tf.transpose(both, [1, 0, 2]), 3)
    transitions = tf.get_variable("crf", [3, 3])
    best, _ = tf.contrib.crf.crf_decode(logits, transitions, lengths)
    if mode == tf.estimator.ModeKeys.PREDICT:
        tags = tf.contrib.lookup.index_to_string_table_from_file("tags.txt").lookup(tf.to_int64(best))
        return tf.estimator.EstimatorSpec(mode, {"tags": tags})
    wanted = tf.contrib.lookup.index_table_from_file("tags.txt").lookup(labels)
    loss = -tf.reduce_mean(tf.contrib.crf.crf_log_likelihood(logits, wanted, lengths, transitions)[0])
    counts, update = _streaming_confusion_matrix(wanted, best, 3, tf.sequence_mask(lengths))
    metrics = {"accuracy": (tf.trace(counts) / tf.reduce_sum(counts), update)}
    step = tf.train.AdamOptimizer(0.1).minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step, eval_metric_ops=metrics)


def serving_input_fn():
    inputs = {"words": tf.placeholder(tf.string, [None, None]), "length": tf.placeholder(tf.int32, [None])}
    return tf.estimator.export.ServingInputReceiver(inputs, inputs)


estimator = tf.estimator.Estimator(model_fn, "model", tf.estimator.RunConfig(tf_random_seed=1))
os.makedirs(estimator.eval_dir())
stop = tf.contrib.estimator.stop_if_no_increase_hook(estimator, "accuracy", 500, run_every_secs=120)
metrics, _ = tf.estimator.train_and_evaluate(
    estimator, tf.estimator.TrainSpec(input_fn, hooks=[stop]), tf.estimator.EvalSpec(input_fn)
)
estimator.export_saved_model("export", serving_input_fn)
print(json.dumps(metrics, default=float))
