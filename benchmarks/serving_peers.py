"""Other servers around the signature that ours runs: `python -m benchmarks.serving_peers litserve|flask MODEL PORT`."""

import base64
import logging
import sys

import flask
import litserve

ROUTE = "/v1/models/default:predict"


def load(folder: str):
    """A function from image files to their rows."""
    import tensorflow as tf

    loaded = tf.saved_model.load(folder)

    def predict(files):
        outputs = loaded.signatures["serving_default"](image_bytes=tf.constant(files))
        pairs = zip(outputs["text"].numpy(), outputs["confidence"].numpy().tolist(), strict=True)
        return [{"text": text.decode(), "confidence": confidence} for text, confidence in pairs]

    return predict


def files_of(request):
    return [base64.b64decode(instance["image_bytes"]["b64"]) for instance in request["instances"]]


class Batched(litserve.LitAPI):
    """Takes one instance in each request."""

    def __init__(self, folder: str) -> None:
        super().__init__(max_batch_size=16, batch_timeout=0.005, api_path=ROUTE)
        self.folder = folder

    def setup(self, device):
        self.model = load(self.folder)

    def decode_request(self, request):
        (file,) = files_of(request)
        return file

    def predict(self, files):
        return self.model(files)

    def encode_response(self, row):
        return {"predictions": [row]}


def run_litserve(folder: str, port: int) -> None:
    server = litserve.LitServer(Batched(folder), accelerator="cpu")
    server.run("127.0.0.1", port, log_level="error", generate_client_file=False)


def run_flask(folder: str, port: int) -> None:
    app, predict = flask.Flask(__name__), load(folder)
    app.post(ROUTE)(lambda: {"predictions": predict(files_of(flask.request.get_json(force=True)))})
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    app.run("127.0.0.1", port, threaded=True)


if __name__ == "__main__":
    kind, folder, port = sys.argv[1:]
    {"litserve": run_litserve, "flask": run_flask}[kind](folder, int(port))
