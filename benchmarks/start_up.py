"""From a server's start to its first answer, against `local predict`; and the size of `package`'s image."""

import contextlib
import http.client
import json
import socket
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import servers, small_model
from benchmarks.harness import Row
from benchmarks.processes import CLI, measure
from tests.support import containers

PLAIN_INSTALL_BYTES = 2.4e9
"""What `pip install '.[serve]'` takes, with TensorFlow 2.22."""


def first_answer(export: Path, request: str) -> tuple[float, dict]:
    """The seconds until a server with gRPC on has answered, and that answer."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        grpc_port = probe.getsockname()[1]
    start = time.perf_counter()
    with servers.started(*CLI, "serve", export, "--port", grpc_port, "--rest_api_port") as server:
        while server.process.poll() is None:
            connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
            with contextlib.suppress(ConnectionRefusedError), contextlib.closing(connection):
                connection.request("POST", "/v1/projects/p/models/default:predict", request)
                reply = connection.getresponse()
                if reply.status == 200:
                    return time.perf_counter() - start, json.load(reply)
            time.sleep(0.01)
    sys.exit("The server ended before it answered.")


def start_up(export: Path, instances: Path) -> Row:
    request = json.dumps({"instances": [json.loads(instances.read_text())]})
    local = [*CLI, "local", "predict", "--model-dir", export, "--json-instances", instances, "--format=json"]
    times = []
    for _ in range(10):
        (seconds, answer), peer = first_answer(export, request), measure(*local)
        assert answer == json.loads(peer.stdout)
        times.append((seconds, peer.seconds))
    del times[0]
    note = "{:.2f} s against {:.2f} s".format(*map(statistics.median, zip(*times, strict=True)))
    ratios = [ours / peer for ours, peer in times]
    return Row("serve with gRPC, start to first answer / local predict", ratios, at_most=1.5, note=note)


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        export = small_model.export(folder)
        yield start_up(export, small_model.write_instances(folder / "instances.jsonl", 1))
        if reason := containers.why_not_here():
            sys.exit(f"The image's size is not measured: {reason}.")
        measure(*CLI, "package", export, folder / "image")
        with containers.built(folder / "image", folder) as container:
            size = container.package_bytes
    yield Row(
        "the image's Python packages / 2.4 GB", [size / PLAIN_INSTALL_BYTES], at_most=0.5, note=f"{size / 1e9:.2f} GB"
    )
