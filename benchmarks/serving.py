"""`serve` against LitServe and Flask on the captcha sample's model, over loopback, with one PNG in each request."""

import asyncio
import contextlib
import dataclasses
import io
import itertools
import json
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import keras
import numpy as np

from benchmarks import servers
from benchmarks.harness import Row
from benchmarks.processes import CLI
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


def _warm_up(port: int, requests: list[bytes], texts: list[str]) -> None:
    for _ in range(240):
        with contextlib.suppress(OSError, EOFError, KeyError):  # Not listening, or not loaded, yet.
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
        files = captcha.generate(64, seed=3)[0]
        texts = [text.decode() for text in captcha.outputs(reader(captcha.IMAGE.decode(files)))["text"].numpy()]
        requests = [servers.request([file]) for file in files]

        version = next(Path(scratch, "export").iterdir())
        peer = [sys.executable, "-m", "benchmarks.serving_peers"]
        commands = {
            "ours": [*CLI, "serve", version, "--enable_batching", "--rest_api_port"],
            "unmerged": [*CLI, "serve", version, "--rest_api_port"],
            "litserve": [*peer, "litserve", version],
            "flask": [*peer, "flask", version],
        }
        ports = {name: running.enter_context(servers.started(*argv)).port for name, argv in commands.items()}
        for port in ports.values():
            _warm_up(port, requests, texts)
        loads = {(name, 32): [] for name in ports} | {(name, 1): [] for name in ("ours", "flask")}
        for _ in range(ROUNDS):
            for (name, connections), results in loads.items():
                results.append(asyncio.run(_load(ports[name], requests, texts, connections, SECONDS)))

    pairs = [
        ("ours", "litserve", "serve --enable_batching / LitServe with batching", 2),
        ("unmerged", "litserve", "serve without the flag / LitServe with batching", None),
        ("ours", "flask", "serve --enable_batching / Flask around the signature", 2),
        ("ours", "unmerged", "serve --enable_batching / serve without the flag", None),
    ]
    for first, second, work, target in pairs:
        ours, theirs = loads[first, 32], loads[second, 32]
        ratios = [mine.per_second / other.per_second for mine, other in zip(ours, theirs, strict=True)]
        yield Row(work, ratios, target, note=f"{_summary(ours)} against {_summary(theirs)}")
    ours, theirs = loads["ours", 1], loads["flask", 1]
    ratios = [
        statistics.median(b.latencies) / statistics.median(a.latencies) for a, b in zip(ours, theirs, strict=True)
    ]
    yield Row(
        "serve, latency on one connection / Flask",
        ratios,
        1,
        note=f"{_summary(ours)} against {_summary(theirs)}",
    )
