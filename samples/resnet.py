"""A pretrained ResNet-18 in Keras, exported with ImageNet's preparation in the graph and compared with Pillow's.

python samples/resnet.py runs/resnet [PHOTO...]

The weights are those of timm/resnet18.a1_in1k (Apache 2.0), 47 MB from Hugging Face.
"""

import argparse
import os
import sys
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import keras
import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.numpy import load_file
from sklearn.datasets import load_sample_images

import estimator_export as ee

REPOSITORY = "timm/resnet18.a1_in1k"
SIZE = 224
SHORTER_SIDE = 235  # The model's card gives a crop of 0.95.
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
IMAGE = ee.Image((SIZE, SIZE), like="pillow", method="bicubic", shorter_side=SHORTER_SIDE, mean=MEAN, std=STD)


def download():
    """The path of the weights, which are fetched once."""
    return hf_hub_download(REPOSITORY, "model.safetensors")


def build_model(weights_file=None):
    """ResNet-18 with its pretrained weights: prepared pixels in, 1,000 scores out."""
    weights = load_file(weights_file or download())
    layers = keras.layers

    def weighted(layer, x, *values):
        x = layer(x)
        layer.set_weights(values)
        return x

    def convolved(x, convolution, norm, stride=1):
        kernel = weights[f"{convolution}.weight"].transpose(2, 3, 1, 0)
        side, _, _, filters = kernel.shape
        x = layers.ZeroPadding2D(side // 2)(x)  # PyTorch pads both edges alike, which "same" does not with a stride.
        x = weighted(layers.Conv2D(filters, side, stride, use_bias=False), x, kernel)
        parts = ("weight", "bias", "running_mean", "running_var")
        return weighted(layers.BatchNormalization(epsilon=1e-5), x, *(weights[f"{norm}.{part}"] for part in parts))

    def block(x, name):
        shrinks = f"{name}.downsample.0.weight" in weights
        stride = 2 if shrinks else 1
        inner = layers.ReLU()(convolved(x, f"{name}.conv1", f"{name}.bn1", stride))
        shortcut = convolved(x, f"{name}.downsample.0", f"{name}.downsample.1", stride) if shrinks else x
        return layers.ReLU()(layers.Add()([convolved(inner, f"{name}.conv2", f"{name}.bn2"), shortcut]))

    pixels = keras.Input((SIZE, SIZE, 3), name="pixels")
    x = layers.ReLU()(convolved(pixels, "conv1", "bn1", 2))
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))
    for stage in range(1, 5):
        x = block(block(x, f"layer{stage}.0"), f"layer{stage}.1")
    head = layers.Dense(1000, activation="softmax", name="scores")
    scores = weighted(head, layers.GlobalAveragePooling2D()(x), weights["fc.weight"].T, weights["fc.bias"])
    return keras.Model(pixels, scores, name="resnet18")


def load(path):
    """The pipeline that the network was evaluated with, written with Pillow alone."""
    photo = Image.open(path).convert("RGB")
    width, height = (side * SHORTER_SIDE // min(photo.size) for side in photo.size)
    left, top = round((width - SIZE) / 2), round((height - SIZE) / 2)
    photo = photo.resize((width, height), Image.Resampling.BICUBIC).crop((left, top, left + SIZE, top + SIZE))
    return ((np.asarray(photo) / 255 - MEAN) / STD).astype("float32")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the export goes")
    parser.add_argument("photos", type=Path, nargs="*", help="by default, the two that come with scikit-learn")
    arguments = parser.parse_args()
    photos = arguments.photos or [Path(name) for name in load_sample_images().filenames]

    model = build_model()
    export = ee.export_model(model, arguments.folder / "export", ee.build_serving_input_fn(IMAGE))

    rows = ee.Predictor(export).predict([photo.read_bytes() for photo in photos])
    served = np.array([row["scores"] for row in rows])
    for photo, scores in zip(photos, served, strict=True):
        print(f"{photo.name}: class {scores.argmax()}, with {scores.max():.0%}")
    difference = np.abs(served - model.predict(np.stack([load(photo) for photo in photos]), verbose=0)).max()
    print(f"Largest difference from the Pillow pipeline's scores: {difference:.1e}")

    report = ee.verify(model, export, instances=photos, loader=load)
    print(report)
    if not report.ok:
        sys.exit(1)


if __name__ == "__main__":
    main()
