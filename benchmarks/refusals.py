"""The memory of `serve` through 200,000 requests that fail inside the model, with good ones among them."""

import asyncio
import contextlib
import json
import re
import tempfile
from collections.abc import Iterator

import tensorflow as tf
import uvloop

import estimator_export as ee
from benchmarks import servers
from benchmarks.harness import Row
from benchmarks.processes import CLI

REFUSALS, CONNECTIONS, REFUSALS_PER_GOOD_REQUEST = 200_000, 16, 10
BOUND_MIB = 256


async def _ask(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, text: str) -> tuple[int, dict]:
    body = json.dumps({"instances": [text]}).encode()
    writer.write(b"POST /v1/models/default:predict HTTP/1.1\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))
    head = await reader.readuntil(b"\r\n\r\n")
    return int(head[9:12]), json.loads(await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1])))


async def _is_ready(port: int) -> bool:
    with contextlib.suppress(ConnectionError):
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        with contextlib.closing(writer):
            return (await _ask(reader, writer, "1"))[0] == 200
    return False


async def _client(port: int) -> None:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    with contextlib.closing(writer):
        for number in range(REFUSALS // CONNECTIONS):
            status, reply = await _ask(reader, writer, "not a number")
            assert (status, "The model refused" in reply["error"]) == (400, True), reply
            if number % REFUSALS_PER_GOOD_REQUEST == 0:
                assert await _ask(reader, writer, str(number)) == (200, {"predictions": [2 * number]})


async def _growth_mib(server: servers.Server) -> float:
    while not await _is_ready(server.port):
        assert server.process.status() != "zombie", "The server did not start."
        await asyncio.sleep(0.2)
    before = server.process.memory_info().rss
    await asyncio.gather(*(_client(server.port) for _ in range(CONNECTIONS)))
    return (server.process.memory_info().rss - before) / 2**20


def rows() -> Iterator[Row]:
    serving_input_fn = ee.build_serving_input_fn({"text": ee.Tensor(dtype=tf.string)})
    with tempfile.TemporaryDirectory() as scratch:
        ee.export_model(lambda text: {"y": 2 * tf.strings.to_number(text)}, scratch, serving_input_fn, probe=["1", "2"])
        with servers.started(*CLI, "serve", scratch, "--rest_api_port") as server:
            growth = uvloop.run(asyncio.wait_for(_growth_mib(server), 1800))
    note = f"{growth:,.1f} MiB; all {REFUSALS // REFUSALS_PER_GOOD_REQUEST:,} good requests were answered"
    yield Row(
        f"serve, growth over {REFUSALS:,} refusals / {BOUND_MIB} MiB", [max(growth, 0) / BOUND_MIB], None, 1, note
    )
