"""`serve` at two and five times its capacity, under a hard cap on its memory. It needs Linux.

The load comes from the same cores, so the model is a CNN that takes far longer to run than a request does to send.
Requests arrive at random, whether or not earlier ones have been answered.
"""

import asyncio
import contextlib
import json
import random
import re
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import keras
import numpy as np
import psutil
import tensorflow as tf
import uvloop

import estimator_export as ee
from benchmarks import servers
from benchmarks.harness import Row
from benchmarks.processes import CLI

TIMEOUT, SECONDS, ROUNDS = 1, 3, 3
BOUND_MIB = 512
"""How far the server may grow: its budget of 256 MiB, and as much again for the model's tensors and for parsing."""
FLOOD_REQUESTS, FLOOD_BYTES = 256, 8 * 2**20


class Client:
    """Sends one request again and again, on as many connections as it takes."""

    def __init__(self, port: int, request: bytes, expected: np.ndarray) -> None:
        self._port, self._request, self._expected = port, memoryview(request), expected
        self._idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []
        self.answered: list[float] = []
        """When each right answer came that was within the timeout."""

    async def ask(self) -> None:
        sent = time.perf_counter()
        reader, writer = self._idle.pop() if self._idle else await asyncio.open_connection("127.0.0.1", self._port)
        writer.write(self._request)
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        assert head[9:12] in (b"200", b"408", b"503"), body
        if head[9:12] == b"200":
            assert np.abs(np.array(json.loads(body)["predictions"]) - self._expected).max() < 1e-4, body
            if (now := time.perf_counter()) - sent < TIMEOUT:
                self.answered.append(now)
        if b"connection: close" not in head:
            self._idle.append((reader, writer))

    async def try_to_ask(self) -> None:
        """For when the server may not be listening yet, or may hang up on a body that is slow to come."""
        with contextlib.suppress(ConnectionError, EOFError):
            await self.ask()

    def per_second(self, start: float, stop: float) -> float:
        return sum(start <= at < stop for at in self.answered) / (stop - start)

    def close(self) -> None:
        for _, writer in self._idle:
            writer.close()


async def _capacity(client: Client) -> float:
    """Answers a second with the model always busy, and nothing refused."""
    start = time.perf_counter() + 0.5
    stop = start + SECONDS

    async def keep_asking() -> None:
        while time.perf_counter() < stop:
            await client.ask()

    await asyncio.gather(*(keep_asking() for _ in range(2 * psutil.cpu_count() + 4)))
    return client.per_second(start, stop)


async def _offer(client: Client, rate: float) -> float:
    """Answers a second, counted once the queue has had a whole timeout in which to fill."""
    due, generator, calls = time.perf_counter(), random.Random(0), []
    start = due + 1.5 * TIMEOUT
    while (due := due + generator.expovariate(rate)) < start + SECONDS:
        await asyncio.sleep(max(0, due - time.perf_counter()))
        calls.append(asyncio.create_task(client.ask()))
    assert time.perf_counter() < due + TIMEOUT, "The load could not be sent at that rate."
    await asyncio.gather(*calls)
    return client.per_second(start, start + SECONDS)


async def _measure(server: servers.Server, photo: bytes, expected: np.ndarray) -> list[Row]:
    client = Client(server.port, servers.request([photo]), expected)
    while not client.answered:
        await client.try_to_ask()
        await asyncio.sleep(0.2)
    idle = server.process.memory_info()
    server.process.rlimit(psutil.RLIMIT_DATA, (idle.data + BOUND_MIB * 2**20,) * 2)
    capacities, answered = [], {2: [], 5: []}
    for _ in range(ROUNDS):
        capacities.append(await _capacity(client))
        for times, rates in answered.items():
            rates.append(await _offer(client, times * capacities[-1]))
    # A JPEG may have anything after its end.
    flood = Client(server.port, servers.request([photo + bytes(FLOOD_BYTES * 3 // 4)]), expected)
    await asyncio.gather(*(flood.try_to_ask() for _ in range(FLOOD_REQUESTS)))
    assert await _capacity(client), "Nothing is answered after the flood."
    client.close(), flood.close()
    peak_mib = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) / 1024
    growth_mib = peak_mib - idle.rss / 2**20
    return [
        *(
            Row(
                f"serve at {times} times its capacity: answers in time / capacity",
                np.divide(rates, capacities).tolist(),
                0.8,
                note=f"{np.median(rates):,.0f}/s of {np.median(capacities):,.0f}/s, within {TIMEOUT} s",
            )
            for times, rates in answered.items()
        ),
        Row(
            f"serve, growth then and under 2 GiB at once / {BOUND_MIB} MiB",
            [growth_mib / BOUND_MIB],
            at_most=1,
            note=f"{growth_mib:,.0f} MiB, to a peak of {peak_mib:,.0f}; the bound is also a hard cap",
        ),
    ]


def rows() -> Iterator[Row]:
    keras.utils.set_random_seed(0)
    image = ee.Image((224, 224))
    layers = [keras.layers.Conv2D(filters, 3, strides, activation="relu") for filters, strides in [(32, 2), (64, 2)]]
    layers += [keras.layers.Conv2D(128, 3, activation="relu") for _ in range(3)]
    model = keras.Sequential(
        [keras.Input((224, 224, 3)), *layers, keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(10)]
    )
    photo = tf.io.encode_jpeg(np.random.default_rng(0).integers(0, 256, (128, 128, 3), np.uint8)).numpy()
    expected = model(image.decode([photo])).numpy()
    with tempfile.TemporaryDirectory() as scratch:
        ee.export_model(model, scratch, ee.build_serving_input_fn(image))
        flags = [f"--rest_api_timeout_in_ms={1000 * TIMEOUT}", "--rest_api_port"]
        with servers.started(*CLI, "serve", scratch, *flags) as server:
            yield from uvloop.run(asyncio.wait_for(_measure(server, photo, expected), 300))
