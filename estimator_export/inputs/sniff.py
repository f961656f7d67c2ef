"""Says inside the graph what bytes look like, for the message that refuses them."""

from collections.abc import Iterable

import tensorflow as tf

from estimator_export._base.wire.file_kinds import HEAD, KINDS


def describe(data: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """What `data` is, as words to follow "it is", and a sentence of advice with a space before it, or nothing."""
    patterns, kinds, advice, _ = zip(*KINDS, strict=True)
    best = tf.argmax(tf.cast(tf.stack(starts_like(data, patterns)), tf.int32))
    return tf.gather(kinds, best), tf.gather([sentence and f" {sentence}" for sentence in advice], best)


def starts_like(data: tf.Tensor, patterns: Iterable[str]) -> list[tf.Tensor]:
    """For each regular expression over bytes, whether `data` starts with a match."""
    # Regular expressions read UTF-8. Taken as Latin-1, each byte becomes the character with its number.
    head = tf.strings.unicode_transcode(tf.strings.substr(data, 0, HEAD), "ISO-8859-1", "UTF-8")
    return [tf.strings.regex_full_match(head, f"(?s)(?:{pattern}).*") for pattern in patterns]
