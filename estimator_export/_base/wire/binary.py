"""Bytes in JSON: `{"b64": "..."}`."""

import re
from typing import Any

import pybase64

from estimator_export.errors import RequestError

_DATA_URI = re.compile(r"data:[^,]{0,200};base64,", re.IGNORECASE)
_FOREIGN = re.compile(r"[^A-Za-z0-9+/_-]")


def is_wrapper(value: object) -> bool:
    """Whether a JSON value is an object whose only key is `b64`."""
    return isinstance(value, dict) and len(value) == 1 and "b64" in value


def wrap(data: bytes) -> dict[str, str]:
    """Bytes as a JSON value."""
    return {"b64": pybase64.b64encode_as_string(data)}


def url_safe(data: bytes) -> str:
    """Bytes as the text that a graph's `decode_base64` takes."""
    return pybase64.urlsafe_b64encode(data).decode()


def wrap_all(value: object) -> Any:
    """A JSON value for one that holds `bytes` at any depth."""
    if isinstance(value, dict):
        return {key: wrap_all(item) for key, item in value.items()}
    if isinstance(value, list):
        return [wrap_all(item) for item in value]
    return wrap(value) if isinstance(value, bytes) else value


def decode(text: object) -> bytes:
    """Decodes base64 that may be standard, URL-safe, unpadded, wrapped in lines or a `data:` URI.

    Any other character is refused, never dropped. That includes a space inside a line, which is what URL decoding
    makes of a `+`.
    """
    if not isinstance(text, str):
        raise RequestError(f'"b64" must hold base64 text, not {type(text).__name__}')
    try:
        return pybase64.b64decode(text, validate=True)
    except ValueError:
        pass
    if prefix := _DATA_URI.match(text):
        text = text[prefix.end() :]
    lines = text.replace("\r", "\n").split("\n")
    text = "".join(line.strip(" \t") for line in lines) if len(lines) > 1 else text
    text = text.rstrip("=")
    if text.startswith(("b'", 'b"')):
        raise RequestError("the base64 text is wrapped in b'...'; call .decode() on it, not str()")
    if foreign := _FOREIGN.search(text):
        raise RequestError(f"the base64 text has {foreign.group()!r} at position {foreign.start()}")
    if ("-" in text or "_" in text) and ("+" in text or "/" in text):
        raise RequestError("the base64 text mixes the standard and the URL-safe alphabet")
    if len(text) % 4 == 1:
        raise RequestError(f"the base64 text is cut short, at {len(text)} characters")
    return pybase64.b64decode(text.replace("-", "+").replace("_", "/") + "=" * (-len(text) % 4), validate=True)
