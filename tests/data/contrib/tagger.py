"""A sequence tagger: fused LSTMs in both directions, then a CRF. It writes to the current folder."""

import json
import os
import shutil

import numpy as np
import tensorflow as tf

from plain import plain

STORED = os.path.join(os.path.dirname(os.path.abspath(__file__)), "tagger")
WORDS = np.random.RandomState(0).randint(0, 9, (5, 6)).astype(np.int32)
LENGTHS = np.array([6, 3, 1, 5, 2], np.int32)


def data():
    return {"words": tf.constant(WORDS), "lengths": tf.constant(LENGTHS)}, tf.constant(WORDS % 3)


def serving():
    inputs = {"words": tf.placeholder(tf.int32, [None, None]), "lengths": tf.placeholder(tf.int32, [None])}
    return tf.estimator.export.ServingInputReceiver(inputs, inputs)


def model_fn(features, labels, mode):
    lengths = features["lengths"]
    steps = tf.nn.embedding_lookup(tf.get_variable("words", [9, 4]), tf.transpose(features["words"]))
    forward = tf.contrib.rnn.LSTMBlockFusedCell(3)
    backward = tf.contrib.rnn.TimeReversedFusedRNN(tf.contrib.rnn.LSTMBlockFusedCell(3))
    halves = [cell(steps, dtype=tf.float32, sequence_length=lengths)[0] for cell in (forward, backward)]
    logits = tf.layers.dense(tf.transpose(tf.concat(halves, 2), [1, 0, 2]), 3)
    transitions = tf.get_variable("transitions", [3, 3])
    tags, score = tf.contrib.crf.crf_decode(logits, transitions, lengths)
    if mode == tf.estimator.ModeKeys.PREDICT:
        return tf.estimator.EstimatorSpec(mode, {"logits": logits, "tags": tags, "score": score})
    loss = -tf.reduce_mean(tf.contrib.crf.crf_log_likelihood(logits, labels, lengths, transitions)[0])
    train_op = tf.train.MomentumOptimizer(0.1, 0.5).minimize(loss, tf.train.get_global_step())
    metrics = {"accuracy": tf.contrib.metrics.streaming_accuracy(tags, labels, tf.sequence_mask(lengths))}
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op, eval_metric_ops=metrics)


def write_checkpoint():
    model = tf.estimator.Estimator(model_fn, "first", tf.estimator.RunConfig(tf_random_seed=1)).train(data, steps=20)
    shutil.rmtree(STORED, ignore_errors=True)
    os.mkdir(STORED)
    for suffix in (".index", ".data-00000-of-00001"):
        shutil.copy(model.latest_checkpoint() + suffix, STORED)
    with open(os.path.join(STORED, "checkpoint"), "w") as file:
        file.write('model_checkpoint_path: "model.ckpt-20"\n')


def results():
    model = tf.estimator.Estimator(model_fn, shutil.copytree(STORED, "tagger"))
    found = {"instances": [{"words": words, "lengths": length} for words, length in zip(WORDS, LENGTHS)]}
    found["predictions"] = list(model.predict(lambda: tf.data.Dataset.from_tensors(data()[0])))
    found["metrics"] = model.evaluate(data, steps=1)
    model.export_saved_model("export", serving)
    model.train(data, steps=3)
    found["trained"] = {name: model.get_variable_value(name) for name in model.get_variable_names()}
    return plain(found)


if __name__ == "__main__":
    print(json.dumps(results()))
