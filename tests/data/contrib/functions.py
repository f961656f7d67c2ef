"""Values, gradients and variable names of tf.contrib's cells, CRF, metrics and losses."""

import json
import zlib

import numpy as np
import tensorflow as tf
from tensorflow.contrib import crf, losses, metrics, rnn

from plain import plain

nest = tf.contrib.framework.nest


def numbers(key, *shape):
    """The same values in every process, between -1 and 1."""
    return np.random.RandomState(zlib.crc32(key.encode())).uniform(-1, 1, shape).astype(np.float32)


def fed(value, known=1):
    """A tensor of which only the last `known` sizes are known while the graph is built."""
    value = np.asarray(value)
    hidden = value.ndim - known
    return tf.placeholder_with_default(value, (None,) * hidden + value.shape[hidden:])


def lengths(*values):
    return fed(np.array(values, np.int32), 0)


def state():
    return rnn.LSTMStateTuple(tf.constant(numbers("c", 3, 2)), tf.constant(numbers("h", 3, 2)))


def dynamic(cell):
    return lambda x: tf.nn.dynamic_rnn(cell(), x, lengths(3, 1, 2), dtype=tf.float32, time_major=True)


def static(cell):
    return lambda x: rnn.static_rnn(cell(), tf.unstack(x, 3), dtype=tf.float32)


def shared(x):
    first = rnn.LSTMBlockFusedCell(2)(x, dtype=tf.float32, scope="both")
    return first, rnn.LSTMBlockFusedCell(2, reuse=True)(-x, dtype=tf.float32, scope="both")


def called_twice(x):
    cell = rnn.LSTMBlockFusedCell(2, name="named")
    with tf.variable_scope("outer"):
        return cell(x, cell(x, dtype=tf.float32)[1])


def layers():
    return [[rnn.LSTMBlockCell(1), rnn.GRUCell(1)] for _ in range(2)]


PEEPING = dict(forget_bias=0.5, cell_clip=0.3, use_peephole=True)
CELLS = {  # Each is given [3 steps, 3 rows, 2 features].
    "fused": lambda x: rnn.LSTMBlockFusedCell(2)(x, dtype=tf.float32),
    "fused, with every option": lambda x: rnn.LSTMBlockFusedCell(2, **PEEPING)(x, state(), None, lengths(3, 0, 2)),
    "fused, all rows short": lambda x: rnn.LSTMBlockFusedCell(2)(x, dtype=tf.float32, sequence_length=[2, 1, 2]),
    "fused, shared": shared,
    "fused, called twice": called_twice,
    "reversed": lambda x: rnn.TimeReversedFusedRNN(rnn.LSTMBlockFusedCell(2))(x, state(), None, lengths(3, 1, 2)),
    "reversed, no lengths": lambda x: rnn.TimeReversedFusedRNN(rnn.LSTMBlockFusedCell(2))(x, state()),
    "adaptor, dynamic": lambda x: rnn.FusedRNNCellAdaptor(rnn.BasicRNNCell(2), True)(x, None, tf.float32, [3, 1, 2]),
    "adaptor, list": lambda x: rnn.TimeReversedFusedRNN(rnn.FusedRNNCellAdaptor(rnn.BasicRNNCell(2)))(
        tf.unstack(x, 3), dtype=tf.float32
    ),
    "block": dynamic(lambda: rnn.LSTMBlockCell(2)),
    "block, with every option": static(lambda: rnn.LSTMBlockCell(2, **PEEPING)),
    "block, stacked": static(lambda: rnn.MultiRNNCell([rnn.LSTMBlockCell(1), rnn.LSTMBlockCell(1)])),
    "block, for cuDNN": static(lambda: tf.contrib.cudnn_rnn.CudnnCompatibleLSTMCell(1)),
    "gru": static(lambda: rnn.GRUBlockCell(2)),
    "gru, second": static(lambda: rnn.GRUBlockCellV2(cell_size=2)),
    "layer norm": lambda x: rnn.static_rnn(rnn.LayerNormBasicLSTMCell(6), [x[0], x[1]], dtype=tf.float32),
    "layer norm, off": dynamic(lambda: rnn.LayerNormBasicLSTMCell(2, layer_norm=False)),
    "projections": static(
        lambda: rnn.OutputProjectionWrapper(rnn.InputProjectionWrapper(rnn.BasicRNNCell(2), 3), 1, tf.tanh)
    ),
    "stack": lambda x: rnn.stack_bidirectional_rnn(*layers(), tf.unstack(x, 3), dtype=tf.float32),
    "stack, dynamic": lambda x: rnn.stack_bidirectional_dynamic_rnn(
        *layers(), x, dtype=tf.float32, sequence_length=lengths(3, 1, 2)
    ),
}


def field(steps, row_lengths, known):
    """The CRF's functions over `steps` steps, on 4 rows and 3 tags."""

    def build(x):
        tags = fed(np.arange(4 * steps).reshape(4, steps) ** 2 // 2 % 3, known - 1)
        sizes = lengths(*row_lengths)
        likelihood, transitions = crf.crf_log_likelihood(x, tags, sizes)
        found = [likelihood, crf.crf_log_norm(x, sizes, transitions), crf.crf_unary_score(tags, sizes, x)]
        best, score = crf.crf_decode(x, transitions, sizes)
        found += [best, tf.stop_gradient(score)]
        if steps > 1:
            allowed = tf.not_equal(tf.one_hot(tags, 3), 1.0)
            found += [crf.crf_multitag_sequence_score(x, allowed, sizes, transitions)]
        return found

    return build, (4, steps, 3), known


CLASSES = np.array([2, 0, 1, 2])
BITS = np.eye(3, dtype=np.float32)[CLASSES]
ROW_WEIGHTS = np.array([1, 0, 2, 0.5], np.float32)


def all_losses(weights):
    def build(x):
        bits = tf.constant(BITS)
        found = [
            losses.absolute_difference(x, bits, weights),
            losses.mean_squared_error(x, bits, weights),
            losses.log_loss(tf.sigmoid(x), bits, weights),
            losses.sigmoid_cross_entropy(x, bits, weights, 0.1),
            losses.hinge_loss(x, bits),
        ]
        if np.size(weights) <= 4:
            found += [losses.softmax_cross_entropy(x, bits, weights, 0.1)]
            found += [losses.sparse_softmax_cross_entropy(x, CLASSES[:, None], weights)]
        return found + [losses.get_total_loss()]

    return build, (4, 3), 2


def triplets(labels, margin=1.0):
    return lambda x: losses.metric_learning.triplet_semihard_loss(tf.constant(labels), x, margin), (len(labels), 2), 1


DIFFERENTIABLE = {
    **{name: (build, (3, 3, 2), 1) for name, build in CELLS.items()},
    "crf": field(4, [4, 2, 1, 0], 1),
    "crf, one step": field(1, [1, 1, 0, 1], 1),
    "crf, known shapes": field(2, [2, 1, 2, 2], 3),
    "losses": all_losses(2.0),
    "losses, no weight": all_losses(0.0),
    "losses, by row": all_losses(ROW_WEIGHTS),
    "losses, by column of rows": all_losses(ROW_WEIGHTS[:, None]),
    "losses, by element": all_losses(BITS + ROW_WEIGHTS[:, None]),
    "triplets": triplets([0, 1, 0, 2, 1, 0, 2]),
    "triplets, small margin": triplets([5, 5, 5, 7, 7], 0.2),
    "triplets, one label": triplets([1, 1, 1]),
}


def differentiate(name, build, shape, known):
    x = fed(numbers(name, *shape), known)
    outputs = nest.flatten(build(x))
    variables = tf.global_variables()
    total = sum(tf.reduce_sum(tf.sin(output + 0.5)) for output in outputs if output.dtype.is_floating)
    sources = {"x": x, **{variable.op.name: variable for variable in variables}}
    gradients = dict(zip(sources, map(tf.convert_to_tensor, tf.gradients(total, list(sources.values())))))
    with tf.Session() as session:
        for variable in variables:
            variable.load(numbers(variable.op.name, *variable.shape.as_list()), session)
        return session.run({"outputs": outputs, "gradients": gradients})


def stream():
    """Each metric after two batches."""
    scores = tf.placeholder(tf.float32, [4, 3])
    chances, bits, weights = tf.sigmoid(3 * scores), tf.constant(BITS), tf.constant(ROW_WEIGHTS[:, None])
    guesses, classes = tf.argmax(scores, 1), tf.constant(CLASSES)
    arguments = {
        "accuracy": (guesses, classes, weights[:, 0]),
        "auc": (chances, bits, weights, 20),
        "mean": (scores, weights),
        "mean_iou": (guesses, classes, 3),
        "mean_relative_error": (scores, bits, bits + 1),
        "mean_tensor": (scores,),
        "percentage_less": (scores, 0.2),
        "recall_at_k": (scores, classes, 2),
    }
    families = {
        "false_negatives false_positives true_negatives true_positives precision recall": (scores > 0, bits, weights),
        "mean_absolute_error mean_squared_error root_mean_squared_error": (scores, bits, weights),
        "precision_at_thresholds recall_at_thresholds": (chances, bits, [0.3, 0.7]),
        "sensitivity_at_specificity specificity_at_sensitivity": (chances, bits, 0.6),
        "sparse_average_precision_at_k sparse_precision_at_k sparse_recall_at_k": (scores, classes, 2),
    }
    arguments.update({name: given for names, given in families.items() for name in names.split()})
    pairs = {name: getattr(metrics, "streaming_" + name)(*given) for name, given in arguments.items()}
    pairs["by name"] = metrics.streaming_auc(labels=bits, predictions=chances, curve="PR")
    pairs["f1"] = metrics.f1_score(bits, chances)
    pairs["f1, weighted"] = metrics.f1_score(bits, chances, weights, 3)
    values, updates = metrics.aggregate_metric_map(pairs)
    values["one batch"] = [metrics.accuracy(guesses, classes), metrics.accuracy(guesses, classes, weights[:, 0])]
    values["confusion"] = metrics.confusion_matrix(classes, guesses)
    with tf.Session() as session:
        session.run(tf.local_variables_initializer())
        for batch in ("first", "second"):
            feeds = {scores: numbers(batch, 4, 3) + BITS / 2}
            updated = session.run(updates, feeds)
        return {"updates": updated, "values": session.run(values, feeds)}


def statistics():
    x, y, weights = (tf.placeholder(tf.float32, shape) for shape in ([None, 1], [None], [None]))
    values, updates = metrics.aggregate_metric_map(
        {
            "covariance": metrics.streaming_covariance(x, y),
            "weighted covariance": metrics.streaming_covariance(x, y, weights),
            "correlation": metrics.streaming_pearson_correlation(x, y),
            "weighted correlation": metrics.streaming_pearson_correlation(y, y * y, weights),
            "joined": metrics.streaming_concat(x),
            "joined sideways": metrics.streaming_concat(tf.stack([y, -y]), axis=-1, max_size=6),
            "joined integers": metrics.streaming_concat(tf.cast(10 * y, tf.int64)),
        }
    )
    with tf.Session() as session:
        session.run(tf.local_variables_initializer())
        for key, size in (("a", 4), ("b", 1), ("c", 3)):
            feeds = {x: numbers(key, size, 1) + 5, y: numbers(key * 2, size), weights: numbers(key * 3, size) + 1}
            updated = session.run(updates, feeds)
        return {"updates": updated, "values": session.run(values)}


def loops():
    doubled = tf.contrib.tpu.repeat(3, lambda x: x * 2, [1.0])
    counted = tf.contrib.tpu.while_loop(lambda x: x < 5, lambda x: x + 2, [0])
    with tf.Session() as session:
        return session.run([doubled, counted])


def results():
    found = {"viterbi": crf.viterbi_decode(numbers("scores", 5, 3), numbers("transitions", 3, 3))}
    for name, case in DIFFERENTIABLE.items():
        with tf.Graph().as_default():
            found[name] = differentiate(name, *case)
    for case in (stream, statistics, loops):
        with tf.Graph().as_default():
            found[case.__name__] = case()
    return plain(found)


if __name__ == "__main__":
    print(json.dumps(results()))
