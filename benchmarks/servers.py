"""Servers on loopback, and the requests that they are sent."""

import contextlib
import dataclasses
import json
import os
import socket
import subprocess
from collections.abc import Iterator

import psutil

from estimator_export._base.wire import binary


@dataclasses.dataclass(frozen=True)
class Server:
    process: psutil.Process
    port: int


@contextlib.contextmanager
def started(*argv: object, env: dict[str, str] | None = None) -> Iterator[Server]:
    """Starts a command whose last argument is its port. Its children end with it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command, env = [*map(str, argv), str(port)], {**os.environ, **(env or {})}
    with psutil.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield Server(process, port)
        finally:
            for one in [process, *process.children(recursive=True)]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    one.kill()


def request(files: list[bytes]) -> bytes:
    """A whole HTTP request for some image files."""
    body = json.dumps({"instances": [{"image_bytes": binary.wrap(file)} for file in files]}).encode()
    head = "POST /v1/models/default:predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body
