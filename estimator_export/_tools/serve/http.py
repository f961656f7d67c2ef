"""uvicorn, set up for us: on our socket, under our signal handling, and with limits on a request's headers."""

import asyncio
import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import httptools
import uvicorn
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from estimator_export._tools.serve.models import Models
from estimator_export._tools.serve.rest import ON_HANG_UP, RestApi
from estimator_export._tools.serve.settings import Limits

IDLE_SECONDS = 620
"""How long a connection may rest between requests. A load balancer in front should be the one to close it."""
_LAST_CALL_SECONDS = 1
"""How long a connection may rest once the server is stopping. Its client may have sent a request already."""


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


def make_server(models: Models) -> uvicorn.Server:
    """A server for `serve(sockets)`, which drains and returns once `should_exit` is set."""
    limits = models.settings.limits
    return _Server(
        uvicorn.Config(
            RestApi(models),
            http=type("Protocol", (_Protocol,), {"limits": limits}),
            ws="none",
            interface="asgi3",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=IDLE_SECONDS,
            timeout_graceful_shutdown=int(limits.transfer_seconds) + 1,
        )
    )


class _Flow(FlowControl):
    """Reads no further while requests that were sent ahead still wait for their turn."""

    def __init__(self, transport: Any, pipeline: Any) -> None:
        super().__init__(transport)
        self._pipeline = pipeline

    def resume_reading(self) -> None:
        if not self._pipeline:
            super().resume_reading()


class _Parser:
    """httptools' parser, for a server that declines every `Upgrade`, such as the `h2c` of Java and `curl --http2`.

    httptools takes what follows the headers of such a request for the new protocol, and so would lose the body.
    """

    def __init__(self, protocol: "_Protocol") -> None:
        self._protocol = protocol
        self._restart()

    def feed_data(self, data: bytes) -> None:
        while True:
            try:
                return self._parser.feed_data(data)
            except httptools.HttpParserUpgrade as upgrade:
                if not self._protocol.is_offered_upgrade:
                    raise
                data = self._head_without_offer() + data[upgrade.args[0] :]
                self._restart()

    def _restart(self) -> None:
        self._parser = httptools.HttpRequestParser(self._protocol)
        self._parser.set_dangerous_leniencies(lenient_data_after_close=True)  # As uvicorn's own is.
        self.get_method, self.get_http_version = self._parser.get_method, self._parser.get_http_version
        self.should_upgrade, self.should_keep_alive = self._parser.should_upgrade, self._parser.should_keep_alive

    def _head_without_offer(self) -> bytes:
        first = b"%b %b HTTP/%b" % (self.get_method(), self._protocol.url, self.get_http_version().encode())
        headers = (name + b": " + value for name, value in self._protocol.headers if name != b"upgrade")
        return b"\r\n".join([first, *headers, b"", b""])


class _Protocol(HttpToolsProtocol):
    """Ends a connection whose headers never end, or that never reads its answer. uvicorn bounds neither."""

    limits: Limits
    _timer: asyncio.TimerHandle | None = None
    _header_bytes: int | None = None
    """Counts while headers are arriving."""
    _answering: Any = None
    """The request whose turn it is."""
    _reader_timer: asyncio.TimerHandle | None = None
    """Runs from when a reply first has to wait for its reader, until the reply is through."""
    _is_stopping = False

    @property
    def is_offered_upgrade(self) -> bool:
        return self.parser.should_upgrade() and any(name == b"upgrade" for name, _ in self.headers)

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.parser = _Parser(self)  # type: ignore[assignment]
        self.flow = _Flow(transport, self.pipeline)
        self._on_hang_up: list[Callable[[], None]] = []
        self._allow(self.limits.transfer_seconds)

    def connection_lost(self, exc: Exception | None) -> None:
        self._allow(None)
        self._stop_reader_timer()
        self.pipeline.clear()
        super().connection_lost(exc)
        if self._answering:
            self._answering.disconnected = True  # uvicorn tells only the last request that it has read.
        for hang_up in self._on_hang_up:
            hang_up()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._header_bytes is not None and not self.pipeline:
            if not self._header_bytes:  # Most headers arrive whole, and never get here.
                too_slow = functools.partial(self._refuse, "408 Request Timeout", "The headers came too slowly.")
                self._allow(self.limits.stall_seconds, too_slow)
            self._header_bytes += len(data)
            self._check_headers(self._header_bytes)
        elif self.cycle is not None and self.cycle.response_complete and not self._timer:
            self._allow(self.limits.transfer_seconds)  # The rest of a refused body is dropped, but not for ever.

    def on_message_begin(self) -> None:
        self._header_bytes = 0
        super().on_message_begin()
        self.scope[ON_HANG_UP] = self._on_hang_up  # type: ignore[literal-required]

    def on_headers_complete(self) -> None:
        self._header_bytes = None
        self._allow(None)
        self._check_headers(len(self.url) + sum(len(name) + len(value) + 4 for name, value in self.headers))
        if self._is_for_the_application:
            super().on_headers_complete()
            self._answering = self._answering or self.cycle

    def on_body(self, body: bytes) -> None:
        if self._is_for_the_application:
            super().on_body(body)

    def on_message_complete(self) -> None:
        if self._is_for_the_application:
            if self.cycle.response_complete:  # A refused body has ended, so the connection is as good as any.
                self._allow(_LAST_CALL_SECONDS if self._is_stopping else IDLE_SECONDS, self.transport.close)
            super().on_message_complete()

    def on_response_complete(self) -> None:
        self._stop_reader_timer()
        if self._answering:
            self._answering.body = bytearray()  # What had come of a refused body would stay with an idle connection.
        self._answering = self.pipeline[-1][0] if self.pipeline else None
        super().on_response_complete()
        if self._is_stopping:
            self._close_when_quiet()

    def shutdown(self) -> None:
        """uvicorn would close at once, and lose a request that is on its way. Its reply ends the connection instead."""
        self._is_stopping = True
        self._close_when_quiet()

    def _close_when_quiet(self) -> None:
        if not self._answering and self._header_bytes is None and not self.transport.is_closing():
            self._allow(_LAST_CALL_SECONDS, self.transport.close)

    def pause_writing(self) -> None:
        if not self._reader_timer:
            self._reader_timer = self.loop.call_later(self.limits.transfer_seconds, self.transport.abort)
        super().pause_writing()

    def _stop_reader_timer(self) -> None:
        if self._reader_timer:
            self._reader_timer.cancel()
        self._reader_timer = None

    @property
    def _is_for_the_application(self) -> bool:
        """Not so a request that has been refused here, or that is about to be read again without its offer."""
        return not (self.transport.is_closing() or self.is_offered_upgrade)

    def _check_headers(self, size: int) -> None:
        if size > self.limits.header_bytes:
            self._refuse("431 Request Header Fields Too Large", "The headers are too large.")

    def _allow(self, seconds: float | None, then: Callable[[], None] | None = None) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None if seconds is None else self.loop.call_later(seconds, then or self.transport.abort)

    def _refuse(self, status: str, reason: str) -> None:
        body = f'{{"error":"{reason}"}}'
        headers = f"content-type: application/json\r\ncontent-length: {len(body)}\r\nconnection: close"
        if not self.transport.is_closing():
            self.transport.write(f"HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}".encode())
            self.transport.close()
