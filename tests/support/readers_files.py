"""`python -m support.readers_files PAGE` writes, in this folder, the files that a page of the manual calls yours."""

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
    return keras.utils.img_to_array(keras.utils.load_img(path, target_size=(8, 8))) / 255
"""


def for_verify():
    model = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Flatten(), keras.layers.Dense(2)])
    model.save("model.keras")
    ee.export_model(model, "image_export", ee.build_serving_input_fn(ee.Image((8, 8), like="keras")))
    Path("photos").mkdir()
    Path("photos/a.jpg").write_bytes(photographs()[0])
    Path("train.py").write_text(LOADER)
    stored.train("runs/a", 1)


if sys.argv[1] == "verify.md":
    for_verify()
elif sys.argv[1] == "estimator.md":
    shutil.copytree(DATA / "trainer", "trainer")
