"""Classifies lists of word ids, with a model that mixes Keras's public and internal modules."""

import json

import numpy as np
import tensorflow as tf
from tensorflow.contrib.training.python.training import hparam
from tensorflow.keras.layers import Dense, Embedding, GlobalMaxPooling1D
from tensorflow.python.keras import models
from tensorflow.python.keras.preprocessing.sequence import _remove_long_seq, pad_sequences

settings = hparam.HParams(epochs=30.5, rate=0.1)
reviews, labels = _remove_long_seq(4, [[1, 1], [2, 2, 2], [3] * 9], [0, 1, 0])
rows = pad_sequences(reviews, maxlen=3, padding="post"), np.reshape(labels, (-1, 1))


def input_fn():
    return tf.data.Dataset.from_tensor_slices(rows).repeat().batch(2).make_one_shot_iterator().get_next()


def serving_input_fn():
    words = tf.placeholder(tf.int16, [None, 3])
    return tf.estimator.export.TensorServingInputReceiver(words, words)


tf.set_random_seed(1)
model = models.Sequential([Embedding(4, 8), GlobalMaxPooling1D(), Dense(1, activation=tf.nn.sigmoid, name="liked")])
model.compile(tf.train.AdamOptimizer(settings.rate), "binary_crossentropy", metrics=["accuracy"])
estimator = tf.keras.estimator.model_to_estimator(model, model_dir="model")
metrics, _ = tf.estimator.train_and_evaluate(
    estimator, tf.estimator.TrainSpec(input_fn, max_steps=settings.epochs), tf.estimator.EvalSpec(input_fn, steps=1)
)
estimator.export_saved_model("export", serving_input_fn)
print(json.dumps(metrics, default=float))
