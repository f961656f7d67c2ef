"""Values, gradients and variable names of tf.contrib.seq2seq, and the batches of the MNIST reader."""

import itertools
import json

import numpy as np
import tensorflow as tf
from tensorflow.contrib import seq2seq
from tensorflow.contrib.learn.python.learn.datasets.mnist import DataSet
from tensorflow.contrib.seq2seq.python.ops import attention_wrapper

from functions import fed, lengths, numbers
from plain import plain

nest, cells = tf.contrib.framework.nest, tf.nn.rnn_cell
IDS, END = 5, 3


class Cosine(attention_wrapper._BaseAttentionMechanism):
    """A mechanism of a program's own, as Tacotron's are made."""

    def __init__(self, units, memory, lengths):
        layer = tf.layers.Dense(units, name="keys", dtype=tf.float32)
        super().__init__(None, memory, lambda scores, _: tf.nn.softmax(scores), lengths, layer)

    def __call__(self, query, state):
        scores = attention_wrapper._luong_score(tf.nn.l2_normalize(query, -1), self._keys, None)
        return (self._probability_fn(scores, state),) * 2


def table():
    return tf.constant(3 * numbers("table", IDS, 2))


def cell_with(mechanism, memory, sizes=None, **options):
    sizes = lengths(4, 1, 3) if sizes is None else sizes
    return seq2seq.AttentionWrapper(cells.GRUCell(2), mechanism(2, memory, sizes), **options)


def decode(cell, helper, layer=None, **options):
    decoder = seq2seq.BasicDecoder(cell, helper, cell.zero_state(3, tf.float32), layer)
    return seq2seq.dynamic_decode(decoder, **options)


def forced(mechanism, wrapping=(), **options):
    def case(memory):
        cell = cell_with(lambda *args: mechanism(*args, **options), memory, **dict(wrapping))
        return decode(cell, seq2seq.TrainingHelper(memory, lengths(3, 0, 2)), impute_finished=True)

    return case


def helped(helper, width=IDS, **options):
    options.update(maximum_iterations=4, parallel_iterations=1)  # Steps that overlap draw random numbers in any order.
    return lambda x: decode(cells.GRUCell(2), helper(x), tf.layers.Dense(width), **options)


def searched(static, width, *penalties):
    def case(memory):
        memory, sizes = (tf.reshape(memory, [3, 4, 2]), tf.constant([4, 1, 3])) if static else (memory, lengths(4, 1, 3))
        memory, tiled = seq2seq.tile_batch((memory, sizes), width)
        # Where all shapes are known, 1.15 leaves the history unsorted.
        attending = cell_with(seq2seq.BahdanauAttention, memory, tiled, alignment_history=not static)
        cell = cells.MultiRNNCell([attending, cells.LSTMCell(2)])
        first, layer = cell.zero_state(tf.size(tiled), tf.float32), tf.layers.Dense(IDS)
        search = seq2seq.BeamSearchDecoder(cell, table(), sizes, END, first, width, layer, *penalties)
        return seq2seq.dynamic_decode(search, maximum_iterations=5)

    return case


def custom(x):
    return seq2seq.CustomHelper(
        lambda: (tf.constant([False] * 3), tf.zeros([3, 2])),
        lambda time, outputs, state: tf.argmin(outputs, -1, output_type=tf.int32),
        lambda time, outputs, state, sample_ids: (time >= [0, 2, 1], tf.gather(table(), sample_ids), -state),
    )


def losses(x):
    weights, targets = tf.constant([[1, 0.5, 0, 0], [2, 1, 1, 0], [0, 0, 0, 0]]), tf.constant([[0, 1, 1, 0]] * 3)
    choices = [one for one in itertools.product([False, True], repeat=4) if not (one[0] & one[2] or one[1] & one[3])]
    return [seq2seq.sequence_loss(x, targets, weights, *choice) for choice in choices]


CASES = {  # Each is given [3 rows, 4 steps, 2 features].
    "luong": forced(seq2seq.LuongAttention, dict(alignment_history=True, attention_layer_size=3)),
    "luong, scaled": forced(seq2seq.LuongAttention, dict(output_attention=False), scale=True, score_mask_value=-1.0),
    "luong, hard": forced(seq2seq.LuongAttention, probability_fn=seq2seq.hardmax),
    "bahdanau": forced(seq2seq.BahdanauAttention, dict(cell_input_fn=lambda inputs, attention: inputs, name="named")),
    "bahdanau, normalized": forced(seq2seq.BahdanauAttention, normalize=True),
    "monotonic luong": forced(seq2seq.LuongMonotonicAttention, scale=True),
    "monotonic luong, recursive": forced(seq2seq.LuongMonotonicAttention, mode="recursive"),
    "monotonic bahdanau": forced(seq2seq.BahdanauMonotonicAttention, normalize=True),
    "monotonic bahdanau, hard": forced(seq2seq.BahdanauMonotonicAttention, mode="hard"),
    "own mechanism": forced(Cosine),
    "own layer and first state": lambda x: tf.nn.dynamic_rnn(
        seq2seq.AttentionWrapper(
            cells.LSTMCell(2),
            seq2seq.LuongAttention(2, x),
            initial_cell_state=cells.LSTMStateTuple(x[:, 0], x[:, 1]),
            attention_layer=tf.layers.Dense(3, tf.tanh),
        ),
        x,
        dtype=tf.float32,
    ),
    "time major": helped(lambda x: seq2seq.TrainingHelper(x[:, :3], [3, 1, 2], True), output_time_major=True),
    "greedy": helped(lambda x: seq2seq.GreedyEmbeddingHelper(table(), [0, 1, 2], END), scope="own"),
    "sampled": helped(lambda x: seq2seq.SampleEmbeddingHelper(table(), [0, 1, 2], END, 0.7, seed=1)),
    "scheduled ids": helped(lambda x: seq2seq.ScheduledEmbeddingTrainingHelper(x, [4, 2, 3], table(), 0.5, False, 1, 2)),
    "scheduled outputs": helped(lambda x: seq2seq.ScheduledOutputTrainingHelper(x, [4, 2, 3], 0.5, seed=1), 2),
    "scheduled outputs, with more": helped(
        lambda x: seq2seq.ScheduledOutputTrainingHelper(x, [4, 2, 3], 0.5, False, 1, lambda y: y[:, :2], -x)
    ),
    "inference": helped(
        lambda x: seq2seq.InferenceHelper(tf.tanh, [2], tf.float32, x[:, 0], lambda y: y[:, 0] > 0.5, tf.negative), 2
    ),
    "custom": helped(custom),
    "beams": searched(False, 2),
    "beams, with penalties": searched(False, 3, 1.0, 0.5),
    "beams, of known shapes": searched(True, 4, 0.5),
    "losses": losses,
}


def run(name, case):
    tf.set_random_seed(1)
    x = fed(numbers("x", 3, 4, 2))
    flat = [one.stack() if isinstance(one, tf.TensorArray) else one for one in nest.flatten(case(x))]
    found = {"values": flat, "variables": {v.op.name: v.initial_value for v in tf.global_variables()}}
    random = [key for key in found["variables"] if not key.endswith(("_g", "_b", "bias"))]
    found["variables"].update({key: tf.shape(found["variables"][key]) for key in random})
    if not name.startswith("beams"):
        gradients = tf.gradients(tf.reduce_sum(tf.sin(flat[0])), [x] + tf.trainable_variables())
        found["gradients"] = [tf.convert_to_tensor(one) for one in gradients if one is not None]
    with tf.Session() as session:
        for variable in tf.global_variables():
            variable.load(numbers(variable.op.name, *variable.shape.as_list()), session)
        return session.run(found)


def trees():
    random = np.random.RandomState(0)
    ids, parents = random.randint(0, 5, (2, 6, 4, 3)).astype(np.int32)
    with tf.Graph().as_default(), tf.Session() as session:
        return session.run(seq2seq.gather_tree(ids, parents % 3, [6, 0, 3, 9], END))


def batches():
    with tf.Graph().as_default():
        data = DataSet(np.arange(10, dtype=np.uint8).reshape(5, 2, 1, 1), np.arange(5), seed=3)
    return [(data.next_batch(size), data.epochs_completed) for size in (2, 3, 1, 2, 4, 5)]


def results():
    found = {"trees": trees(), "batches": batches()}
    for name, case in CASES.items():
        with tf.Graph().as_default():
            found[name] = run(name, case)
    return plain(found)


if __name__ == "__main__":
    print(json.dumps(results()))
