"""Other servers around the signature that ours runs: `python -m benchmarks.serving_peers PEER MODEL PORT`."""

import base64
import logging
import os
import sys

import flask
import litserve
import mosec

ROUTE = "/v1/models/default:predict"
BATCH, WAIT_MS = int(os.environ.get("PEER_BATCH", "16")), int(os.environ.get("PEER_WAIT_MS", "5"))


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
        super().__init__(max_batch_size=BATCH, batch_timeout=WAIT_MS / 1000, api_path=ROUTE)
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


class MosecWorker(mosec.Worker):
    """Takes one instance in each request."""

    def __init__(self) -> None:
        super().__init__()
        self.model = load(os.environ["MODEL_FOLDER"])

    def forward(self, requests):
        rows = self.model([file for request in requests for file in files_of(request)])
        return [{"predictions": [row]} for row in rows]


def run_mosec(folder: str, port: int) -> None:
    sys.argv[1:] = ["--address", "127.0.0.1", "--port", str(port), "--log-level", "error", "--timeout", "60000"]
    server = mosec.Server()
    worker = mosec.Runtime(MosecWorker, max_batch_size=BATCH, max_wait_time=WAIT_MS, env=[{"MODEL_FOLDER": folder}])
    server.register_runtime({ROUTE: [worker]})
    server.run()


def run_flask(folder: str, port: int) -> None:
    app, predict = flask.Flask(__name__), load(folder)
    app.post(ROUTE)(lambda: {"predictions": predict(files_of(flask.request.get_json(force=True)))})
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    app.run("127.0.0.1", port, threaded=True)


if __name__ == "__main__":
    kind, folder, port = sys.argv[1:]
    {"litserve": run_litserve, "mosec": run_mosec, "flask": run_flask}[kind](folder, int(port))
