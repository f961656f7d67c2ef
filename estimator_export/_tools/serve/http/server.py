"""Accepts connections, and ends them all."""

import asyncio
import socket

from estimator_export._tools.serve.http.connection import Application, Connection
from estimator_export._tools.serve.settings import Limits

BACKLOG = 2048


class Server:
    """Gives an application the requests that come to a socket."""

    def __init__(self, application: Application, limits: Limits) -> None:
        self._application, self._limits = application, limits
        self._opened: set[Connection] = set()

    async def start(self, listener: socket.socket) -> None:
        self._accepting = await asyncio.get_running_loop().create_server(
            lambda: Connection(self._application, self._limits, self._opened), sock=listener, backlog=BACKLOG
        )

    async def stop(self, seconds: float) -> None:
        """Takes no more connections, and waits at most this long for the last reply of each."""
        self._accepting.close()
        await asyncio.sleep(0)  # A connection that has just been accepted opens.
        for connection in self._opened:
            connection.stop()
        if self._opened:
            await asyncio.wait([connection.task for connection in self._opened], timeout=seconds)
