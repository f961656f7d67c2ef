"""Says inside the graph what bytes look like, for the message that refuses them."""

from collections.abc import Sequence

import tensorflow as tf

from estimator_export._base.wire.file_kinds import HEAD, KINDS


def describe(data: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """What `data` is, as words to follow "it is", and a sentence of advice with a space before it, or nothing."""
    patterns, kinds, advice, _ = zip(*KINDS, strict=True)
    best = tf.argmax(tf.cast(starts_like(data, patterns), tf.int32))
    return tf.gather(kinds, best), tf.gather([sentence and f" {sentence}" for sentence in advice], best)


def starts_like(data: tf.Tensor, patterns: Sequence[str]) -> tf.Tensor:
    """For each regular expression over bytes, whether `data` starts with a match."""
    # One op tries them all: each copy of the head starts with the number of the only pattern that may match it.
    numbers = [f"{number}:" for number in range(len(patterns))]
    choices = "|".join(f"{number}(?:{pattern})" for number, pattern in zip(numbers, patterns, strict=True))
    return tf.strings.regex_full_match(tf.strings.join([numbers, _head(data)]), f"(?s)(?:{choices}).*")


def starts_as(data: tf.Tensor, pattern: str) -> tf.Tensor:
    """The same for one regular expression."""
    return tf.strings.regex_full_match(_head(data), f"(?s)(?:{pattern}).*")


def as_text(data: tf.Tensor) -> tf.Tensor:
    """Regular expressions read UTF-8. Taken as Latin-1, each byte becomes the character with its number."""
    return tf.strings.unicode_transcode(data, "ISO-8859-1", "UTF-8")


def _head(data: tf.Tensor) -> tf.Tensor:
    return as_text(tf.strings.substr(data, 0, HEAD))
