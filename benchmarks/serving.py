"""`serve` with no flag against LitServe, Mosec and Flask on the captcha sample's model, with one PNG a request."""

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

ROUNDS, SECONDS = 11, 2
BATCHINGS = [(16, 5), (32, 2), (32, 10)]
"""The largest batch and the longest wait in ms. Each batching peer runs with the one that suits it best."""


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


def _best_batching(argv: list[object], requests: list[bytes], texts: list[str]) -> dict[str, str]:
    """The environment with which a peer answers the most requests."""

    def per_second(env: dict[str, str]) -> float:
        with servers.started(*argv, env=env) as server:
            _warm_up(server.port, requests, texts)
            return asyncio.run(_load(server.port, requests, texts, 32, 2 * SECONDS)).per_second

    return max(({"PEER_BATCH": str(size), "PEER_WAIT_MS": str(wait)} for size, wait in BATCHINGS), key=per_second)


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
            "ours": [*CLI, "serve", version, "--rest_api_port"],
            "unmerged": [*CLI, "serve", version, "--enable_batching=false", "--rest_api_port"],
            **{name: [*peer, name, version] for name in ("litserve", "mosec", "flask")},
        }
        best = {name: _best_batching(commands[name], requests, texts) for name in ("litserve", "mosec")}
        ports = {
            name: running.enter_context(servers.started(*argv, env=best.get(name))).port
            for name, argv in commands.items()
        }
        for port in ports.values():
            _warm_up(port, requests, texts)
        loads = {(name, 32): [] for name in ports} | {(name, 1): [] for name in ("ours", "unmerged", "flask")}
        for _ in range(ROUNDS):
            for (name, connections), results in loads.items():
                results.append(asyncio.run(_load(ports[name], requests, texts, connections, SECONDS)))

    batching = {name: "batches of {PEER_BATCH} within {PEER_WAIT_MS} ms".format(**env) for name, env in best.items()}
    for peer, work, target in [
        ("litserve", f"serve / LitServe, {batching['litserve']}", 1.5),
        ("mosec", f"serve / Mosec, {batching['mosec']}", 1),
        ("flask", "serve / Flask around the signature", 2),
        ("unmerged", "serve / serve --enable_batching=false", None),
    ]:
        ours, theirs = loads["ours", 32], loads[peer, 32]
        ratios = [mine.per_second / other.per_second for mine, other in zip(ours, theirs, strict=True)]
        yield Row(work, ratios, target, note=f"{_summary(ours)} against {_summary(theirs)}")
    for peer, name, target in [("flask", "Flask", 1), ("unmerged", "--enable_batching=false", None)]:
        ours, theirs = loads["ours", 1], loads[peer, 1]
        ratios = [
            statistics.median(b.latencies) / statistics.median(a.latencies) for a, b in zip(ours, theirs, strict=True)
        ]
        note = f"{_summary(ours)} against {_summary(theirs)}"
        yield Row(f"serve, latency on one connection / {name}", ratios, target, note=note)
