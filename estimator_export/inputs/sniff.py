"""Says what bytes look like, for the message that refuses them."""

import tensorflow as tf

from estimator_export.inputs.tracing import traced

HEAD = 256  # bytes that are looked at
_BASE64 = "Send the bytes under b64 in the JSON, encoded once: the server decodes them before the graph runs."
_CONVERT = "TensorFlow has no decoder for it: convert it to JPEG or PNG first."

# How a file starts, what that makes it, and what to do. The first match counts.
_KINDS = [
    (r"$", "empty", "Check that the client read the file."),
    (r"\xff\xd8\xff", "a JPEG image", ""),
    (r"\x89PNG", "a PNG image", ""),
    (r"II[*+]\x00|MM\x00[*+]", "a TIFF image", _CONVERT),
    (r"....ftyp(?:.{4}){0,12}avi[fs]", "an AVIF image", _CONVERT),
    (r"....ftyp(?:hei[cxms]|hev[cxms]|m[is]f1)", "a HEIC image", _CONVERT),
    (r"....ftyp", "a video", "Send one frame as JPEG or PNG."),
    (r"\xff\x0a|....JXL ", "a JPEG XL image", "Convert it to JPEG or PNG first."),
    (r"%PDF-", "a PDF document", ""),
    (r"PK\x03\x04|\x1f\x8b", "a zip or gzip archive", "Unpack it first."),
    (r"\x93NUMPY", "a NumPy array", ""),
    (r"(?:\xef\xbf\xbd)+(?:PNG|\x00)|\xc3\xbf\xc3\x98|\xc2\x89PNG", "an image that was read as text", _BASE64),
    (r"\s*data:[\w/+.;=-]*,", "a data: URI, which is still base64 text", _BASE64),
    (r"\s*(?:https?|gs|s3|file)://", "a URL", "Send the content itself."),
    (r"[^\x00-\x1f]*\.(?i:jpe?g|png|gif|bmp|webp)\s*$", "a file name", "Send the content itself."),
    (r"\s*(?:b?['\"])?[\w+/-]{24}(?:[\w+/=\r\n-]|\\[nr]?)*['\"]?\s*$", "still base64 text", _BASE64),
    (r"(?:\xef\xbb\xbf)?\s*(?:<[?!][^>]*>\s*)*<svg", "an SVG drawing", _CONVERT),
    (r"(?:\xef\xbb\xbf)?\s*<[?!a-zA-Z]", "HTML or XML text", "A download may have given an error page."),
    (r"\s*[{\[][\t\n\r -~]*$", "JSON text", ""),
    (r"\n[\x80-\xff]{0,4}.\n[\x80-\xff]{0,4}.\n", "a serialized tf.Example", ""),
    (r"[^\x00-\x08\x0e-\x1f]*$", "plain text", ""),
    (r"", "binary data of no known format, perhaps raw pixels", ""),
]


@traced(tf.TensorSpec((), tf.string))
def describe(data: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """What `data` is, as words to follow "it is", and a sentence of advice with a space before it, or nothing."""
    # Regular expressions read UTF-8. Taken as Latin-1, each byte becomes the character with its number.
    head = tf.strings.unicode_transcode(tf.strings.substr(data, 0, HEAD), "ISO-8859-1", "UTF-8")
    patterns, kinds, advice = zip(*_KINDS, strict=True)
    matches = tf.stack([tf.strings.regex_full_match(head, f"(?s)(?:{pattern}).*") for pattern in patterns])
    best = tf.argmax(tf.cast(matches, tf.int32))
    return tf.gather(kinds, best), tf.gather([sentence and f" {sentence}" for sentence in advice], best)
