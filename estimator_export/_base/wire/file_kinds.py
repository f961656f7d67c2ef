"""What bytes look like. Python reads this table here, and a graph through `inputs/sniff.py`."""

import re
from typing import NamedTuple

HEAD = 256
"""How many bytes are looked at."""

_BASE64 = "Send the bytes under b64 in the JSON, encoded once: the server decodes them before the graph runs."
_CONVERT = "TensorFlow has no decoder for it: convert it to JPEG or PNG first."

JPEG_START, PNG_START = b"\xff\xd8\xff", b"\x89PNG"
IMAGE_STARTS = {
    "JPEG": JPEG_START.decode("latin-1"),
    "PNG": PNG_START.decode("latin-1"),
    "GIF": r"GIF8[79]a",
    "WebP": r"RIFF....WEBP",
    # Text can start with "BM" too. So a known size of the header must follow, or in a shorter file the reserved zeros.
    "BMP": r"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c](?:\x00{3}|\x00*$)|BM.{4}\x00{4}.{1,7}$",
}
"""A pattern for each format that `Image` decodes."""


class Kind(NamedTuple):
    """How a file starts when read as Latin-1, words to follow "it is", and what to do about it."""

    pattern: str
    words: str
    advice: str = ""
    noun: str = ""
    """Words to follow "it looks like", if they are others."""


# The first match counts.
KINDS = [
    Kind(r"$", "empty", "Check that the client read the file.", "nothing (it is empty)"),
    *(Kind(pattern, f"a {name} image", noun=f"a {name} file") for name, pattern in IMAGE_STARTS.items()),
    Kind(r"II[*+]\x00|MM\x00[*+]", "a TIFF image", _CONVERT),
    Kind(r"....ftyp(?:.{4}){0,12}avi[fs]", "an AVIF image", _CONVERT),
    Kind(r"....ftyp(?:hei[cxms]|hev[cxms]|m[is]f1)", "a HEIC image", _CONVERT),
    Kind(r"....ftyp", "a video", "Send one frame as JPEG or PNG."),
    Kind(r"\xff\x0a|....JXL ", "a JPEG XL image", "Convert it to JPEG or PNG first."),
    Kind(r"RIFF....WAVE", "a WAV file"),
    Kind(r"%PDF-", "a PDF document"),
    Kind(r"PK\x03\x04|\x1f\x8b", "a zip or gzip archive", "Unpack it first."),
    Kind(r"\x93NUMPY", "a NumPy array"),
    Kind(r"(?:\xef\xbf\xbd)+(?:PNG|\x00)|\xc3\xbf\xc3\x98|\xc2\x89PNG", "an image that was read as text", _BASE64),
    Kind(r"\s*data:[\w/+.;=-]*,", "a data: URI, which is still base64 text", _BASE64),
    Kind(r"\s*(?:https?|gs|s3|file)://", "a URL", "Send the content itself."),
    Kind(r"[^\x00-\x1f]*\.(?i:jpe?g|png|gif|bmp|webp)\s*$", "a file name", "Send the content itself."),
    Kind(r"\s*(?:b?['\"])?[\w+/-]{24}(?:[\w+/=\r\n-]|\\[nr]?)*['\"]?\s*$", "still base64 text", _BASE64, "base64 text"),
    Kind(r"(?:\xef\xbb\xbf)?\s*(?:<[?!][^>]*>\s*)*<svg", "an SVG drawing", _CONVERT),
    Kind(r"(?:\xef\xbb\xbf)?\s*<[?!a-zA-Z]", "HTML or XML text", "A download may have given an error page."),
    Kind(r"\s*[{\[][\t\n\r -~]*$", "JSON text", noun="JSON text (a file of such lines goes to --json-instances)"),
    Kind(r"\n[\x80-\xff]{0,4}.\n[\x80-\xff]{0,4}.\n", "a serialized tf.Example"),
    Kind(r"[^\x00-\x08\x0e-\x1f]*$", "plain text"),
    Kind(r"", "binary data of no known format, perhaps raw pixels"),
]


def image_format(data: bytes) -> str | None:
    """The name of the image format that some bytes start as, if TensorFlow decodes it."""
    return next((name for name, pattern in IMAGE_STARTS.items() if _starts_as(pattern, data)), None)


def looks_like(data: bytes) -> str:
    """The end of the sentence "it looks like", and any advice. Neither quotes the bytes."""
    kind = next(kind for kind in KINDS if _starts_as(kind.pattern, data))
    return f"{kind.noun or kind.words}. {kind.advice}".rstrip()


def _starts_as(pattern: str, data: bytes) -> bool:
    # Python's `$` also matches before a last line feed, and TensorFlow's does not.
    strict = pattern.replace("$", r"\Z")
    return bool(re.match(strict.encode("latin-1"), data[:HEAD], re.DOTALL))
