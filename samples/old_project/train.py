"""A TensorFlow 1 program as its owner left it. It tells pictures with upright stripes from those with level ones.

estimator-export run --tf1 samples/old_project/train.py --job-dir runs/old
"""

import numpy as np
import tensorflow as tf

tf.flags.DEFINE_string("job-dir", "runs/old", "Where the checkpoints, the export and two photos go.")
HPARAMS = tf.contrib.training.HParams(filters=4, learning_rate=0.001)


def pictures(count):
    random = np.random.RandomState(0)
    labels = np.arange(count) % 2
    stripes = np.tile(np.arange(16) // 2 % 2 * 150, (16, 1))
    levels = np.stack([stripes.T if label else stripes for label in labels]) + random.randint(0, 100, (count, 16, 16))
    return levels[..., None].astype(np.uint8), labels


def input_fn():
    dataset = tf.data.Dataset.from_tensor_slices(pictures(64)).repeat().batch(16)
    return dataset.map(lambda levels, labels: ({"image": tf.to_float(levels) / 255}, labels))


def serving_input_fn():
    def prepare(file):
        return tf.image.resize_images(tf.image.decode_png(file, channels=1), (16, 16)) / 255

    files = tf.placeholder(tf.string, [None])
    images = tf.map_fn(prepare, files, dtype=tf.float32)
    return tf.estimator.export.ServingInputReceiver({"image": images}, {"image_bytes": files})


def model_fn(features, labels, mode, params):
    net = tf.layers.conv2d(features["image"], params.filters, 3, activation=tf.nn.relu, name="conv")
    logits = tf.layers.dense(tf.contrib.layers.flatten(net), 2, name="logits")
    if mode == tf.estimator.ModeKeys.PREDICT:
        return tf.estimator.EstimatorSpec(mode, {"scores": tf.nn.softmax(logits)})
    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
    train_op = tf.train.AdamOptimizer(params.learning_rate).minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def main(_):
    job_dir = tf.flags.FLAGS["job-dir"].value
    with tf.Session() as session:
        for name, levels in zip(["upright", "level"], pictures(2)[0], strict=True):
            session.run(tf.write_file(f"{job_dir}/photos/{name}.png", tf.image.encode_png(levels)))
    metrics, _ = tf.estimator.train_and_evaluate(
        tf.estimator.Estimator(model_fn, job_dir, tf.estimator.RunConfig(tf_random_seed=0), HPARAMS),
        tf.estimator.TrainSpec(input_fn, max_steps=60),
        tf.estimator.EvalSpec(input_fn, steps=4, exporters=tf.estimator.FinalExporter("final", serving_input_fn)),
    )
    print(f"Trained for {metrics['global_step']} steps.")


if __name__ == "__main__":
    tf.app.run()
