"""Bytes in JSON: `{"b64": "..."}`."""

import re
from typing import Any

import pybase64

from estimator_export.errors import RequestError

_DATA_URI = re.compile(r"data:[^,]{0,200};base64,", re.IGNORECASE)
_FOREIGN = re.compile(r"[^A-Za-z0-9+/_-]")

_IMAGE_FORMATS = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG",
    "GIF": rb"GIF8[79]a",
    "WebP": rb"RIFF....WEBP",
    "BMP": rb"BM.{12}[\x0c\x28\x34\x38\x6c\x7c]\0\0\0",
}
_SIGNATURES = [
    *((pattern, f"a {name} file") for name, pattern in _IMAGE_FORMATS.items()),
    (rb"II\*\0|MM\0\*", "a TIFF file, which TensorFlow cannot decode"),
    (rb"....ftyp", "a HEIC, AVIF or video file, which TensorFlow cannot decode"),
    (rb"\n.{1,5}\n.{1,5}\n", "a serialized tf.Example"),
    (rb"data:|(b')?[A-Za-z0-9+/_\r\n-]{24}", 'base64 text (send {"b64": TEXT}, with the file encoded once)'),
    (rb"[{\[]\s*[\"{\[]", "JSON text (a file of such lines goes to --json-instances)"),
    (rb"[\t\r\n -~]+\Z", "plain text"),
    (rb"\Z", "nothing (it is empty)"),
]


def is_wrapper(value: Any) -> bool:
    """Whether a JSON value is an object whose only key is `b64`."""
    return isinstance(value, dict) and len(value) == 1 and "b64" in value


def wrap(data: bytes) -> dict[str, str]:
    """Bytes as a JSON value."""
    return {"b64": pybase64.b64encode_as_string(data)}


def wrap_all(value: Any) -> Any:
    """A JSON value for one that holds `bytes` at any depth."""
    if isinstance(value, dict):
        return {key: wrap_all(item) for key, item in value.items()}
    if isinstance(value, list):
        return [wrap_all(item) for item in value]
    return wrap(value) if isinstance(value, bytes) else value


def decode(text: Any) -> bytes:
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


def image_format(data: bytes) -> str | None:
    """The name of the image format that some bytes start as, if TensorFlow decodes it."""
    return next((name for name, pattern in _IMAGE_FORMATS.items() if re.match(pattern, data, re.DOTALL)), None)


def looks_like(data: bytes) -> str:
    """What some bytes seem to be, in words that do not quote them."""
    head = data[:64]
    known = (words for pattern, words in _SIGNATURES if re.match(pattern, head, re.DOTALL))
    return next(known, f"{len(data)} bytes of no known file format (raw pixels, perhaps)")
