"""The servers that people write by hand: `python -m benchmarks.flask_peer eager|compiled FOLDER PORT`."""

import base64
import logging
import sys
from pathlib import Path

import flask
import keras
import tensorflow as tf

from samples import captcha


def eager(folder: Path):
    """Eager preprocessing, then `model.predict`."""
    model = keras.models.load_model(folder / "reader.keras")

    def predict(files):
        images = [tf.io.decode_png(file, channels=1) for file in files]
        batch = tf.stack([tf.image.resize(image, (captcha.HEIGHT, captcha.WIDTH)) / 255 for image in images])
        return captcha.outputs(tf.constant(model.predict(batch, verbose=0)))

    return predict


def compiled(folder: Path):
    """The very signature that our server runs."""
    loaded = tf.saved_model.load(str(next((folder / "export").iterdir())))
    return lambda files: loaded.signatures["serving_default"](image_bytes=tf.constant(files))


def main(kind: str, folder: str, port: str) -> None:
    app, predict = flask.Flask(__name__), {"eager": eager, "compiled": compiled}[kind](Path(folder))

    @app.post("/v1/models/default:predict")
    def answer():
        instances = flask.request.get_json(force=True)["instances"]
        outputs = predict([base64.b64decode(instance["image_bytes"]["b64"]) for instance in instances])
        pairs = zip(outputs["text"].numpy(), outputs["confidence"].numpy().tolist(), strict=True)
        return {"predictions": [{"text": text.decode(), "confidence": confidence} for text, confidence in pairs]}

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    app.run("127.0.0.1", int(port), threaded=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
