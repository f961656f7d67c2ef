"""uvicorn, set up for us: on our socket, under our signal handling, and with limits on a request's headers."""

import asyncio
import contextlib
from collections.abc import Iterator
from typing import Any

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from estimator_export.server.models import Models
from estimator_export.server.rest import RestApi
from estimator_export.server.settings import Limits

IDLE_SECONDS = 620
"""How long a connection may rest between requests. A load balancer in front should be the one to close it."""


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
            http=_protocol(limits),
            ws="none",
            interface="asgi3",
            lifespan="off",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=IDLE_SECONDS,
            timeout_graceful_shutdown=int(limits.seconds) + 1,
        )
    )


def _protocol(limits: Limits) -> type[HttpToolsProtocol]:
    class Guarded(HttpToolsProtocol):
        """Ends a connection whose headers never end, or that never reads its answer. uvicorn bounds neither."""

        _timer: asyncio.TimerHandle | None = None
        _header_bytes: int | None = None
        """Counts while headers are arriving."""

        def _allow(self, seconds: float | None, then: Any = None) -> None:
            if self._timer:
                self._timer.cancel()
            self._timer = self.loop.call_later(seconds, then or self.transport.abort) if seconds else None

        def _refuse(self, status: str, reason: str) -> None:
            body = f'{{"error":"{reason}"}}'
            headers = f"content-type: application/json\r\ncontent-length: {len(body)}\r\nconnection: close"
            if not self.transport.is_closing():
                self.transport.write(f"HTTP/1.1 {status}\r\n{headers}\r\n\r\n{body}".encode())
                self.transport.close()

        def connection_made(self, transport: Any) -> None:
            super().connection_made(transport)
            self._allow(limits.seconds)

        def connection_lost(self, exc: Exception | None) -> None:
            self._allow(None)
            super().connection_lost(exc)

        def data_received(self, data: bytes) -> None:
            super().data_received(data)
            if self._header_bytes is not None:
                if not self._header_bytes:  # Most headers arrive whole, and never get here.
                    self._allow(
                        limits.stall_seconds,
                        lambda: self._refuse("408 Request Timeout", "The headers came too slowly."),
                    )
                self._header_bytes += len(data)
                if self._header_bytes > limits.header_bytes:
                    self._refuse("431 Request Header Fields Too Large", "The headers are too large.")
            elif self.cycle is not None and self.cycle.response_complete and not self._timer:
                self._allow(limits.seconds)  # The rest of a refused body is read and dropped, but not for ever.

        def on_message_begin(self) -> None:
            self._header_bytes = 0
            super().on_message_begin()

        def on_headers_complete(self) -> None:
            self._header_bytes = None
            self._allow(None)
            super().on_headers_complete()

        def pause_writing(self) -> None:
            self._allow(limits.seconds)
            super().pause_writing()

        def resume_writing(self) -> None:
            self._allow(None)
            super().resume_writing()

    return Guarded
