"""Tells white JPEGs from black ones, with a TPUEstimator that has no TPU."""

import json

import tensorflow.compat.v1 as tf
from tensorflow.compat.v1 import estimator as tf_estimator


def center(file):
    height, width, _ = tf.unstack(tf.image.extract_jpeg_shape(file))
    window = [height // 4, width // 4, height // 2, width // 2]
    return tf.image.resize_bicubic([tf.image.decode_and_crop_jpeg(file, window, channels=3)], [4, 4])[0] / 255


def input_fn(params):
    def example(label):
        return center(tf.image.encode_jpeg(tf.cast(tf.fill([16, 16, 3], label * 255), tf.uint8))), label

    batches = tf.data.experimental.map_and_batch(example, params["batch_size"], drop_remainder=True)
    return tf.data.Dataset.range(2).repeat().apply(batches)


def model_fn(features, labels, mode, params):
    net = tf.layers.conv2d(features, 3, 3, padding="same")
    net = tf.layers.batch_normalization(net, momentum=0.5, training=mode == tf_estimator.ModeKeys.TRAIN)
    logits = tf.layers.dense(tf.reduce_mean(features + net, [1, 2]), 2)
    classes = tf.argmax(logits, axis=1)
    if mode == tf_estimator.ModeKeys.PREDICT:
        predictions = {"classes": classes, "probabilities": tf.nn.softmax(logits)}
        outputs = {"classify": tf_estimator.export.PredictOutput(predictions)}
        return tf_estimator.EstimatorSpec(mode, predictions, export_outputs=outputs)
    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        step = tf.train.MomentumOptimizer(0.1, 0.5).minimize(loss, tf.train.get_global_step())
    metrics = (lambda *pair: {"accuracy": tf.metrics.accuracy(*pair)}, [labels, classes])
    return tf_estimator.tpu.TPUEstimatorSpec(mode, loss=loss, train_op=step, eval_metrics=metrics)


def serving_input_fn():
    files = tf.placeholder(tf.string, [None])
    return tf_estimator.export.TensorServingInputReceiver(tf.map_fn(center, files, tf.float32), files)


tf.disable_v2_behavior()
tf.logging.set_verbosity(tf.logging.INFO)
resolver = tf.distribute.cluster_resolver.TPUClusterResolver("", zone=None, project=None)
config = tf_estimator.tpu.RunConfig(cluster=resolver, model_dir="model", tf_random_seed=1)
estimator = tf_estimator.tpu.TPUEstimator(
    model_fn, config=config, use_tpu=False, train_batch_size=2, eval_batch_size=2, export_to_tpu=False
)
metrics = estimator.train(input_fn, max_steps=30).evaluate(input_fn, steps=1)
estimator.export_saved_model("export", serving_input_fn)
print(json.dumps(metrics, default=float))
