"""Models whose instance is not one value on a batch axis, and graphs that need a repair, for `graphs.save`."""

import numpy as np
import tensorflow as tf

import estimator_export as ee

v1 = tf.compat.v1


def wav(level, samples=160):
    return tf.audio.encode_wav(tf.fill([samples, 1], level), 16000).numpy()


def frame(level):
    return tf.io.encode_png(tf.fill([4, 4, 3], np.uint8(level))).numpy()


def loudness(shape=None):
    file = v1.placeholder(tf.string, shape, name="wav_data")
    audio = tf.audio.decode_wav(tf.identity(file), 1, 160).audio
    return {"wav_data": file}, {"level": tf.reduce_mean(tf.reshape(audio, [1, 160]), 1, name="level")}


def brightness():
    file = v1.placeholder(tf.string)
    return {"image_bytes": file}, {"level": tf.reduce_max(tf.io.decode_png(file, 3))}


def _trend(pixels):
    """Frames count by their position, so that a wrong order shows."""
    levels = tf.reduce_mean(tf.cast(pixels, tf.float32), [2, 3, 4])
    return tf.reduce_sum(levels * tf.range(1.0, tf.cast(tf.shape(levels)[1] + 1, tf.float32)), 1)


def one_clip():
    frames = v1.placeholder(tf.string, [None])
    pixels = tf.map_fn(lambda file: tf.io.decode_png(file, 3), frames, fn_output_signature=tf.uint8)
    return {"frames": frames}, {"trend": _trend(tf.ensure_shape(pixels, [None, 4, 4, 3])[tf.newaxis])}


def clips():
    frames, key = v1.placeholder(tf.string, [None, 3]), v1.placeholder(tf.string, [None])
    pixels = ee.Image((4, 4), scale="0..255").decode(tf.reshape(frames, [-1]))
    return {"frames": frames, "key": key}, {
        "trend": _trend(tf.reshape(pixels, [-1, 3, 4, 4, 3])),
        "key": tf.identity(key),
    }


def sequences():
    records = v1.placeholder(tf.string, [None])
    context, lists, lengths = tf.io.parse_sequence_example(
        records,
        {"age": tf.io.FixedLenFeature([], tf.float32), "town": tf.io.VarLenFeature(tf.string)},
        {
            "waits": tf.io.FixedLenSequenceFeature([2], tf.float32),
            "notes": tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True),
            "tags": tf.io.VarLenFeature(tf.string),
            "bills": tf.io.RaggedFeature(tf.float32),
        },
    )
    return {"records": records}, {
        "mean": context["age"] + tf.reduce_sum(lists["waits"], [1, 2]) / tf.cast(lengths["waits"], tf.float32),
        "notes": tf.reduce_sum(lists["notes"], 1),
        "letters": tf.reduce_sum(tf.strings.length(tf.sparse.to_dense(lists["tags"])), [1, 2]),
        "bills": tf.reduce_sum(tf.reduce_sum(lists["bills"], 2) ** 2, 1),
    }


def through_an_iterator(change=lambda dataset: dataset):
    values = v1.placeholder(tf.float32, [None])
    dataset = change(tf.data.Dataset.from_tensor_slices(values).map(lambda value: value + 1)).batch(2).prefetch(1)
    return {"values": values}, {"y": v1.data.make_initializable_iterator(dataset).get_next() * 10}


def through_a_filter():
    return through_an_iterator(lambda dataset: dataset.filter(lambda value: value > 0))
