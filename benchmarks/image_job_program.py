"""A small training job, as a whole program: `python image_job_program.py SIDE IMAGES MODEL_DIR`.

The side `peer` is the real tf.estimator with the hand-written recipe, and `ours` is this package with `ee.Image`.
"""

import json
import sys
from pathlib import Path

import tensorflow as tf

v1 = tf.compat.v1
SIZE = (32, 32)
side, images, model_dir = sys.argv[1:]

if side == "ours":
    import estimator_export as ee
    from estimator_export import estimator

    image = ee.Image(SIZE)
    decode, serving_input_fn = image.decode, ee.build_serving_input_fn({"image": image})
else:
    estimator = tf.estimator

    def decode(files):
        def one(file):
            return tf.image.resize(tf.io.decode_png(file, 3), SIZE) / 255

        return tf.map_fn(one, files, fn_output_signature=tf.float32)

    def serving_input_fn():
        files = v1.placeholder(tf.string, [None])
        return estimator.export.ServingInputReceiver({"image": decode(files)}, {"image_bytes": files})


def input_fn():
    files = [path.read_bytes() for path in sorted(Path(images).iterdir())]
    batches = tf.data.Dataset.from_tensor_slices((files, [n % 10 for n in range(len(files))])).repeat().batch(32)
    return batches.map(lambda files, labels: ({"image": decode(files)}, labels))


def model_fn(features, labels, mode):
    kernel = v1.get_variable("kernel", [3, 3, 3, 8], initializer=v1.glorot_uniform_initializer(seed=0))
    weights = v1.get_variable("weights", [15 * 15 * 8, 10], initializer=v1.glorot_uniform_initializer(seed=1))
    hidden = tf.nn.relu(tf.nn.conv2d(features["image"], kernel, 2, "VALID"))
    logits = tf.reshape(hidden, [-1, 15 * 15 * 8]) @ weights
    if mode == estimator.ModeKeys.PREDICT:
        return estimator.EstimatorSpec(mode, {"scores": tf.nn.softmax(logits)})
    loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
    if mode == estimator.ModeKeys.EVAL:
        return estimator.EstimatorSpec(mode, loss=loss)
    train_op = v1.train.GradientDescentOptimizer(0.01).minimize(loss, v1.train.get_global_step())
    return estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


metrics, _ = estimator.train_and_evaluate(
    estimator.Estimator(model_fn, model_dir, estimator.RunConfig(save_checkpoints_steps=100)),
    estimator.TrainSpec(input_fn, max_steps=500),
    estimator.EvalSpec(input_fn, 5, exporters=estimator.LatestExporter("latest", serving_input_fn), throttle_secs=0),
)
print(json.dumps({name: float(value) for name, value in metrics.items()}))
