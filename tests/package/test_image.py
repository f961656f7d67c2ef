"""The image, built from an installed copy of this package and started as each platform starts it. No cloud is used.

It is one test, so that one worker builds the image once.
"""

import contextlib
import dataclasses
import http.client
import json
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export._base.wire import binary
from support import containers
from support.commands import CLI, run
from support.exports import pixels, png
from support.paths import ROOT
from support.servers import call, wait_until

HOST = "127.0.0.2"
"""A server that listens on 127.0.0.1 alone does not answer here."""
REQUEST = {"instances": [{"image_bytes": binary.wrap(png(pixels(8, 8, 3))), "key": "a"}]}


@dataclasses.dataclass(frozen=True)
class Start:
    """How a platform starts the image and calls it, and which export should then answer."""

    port: int
    probe: str
    route: str
    export: str
    arguments: tuple = ()
    command: str | None = None
    grpc: str | None = None
    options: dict = dataclasses.field(default_factory=dict)


def starts(other):
    packaged = {"probe": "/v1/models/m", "route": "/v1/models/m:predict", "export": "packaged"}
    mounted = {"probe": "/v1/models/other", "route": "/v1/models/other:predict", "export": "other"}
    sagemaker = {"probe": "/ping", "route": "/invocations", "arguments": ("serve",)}
    route = "/v1/endpoints/1/deployedModels/2"
    vertex = {"AIP_HTTP_PORT": 7080, "AIP_HEALTH_ROUTE": route, "AIP_PREDICT_ROUTE": f"{route}:predict"}
    at_uri = {"env": vertex | {"AIP_STORAGE_URI": "file:///mnt/bucket"}}
    at_uri["volumes"] = {"/mnt/bucket": other}
    at_uri["scratch"] = True
    kserve = ("--model_name=other", "--port=9000", "--rest_api_port=8080", "--model_base_path=/mnt/models")
    return {
        "Cloud Run": Start(7070, **packaged, options={"env": {"K_SERVICE": "m", "PORT": 7070}}),
        "SageMaker": Start(8080, **sagemaker, export="packaged"),
        "SageMaker, with model data": Start(
            8080, **sagemaker, export="other", options={"volumes": {"/opt/ml/model/export/Servo": other}}
        ),
        "KServe": Start(
            8080,
            **mounted,
            command="/usr/bin/tensorflow_model_server",
            arguments=(*kserve, "--rest_api_timeout_in_ms=60000"),
            grpc="9000/other",
            options={"volumes": {"/mnt/models": other}, "user": "1000"},
        ),
        "Vertex AI": Start(
            7080, route, f"{route}:predict", "packaged", options={"env": vertex | {"AIP_STORAGE_URI": ""}}
        ),
        "Vertex AI, with artifacts": Start(7080, route, f"{route}:predict", "other", options=at_uri),
        "tensorflow/serving": Start(
            8501,
            **mounted,
            grpc="8500/other",
            options={"env": {"MODEL_NAME": "other"}, "volumes": {"/models/other": other}},
        ),
    }


def export(folder, scale):
    weights = tf.Variable(scale * np.float32([1, 2, 3]))
    serving_input_fn = ee.build_serving_input_fn({"image": ee.Image((4, 4))}, passthrough=["key"])
    ee.export_model(lambda image: {"y": tf.reduce_mean(image * weights, [1, 2, 3])}, folder, serving_input_fn)
    run("chmod", "-R", "a+rX", folder)
    return ee.local_predict(folder, REQUEST["instances"])["predictions"][0]["y"]


def package_from_an_installed_copy(work):
    source = work / "source"
    shutil.copytree(ROOT / "estimator_export", source / "estimator_export", ignore=shutil.ignore_patterns("*.pyc"))
    for name in ("setup.cfg", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--target", work / "site", source)
    shutil.rmtree(source)
    options = {"cwd": work, "env": {"PYTHONPATH": str(work / "site")}, "umask": 0o077}
    run(*CLI, "package", "packaged", "image", "--model-name=m", **options)
    return work / "image"


def connect(start):
    return contextlib.closing(http.client.HTTPConnection(HOST, start.port, timeout=60))


def ask_until_told_to_stop(start, replies):
    """Asks until a reply ends the connection. One that ends in any other way has lost a request, and raises."""
    with connect(start) as connection:
        while connection.sock or not replies:
            replies.append(call(connection, start.route, REQUEST))


def check(container, start, expected, work):
    command = [start.command] if start.command else container.config["Entrypoint"]
    log = work / "log"
    argv = container.argv(*command, *start.arguments, **start.options)
    with log.open("wb") as sink, psutil.Popen(argv, stdin=subprocess.DEVNULL, stdout=sink, stderr=sink) as buildah:

        def is_ready():
            assert buildah.poll() is None, log.read_text()
            with contextlib.suppress(OSError), connect(start) as connection:
                return call(connection, start.probe)[0] == 200
            return False

        try:
            wait_until(is_ready)
            (server,) = [one for one in buildah.children(recursive=True) if "estimator_export" in one.cmdline()]
            assert server.uids().effective != 0
            if start.grpc:
                (work / "request.json").write_text(json.dumps(REQUEST))
                sides = [work / start.export, f"grpc://{HOST}:{start.grpc}"]
                run(*CLI, "verify", *sides, "--json-request", work / "request.json")
            replies = [[] for _ in range(4)]
            with ThreadPoolExecutor(len(replies)) as pool:
                clients = [pool.submit(ask_until_told_to_stop, start, own) for own in replies]
                try:
                    wait_until(lambda: all(len(own) > 3 for own in replies) or any(one.done() for one in clients))
                finally:
                    server.send_signal(signal.SIGTERM)
            for client in clients:
                client.result()
            answer = (200, {"predictions": [{"key": "a", "y": pytest.approx(expected, rel=1e-5)}]})
            assert all(len(own) > 3 and own == [answer] * len(own) for own in replies), replies
            assert buildah.wait(60) == 0, log.read_text()
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                for one in [*buildah.children(recursive=True), buildah]:
                    one.kill()


@pytest.mark.long
@pytest.mark.timeout(1200)
@pytest.mark.skipif(bool(containers.why_not_here()), reason=str(containers.why_not_here()))
def test_one_image_answers_on_every_platform(tmp_path):
    answers = {"packaged": export(tmp_path / "packaged", 1), "other": export(tmp_path / "other", 2)}
    assert answers["other"] == pytest.approx(2 * answers["packaged"])
    folder = package_from_an_installed_copy(tmp_path)
    with containers.built(folder, tmp_path) as container, containers.no_network():
        assert container.package_bytes <= 1.2e9
        print(f"The Python packages take {container.package_bytes / 1e9:.3f} GB.")
        assert "Read-only" in run(*container.argv("touch", "/tmp/file"), check=False).stderr
        for name, start in starts(tmp_path / "other").items():
            print(name)
            check(container, start, answers[start.export], tmp_path)
