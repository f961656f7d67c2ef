"""JSON text as gcloud and TF Serving write it, with bare `NaN` and `Infinity`.

orjson does the work. It knows neither of those words, so text that holds one is left to the slower standard library.
"""

import gc
import json
from typing import Any

import orjson

from estimator_export.errors import RequestError


class JsonError(RequestError):
    """Text is not JSON."""

    def __init__(self, reason: str, line: int = 1, column: int = 1) -> None:
        super().__init__(f"JSON Parse error at line {line}, column {column}: {reason}.")
        self.reason, self.line, self.column = reason, line, column

    @property
    def has_more_values(self) -> bool:
        """Whether a whole value was followed by more text, as in JSON lines."""
        return self.reason == "Extra data"


def loads(text: str | bytes) -> Any:
    """Parses one JSON value."""
    # JSON has no cycles, and searching an image's 50,000 new lists for one takes as long as parsing them.
    if collecting := gc.isenabled():
        gc.disable()  # Only by a thread that will switch it on again.
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        pass
    finally:
        if collecting:
            gc.enable()
    try:
        return json.loads(text if isinstance(text, str) else text.decode("utf-8-sig"))
    except json.JSONDecodeError as error:
        raise JsonError(error.msg.removesuffix(" at"), error.lineno, error.colno) from error
    except UnicodeDecodeError as error:
        raise JsonError(f"byte {error.start} is not UTF-8") from error
    except RecursionError as error:
        raise JsonError("the values are nested too deeply") from error
    except ValueError as error:
        raise JsonError("a number has too many digits") from error


def dumps(value: object) -> bytes:
    """Writes JSON values compactly, as UTF-8. Every number reads back exactly."""
    try:
        text = orjson.dumps(value)
    except orjson.JSONEncodeError:  # An integer past 64 bits, or half of a surrogate pair.
        return json.dumps(value, separators=(",", ":")).encode()
    if b"null" in text:  # Which is also what orjson makes of NaN and Infinity.
        return json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode()
    return text
