"""Says inside the graph what bytes look like, for the message that refuses them."""

import tensorflow as tf

from estimator_export.inputs.tracing import traced
from estimator_export.wire.file_kinds import HEAD, KINDS


@traced(tf.TensorSpec((), tf.string))
def describe(data: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """What `data` is, as words to follow "it is", and a sentence of advice with a space before it, or nothing."""
    # Regular expressions read UTF-8. Taken as Latin-1, each byte becomes the character with its number.
    head = tf.strings.unicode_transcode(tf.strings.substr(data, 0, HEAD), "ISO-8859-1", "UTF-8")
    patterns, kinds, advice, _ = zip(*KINDS, strict=True)
    matches = tf.stack([tf.strings.regex_full_match(head, f"(?s)(?:{pattern}).*") for pattern in patterns])
    best = tf.argmax(tf.cast(matches, tf.int32))
    return tf.gather(kinds, best), tf.gather([sentence and f" {sentence}" for sentence in advice], best)
