"""Reads a request's body within the limits on size, time and memory."""

import asyncio
import contextlib
import gzip
import io
import sys
import time
import zlib

from starlette.requests import Request

from estimator_export._base.runtime.engines.base import Code
from estimator_export._tools.serve.failures import Refusal
from estimator_export._tools.serve.settings import MEBIBYTE, Limits
from estimator_export._tools.serve.ticket import Ticket


class Body:
    """The body of one request, as it arrives."""

    def __init__(self, request: Request, limits: Limits) -> None:
        self._request, self._limits = request, limits
        self._begun = time.monotonic()
        self.is_whole = False

    async def read(self, ticket: Ticket) -> io.BytesIO:
        """All of it, inflated if it is gzipped. Whoever parses it closes it, which frees its memory."""
        headers = self._request.headers
        encoding = headers.get("content-encoding", "identity").lower()
        if encoding not in ("identity", "gzip"):
            raise Refusal(Code.INVALID_ARGUMENT, "Content-Encoding must be gzip, or absent.", 415)
        self._check_size(stated := int(headers.get("content-length", 0)))
        ticket.memory.admit(stated)
        body = io.BytesIO()
        while not self.is_whole:
            piece = await self._next_piece()
            if not stated:
                self._check_size(body.tell() + len(piece))
                ticket.memory.admit(len(piece))
            body.write(piece)
        return await ticket.read(lambda: self._inflate(body, ticket), may_grow=True) if encoding == "gzip" else body

    async def discard(self) -> None:
        """Reads and drops what is left of it."""
        with contextlib.suppress(Refusal):
            while not self.is_whole:
                await self._next_piece()

    async def _next_piece(self) -> bytes:
        stall, in_all = self._limits.stall_seconds, self._limits.transfer_seconds
        seconds = min(stall, self._begun + in_all - time.monotonic())
        try:
            if sys.version_info >= (3, 11):  # `wait_for` starts a task, which a small request feels.
                async with asyncio.timeout(seconds):
                    message = await self._request.receive()
            else:
                message = await asyncio.wait_for(self._request.receive(), seconds)
        except asyncio.TimeoutError:
            reason = f"The body came too slowly. The limits are {stall:g} s between pieces and {in_all:g} s in all."
            raise Refusal(Code.DEADLINE_EXCEEDED, reason, 408) from None
        if message["type"] == "http.disconnect":
            raise Refusal(Code.CANCELLED, "The client hung up.")
        self.is_whole = not message.get("more_body", False)
        return message.get("body", b"")

    def _inflate(self, packed: io.BytesIO, ticket: Ticket) -> io.BytesIO:
        packed.seek(0)
        body = io.BytesIO()
        try:
            with packed, gzip.GzipFile(fileobj=packed) as stream:
                while piece := stream.read(MEBIBYTE):
                    self._check_size(body.tell() + len(piece))
                    ticket.memory.add(len(piece))
                    body.write(piece)
        except (OSError, EOFError, zlib.error) as error:
            reason = "Content-Encoding is gzip, but the body is not whole gzip data."
            raise Refusal(Code.INVALID_ARGUMENT, reason) from error
        ticket.memory.replace(body.tell())
        return body

    def _check_size(self, size: int) -> None:
        if size > self._limits.body_bytes:
            raise Refusal(
                Code.RESOURCE_EXHAUSTED,
                f"The body, once inflated, is larger than the limit of {self._limits.body_bytes / MEBIBYTE:g} MiB. "
                "Send fewer instances, or start the server with a larger --max_body_mb.",
                413,
            )
