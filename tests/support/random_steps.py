"""Random steps of a graph, for every op that the proof has a rule for. Most are wrong for some axes, on purpose.

A step is a function of a `random.Random` and two float tensors. It draws the same numbers eagerly and in a graph.
"""

import numpy as np
import tensorflow as tf

raw, v1 = tf.raw_ops, tf.compat.v1

UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Digamma Elu Erf Erfc Exp Expm1 Floor Inv IsFinite
    IsInf IsNan LeakyRelu Lgamma Log Log1p Neg Reciprocal Relu Relu6 Rint Round Rsqrt Selu Sigmoid Sign Sin Sinh
    Softplus Softsign Sqrt Square Tan Tanh ZerosLike OnesLike Softmax LogSoftmax FakeQuantWithMinMaxArgs RGBToHSV
    HSVToRGB LRN Squeeze Shape Size Rank StopGradient""".split()  # noqa: SIM905
BINARY = """Add AddV2 Sub Mul Div RealDiv DivNoNan MulNoNan FloorDiv FloorMod Mod Pow Maximum Minimum Atan2 Xdivy Xlogy
    Xlog1py SquaredDifference Less LessEqual Greater GreaterEqual Equal NotEqual""".split()  # noqa: SIM905
ON_INTEGERS = "BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift TruncateDiv".split()  # noqa: SIM905
STEPS = {}


def call(op, *inputs, **options):
    """A raw op, whatever it calls its inputs."""
    function = getattr(raw, op)
    return function(**dict(zip(function.__wrapped__.__code__.co_varnames, inputs, strict=False)), **options)


def step(function):
    STEPS[function.__name__] = function
    return function


def each(names):
    """Adds a function as one step for each op, whose name it gets first."""

    def add(function):
        for name in names.split() if isinstance(names, str) else names:
            STEPS[f"{function.__name__} {name}"] = lambda *given, name=name: function(name, *given)

    return add


def axis(r, x, extra=0):
    rank = x.shape.rank + extra
    return r.randrange(-rank, rank)


def flip(r):
    return r.random() < 0.5


def floats(x):
    return tf.cast(x, tf.float32)


def ints(x, limit=3):
    return tf.cast(tf.where(tf.abs(x) < 1e3, tf.abs(x), 0) * 7, tf.int32) % limit


def weights(r, *shape):
    return tf.constant(np.random.default_rng(r.randrange(99)).normal(size=shape), tf.float32)


def size(r, x, y):
    """A length: a constant, or one of a tensor's own."""
    source = r.choice([x, x, y])
    return r.choice([1, 3, tf.shape(source)[0], tf.shape(source)[axis(r, source)]])


def images(r, x, rank=4):
    while x.shape.rank < rank:
        x = tf.expand_dims(x, r.choice([-1, -1, -1, -1, 0]))
    return x


each(UNARY)(lambda op, r, x, y: call(op, x))
each(BINARY)(lambda op, r, x, y: call(op, x, r.choice([x * 2, y, weights(r), weights(r, 3), weights(r, 3, 1)])))
each(ON_INTEGERS)(lambda op, r, x, y: call(op, ints(x), ints(r.choice([x, y])) + 1))
each("LogicalAnd LogicalOr")(lambda op, r, x, y: call(op, ~(x > 0), y > 0))
each("Sum Mean Max Min Prod EuclideanNorm")(
    lambda op, r, x, y: call(op, x, sorted({axis(r, x) % x.shape.rank for _ in range(r.randrange(3))}), flip(r))
)
each("All Any")(lambda op, r, x, y: call(op, x > 0, axis(r, x), flip(r)))
each("ArgMax ArgMin Cumsum Cumprod CumulativeLogsumexp")(lambda op, r, x, y: call(op, x, axis(r, x)))
each("Pad MirrorPad PadV2")(
    lambda op, r, x, y: call(
        op,
        x,
        [r.choice([[0, 0], [0, 0], [1, 0]]) for _ in x.shape],
        *{"MirrorPad": ["SYMMETRIC"], "PadV2": [2.0]}.get(op, []),
    )
)
each("ResizeBilinear ResizeNearestNeighbor ResizeBicubic ResizeArea")(
    lambda op, r, x, y: call(op, images(r, x), [size(r, x, y), 3])
)
each("BatchMatMul BatchMatMulV2 MatMul")(
    lambda op, r, x, y: call(op, *r.sample([x, r.choice([x, y, weights(r, 3, 3)])], 2), flip(r), flip(r))
)


@step
def other_elementwise(r, x, y):
    table = v1.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(np.int64([0, 1]), [5.0, 7.0]), 0.0)
    parts = [
        call("Invert", ints(x)),
        call("CheckNumerics", floats(ints(x)), "no"),
        call("Bucketize", x, [0.0, 1.0]),
        call("FakeQuantWithMinMaxVars", x, -1.0, 1.0),
        call("ClipByValue", x, -1.0, 1.0),
        table.lookup(tf.cast(ints(x), tf.int64)) + floats(table.size()),
    ]
    return tf.add_n([*map(floats, parts), r.choice([x, x, y])])


@step
def strings(r, x, y):
    text = tf.strings.strip(tf.strings.lower(tf.strings.upper(tf.strings.as_string(ints(x, 200)))))
    text = tf.io.decode_base64(tf.io.encode_base64(tf.strings.unicode_transcode(text, "UTF-8", "UTF-8")))
    text = call("RegexReplace", tf.strings.regex_replace(text, "1", "2"), "3", "4")
    text = tf.strings.substr(tf.strings.join([text, r.choice(["5", "6", tf.strings.as_string(ints(y))])]), 0, 3)
    parts = [
        tf.strings.to_number(text),
        tf.strings.length(text),
        tf.strings.regex_full_match(text, "2.*"),
        call("RegexFullMatch", text, "4.*"),
        tf.strings.to_hash_bucket(text, 9),
        tf.strings.to_hash_bucket_fast(text, 9),
        tf.strings.to_hash_bucket_strong(text, 9, [1, 2]),
        tf.io.decode_csv(text, [[0.0]])[0],
    ]
    return tf.add_n(list(map(floats, parts)))


@step
def bytes_of_strings(r, x, y):
    text = tf.strings.reduce_join(tf.strings.as_string(ints(x)), axis(r, x), keepdims=flip(r))
    return tf.io.decode_raw(text, tf.uint8, fixed_length=r.choice([None, 3]))


@step
def loose_equal(r, x, y):
    return raw.Equal(x=ints(x), y=ints(y), incompatible_shape_error=False)


@step
def select(r, x, y):
    return call(r.choice(["Select", "SelectV2"]), r.choice([x, y, tf.reshape(x, [-1])[:3]]) > 0, x, r.choice([-x, y]))


@step
def bias(r, x, y):
    return raw.BiasAdd(value=x, bias=r.choice([weights(r, 3), y]), data_format=r.choice(["NHWC", "NCHW"]))


@step
def reverse(r, x, y):
    return tf.reverse(x, [axis(r, x)])


@step
def reverse_sequence(r, x, y):
    batch, time = r.sample(range(x.shape.rank), 2)
    lengths = ints(tf.reduce_sum(x, [other for other in range(x.shape.rank) if other != batch]))
    return tf.reverse_sequence(x, lengths, time, batch)


@step
def top_k(r, x, y):
    return tf.math.top_k(x, size(r, x, y))[flip(r)]


@step
def one_hot(r, x, y):
    return tf.one_hot(ints(x), size(r, x, y), axis=r.randrange(-1, x.shape.rank))


@step
def reshape(r, x, y):
    sizes = [size(r, x, y) for _ in range(r.randrange(3))]
    sizes.insert(r.choice([0, 0, len(sizes)]), -1)
    return tf.reshape(x, sizes)


@step
def fold_and_unfold(r, x, y):
    shape = tf.shape_n([x, y])[0]
    flat = tf.nn.softmax(tf.reshape(x, [tf.reduce_prod(shape[:-1]), shape[-1]]))
    return tf.reshape(flat, r.choice([shape, shape[::-1], tf.concat([shape[:1], [-1]], 0), tf.gather(shape, [1, 0])]))


@step
def expand_or_squeeze(r, x, y):
    return tf.expand_dims(x, axis(r, x, 1)) if flip(r) else tf.squeeze(x, [axis(r, x)])


@step
def ensure_shape(r, x, y):
    return tf.ensure_shape(x, [r.choice([None, None, 3]) for _ in x.shape])


@step
def transpose(r, x, y):
    return tf.transpose(x, r.sample(range(x.shape.rank), x.shape.rank))


@step
def join(r, x, y):
    parts = [x, r.choice([-x, y])]
    return tf.stack(parts, axis(r, x, 1)) if flip(r) else tf.concat(parts, axis(r, x))


@each("Unpack Split SplitV")
def split(op, r, x, y):
    along = axis(r, x)
    return tf.unstack(x, 3, along)[1] if op == "Unpack" else tf.split(x, 3 if op == "Split" else [1, -1], along)[1]


@step
def plain_slice(r, x, y):
    return tf.slice(x, [r.choice([0, 0, 0, 1]) for _ in x.shape], [r.choice([-1, -1, size(r, x, y)]) for _ in x.shape])


def index(r, x, y):
    bounds = [None, None, 0, 1, -1, size(r, x, y)]
    cut = slice(r.choice(bounds), r.choice(bounds), r.choice([None, None, -1, 2]))
    return r.choice([slice(None), slice(None), cut, cut, 0, -1, None])


@step
def strided_slice(r, x, y):
    cuts = [index(r, x, y) for _ in range(r.randint(1, x.shape.rank))]
    if flip(r):
        cuts.insert(r.randint(0, len(cuts)), ...)
    return x[tuple(cuts)]


@step
def tile(r, x, y):
    return tf.tile(r.choice([x, weights(r, *[1] * x.shape.rank)]), [r.choice([1, size(r, x, y)]) for _ in x.shape])


@step
def fill(r, x, y):
    shape = [size(r, x, y) for _ in range(r.randint(1, 2))]
    return (
        tf.fill(shape, r.choice([1, size(r, x, y)]))
        if flip(r)
        else tf.broadcast_to(r.choice([x, weights(r, 1)]), shape)
    )


@step
def arithmetic_on_sizes(r, x, y):
    op = r.choice("AddV2 Sub Mul FloorDiv FloorMod Maximum Minimum Less Greater GreaterEqual Equal NotEqual".split())  # noqa: SIM905
    result = tf.cast(call(op, size(r, x, y), r.choice([1, 2, size(r, x, y)])), tf.int32)
    result = r.choice([result, tf.reduce_max([result, size(r, x, y)]), tf.unstack(tf.stack([result, 1])[None][0])[0]])
    return x + floats(result) if flip(r) else tf.ones([tf.maximum(result, 0)])


@step
def gather(r, x, y):
    along = axis(r, x) % x.shape.rank
    indexes = r.choice([0, [0, 0], ints(y), tf.range(size(r, x, y)), tf.range(tf.shape(x)[along])[::-1]])
    source = r.choice([x, x, weights(r, *[3] * x.shape.rank)])
    return raw.Gather(params=source, indices=indexes) if r.random() < 0.2 else tf.gather(source, indexes, axis=along)


@step
def gather_in_each(r, x, y):
    return tf.gather(r.choice([x, weights(r, 3, 3)]), ints(r.choice([x, y])), axis=1, batch_dims=1)


@step
def gather_nd(r, x, y):
    return tf.gather_nd(r.choice([x, y, weights(r, 3, 3, 3)]), r.choice([tf.where(x > 0), ints(x)]))


@step
def embedding(r, x, y):
    table = weights(r, 3, 2)
    if tf.executing_eagerly() or tf.inside_function():
        return tf.gather(table, ints(x)) + table[0]
    old = v1.Variable(table, use_resource=False)
    new = v1.Variable(table, use_resource=True)
    return tf.gather(new, ints(x)) + (old[0] + new[0]) / 2


@step
def einsum(r, x, y):
    other = r.choice([x, y, weights(r, 3, 3)])
    left, right = "abcdef"[: x.shape.rank], "".join(r.sample("abcdef"[: other.shape.rank + 1], other.shape.rank))
    kept = "".join(r.sample(sorted({*left, *right}), r.randint(1, 2)))
    if r.random() < 0.3:
        return raw.Einsum(inputs=[x, weights(r, 3, 2)], equation=r.choice(["...a,ab->...b", "a...,ab->b..."]))
    return raw.Einsum(inputs=[x, other], equation=f"{left},{right}->{kept}")


@step
def batch_product_v3(r, x, y):
    return raw.BatchMatMulV3(x=x, y=r.choice([y, weights(r, 3, 3)]), Tout=tf.float32, adj_x=flip(r))


@each("Conv2D Conv3D DepthwiseConv2dNative")
def convolution(op, r, x, y):
    rank = 5 if op == "Conv3D" else 4
    x = images(r, x, rank)[..., :1]
    strides = [1, *[r.choice([1, 2])] * (rank - 2), 1]
    return call(op, x, weights(r, 2, *[1] * (rank - 3), 1, 3), strides, r.choice(["SAME", "VALID"]))


@each("MaxPool AvgPool MaxPool3D AvgPool3D")
def pool(op, r, x, y):
    spare = [1] * (3 if op.endswith("3D") else 2)
    return call(op, images(r, x, len(spare) + 2), [1, 2, *spare], [1, r.choice([1, 2]), *spare], "SAME")


@step
def other_image_ops(r, x, y):
    x = tf.image.resize(images(r, x)[..., :1], [2, 2], "lanczos3")
    shape = [r.choice([tf.shape(x)[0], size(r, x, y)]), 4, 4, 1]
    x = raw.Conv2DBackpropInput(
        input_sizes=shape, filter=weights(r, 2, 2, 1, 1), out_backprop=x, strides=[1, 2, 2, 1], padding="SAME"
    )
    return tf.nn.depth_to_space(tf.nn.space_to_depth(x, 2), 2)


@each("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
def batch_norm(op, r, x, y):
    x = images(r, x) if flip(r) else tf.transpose(images(r, x))
    ones = tf.fill([tf.shape(x)[3]], 1.0)
    return call(op, x, ones, ones, ones, ones, is_training=flip(r))[r.choice([0, 0, 0, 1])]


def sparse(r, x):
    """Some of a matrix's values, in one of the ways in which graphs come by a sparse tensor."""
    x = tf.reshape(x, [tf.shape(x)[0], -1])
    kind = r.choice(["where", "split", "old split", "range"])
    if kind == "where":
        places = tf.where(x > 0)
        return tf.SparseTensor(places, tf.cast(tf.gather_nd(ints(x), places), tf.int64), tf.shape(x, tf.int64))
    if kind == "range":
        count = tf.shape(x)[0]
        columns = [tf.reshape(tf.tile(tf.range(count)[:, None], [1, 2]), [-1]), tf.tile([0, 1], [count])]
        places = tf.cast(tf.transpose(tf.stack(columns[:: r.choice([1, 1, 1, -1])])), tf.int64)
        return tf.SparseTensor(
            places, tf.cast(tf.reshape(ints(x[:, :2]), [-1]), tf.int64), tf.cast([count, 2], tf.int64)
        )
    text = tf.strings.reduce_join(tf.where(x > 0, tf.strings.as_string(ints(x)), ""), 1, separator=" ")
    places, words, shape = call("StringSplitV2", text, "") if kind == "split" else call("StringSplit", text, " ")
    return tf.SparseTensor(places, tf.strings.to_number(words, tf.int64), shape)


@each("SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN SegmentSum SegmentMean SegmentMax SegmentMin")
def segments(op, r, x, y):
    ids = sparse(r, x)
    if flip(r):
        ids = tf.sparse.retain(ids, ids.values > 0)
    if r.random() < 0.8:
        ids, _ = tf.sparse.fill_empty_rows(ids, 0)
    distinct, places = tf.unique(ids.values)
    rows, owners = tf.gather(weights(r, 3, 2), distinct), ids.indices[:, r.choice([0, 0, 0, 0, 1])]
    return call(op, rows, places, owners) if op.startswith("Sparse") else call(op, tf.gather(rows, places), owners)


@each("UnsortedSegmentSum UnsortedSegmentMax UnsortedSegmentMin")
def unsorted_segments(op, r, x, y):
    ids = sparse(r, x)
    return call(op, floats(ids.values), ids.indices[:, r.choice([0, 0, 1])], r.choice([tf.shape(x)[0], size(r, x, y)]))


@step
def reshaped_sparse(r, x, y):
    ids = sparse(r, x)
    count = ids.dense_shape[0]
    ids = (
        raw.SparseReshape(
            input_indices=ids.indices,
            input_shape=ids.dense_shape,
            new_shape=tf.stack(r.choice([[count, -1], [count, 1, -1], [-1, count], [count, -1, 3]])),
        ),
        ids.values,
    )
    return raw.SparseToDense(sparse_indices=ids[0][0], output_shape=ids[0][1], sparse_values=ids[1], default_value=-1)


@step
def indicator(r, x, y):
    ids = sparse(r, x)
    if flip(r):
        ids = tf.sparse.cross_hashed([ids, tf.cast(ints(r.choice([x, y])), tf.int64)], 3)
    padded = tf.sparse.to_dense(ids, r.choice([-1, -1, 0]))
    return r.choice([tf.reduce_sum, tf.reduce_sum, tf.reduce_mean])(
        tf.one_hot(padded, 3, 1.0, r.choice([0.0, 0.0, 1.0])), 1
    )


@step
def branch(r, x, y):
    condition = r.choice([weights(r) > 0, tf.reduce_any(x > 1), tf.reduce_all(x > -1), size(r, x, y) > 1])
    other = r.choice([x, y])
    return tf.cond(condition, lambda: x + 1, lambda: other * 2)


@step
def map_fn(r, x, y):
    kind = r.randrange(6)

    def one(row):
        if kind == 0:
            return row + tf.reduce_sum(y)
        if kind == 1:
            return tf.cond(tf.reduce_sum(row) > 0, lambda: row, lambda: -row)
        if kind == 2:
            return tf.while_loop(lambda at, _: at < ints(tf.reduce_sum(row)), lambda at, z: (at + 1, z * 2), (0, row))[
                1
            ]
        if kind == 3:
            return row + floats(tf.shape(x)[0])
        return row - tf.reduce_mean(row) if kind == 4 else tf.map_fn(tf.sin, tf.reshape(row, [-1]))

    return tf.map_fn(one, x)


@step
def loop_by_hand(r, x, y):
    count = tf.shape(x)[0]
    fault = r.choice([None, None, None, "carry", "place", "mirror", "first", "short", "write"])
    by_slice = flip(r)

    def body(at, carried, results):
        source = {"mirror": count - 1 - at, "first": 0}.get(fault, at)
        row = x[source] if by_slice else tf.gather(x, source)
        row += carried + (floats(at) if fault == "place" else 0)
        carried = tf.reduce_sum(row) if fault == "carry" else carried
        return at + 1, carried, results.write(count - 1 - at if fault == "write" else at, row)

    limit = tf.minimum(count, 1) if fault == "short" else count
    return tf.while_loop(lambda at, *_: at < limit, body, (0, 1.0, tf.TensorArray(tf.float32, count)))[2].stack()


@step
def recurrent(r, x, y):
    steps = tf.transpose(x, r.sample(range(x.shape.rank), x.shape.rank))
    late_mix = r.random() < 0.3

    def body(at, state, results):
        state = tf.tanh(state + inputs.read(at))
        if late_mix:
            state = tf.cond(at > 1, lambda: state - tf.reduce_mean(state), lambda: state)
        return at + 1, state, results.write(at, state)

    count = tf.shape(steps)[0]
    inputs = tf.TensorArray(tf.float32, count).unstack(steps)
    start = (0, tf.zeros_like(steps[0]), tf.TensorArray(tf.float32, count))
    _, state, results = tf.while_loop(lambda at, *_: at < count, body, start)
    return state if flip(r) else results.stack()


@step
def until_each_is_small(r, x, y):
    values = tf.reduce_sum(tf.reshape(floats(ints(x, 9)), [tf.shape(x)[0], -1]), 1)
    fault = r.choice([None, None, "unmasked", "wakes", "counts"])

    def body(steps, values, is_large):
        halved = values / 2 if fault == "unmasked" else tf.where(is_large, values / 2, values)
        return steps + 1, halved, (halved > 1) | tf.equal(steps, 2) if fault == "wakes" else is_large & (halved > 1)

    steps, values, _ = tf.while_loop(lambda *state: tf.reduce_any(state[2]), body, (0, values, values > 1))
    return values + floats(steps) if fault == "counts" else values


@step
def only_some_rows(r, x, y):
    values = tf.reshape(x, [tf.shape(x)[0], -1])[:, 0]
    chosen = tf.cast(tf.reshape(tf.where(values > 0), [-1]), tf.int32)
    fault = r.choice([None, None, None, "reads", "writes", "padded"])

    def doubled():
        return tf.gather(values, chosen) * 2

    def body(at, results):
        own = tf.gather(chosen, at)
        value = tf.gather(values, at if fault == "reads" else own) + tf.gather(some, at)
        return at + 1, results.write(at if fault == "writes" else own, value)

    some = tf.cond(tf.size(chosen) > 0, doubled, lambda: tf.zeros([int(fault == "padded")]))
    if flip(r):
        return tf.math.unsorted_segment_sum(some, chosen, tf.size(values)) if fault != "padded" else some
    results = tf.TensorArray(tf.float32, tf.size(values), element_shape=[])
    if flip(r):
        return results.scatter(chosen, some).stack()
    return tf.while_loop(lambda at, _: at < tf.size(chosen), body, (0, results))[1].stack()


@step
def old_layers(r, x, y):
    matrix = tf.reshape(x, [tf.shape(x)[0], -1])[:, :1]
    matrix = tf.matmul(matrix, weights(r, 1, 3)) + raw.Gather(params=weights(r, 3), indices=ints(matrix))
    return tf.nn.lrn(r.choice([matrix, matrix, tf.transpose(matrix)])[:, None, None])


@step
def size_of_an_array(r, x, y):
    rows = tf.TensorArray(tf.float32, tf.shape(x)[0], dynamic_size=True).unstack(x)
    return tf.ones([rows.size()]) if flip(r) else x + floats(rows.size())
