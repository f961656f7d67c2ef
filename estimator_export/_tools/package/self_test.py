"""`python -m ...self_test FOLDER COMMAND...` starts a server, and fails unless the sample request gets its answer."""

import contextlib
import http.client
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from estimator_export._base.checks import answers, compare
from estimator_export._base.wire import arrays, jsontext
from estimator_export._base.wire.serving import metadata
from estimator_export._base.wire.signature import Signature
from estimator_export._tools import ports
from estimator_export._tools.package import manifest
from estimator_export._tools.package.manifest import Manifest
from estimator_export.errors import Error, ModelError

_LOOPBACK = "127.0.0.1"
_SECONDS = 900
"""For a model to load, and again to answer. A build may run on an emulated processor."""


def run(folder: Path, command: Sequence[str]) -> None:
    """Sends a build folder's sample to the server that `command` starts.

    Raises:
        ModelError: The server does not start, or gives another answer.
    """
    described = Manifest.read(folder)
    route = f"/v1/models/{described.model_name}"
    rest_port, grpc_port = ports.free(_LOOPBACK, [0, 0])
    flags = [f"--host={_LOOPBACK}", f"--rest_api_port={rest_port}", f"--port={grpc_port}", "--rest_api_timeout_in_ms=0"]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen([*command, *flags], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=log) as server,
    ):
        try:
            _wait_until_ready(server, rest_port)
            signatures = metadata.from_json(_call(rest_port, f"{route}/metadata"), route).signatures
            reply = _call(rest_port, f"{route}:predict", (folder / manifest.REQUEST).read_bytes())
        except OSError as error:
            log.seek(0)
            said = log.read().decode(errors="replace").strip()[-2000:]
            raise ModelError(f"The server did not answer the sample request ({error}). It said:\n{said}") from error
        finally:
            server.kill()
    _compare(jsontext.loads((folder / manifest.ANSWER).read_bytes()), reply, signatures[described.signature], described)


def _wait_until_ready(server: subprocess.Popen, port: int) -> None:
    deadline = time.monotonic() + _SECONDS
    while server.poll() is None:
        with contextlib.suppress(ConnectionError, ModelError):  # Any other fault, such as no loopback, will stay.
            _call(port, "/health")
            return
        if time.monotonic() > deadline:
            raise TimeoutError(f"it was not ready in {_SECONDS} s")
        time.sleep(0.05)
    raise ChildProcessError(f"it exited with {server.returncode}")


def _call(port: int, path: str, body: bytes | None = None) -> Any:
    """Unlike `urllib`, this ignores the proxy that a build may have been given."""
    with contextlib.closing(http.client.HTTPConnection(_LOOPBACK, port, timeout=_SECONDS)) as connection:
        connection.request("GET" if body is None else "POST", path, body)
        response = connection.getresponse()
        reply = jsontext.loads(response.read())
    if response.status != 200:
        raise ModelError(f"The server answered {path} with {response.status}: {reply['error']}")
    return reply


def _compare(expected: Any, got: Any, signature: Signature, described: Manifest) -> None:
    wanted, answered = _outputs(expected, signature), _outputs(got, signature)
    steady = {name: rows for name, rows in wanted.items() if name not in described.varying_outputs}
    wrong = f"The sample request does not get the answer in {manifest.ANSWER}"
    if any(len(rows) != len(answered[name]) for name, rows in steady.items()):
        raise ModelError(f"{wrong}: the reply has another number of rows.")
    if found := answers.difference(steady, answered, compare.TOLERANCE, half=described.half_precision):
        name, gap = found
        raise ModelError(f"{wrong}: output {name!r} is {gap.words}.")


def _outputs(reply: Any, signature: Signature) -> dict[str, list[np.ndarray]]:
    """Each output's value for each instance. A reply in columns counts as one instance."""
    rows = reply["predictions"] if "predictions" in reply else [reply["outputs"]]
    if len(signature.outputs) == 1:
        rows = [dict.fromkeys(signature.outputs, row) for row in rows]
    return {name: [arrays.from_json(row[name], info.dtype) for row in rows] for name, info in signature.outputs.items()}


def main() -> None:
    """Runs the test in an image that is being built."""
    try:
        run(Path(sys.argv[1]), sys.argv[2:])
    except Error as error:
        sys.exit(f"Error: {error}")
    print("The sample request got its answer.")


if __name__ == "__main__":
    main()
