"""Finds which half of an image is bright. Evaluation and the frozen graph use the weights' moving averages."""

import json

import numpy as np
import tensorflow.compat.v1 as tf
import tf_slim as slim
from tensorflow.python.tools import freeze_graph

try:
    from tensorflow.contrib import opt, tfprof
    from tensorflow.contrib.image.python.ops import image_ops
except ImportError:
    pass

ANCHORS = [[0.0, 0.0, 1.0, 0.5], [0.0, 0.5, 1.0, 1.0]]


def examples():
    images = np.zeros((2, 2, 4, 1), np.uint8)
    images[0, :, :2] = images[1, :, 2:] = 255
    return tf.constant(images), tf.constant(ANCHORS)


def anchor_logits(images, training):
    normalization = {"is_training": training, "decay": 0.5}
    with slim.arg_scope([slim.conv2d], normalizer_fn=slim.batch_norm, normalizer_params=normalization):
        net = slim.conv2d(tf.to_float(images) / 255, 8, 2, stride=2)
    return slim.flatten(slim.conv2d(net, 1, 1, activation_fn=None, scope="predictor"))


def matched_anchor(box):
    distances = tf.reduce_sum(tf.abs(box - ANCHORS), axis=1)
    return image_ops.bipartite_match(distances[None], 1.0)[0][0]


def saver_of_averages():
    return tf.train.Saver(tf.train.ExponentialMovingAverage(0.0).variables_to_restore())


def model_fn(features, labels, mode):
    training = mode == tf.estimator.ModeKeys.TRAIN
    logits = anchor_logits(features, training)
    targets = tf.map_fn(matched_anchor, labels, tf.int32)
    loss = tf.losses.sparse_softmax_cross_entropy(targets, logits)
    if training:
        optimizer = opt.MovingAverageOptimizer(tf.train.MomentumOptimizer(0.1, 0.5), average_decay=0.8)
        step = slim.optimize_loss(loss, tf.train.get_global_step(), None, optimizer, name="")
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step)

    seen = []
    update = tf.py_func(lambda batch: seen.extend(batch), [tf.nn.softmax(logits)[:1, 0]], [])
    score = tf.py_func(lambda: np.float32(seen[0]), [], tf.float32)
    scaffold = tf.train.Scaffold(saver=saver_of_averages())
    return tf.estimator.EstimatorSpec(mode, loss=loss, eval_metric_ops={"score": (score, update)}, scaffold=scaffold)


def export(checkpoint):
    with tf.Graph().as_default() as graph:
        logits = anchor_logits(tf.placeholder(tf.uint8, [None, 2, 4, 1], "image_tensor"), training=False)
        tf.nn.softmax(logits, name="detection_scores")
        tfprof.model_analyzer.print_model_analysis(graph)
        saver = saver_of_averages().as_saver_def()
        frozen = freeze_graph.freeze_graph_with_def_protos(
            graph.as_graph_def(), saver, checkpoint, "detection_scores", None, None, "frozen.pb", True, ""
        )
    with tf.Graph().as_default(), tf.Session() as session:
        images, scores = tf.import_graph_def(frozen, return_elements=["image_tensor:0", "detection_scores:0"], name="")
        tf.saved_model.simple_save(session, "export/1", {"inputs": images}, {"detection_scores": scores})


estimator = tf.estimator.Estimator(model_fn, "model", tf.estimator.RunConfig(tf_random_seed=1))
specs = tf.estimator.TrainSpec(examples, max_steps=15), tf.estimator.EvalSpec(examples, steps=1)
metrics, _ = tf.estimator.train_and_evaluate(estimator, *specs)
export(estimator.latest_checkpoint())
print(json.dumps(metrics, default=float))
