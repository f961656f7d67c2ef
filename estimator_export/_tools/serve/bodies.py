"""Reads a request's body within the limits on size and memory."""

import gzip
import io
import zlib

from estimator_export._base.runtime.engines.base import Code
from estimator_export._tools.serve.failures import Refusal
from estimator_export._tools.serve.http.connection import Connection
from estimator_export._tools.serve.http.parsing import Request
from estimator_export._tools.serve.settings import MEBIBYTE, Limits
from estimator_export._tools.serve.ticket import Ticket

_SHORT_BYTES = 16 * 1024


def take_if_short(request: Request, ticket: Ticket, limits: Limits) -> io.BytesIO | None:
    """A short, plain body that came in one piece with its headers, as most do."""
    if not request.is_whole or len(request.pieces) != 1 or "content-encoding" in request.headers:
        return None
    if (size := len(request.pieces[0])) > min(_SHORT_BYTES, limits.body_bytes):
        return None
    ticket.memory.admit(size)
    return io.BytesIO(request.pieces.pop())


async def read(connection: Connection, request: Request, ticket: Ticket, limits: Limits) -> io.BytesIO:
    """All of it, inflated if it is gzipped. Whoever parses it closes it, which frees its memory."""
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise Refusal(Code.INVALID_ARGUMENT, "Content-Encoding must be gzip, or absent.", 415)
    stated = int(request.headers.get("content-length", 0))
    _check_size(stated, limits)
    ticket.memory.admit(stated)
    body = io.BytesIO()
    while request.pieces or not request.is_whole:
        piece = await connection.read_piece(request)
        if not stated:
            _check_size(body.tell() + len(piece), limits)
            ticket.memory.admit(len(piece))
        body.write(piece)
    if encoding == "gzip":
        return await ticket.read(lambda: _inflate(body, ticket, limits), may_grow=True)
    return body


def _inflate(packed: io.BytesIO, ticket: Ticket, limits: Limits) -> io.BytesIO:
    packed.seek(0)
    body = io.BytesIO()
    try:
        with packed, gzip.GzipFile(fileobj=packed) as stream:
            while piece := stream.read(MEBIBYTE):
                _check_size(body.tell() + len(piece), limits)
                ticket.memory.add(len(piece))
                body.write(piece)
    except (OSError, EOFError, zlib.error) as error:
        reason = "Content-Encoding is gzip, but the body is not whole gzip data."
        raise Refusal(Code.INVALID_ARGUMENT, reason) from error
    ticket.memory.replace(body.tell())
    return body


def _check_size(size: int, limits: Limits) -> None:
    if size > limits.body_bytes:
        raise Refusal(
            Code.RESOURCE_EXHAUSTED,
            f"The body, once inflated, is larger than the limit of {limits.body_bytes / MEBIBYTE:g} MiB. "
            "Send fewer instances, or start the server with a larger --max_body_mb.",
            413,
        )
