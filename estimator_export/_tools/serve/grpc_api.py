"""The gRPC server: it takes messages in within the budget, and turns errors into statuses.

Each method is registered as a stream, which on the wire is the same as a unary call. gRPC would take in every unary
call's whole message before we heard of it. A stream's message stays with its client until we ask for it.
"""

import asyncio
import functools
import io
import time
from typing import Any

import grpc

from estimator_export._base.runtime.engines.base import Code
from estimator_export._tools.serve import grpc_health, grpc_vertex
from estimator_export._tools.serve.failures import Refusal, as_refusal
from estimator_export._tools.serve.grpc_methods import SERVICES, Call, Method
from estimator_export._tools.serve.models import Models
from estimator_export._tools.serve.ticket import Ticket
from estimator_export.errors import ConfigError, RequestError

_LONGEST_ERROR = 1024
_STATUS_CODES = {code.value[0]: code for code in grpc.StatusCode}
_READERS = 3
_TURN_SECONDS = 1


def make_server(models: Models) -> grpc.aio.Server:
    """A server that is bound to its port, and not yet started."""
    settings = models.settings
    options = {
        "grpc.max_receive_message_length": settings.limits.body_bytes,
        "grpc.max_send_message_length": -1,
        "grpc.so_reuseport": 0,  # Or a second server on this port would silently take half of the calls.
        "grpc.http2.bdp_probe": 0,  # It would raise what a client may send unasked from 64 KiB to whole messages.
        # A client that has frozen holds its replies in memory until these find it out.
        "grpc.keepalive_time_ms": 30_000,
        "grpc.keepalive_timeout_ms": 20_000,
    }
    intake = _Intake(models)
    handlers = [grpc_health.handler(models)]
    for service, methods in (SERVICES | grpc_vertex.SERVICES).items():
        by_name = {
            name: grpc.stream_stream_rpc_method_handler(functools.partial(_handle, models, intake, name, method))
            for name, method in methods.items()
        }
        handlers.append(grpc.method_handlers_generic_handler(service, by_name))
    server = grpc.aio.server(handlers=handlers, options=list(options.items()))
    try:
        server.add_insecure_port(settings.address(settings.grpc_port))
    except RuntimeError as error:
        raise ConfigError(f"Cannot listen on {settings.address(settings.grpc_port)}. Choose another --port.") from error
    return server


class _Intake:
    """Reads a few messages at a time, since the size of one is not known until all of it is here."""

    def __init__(self, models: Models) -> None:
        self._limits = models.settings.limits
        self._most_waiting = self._limits.queue * len(models.by_name)
        self._turns = asyncio.Semaphore(_READERS)
        self._waiting = 0

    async def read(self, ticket: Ticket, context: grpc.aio.ServicerContext) -> io.BytesIO:
        if self._waiting >= max(self._most_waiting, 1024):
            raise Refusal(Code.UNAVAILABLE, "Too many calls are waiting to be read. Try again shortly.")
        self._waiting += 1
        try:
            await self._turns.acquire()
        finally:
            self._waiting -= 1
        reading = asyncio.ensure_future(context.read())
        try:
            try:
                await asyncio.wait([reading], timeout=_TURN_SECONDS)
            finally:
                self._turns.release()
            if not reading.done():  # A slow sender holds nobody up, but counts as the largest that it could be.
                ticket.memory.admit(self._limits.body_bytes)
                await asyncio.wait([reading], timeout=self._limits.transfer_seconds)
            if not reading.done():
                raise Refusal(Code.DEADLINE_EXCEEDED, "The message came too slowly.")
            if not isinstance(data := reading.result(), bytes):
                raise RequestError("The call holds no message.")
        finally:
            reading.cancel()
        ticket.memory.replace(0)
        ticket.memory.admit(len(data))
        return io.BytesIO(data)


async def _handle(
    models: Models, intake: _Intake, name: str, method: Method, _: Any, context: grpc.aio.ServicerContext
) -> None:
    start, refusal = time.perf_counter(), None
    with models.ticket() as ticket:
        call = Call(models, ticket)
        try:
            if (remaining := context.time_remaining()) is not None:
                ticket.deadline = time.monotonic() + remaining
            call.body = await intake.read(ticket, context)
            ticket.start_clock(models.settings.limits.seconds)
            reply = await method(call)
            ticket.memory.replace(2 * len(reply))  # gRPC makes a copy.
        except Exception as error:
            refusal = as_refusal(error)
        call.body.close()
        ticket.stop_clock()
        models.metrics.record("grpc", call.model_name, name, refusal.code.name if refusal else "OK", start, refusal)
        if not refusal:
            await context.write(reply)  # Which lasts until the client has room for it.
    if refusal:
        context.set_code(_STATUS_CODES[refusal.code])
        context.set_details(str(refusal).encode()[:_LONGEST_ERROR].decode(errors="ignore"))
