"""Accepts connections, and ends them all."""

import asyncio
import socket

from estimator_export._tools.serve.http.connection import LAST_CALL_SECONDS, Application, Connection
from estimator_export._tools.serve.settings import Limits

BACKLOG = 2048
_OPENING_SECONDS = 0.01
"""A connection that has just been accepted takes a few turns of the loop to open."""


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
        """Takes no more connections, and waits for the last reply of each. A request may take `seconds`."""
        self._accepting.close()
        await asyncio.sleep(_OPENING_SECONDS)
        for connection in self._opened:
            connection.stop()
        if self._opened:
            await asyncio.wait(
                [connection.task for connection in self._opened], timeout=seconds + 2 * LAST_CALL_SECONDS
            )
