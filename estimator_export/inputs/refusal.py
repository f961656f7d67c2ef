"""How a graph refuses an instance.

The message is one line, `[[estimator-export: instances[N]: ...]]`, which a client can lift out of TensorFlow's error
text. TensorFlow escapes quotes and backslashes in it, so messages hold none.
"""

from typing import Any

import tensorflow as tf


def text(*parts: object) -> tf.Tensor:
    """Joins strings and numbers, Python's or the graph's."""
    tensors = [tf.convert_to_tensor(part) for part in parts]
    return tf.strings.join([part if part.dtype == tf.string else tf.as_string(part) for part in tensors])


def refuse_if(bad: tf.Tensor, index: tf.Tensor, *message: object) -> Any:
    """An op that fails, naming instance `index`, if the scalar `bad` is true. What it guards must depend on it."""
    return refuse_unless(tf.logical_not(bad), index, *message)


def refuse_unless(good: tf.Tensor, index: tf.Tensor, *message: object) -> Any:
    """The same, if the scalar `good` is false."""
    line = text("[[estimator-export: instances[", index, "]: ", *message, "]]")
    # Python's Session, which gcloud uses, takes the word after an error's first "[[" for a node's name, and raises a
    # ValueError of its own if that holds a colon. TensorFlow prints this first item as "[[refused]]".
    return tf.debugging.Assert(good, ["[refused]", line])


def first_problem(*checks: tuple[tf.Tensor, Any]) -> tf.Tensor:
    """The words of the first check that is true, or an empty string."""
    problem = tf.constant("")
    for bad, words in reversed(checks):
        problem = tf.where(bad, words, problem)
    return problem


def first(bad: tf.Tensor) -> tf.Tensor:
    """The index of the first true value in a vector, or its length if there is none."""
    return tf.argmax(tf.cast(tf.concat([bad, [True]], 0), tf.int32))


def at(values: tf.Tensor, index: tf.Tensor) -> tf.Tensor:
    """`values[index]`, where the index may be one past the end, as `first` gives for a valid batch."""
    return tf.gather(tf.concat([values, tf.zeros([1], values.dtype)], 0), index)


def after(checks: list[object], tensor: tf.Tensor) -> tf.Tensor:
    """`tensor`, available only once the checks have passed."""
    with tf.control_dependencies(checks):
        return tf.identity(tensor)


def refuse_first(bad: tf.Tensor, *message: Any) -> Any:
    """Refuses the first instance for which the vector `bad` is true. Vectors in the message give that one's value."""
    index = first(bad)
    parts = [at(part, index) if tf.is_tensor(part) and part.shape.rank == 1 else part for part in message]
    return refuse_if(tf.reduce_any(bad), index, *parts)


def refuse_unequal(sizes: tf.Tensor, lead: str) -> Any:
    """Refuses the first instance whose size, a number or a text, is not that of the first. Nothing is ever padded."""
    expected = at(sizes, 0)
    fix = ". One batch needs one size: pad them yourself, or send them apart."
    return refuse_first(tf.not_equal(sizes, expected), lead, sizes, ", but instances[0] has ", expected, fix)
