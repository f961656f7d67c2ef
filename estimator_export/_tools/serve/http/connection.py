"""One client's connection, which gives its requests to the application one after another."""

import asyncio
import contextlib
import email.utils
import functools
import http.client
import math
import socket
import time
from collections.abc import Awaitable, Callable
from typing import cast

from estimator_export._base.runtime.engines.base import Code
from estimator_export._base.wire import jsontext
from estimator_export._tools.serve.failures import Refusal, as_refusal
from estimator_export._tools.serve.http.parsing import Parser, Request
from estimator_export._tools.serve.settings import Limits

JSON = "application/json"
IDLE_SECONDS = 620
"""How long a connection may rest between requests. A load balancer in front should be the one to close it."""
LAST_CALL_SECONDS = 1
"""How long a connection may rest once the server is stopping. Its client may have sent a request already."""

Application = Callable[["Connection", Request], Awaitable[None]]
"""Answers a request with one call of the connection's `reply`."""


class Connection(asyncio.Protocol):
    """The transport's events only change the state and wake the connection's one task, which does the rest."""

    def __init__(self, application: Application, limits: Limits, opened: set["Connection"]) -> None:
        self.on_hang_up: Callable[[], None] | None = None
        self._application, self._limits, self._opened = application, limits, opened
        self._loop = asyncio.get_running_loop()
        self._parser = Parser(limits.header_bytes)
        self._is_lost = self._is_paused = self._has_unsent = False
        self._is_last = self._has_replied = self._has_stalled = False
        self._stopped_at = self._alarm_at = math.inf
        self._alarm: asyncio.TimerHandle | None = None
        self._waiting: asyncio.Future[None] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(0)
        with contextlib.suppress(OSError):  # The client may have left already.
            transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._opened.add(self)
        self.task = self._loop.create_task(self._answer_requests())

    def connection_lost(self, exc: Exception | None) -> None:
        self._is_lost = True
        if self.on_hang_up:
            self.on_hang_up()
        self._wake()

    def data_received(self, data: bytes) -> None:
        self._parser.feed(data)
        requests = self._parser.requests
        # Further requests, and the rest of a body, stay with the client until they are asked for.
        if len(requests) > 1 or (requests and requests[0].pieces and not requests[0].is_whole):
            self._is_paused = True
            self._transport.pause_reading()
        self._wake()

    def eof_received(self) -> bool:
        """A client that stops sending has hung up, unless it is reading a reply."""
        self._is_last = True
        return self._has_replied and all(request.is_whole for request in self._parser.requests)

    def pause_writing(self) -> None:
        self._has_unsent = True

    def resume_writing(self) -> None:
        self._has_unsent = False
        self._wake()

    def stop(self) -> None:
        """Makes the next reply the last. To close at once would lose a request that is on its way."""
        self._stopped_at = time.monotonic()
        self._wake()

    async def read_piece(self, request: Request) -> bytes:
        """The next part of a request's body, which is empty at its end.

        Raises:
            Refusal: The body is late or damaged, or the client has left.
        """
        if not (request.pieces or request.is_whole):
            await self._await_piece(request)
        piece = b"".join(request.pieces)
        request.pieces.clear()
        return piece

    async def reply(self, status: int, pieces: list[bytes], media_type: str = JSON) -> None:
        """Sends a reply, no faster than the client reads. Returns when it is through, or the connection has ended."""
        request = self._parser.requests[0] if self._parser.requests else None
        self._is_last, self._has_replied = not (request and self._may_go_on_after(request)), True
        head = _head(status, media_type, self._is_last, int(time.time())) % sum(map(len, pieces))
        pieces = [head] if request and request.method == "HEAD" else [head + pieces[0], *pieces[1:]]
        due = time.monotonic() + self._limits.transfer_seconds
        for piece in pieces:
            if self._transport.is_closing():
                return
            self._transport.write(piece)
            while self._has_unsent and not self._is_lost:
                if not await self._change_before(due):
                    self._transport.abort()
                    return

    def _may_go_on_after(self, request: Request) -> bool:
        if not request.keeps_alive or self._stopped_at < math.inf:
            return False
        return request.is_whole or not (self._has_stalled or self._parser.fault or _holds_body_back(request))

    async def _answer_requests(self) -> None:
        try:
            may_rest = self._limits.transfer_seconds
            while not self._is_last and await self._await_request(may_rest):
                await self._answer(self._parser.requests[0])
                self._parser.requests.popleft()
                self._has_replied, may_rest = False, IDLE_SECONDS
        except Exception as error:
            refusal = as_refusal(error)
            if not self._has_replied:
                self.stop()
                await self._refuse(refusal)
        finally:
            self._opened.discard(self)
            self._transport.close()
            if self._alarm:
                self._alarm.cancel()

    async def _await_request(self, may_rest: float) -> bool:
        """Whether the headers of another request arrive in time."""
        parser, rested_from = self._parser, time.monotonic()
        while not (parser.requests or parser.fault or self._is_lost):
            if parser.headers_began:
                due = max(parser.headers_began, rested_from) + self._limits.stall_seconds
            else:
                due = min(rested_from + may_rest, max(rested_from, self._stopped_at) + LAST_CALL_SECONDS)
            self._resume_reading()
            if not await self._change_before(due):
                if not parser.headers_began:
                    return False
                parser.fault = Refusal(Code.DEADLINE_EXCEEDED, "The headers came too slowly.", 408)
        if parser.fault and not parser.requests:
            await self._refuse(parser.fault)
        return bool(parser.requests) and not self._transport.is_closing()

    async def _refuse(self, refusal: Refusal) -> None:
        await self.reply(refusal.http, [jsontext.dumps({"error": str(refusal)})])

    async def _answer(self, request: Request) -> None:
        self._body_due = time.monotonic() + self._limits.transfer_seconds
        if len(self._parser.requests) == 1 and request.is_whole:
            self._resume_reading()  # So that a hang-up is heard.
        await self._application(self, request)
        if request.is_whole or self._has_stalled:
            return
        # Closing on a client that is still sending would reset it, and lose the reply.
        request.headers.pop("expect", None)
        self._body_due = time.monotonic() + self._limits.transfer_seconds
        with contextlib.suppress(Refusal):
            while await self.read_piece(request):
                pass
        self._is_last = self._is_last or not request.is_whole

    async def _await_piece(self, request: Request) -> None:
        if _holds_body_back(request) and not self._transport.is_closing():
            del request.headers["expect"]
            self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        stall, in_all = self._limits.stall_seconds, self._limits.transfer_seconds
        due = min(time.monotonic() + stall, self._body_due)
        while not (request.pieces or request.is_whole):
            if self._is_lost:
                raise Refusal(Code.CANCELLED, "The client hung up.")
            if fault := self._parser.fault:
                raise Refusal(fault.code, str(fault), fault.http)
            self._resume_reading()
            if not await self._change_before(due):
                self._has_stalled = True
                reason = f"The body came too slowly. The limits are {stall:g} s between pieces and {in_all:g} s in all."
                raise Refusal(Code.DEADLINE_EXCEEDED, reason, 408)

    def _resume_reading(self) -> None:
        if self._is_paused and not self._transport.is_closing():
            self._is_paused = False
            self._transport.resume_reading()

    async def _change_before(self, due: float) -> bool:
        """Waits until the state may have changed. False, at once, if `due` has passed."""
        if (seconds := due - time.monotonic()) <= 0:
            return False
        if due < self._alarm_at:  # An alarm that is early does no harm, and saves a timer for each request.
            if self._alarm:
                self._alarm.cancel()
            self._alarm, self._alarm_at = self._loop.call_later(seconds, self._ring), due
        self._waiting = self._loop.create_future()
        await self._waiting
        return True

    def _ring(self) -> None:
        self._alarm_at = math.inf
        self._wake()

    def _wake(self) -> None:
        if self._waiting and not self._waiting.done():
            self._waiting.set_result(None)


def _holds_body_back(request: Request) -> bool:
    return request.headers.get("expect", "").lower() == "100-continue"


@functools.lru_cache(maxsize=16)
def _head(status: int, media_type: str, is_last: bool, second: int) -> bytes:
    """A reply's status and headers, with `%d` for its length."""
    lines = [
        f"HTTP/1.1 {status} {http.client.responses.get(status, '')}",
        f"date: {email.utils.formatdate(second, usegmt=True)}",
        "content-length: %d",
        f"content-type: {media_type}",
        *(["connection: close"] if is_last else []),
    ]
    return "\r\n".join([*lines, "", ""]).encode()
