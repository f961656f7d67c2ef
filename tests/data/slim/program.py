"""Uses tf.contrib's slim, opt, image and tfprof. `python program.py PART` prints the results of one part as JSON.

`python program.py make`, on TensorFlow 1.15.5, trains the network again and rewrites the checkpoint and the results.
"""

import json
import os
import sys

import numpy as np
import tensorflow as tf
from tensorflow.contrib import image, opt, slim, tfprof
from tensorflow.contrib.framework.python.ops import arg_scope
from tensorflow.contrib.slim.nets import resnet_v2

HERE = os.path.dirname(os.path.abspath(__file__))
CHECKPOINT = os.path.join(HERE, "model.ckpt")
IMAGES = np.random.RandomState(0).rand(4, 8, 8, 3).astype(np.float32)
# Grappler would take most of the time.
CONFIG = tf.ConfigProto()
CONFIG.graph_options.rewrite_options.disable_meta_optimizer = True


def network(training):
    normalized = {"normalizer_fn": slim.batch_norm, "weights_regularizer": slim.l2_regularizer(0.01)}
    with arg_scope([slim.conv2d, slim.separable_conv2d, tf.contrib.layers.fully_connected], **normalized):
        with slim.arg_scope([slim.batch_norm], is_training=training, decay=0.5, scale=True):
            net = slim.repeat(tf.constant(IMAGES), 2, slim.conv2d, 3, 3, scope="stem")
            net = slim.separable_conv2d(slim.max_pool2d(net, 2), 4, 3, depth_multiplier=1)
            net = resnet_v2.bottleneck(net, depth=4, depth_bottleneck=2, stride=2)
            net = slim.fully_connected(slim.flatten(net), 4)
    return slim.fully_connected(slim.layer_norm(net), 3, activation_fn=None, scope="logits")


def train(steps, restore):
    """Gives the losses, and the variables as a swapping saver sees them."""
    with tf.Graph().as_default(), tf.Session(config=CONFIG) as session:
        tf.set_random_seed(1)
        tf.losses.sparse_softmax_cross_entropy([0, 1, 2, 0], network(training=True))
        optimizer = opt.MovingAverageOptimizer(tf.train.MomentumOptimizer(0.01, 0.9), average_decay=0.5)
        step = slim.learning.create_train_op(tf.losses.get_total_loss(), optimizer, clip_gradient_norm=1.0)
        saver = optimizer.swapping_saver()
        if restore:
            saver.restore(session, CHECKPOINT)
        else:
            session.run(tf.global_variables_initializer())
        losses = [session.run(step) for _ in range(steps)]
        if not restore:
            saver.save(session, CHECKPOINT, write_meta_graph=False, write_state=False)
        return {"losses": losses, "variables": values(session)}


def predict():
    with tf.Graph().as_default() as graph, tf.Session(config=CONFIG) as session:
        logits = network(training=False)
        slim.assign_from_checkpoint_fn(CHECKPOINT, slim.get_model_variables())(session)
        options = dict(tfprof.model_analyzer.TRAINABLE_VARS_PARAMS_STAT_OPTIONS, output="none")
        profile = tfprof.model_analyzer.print_model_analysis(graph, tfprof_options=options)
        return {"logits": session.run(logits), "parameters": profile.total_parameters}


def values(session):
    return session.run({variable.op.name: variable for variable in tf.global_variables()})


def optimizers(use_resource):
    """Three steps of each, on a dense gradient and on a sparse one whose rows change and repeat."""
    cases = {
        "adamax": opt.AdaMaxOptimizer(0.1),
        "adamw": opt.AdamWOptimizer(0.05, 0.1),
        "averaged": opt.MovingAverageOptimizer(tf.train.AdagradOptimizer(0.1), 0.9, num_updates=tf.constant(3)),
        "extended": opt.extend_with_decoupled_weight_decay(opt.LazyAdamOptimizer)(0.05, learning_rate=0.1),
        "lars": opt.LARSOptimizer(0.1, weight_decay=0.1, eeta=0.5),
        "lars_skipping": opt.LARSOptimizer(0.1, skip_list=["dense"], use_nesterov=True),
        "lazy": opt.LazyAdamOptimizer(0.1),
        "momentumw": opt.MomentumWOptimizer(0.05, 0.1, 0.9, use_nesterov=True),
        "nadam": opt.NadamOptimizer(0.1),
    }
    rows, steps = tf.placeholder(tf.int32, [None]), []
    for name, optimizer in sorted(cases.items()):
        with tf.variable_scope(name, use_resource=use_resource):
            dense = tf.get_variable("dense", initializer=[1.0, -2.0])
            table = tf.get_variable("table", initializer=[[0.5], [1.5], [-1.0]])
            # Gradients that do not depend on the variables cannot race with the updates.
            loss = tf.reduce_sum(dense * tf.to_float(rows[:2] + 1)) + tf.reduce_sum(tf.gather(table, rows))
            pairs = optimizer.compute_gradients(loss, [dense, table])
            if name == "adamw":
                steps.append(optimizer.apply_gradients(pairs, decay_var_list=[table]))
            elif name == "momentumw":
                steps.append(optimizer.minimize(loss, var_list=[dense, table]))
            else:
                steps.append(optimizer.apply_gradients(pairs))
    with tf.Session(config=CONFIG) as session:
        session.run(tf.global_variables_initializer())
        for chosen in ([0, 1], [2, 2], [0, 2]):
            session.run(steps, {rows: chosen})
        return values(session)


def images():
    pictures = IMAGES[:2, :3, :4, :1]
    distances = np.random.RandomState(1).rand(4, 3).astype(np.float32)
    turn = image.angles_to_projective_transforms(0.3, 3.0, 4.0)
    both = image.compose_transforms(turn, image.translations_to_projective_transforms([1, 0.5]))
    source = tf.constant(pictures)
    results = {
        "rotated": image.rotate(pictures, [0.4, -2.0], "BILINEAR"),
        "rotated_bytes": image.rotate((pictures[0] * 255).astype(np.uint8), 1.0),
        "moved": image.translate(pictures[0, :, :, 0], [1, -1]),
        "composed": both,
        "transformed": image.transform(pictures, both, "bilinear", output_shape=[2, 5]),
        "gradient": tf.gradients(image.translate(source, [1, 0]), source),
        "matches": [
            list(image.bipartite_match(distances, valid, top_k)) for valid, top_k in [(-1, -1), (2, -1), (4, 1), (0, -1)]
        ],
    }
    with tf.Session(config=CONFIG) as session:
        return session.run(results)


PARTS = {
    "predicted": predict,
    "resumed": lambda: train(2, restore=True),
    "reference_variables": lambda: optimizers(False),
    "resource_variables": lambda: optimizers(True),
    "images": images,
}


def as_json(part):
    with tf.Graph().as_default():
        return json.dumps(PARTS[part](), default=lambda value: value.tolist(), sort_keys=True)


if __name__ == "__main__":
    if sys.argv[1] == "make":
        train(5, restore=False)
        for part in PARTS:
            with open(os.path.join(HERE, part + ".json"), "w") as file:
                file.write(as_json(part) + "\n")
    else:
        print(as_json(sys.argv[1]))
