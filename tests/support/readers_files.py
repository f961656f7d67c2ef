"""`python -m support.readers_files PAGE FOLDER` writes the files that a page of the manual calls yours."""

import os
import shutil
import sys
from pathlib import Path

import keras

import estimator_export as ee
from support import stored
from support.images import photographs
from support.paths import DATA

LOADER = """
import keras

def load(path):
    return keras.utils.img_to_array(keras.utils.load_img(path, target_size=(224, 224))) / 255
"""
OLD_MODEL = """import tensorflow as tf

images = tf.placeholder(tf.float32)
quantize = tf.contrib.quantize
"""


def for_verify():
    model = keras.Sequential(
        [keras.Input((224, 224, 3)), keras.layers.MaxPool2D(8), keras.layers.Flatten(), keras.layers.Dense(2)]
    )
    model.save("model.keras")
    ee.export_model(model, "image_export", ee.build_serving_input_fn(ee.Image((224, 224), like="keras")))
    ee.export_model(model, "old_export", ee.build_serving_input_fn(ee.Image((224, 224), like="tf")))
    Path("photos").mkdir()
    Path("photos/a.jpg").write_bytes(photographs()[0])
    Path("train.py").write_text(LOADER)
    stored.train("runs/a", 1)


os.chdir(sys.argv[2])
if sys.argv[1] == "verify.md":
    for_verify()
elif sys.argv[1] == "estimator.md":
    shutil.copytree(DATA / "trainer", "trainer")
elif sys.argv[1] == "old-code.md":
    Path("trainer").mkdir()
    Path("trainer/model.py").write_text(OLD_MODEL)
