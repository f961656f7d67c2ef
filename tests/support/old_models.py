"""One small image classifier in each of the forms that owners still have, written with nothing but TensorFlow."""

import numpy as np
import tensorflow as tf

from estimator_export._base.wire.protos import UnparsedSavedModel

v1 = tf.compat.v1

PIXELS = np.random.default_rng(0).integers(0, 256, (3, 4, 4, 3), np.uint8)
FILES = [tf.io.encode_png(image).numpy() for image in PIXELS]
KERNEL = np.random.default_rng(1).normal(size=(48, 2)).astype("float32")
SCORES = tf.nn.softmax((PIXELS.reshape(3, -1) / 255).astype("float32") @ KERNEL).numpy()


def classifier(pixels, kernel):
    return tf.nn.softmax(tf.reshape(pixels, [-1, 48]) @ kernel, name="scores")


def _network(**options):
    pixels = v1.placeholder(tf.float32, [None, 4, 4, 3], name="pixels")
    kernel = v1.get_variable("kernel", KERNEL.shape, initializer=_slice_of_kernel, **options)
    return pixels, classifier(pixels, tf.convert_to_tensor(kernel))


def _slice_of_kernel(shape, dtype=None, partition_info=None):
    start = partition_info.var_offset[0] if partition_info else 0
    return KERNEL[start : start + shape[0]]


def freeze(build, *outputs):
    """The frozen graph of what `build()` makes."""
    with tf.Graph().as_default() as graph, v1.Session() as session:
        build()
        session.run(v1.global_variables_initializer())
        return v1.graph_util.convert_variables_to_constants(session, graph.as_graph_def(), list(outputs))


def checkpoint(prefix, build, step=None, **saver_options):
    """Saves a checkpoint with its `.meta`, and gives the prefix."""
    with tf.Graph().as_default(), v1.Session() as session:
        build()
        session.run(v1.global_variables_initializer())
        return v1.train.Saver(**saver_options).save(session, str(prefix), step)


def frozen(folder):
    (folder / "net.pb").write_bytes(freeze(_network, "scores").SerializeToString())
    return [folder / "net.pb"]


def frozen_text(folder):
    (folder / "net.PBTXT").write_text(f"\ufeff# A comment\n{freeze(_network, 'scores')}", newline="\r\n")
    return [folder / "net.PBTXT"]


def renamed(folder):
    (folder / "1").mkdir()
    frozen(folder)[0].rename(folder / "1" / "saved_model.pb")
    return [folder]


def training_checkpoint(folder):
    def build():
        pixels = v1.placeholder(tf.float32, [None, 4, 4, 3], name="pixels")
        dropped = v1.nn.dropout(pixels, keep_prob=v1.placeholder(tf.float32, name="keep"))
        scores = classifier(dropped, v1.get_variable("kernel", initializer=KERNEL, use_resource=False))
        labels = v1.placeholder(tf.float32, [None, 2], name="labels")
        v1.train.AdamOptimizer().minimize(tf.reduce_sum(tf.square(scores - labels)))

    checkpoint(folder / "model.ckpt", build, 5)
    return [folder, "--feed", "pixels", "--fetch", "scores", "--set", "keep=1"]


def hub_module(folder):
    """As TF Hub 1.x wrote one: no tags, no saver, and a signature called `default`."""
    with tf.Graph().as_default(), v1.Session() as session:
        pixels, scores = _network(partitioner=v1.fixed_size_partitioner(2))
        session.run(v1.global_variables_initializer())
        meta_graph = v1.train.export_meta_graph()
        signature = v1.saved_model.predict_signature_def({"images": pixels}, {"scores": scores})
        meta_graph.signature_def["default"].CopyFrom(signature)
        v1.train.Saver().save(session, f"{folder}/variables/variables", write_meta_graph=False, write_state=False)
    saved_model = UnparsedSavedModel(saved_model_schema_version=1, meta_graphs=[meta_graph.SerializeToString()])
    (folder / "saved_model.pb").write_bytes(saved_model.SerializeToString())
    (folder / "tfhub_module.pb").write_bytes(b"\x08\x03")
    return [folder]


class _Callable(tf.Module):
    def __init__(self):
        self.kernel = tf.Variable(KERNEL)

    @tf.function(autograph=False)
    def __call__(self, pixels, training=False):
        return {"scores": classifier(tf.nn.dropout(pixels, 0.5) if training else pixels, self.kernel)}


def hub_object(folder):
    module = _Callable()
    for training in (True, False):
        module.__call__.get_concrete_function(tf.TensorSpec([None, 4, 4, 3]), training)
    tf.saved_model.save(module, str(folder), signatures={})
    return [folder]


def keras_by_saved_model_save(folder):
    import keras

    holder = tf.Module()
    holder.net = keras.Sequential([keras.Input((4, 4, 3)), keras.layers.Flatten(), keras.layers.Dense(2, "softmax")])
    holder.net.set_weights([KERNEL, np.zeros(2)])
    holder.call = tf.function(lambda x: {"scores": holder.net(x)}, input_signature=[tf.TensorSpec([None, 4, 4, 3])])
    tf.saved_model.save(holder, str(folder), signatures=holder.call)
    return [folder]


def _saved(folder, build):
    with tf.Graph().as_default(), v1.Session(config=v1.ConfigProto(allow_soft_placement=True)) as session:
        pixels, scores = build()
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(folder / "1"), {"pixels": pixels}, {"scores": scores})
    return [folder]


def on_a_gpu(folder):
    def build():
        with tf.device("/device:GPU:3"):
            return _network()

    return _saved(folder, build)


def table_never_filled(folder):
    def build():
        pixels, scores = _network()
        (folder / "words.txt").write_text("zero\none\n")
        words = tf.lookup.TextFileInitializer(str(folder / "words.txt"), tf.string, -2, tf.int64, -1)
        one = tf.lookup.StaticHashTable(words, 0).lookup(tf.constant("one"))
        v1.get_default_graph().clear_collection(v1.GraphKeys.ASSET_FILEPATHS)
        return pixels, scores * tf.cast(one, tf.float32)

    return _saved(folder, build)


FORMS = [
    *(frozen, frozen_text, renamed, training_checkpoint, hub_module, hub_object),
    *(keras_by_saved_model_save, on_a_gpu, table_never_filled),
]
"""Each writes the classifier into a folder, and gives the arguments that name it to a command."""
