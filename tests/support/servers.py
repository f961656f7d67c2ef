"""Starts `estimator-export serve` as a real process on loopback, and talks to it."""

import contextlib
import dataclasses
import http.client
import json
import os
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psutil

from estimator_export._base.runtime import locate
from estimator_export._base.runtime.model import Model
from estimator_export._tools.serve import merging
from support.commands import CLI


def free_ports(count):
    with contextlib.ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return result


@dataclasses.dataclass
class Server:
    process: subprocess.Popen
    port: int
    grpc_port: int
    output: Path

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def log(self):
        return self.output.read_text(encoding="utf-8")

    def connect(self):
        return contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=60))

    def call(self, path, body=None, headers=None, method=None):
        """The status and the parsed reply. A body that is not text is sent as JSON."""
        with self.connect() as connection:
            return call(connection, path, body, headers, method)

    def health(self):
        assert self.process.poll() is None, self.log
        with contextlib.suppress(OSError):
            return self.call("/health")[0]
        return None

    def resident_mib(self):
        return psutil.Process(self.process.pid).memory_info().rss >> 20

    def metric(self, name):
        """The sum of a metric over its labels."""
        lines = self.call("/metrics")[1].splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith((f"{name}{{", f"{name} ")))


def call(connection, path, body=None, headers=None, method=None):
    if body is not None and not isinstance(body, str | bytes):
        body = json.dumps(body)
    connection.request(method or ("GET" if body is None else "POST"), path, body, headers or {})
    response = connection.getresponse()
    text = response.read().decode()
    return response.status, json.loads(text) if response.headers["content-type"] == "application/json" else text


@contextlib.contextmanager
def serving(*args, grpc=False, health=200, env=None, port=None):
    """A server that has reached the given health status. `port` is for one that gets its port from `env`."""
    rest_port, grpc_port = free_ports(2)
    ports = ([] if port else [f"--rest_api_port={rest_port}"]) + ([f"--port={grpc_port}"] if grpc else [])
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "output")
        with output.open("wb") as sink:
            argv = [*CLI, "serve", *map(str, args), *ports]
            process = subprocess.Popen(argv, stdout=sink, stderr=sink, env={**os.environ, **(env or {})})
        try:
            server = Server(process, port or rest_port, grpc_port, output)
            wait_until(lambda: server.health() == health)
            yield server
        finally:
            process.kill()
            process.wait()


def is_merged(export):
    """Whether a server with no flag merges the requests for an export, which takes the proof and the probe."""
    model = Model(locate.find(export))
    return merging.decide(model, model.signatures["serving_default"], None, is_assumed=False).merges
