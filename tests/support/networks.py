"""Networks in the styles of old code, as functions that build them in a graph. Each gives (inputs, outputs)."""

import contextlib
import importlib
import random

import numpy as np
import tensorflow as tf

from estimator_export.estimator._common.keras_support import keras2
from support.graphs import placeholder

v1 = tf.compat.v1
WORDS = ["the", "cat", "sat", "on", "mats"]


def weight(name, *shape, low=-0.6, trainable=True, **options):
    """No weight starts at 0 or 1, where a missing bias or scale would not show."""
    initializer = v1.random_uniform_initializer(low, 0.6 if low < 0 else 1.5)
    return v1.get_variable(name, shape, initializer=initializer, trainable=trainable, **options)


def dense(x, units, name):
    with v1.variable_scope(name, reuse=v1.AUTO_REUSE):
        kernel = weight("kernel", x.shape[-1], units)
        product = x @ kernel if x.shape.rank == 2 else tf.tensordot(x, kernel, [[x.shape.rank - 1], [0]])
        return tf.nn.bias_add(product, weight("bias", units))


def conv(x, filters, name, size=3, **options):
    with v1.variable_scope(name):
        kernel = weight("weights", *[size] * (x.shape.rank - 2), x.shape[-1], filters)
        return tf.nn.convolution(x, kernel, **{"padding": "SAME", **options}) + weight("biases", filters)


def batch_norm(x, name, fused=False):
    with v1.variable_scope(name):
        size = x.shape[-1]
        gamma, beta = weight("gamma", size, low=0.5), weight("beta", size)
        mean, variance = (
            weight("moving_mean", size, trainable=False),
            weight("moving_variance", size, low=0.5, trainable=False),
        )
    if fused:
        return v1.nn.fused_batch_norm(x, gamma, beta, mean, variance, is_training=False)[0]
    return tf.nn.batch_normalization(x, mean, variance, beta, gamma, 1e-3)


def layer_norm(x, name, textbook=False):
    with v1.variable_scope(name):
        gamma, beta = weight("gamma", x.shape[-1], low=0.5), weight("beta", x.shape[-1])
    if textbook:
        mean = tf.reduce_mean(x, -1, keepdims=True)
        return (x - mean) * tf.math.rsqrt(tf.reduce_mean(tf.square(x - mean), -1, keepdims=True) + 1e-3) * gamma + beta
    return tf.nn.batch_normalization(x, *tf.nn.moments(x, [x.shape.rank - 1], keepdims=True), beta, gamma, 1e-3)


def flatten(x):
    return tf.reshape(x, [-1, x.shape[1:].num_elements()])


def cells(module="legacy_cells"):
    """The 1.x cells, which `tf.compat.v1.nn.rnn_cell` has only where `tf.keras` is Keras 2."""
    return importlib.import_module(f"{keras2().__name__}.src.layers.rnn.{module}")


@contextlib.contextmanager
def old_control_flow():
    v1.disable_control_flow_v2()
    try:
        yield
    finally:
        v1.enable_control_flow_v2()


def convolutions():
    x = placeholder("uint8", 9, 9, 3)
    net = tf.nn.relu(batch_norm(conv(tf.cast(x, tf.float32) / 255, 4, "stem", strides=2), "stem_bn", fused=True))
    net += conv(net, 4, "atrous", dilations=2)
    with v1.variable_scope("separable"):
        net = tf.nn.separable_conv2d(
            net, weight("depthwise_weights", 3, 3, 4, 2), weight("pointwise_weights", 1, 1, 8, 4), [1] * 4, "SAME"
        )
    net = tf.nn.relu6(tf.nn.depthwise_conv2d(net, weight("depthwise/depthwise_weights", 3, 3, 4, 1), [1] * 4, "SAME"))
    up = tf.nn.conv2d_transpose(net, weight("up/kernel", 3, 3, 2, 4), [tf.shape(x)[0], 9, 9, 2], 2)
    net = tf.nn.lrn(tf.pad(up, [[0, 0], [1, 0], [0, 1], [0, 0]]), 1)
    net = tf.concat([tf.nn.max_pool2d(net, 2, 2, "VALID"), tf.nn.avg_pool2d(net, 3, 2, "SAME")], 3)
    logits = dense(tf.reduce_mean(v1.image.resize_bilinear(net, [7, 4]), [1, 2]), 3, "logits")
    return {"image": x}, {"logits": logits, "classes": tf.argmax(logits, 1), "map": up}


def any_image_size():
    x = placeholder("float32", None, None, 2)
    net = conv(tf.nn.elu(conv(x, 3, "first", padding="VALID")), 2, "second", dilations=2)
    return {"image": x}, {"map": net, "rows": tf.reshape(net, [tf.shape(net)[0], -1, 2])}


def text_convolution():
    words = placeholder("string", None)
    table = tf.lookup.StaticVocabularyTable(tf.lookup.KeyValueTensorInitializer(WORDS, tf.range(5, dtype=tf.int64)), 2)
    net = tf.nn.embedding_lookup(weight("words/embeddings", 7, 4), table.lookup(words))
    net *= tf.cast(tf.not_equal(words, ""), tf.float32)[..., None]
    net = conv(tf.tanh(conv(net, 3, "near")), 3, "far", dilations=2)
    return {"words": words}, {"score": dense(tf.reduce_max(net, 1), 1, "score")}


def partitioned():
    ids, outputs = placeholder("int64", None), {}
    for strategy in ("mod", "div"):
        table = weight(f"{strategy}/embeddings", 11, 3, partitioner=v1.fixed_size_partitioner(3))
        outputs[strategy] = v1.nn.embedding_lookup(table, ids, strategy)
    kernel = weight("split/kernel", 3, 2, partitioner=v1.fixed_size_partitioner(2))
    return {"ids": ids}, {**outputs, "sum": tf.matmul(tf.reduce_sum(outputs["mod"], 1), kernel)}


def attention():
    """With both the batch and the length open, and an embedding that is the output's kernel too."""
    ids, mask = placeholder("int32", None), placeholder("int32", None)
    rows, steps = tf.shape(ids)[0], tf.shape(ids)[1]
    table = weight("tokens", 12, 4)
    net = tf.gather(table, ids) + weight("positions", 300, 4)[:steps]
    net += tf.reshape(tf.one_hot(tf.reshape(mask, [-1]), 2) @ weight("kinds", 2, 4), [rows, steps, 4])
    flat = tf.reshape(layer_norm(net, "norm"), [-1, 4])
    query, key, value = (
        tf.transpose(tf.reshape(dense(flat, 4, name), [rows, steps, 2, 2]), [0, 2, 1, 3])
        for name in ("query", "key", "value")
    )
    visible = tf.linalg.band_part(tf.ones([steps, steps]), -1, 0) * tf.cast(mask, tf.float32)[:, None, None]
    shares = tf.nn.softmax(tf.matmul(query, key, transpose_b=True) - 100 * (1 - visible))
    flat = layer_norm(
        flat + tf.reshape(tf.transpose(shares @ value, [0, 2, 1, 3]), [rows * steps, 4]), "after", textbook=True
    )
    net = tf.einsum("btd,de->bte", tf.reshape(flat, [rows, -1, 4]), weight("mix/kernel", 4, 4))
    return {"ids": ids, "mask": mask}, {
        "logits": tf.matmul(net[:, -1], table, transpose_b=True) * weight("temperature")
    }


def twin_towers():
    left, right = placeholder("float32", 3), placeholder("float32", 3)
    codes = [
        tf.nn.l2_normalize(tf.nn.leaky_relu(batch_norm(dense(x, 4, "tower"), name)), 1)
        for x, name in ((left, "a"), (right, "b"))
    ]
    return {"left": left, "right": right}, {"similarity": tf.reduce_sum(codes[0] * codes[1], 1), "code": codes[0]}


def _sequences():
    return placeholder("float32", None, 3), placeholder("int32")


def stacked_cells():
    x, lengths = _sequences()
    stack = cells().MultiRNNCell([cells().LSTMCell(4, forget_bias=0.7), cells().GRUCell(3), cells().BasicRNNCell(2)])
    outputs, states = v1.nn.dynamic_rnn(stack, x, lengths, dtype=tf.float32)
    return {"x": x, "lengths": lengths}, {"steps": dense(outputs, 2, "tags"), "memory": states[0].c, "last": states[2]}


def both_ways():
    x, lengths = _sequences()
    start = dense(x[:, 0], 3, "start")
    outputs, states = v1.nn.bidirectional_dynamic_rnn(
        cells().BasicLSTMCell(3),
        cells().GRUCell(3),
        x,
        lengths,
        cells().LSTMStateTuple(start, tf.tanh(start)),
        dtype=tf.float32,
    )
    return {"x": x, "lengths": lengths}, {"steps": tf.concat(outputs, 2), "last": states[0].h + states[1]}


def keras_cells():
    layers, ids = keras2().layers, placeholder("int32", None)
    net = layers.Embedding(9, 3, mask_zero=True)(ids)
    net = layers.Bidirectional(layers.LSTM(2, return_sequences=True, recurrent_activation="hard_sigmoid"))(net)
    return {"ids": ids}, {
        "last": layers.LayerNormalization()(
            layers.GRU(3, return_sequences=True, bias_initializer="random_uniform")(net)[:, -1]
        )
    }


def fused_cell():
    x, lengths = _sequences()
    steps, zeros = tf.transpose(x, [1, 0, 2]), tf.zeros([tf.shape(x)[0], 2])
    outputs = tf.raw_ops.BlockLSTM(
        seq_len_max=tf.cast(tf.reduce_max(lengths), tf.int64),
        x=tf.reverse_sequence(steps, lengths, 0, 1),
        cs_prev=zeros,
        h_prev=zeros,
        w=weight("lstm/kernel", 5, 8),
        b=weight("lstm/bias", 8),
        **dict.fromkeys(("wci", "wcf", "wco"), tf.zeros(2)),
        cell_clip=-1,
    ).h
    last = tf.gather_nd(outputs, tf.stack([tf.maximum(lengths - 1, 0), tf.range(tf.shape(x)[0])], 1))
    return {"x": x, "lengths": lengths}, {"steps": tf.transpose(outputs, [1, 0, 2]), "last": last}


def in_old_loops(build):
    def built():
        with old_control_flow():
            return build()

    return built


def random_network(seed):
    """Layers and arithmetic, each of which reads any of the earlier results."""

    def build():
        choose = random.Random(seed)
        inputs = {
            "image": placeholder("float32", 6, 6, 2),
            "ids": placeholder("int32", 4),
            "numbers": placeholder("float32", 3),
        }
        made = [inputs["image"], tf.gather(weight("ids/embeddings", 12, 3), inputs["ids"]), inputs["numbers"]]
        for number in range(12):
            with v1.variable_scope(f"block_{number}"):
                made.append(_random_step(choose, choose.choice(made[-5:]), made))
        everything = tf.concat([tf.reduce_mean(flatten(one), 1, keepdims=True) for one in made], 1)
        return inputs, {"all": dense(everything, 2, "head"), "last": dense(flatten(made[-1]), 2, "tail")}

    return build


def _random_step(choose, x, made):
    rank, width = x.shape.rank, x.shape[-1]
    twin = choose.choice([one for one in made if one.shape[1:] == x.shape[1:]])
    steps = [
        lambda: dense(x, choose.randint(2, 4), "dense"),
        lambda: batch_norm(x, "norm", fused=rank == 4 and choose.random() < 0.5),
        lambda: layer_norm(dense(x, 4, "wide"), "norm", textbook=choose.random() < 0.5),
        lambda: choose.choice(
            [tf.nn.relu, tf.tanh, tf.sigmoid, tf.nn.softmax, tf.nn.softplus, tf.nn.gelu, tf.nn.swish]
        )(x),
        lambda: choose.choice([tf.add, tf.subtract, tf.multiply, tf.maximum])(x, twin),
        lambda: tf.concat([x, twin], choose.randrange(1, rank)),
        lambda: tf.where(x > 0.1, x, x * weight("alpha", width)),
        lambda: tf.reverse(tf.cumsum(x, -1, exclusive=choose.random() < 0.5), [choose.randrange(1, rank)]) / width,
        lambda: tf.split(tf.tile(x, [1] * (rank - 1) + [2]), [width - 1, -1], -1)[1],
        lambda: flatten(x),
    ]
    if rank > 2:
        steps += [
            lambda: conv(x, 3, "conv", choose.randint(1, 3), strides=choose.randint(1, 2)),
            lambda: conv(x, 2, "conv", 2, dilations=2),
            lambda: choose.choice([tf.nn.max_pool, tf.nn.avg_pool])(x, 2, choose.randint(1, 2), "SAME"),
            lambda: choose.choice([tf.reduce_mean, tf.reduce_max, tf.reduce_min])(x, 1),
            lambda: tf.transpose(x, [0, *range(2, rank), 1]),
            lambda: x[:, ::2],
        ]
    return choose.choice(steps)()


def batch_for(inputs, rows, length, seed=0):
    """Values for a network's inputs, given as a dict of (dtype, shape)."""
    draw, batch = np.random.default_rng(seed), {}
    for name, (dtype, declared) in inputs.items():
        shape = [rows, *(size or length for size in declared[1:])]
        if dtype == "string":
            batch[name] = draw.choice(np.array([*WORDS, "dog", ""], object), shape)
        elif dtype == "float32":
            batch[name] = draw.normal(size=shape).astype(dtype)
        else:
            limit = {"lengths": length + 1, "mask": 2, "image": 256}.get(name, 9)
            batch[name] = draw.integers(0, limit, shape).astype(dtype)
    if "mask" in batch:
        batch["mask"][:, 0] = 1
    return batch
