"""Ports for the processes that a tool starts."""

import contextlib
import socket
from collections.abc import Iterable


def free(host: str, wanted: Iterable[int]) -> list[int]:
    """Some ports that are free at once. For each 0, the system chooses one.

    Raises:
        OSError: One is not free, which the message says.
    """
    with contextlib.ExitStack() as stack:
        ports = []
        for port in wanted:
            try:
                ports.append(stack.enter_context(socket.create_server((host, port))).getsockname()[1])
            except (OSError, OverflowError) as error:
                raise OSError(f"port {port} is not free") from error
        return ports
