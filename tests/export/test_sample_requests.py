"""The probes that are made from a graph alone."""

import pytest
import tensorflow as tf

from estimator_export._base.checks import sample_requests
from estimator_export._base.runtime.model import Model
from estimator_export._base.wire.instances import to_feeds
from support import graphs


def brightness(files):
    return tf.map_fn(lambda file: tf.reduce_sum(tf.cast(tf.io.decode_png(file), tf.float32)), files, tf.float32)


def cropped_brightness(files):
    def one(file):
        height, width, _ = tf.unstack(tf.io.extract_jpeg_shape(file))
        return tf.reduce_sum(tf.cast(tf.io.decode_and_crop_jpeg(file, [0, 0, height // 2, width // 2]), tf.float32))

    return tf.map_fn(one, files, tf.float32)


def parsed(records):
    spec = {"a": tf.io.FixedLenFeature([2], tf.float32), "n": tf.io.FixedLenFeature([], tf.int64)}
    return tf.io.parse_example(records, spec | {"words": tf.io.VarLenFeature(tf.string)})["a"]


@pytest.mark.parametrize(
    ("function", "spec"),
    [
        (tf.identity, ["float16", None, 2]),
        (tf.identity, ["bfloat16", 2]),
        (tf.identity, ["bool"]),
        (tf.identity, ["uint8", 2]),
        (tf.identity, ["string", 2]),
        (brightness, ["string"]),
        (lambda text: brightness(tf.io.decode_base64(text)), ["string"]),
        (cropped_brightness, ["string"]),
        (parsed, ["string"]),
        (lambda lines: tf.io.decode_csv(lines, [0, "", 0.0])[2], ["string"]),
    ],
)
def test_synthetic_instances_are_accepted_and_distinct_ones_get_other_answers(function, spec, tmp_path):
    model = Model(graphs.elementwise(tmp_path / "1", function, *spec))
    signature = model.signatures["serving_default"]
    assert len(model.run(signature, to_feeds(signature, [sample_requests.instance(signature)]))["y"]) == 1
    first, second = model.run(signature, to_feeds(signature, sample_requests.distinct_instances(signature, 2)))[
        "y"
    ].tolist()
    assert first != second
