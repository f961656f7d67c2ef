"""Errors as status codes, for both APIs."""

import logging

from estimator_export._base.runtime.engines.base import Code
from estimator_export._base.runtime.faults import RunError
from estimator_export._base.wire.arrays import UnsupportedTypeError
from estimator_export.errors import Error, ModelError, RequestError

_log = logging.getLogger(__name__)

_HTTP = {
    Code.INVALID_ARGUMENT: 400,
    Code.FAILED_PRECONDITION: 400,
    Code.OUT_OF_RANGE: 400,
    Code.UNAUTHENTICATED: 401,
    Code.PERMISSION_DENIED: 403,
    Code.NOT_FOUND: 404,
    Code.ABORTED: 409,
    Code.ALREADY_EXISTS: 409,
    Code.RESOURCE_EXHAUSTED: 429,
    Code.CANCELLED: 499,
    Code.UNIMPLEMENTED: 501,
    Code.UNAVAILABLE: 503,
    Code.DEADLINE_EXCEEDED: 504,
}


class Refusal(Error):
    """A request that gets an error for its answer."""

    def __init__(self, code: Code, message: str, http: int | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.http = http or _HTTP.get(code, 500)


def as_refusal(error: Exception) -> Refusal:
    """What to tell the client about any error, which then loses its traceback and its causes.

    Those refer to frames that hold both the error and the request's body: a cycle, in which refused bodies would pile
    up, outside every limit, until the garbage collector next ran.
    """
    refusal = _refusal_for(error)
    error.__traceback__ = error.__cause__ = error.__context__ = None
    return refusal


def _refusal_for(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, RunError):
        return Refusal(error.code, str(error))
    if isinstance(error, UnsupportedTypeError):
        return Refusal(Code.UNIMPLEMENTED, str(error))
    if isinstance(error, RequestError):
        return Refusal(Code.INVALID_ARGUMENT, str(error))
    if isinstance(error, ModelError):
        return Refusal(Code.FAILED_PRECONDITION, str(error))
    _log.error("A request failed unexpectedly.", exc_info=error)
    return Refusal(Code.INTERNAL, f"The server failed with {type(error).__name__}. Its log has the details.")
