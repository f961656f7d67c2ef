"""A model that reverses sequences, with attention and a beam search. It writes to the current folder."""

import json
import os
import shutil

import numpy as np
import tensorflow as tf
from tensorflow.contrib import seq2seq

from plain import plain

STORED = os.path.join(os.path.dirname(os.path.abspath(__file__)), "translator")
START, END, IDS, UNITS, BEAMS = 0, 1, 7, 6, 3
WORDS = np.random.RandomState(0).randint(2, IDS, (6, 4)).astype(np.int32)
LENGTHS = np.array([4, 2, 1, 3, 4, 2], np.int32)
TARGETS = np.array([list(row[:n][::-1]) + [END] * (5 - n) for row, n in zip(WORDS, LENGTHS)], np.int32)


def data():
    return {"words": tf.constant(WORDS), "lengths": tf.constant(LENGTHS)}, tf.constant(TARGETS)


def serving():
    inputs = {"words": tf.placeholder(tf.int32, [None, None]), "lengths": tf.placeholder(tf.int32, [None])}
    return tf.estimator.export.ServingInputReceiver(inputs, inputs)


def attending(memory, lengths, state):
    mechanisms = [
        seq2seq.LuongAttention(UNITS, memory, lengths, scale=True),
        seq2seq.BahdanauAttention(3, memory, lengths, normalize=True),
    ]
    cell = seq2seq.AttentionWrapper(tf.nn.rnn_cell.LSTMCell(UNITS), mechanisms, [3, 3])
    return cell, cell.zero_state(tf.size(lengths), tf.float32).clone(cell_state=state)


def model_fn(features, labels, mode):
    table, lengths = tf.get_variable("words", [IDS, 4]), features["lengths"]
    embedded = tf.nn.embedding_lookup(table, features["words"])
    memory, state = tf.nn.dynamic_rnn(tf.nn.rnn_cell.LSTMCell(UNITS), embedded, lengths, dtype=tf.float32)
    starts, projection = tf.fill(tf.shape(lengths), START), tf.layers.Dense(IDS, name="projection")
    if mode == tf.estimator.ModeKeys.PREDICT:
        cell, first = attending(*seq2seq.tile_batch((memory, lengths, state), BEAMS))
        search = seq2seq.BeamSearchDecoder(cell, table, starts, END, first, BEAMS, projection, 0.6, 0.2)
        outputs, last, _ = seq2seq.dynamic_decode(search, maximum_iterations=6)
        ids = tf.pad(outputs.predicted_ids, [[0, 0], [0, 6], [0, 0]], constant_values=END)[:, :6]
        return tf.estimator.EstimatorSpec(mode, {"ids": ids, "lengths": last.lengths, "log_probs": last.log_probs})
    cell, first = attending(memory, lengths, state)
    inputs = tf.nn.embedding_lookup(table, tf.concat([starts[:, None], labels[:, :-1]], 1))
    decoder = seq2seq.BasicDecoder(cell, seq2seq.TrainingHelper(inputs, lengths + 1), first, projection)
    logits = seq2seq.dynamic_decode(decoder)[0].rnn_output
    loss = seq2seq.sequence_loss(logits, labels, tf.sequence_mask(lengths + 1, dtype=tf.float32))
    train_op = tf.train.MomentumOptimizer(0.3, 0.8).minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def write_checkpoint():
    config = tf.estimator.RunConfig(tf_random_seed=1)
    model = tf.estimator.Estimator(model_fn, "first translator", config).train(data, steps=100)
    shutil.rmtree(STORED, ignore_errors=True)
    os.mkdir(STORED)
    for suffix in (".index", ".data-00000-of-00001"):
        shutil.copy(model.latest_checkpoint() + suffix, STORED)
    with open(os.path.join(STORED, "checkpoint"), "w") as file:
        file.write('model_checkpoint_path: "model.ckpt-100"\n')


def results():
    model = tf.estimator.Estimator(model_fn, shutil.copytree(STORED, "translator"))
    found = {"instances": [{"words": words, "lengths": length} for words, length in zip(WORDS, LENGTHS)]}
    found["predictions"] = list(model.predict(lambda: tf.data.Dataset.from_tensors(data()[0])))
    model.export_saved_model("export", serving)
    model.train(data, steps=2)
    found["trained"] = {name: model.get_variable_value(name) for name in model.get_variable_names()}
    return plain(found)


if __name__ == "__main__":
    print(json.dumps(results()))
