"""A captcha reader: Conv + BiLSTM + CTC in Keras, trained on generated images. PNG bytes go in and text comes out.

python samples/captcha.py runs/captcha
"""

import argparse
import io
import os
import random
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import keras
import tensorflow as tf
from PIL import Image, ImageDraw, ImageFont

import estimator_export as ee

ALPHABET = "0123456789"
LENGTH = 4
WIDTH, HEIGHT = 100, 36
IMAGE = ee.Image((HEIGHT, WIDTH), channels=1)


def generate(count, seed=0):
    """Returns `count` PNG files, and the text that each shows."""
    rng = random.Random(seed)
    font = ImageFont.load_default(24)
    files, texts = [], []
    for _ in range(count):
        image = Image.new("L", (WIDTH, HEIGHT), rng.randint(200, 255))
        draw = ImageDraw.Draw(image)
        text = "".join(rng.choices(ALPHABET, k=LENGTH))
        for index, character in enumerate(text):
            draw.text((8 + 22 * index + rng.randint(-3, 3), rng.randint(0, 7)), character, rng.randint(0, 80), font)
        draw.line([(0, rng.randrange(HEIGHT)), (WIDTH, rng.randrange(HEIGHT))], rng.randint(80, 160))
        image.save(file := io.BytesIO(), "PNG")
        files.append(file.getvalue())
        texts.append(text)
    return files, texts


class CTCLoss(keras.layers.Layer):
    def call(self, label, logits):
        steps = tf.fill(tf.shape(logits)[:1], logits.shape[1])
        sparse = tf.RaggedTensor.from_tensor(label).to_sparse()
        return tf.nn.ctc_loss(sparse, logits, None, steps, logits_time_major=False, blank_index=-1)

    def compute_output_shape(self, label_shape, logits_shape=None):
        return label_shape[:1]


def build_model():
    """The training model: an image and its label go in, and the loss comes out."""
    layers = keras.layers
    image = keras.Input((HEIGHT, WIDTH, 1), name="image")
    label = keras.Input((LENGTH,), dtype="int32", name="label")
    x = image
    for filters in (16, 32):
        x = layers.Conv2D(filters, 3, strides=2, padding="same")(x)
        x = layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))
    columns = layers.Reshape((WIDTH // 4, -1))(layers.Permute((2, 1, 3))(x))
    x = layers.Dropout(0.1)(layers.Dense(64, activation="relu")(columns))
    x = layers.Bidirectional(layers.LSTM(32, return_sequences=True))(x)
    logits = layers.Dense(len(ALPHABET) + 1, name="logits")(x)
    return keras.Model([image, label], CTCLoss(name="loss")(label, logits))


def train(model, steps):
    files, texts = generate(min(32 * steps, 4096))
    labels = [[ALPHABET.index(character) for character in text] for text in texts]
    dataset = tf.data.Dataset.from_tensor_slices(((IMAGE.decode(files), labels), tf.zeros(len(files))))
    model.compile(keras.optimizers.Adam(0.005), lambda _, loss: loss, jit_compile=False)
    model.fit(dataset.shuffle(4096).repeat().batch(32), steps_per_epoch=steps, shuffle=False, verbose=2)


def build_serving_input_fn():
    return ee.build_serving_input_fn({"image": IMAGE})


def outputs(logits):
    """The text, and the probability of the path that spells it."""
    confidence = tf.reduce_prod(tf.reduce_max(tf.nn.softmax(logits), axis=2), axis=1)
    return {**ee.ctc_text(ALPHABET, blank=-1)(logits), "confidence": confidence}


def export(model, export_dir_base):
    """Exports the part of the training model that ends at its logits, which needs no label. Returns the folder."""
    probe = [{"image_bytes": file} for file in generate(8, seed=1)[0]]
    return ee.export_model(
        model,
        export_dir_base,
        build_serving_input_fn(),
        output_layer="logits",
        outputs=outputs,
        probe=probe,
        warmup=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the export goes")
    parser.add_argument("--steps", type=int, default=800, help="training steps (default: %(default)s)")
    args = parser.parse_args()

    keras.utils.set_random_seed(0)
    model = build_model()
    train(model, args.steps)
    folder = export(model, args.folder / "export")

    files, texts = generate(200, seed=2)
    rows = ee.Predictor(folder).predict([{"image_bytes": file} for file in files])
    print(f"Exported {folder}. An image of {texts[0]} gives {rows[0]}")
    right = sum(row["text"] == text for row, text in zip(rows, texts, strict=True))
    print(f"Read {right} of {len(texts)} new captchas correctly")


if __name__ == "__main__":
    main()
