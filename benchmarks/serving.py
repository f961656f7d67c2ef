"""`serve` against Flask on the captcha sample's model, over loopback, with one PNG in each request."""

import asyncio
import contextlib
import dataclasses
import io
import itertools
import json
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import keras
import numpy as np

from benchmarks.harness import Row
from benchmarks.processes import CLI
from estimator_export.wire import binary
from samples import captcha

ROUNDS, SECONDS = 5, 2


@dataclasses.dataclass(frozen=True)
class Load:
    per_second: float
    latencies: list[float]


async def _load(port: int, requests: list[bytes], texts: list[str], connections: int, seconds: float) -> Load:
    latencies, numbers, start = [], itertools.cycle(range(len(requests))), time.perf_counter()

    async def client() -> None:
        writer = None
        while (sent := time.perf_counter()) < start + seconds:
            if writer is None:
                reader, writer = await asyncio.open_connection("127.0.0.1", port)
            number = next(numbers)
            writer.write(requests[number])
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            body = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            latencies.append(time.perf_counter() - sent)
            assert json.loads(body)["predictions"][0]["text"] == texts[number], body
            if b"connection: close" in head:
                writer.close()
                writer = None
        if writer:
            writer.close()

    await asyncio.wait_for(asyncio.gather(*(client() for _ in range(connections))), seconds + 120)
    return Load(len(latencies) / (time.perf_counter() - start), latencies)


@contextlib.contextmanager
def _server(*argv: object) -> Iterator[int]:
    """Starts a command whose last argument is its port."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen(
        [*map(str, argv), str(port)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield port
        finally:
            process.kill()


def _warm_up(port: int, requests: list[bytes], texts: list[str]) -> None:
    for _ in range(120):
        with contextlib.suppress(OSError, KeyError):  # Not listening, or not loaded, yet.
            asyncio.run(_load(port, requests, texts, 1, 2))
            asyncio.run(_load(port, requests, texts, 32, 2))
            return
        time.sleep(0.5)
    raise TimeoutError(f"Nothing answers on port {port}.")


def _summary(loads: list[Load]) -> str:
    p50, p99 = np.percentile([1000 * latency for load in loads for latency in load.latencies], [50, 99])
    return f"{statistics.median(load.per_second for load in loads):,.0f}/s (p50 {p50:,.1f} ms, p99 {p99:,.1f} ms)"


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as running:
        keras.utils.set_random_seed(0)
        model = captcha.build_model()
        with contextlib.redirect_stdout(io.StringIO()):
            captcha.train(model, 100)
        captcha.export(model, Path(scratch, "export"))
        reader = keras.Model(model.inputs[0], model.get_layer("logits").output)
        reader.save(Path(scratch, "reader.keras"))
        files = captcha.generate(64, seed=3)[0]
        texts = [text.decode() for text in captcha.outputs(reader(captcha.IMAGE.decode(files)))["text"].numpy()]
        bodies = [json.dumps({"instances": [{"image_bytes": binary.wrap(file)}]}).encode() for file in files]
        head = b"POST /v1/models/default:predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
        requests = [head % len(body) + body for body in bodies]

        peer = [sys.executable, "-m", "benchmarks.flask_peer"]
        commands = {
            "ours": [*CLI, "serve", Path(scratch, "export"), "--enable_batching", "--rest_api_port"],
            "unmerged": [*CLI, "serve", Path(scratch, "export"), "--rest_api_port"],
            "eager": [*peer, "eager", scratch],
            "compiled": [*peer, "compiled", scratch],
        }
        ports = {name: running.enter_context(_server(*argv)) for name, argv in commands.items()}
        for port in ports.values():
            _warm_up(port, requests, texts)
        loads = {(name, connections): [] for connections in (32, 1) for name in ports}
        for _ in range(ROUNDS):
            for (name, connections), results in loads.items():
                results.append(asyncio.run(_load(ports[name], requests, texts, connections, SECONDS)))

    peers = [
        ("eager", "Flask around model.predict", 30),
        ("compiled", "Flask around the signature", 2),
        ("unmerged", "serve without the flag", None),
    ]
    for name, words, target in peers:
        ours, theirs = loads["ours", 32], loads[name, 32]
        ratios = [mine.per_second / other.per_second for mine, other in zip(ours, theirs, strict=True)]
        yield Row(
            f"serve --enable_batching / {words}",
            ratios,
            target,
            note=f"{_summary(ours)} against {_summary(theirs)}",
        )
    ours, theirs = loads["ours", 1], max(loads["eager", 1], loads["compiled", 1], key=lambda side: side[0].per_second)
    ratios = [
        statistics.median(b.latencies) / statistics.median(a.latencies) for a, b in zip(ours, theirs, strict=True)
    ]
    yield Row(
        "serve, latency on one connection / the faster Flask",
        ratios,
        1,
        note=f"{_summary(ours)} against {_summary(theirs)}",
    )
