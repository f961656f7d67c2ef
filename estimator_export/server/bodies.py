"""Reads a request's body within the limits on size and time."""

import asyncio
import gzip
import io
import time
import zlib
from collections.abc import Callable

from starlette.requests import Request

from estimator_export.runtime.engines.base import Code
from estimator_export.server.failures import Refusal
from estimator_export.server.settings import MEBIBYTE, Limits


async def read(request: Request, limits: Limits, claim: Callable[[int], None]) -> bytes:
    """The body, inflated if it is gzipped. `claim` is told of each piece before it is kept."""
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise Refusal(Code.INVALID_ARGUMENT, "Content-Encoding must be gzip, or absent.", 415)
    if int(request.headers.get("content-length", 0)) > limits.body_bytes:
        raise _too_large(limits)
    body = io.BytesIO()
    deadline = time.monotonic() + limits.seconds
    more = True
    while more:
        try:
            message = await asyncio.wait_for(request.receive(), min(limits.stall_seconds, deadline - time.monotonic()))
        except asyncio.TimeoutError:
            waits = f"{limits.stall_seconds:g} s between pieces and {limits.seconds:g} s in all"
            raise Refusal(Code.DEADLINE_EXCEEDED, f"The body came too slowly. The limits are {waits}.", 408) from None
        if message["type"] == "http.disconnect":
            raise Refusal(Code.CANCELLED, "The client hung up.")
        _keep(message.get("body", b""), body, limits, claim)
        more = message.get("more_body", False)
    return await _inflate(body, limits, claim) if encoding == "gzip" else body.getvalue()


async def _inflate(packed: io.BytesIO, limits: Limits, claim: Callable[[int], None]) -> bytes:
    packed.seek(0)
    body = io.BytesIO()
    try:
        with gzip.GzipFile(fileobj=packed) as stream:
            while piece := await asyncio.to_thread(stream.read, MEBIBYTE):
                _keep(piece, body, limits, claim)
    except (OSError, EOFError, zlib.error) as error:
        raise Refusal(
            Code.INVALID_ARGUMENT, "Content-Encoding is gzip, but the body is not whole gzip data."
        ) from error
    return body.getvalue()


def _keep(piece: bytes, body: io.BytesIO, limits: Limits, claim: Callable[[int], None]) -> None:
    if body.tell() + len(piece) > limits.body_bytes:
        raise _too_large(limits)
    claim(len(piece))
    body.write(piece)


def _too_large(limits: Limits) -> Refusal:
    return Refusal(
        Code.RESOURCE_EXHAUSTED,
        f"The body, once inflated, is larger than the limit of {limits.body_bytes / MEBIBYTE:g} MiB. "
        "Send fewer instances, or start the server with a larger --max_body_mb.",
        413,
    )
