"""Outputs that put names to a model's classes, inside the graph."""

import collections
from collections.abc import Callable, Iterable, Mapping, Set

import tensorflow as tf

from estimator_export._base.tensor_types import Tensors
from estimator_export._base.wire.dtypes import is_whole_number
from estimator_export.errors import ConfigError

Outputs = Callable[[Tensors], dict[str, tf.Tensor]]


def label_scores(labels: Iterable[str]) -> Outputs:
    """Makes an `outputs` function with one output per label, so that a row reads `{"cat": 0.93, "dog": 0.07}`.

    Args:
        labels: The classes' names, in the order of the model's scores, which have shape `[batch, classes]`.

    Returns:
        A function from the scores to a dict of tensors, for `export_model(outputs=...)` or a `model_fn`.

    Examples:
        >>> outputs = ee.label_scores(["cat", "dog"])
        >>> outputs(tf.constant([[0.75, 0.25]]))["dog"].numpy().tolist()
        [0.25]
    """
    names = _names(labels, "label_scores: labels")
    if "" in names:
        raise ConfigError(f"label_scores: label {names.index('')} is empty, and an output needs a name.")
    if repeated := [name for name, count in collections.Counter(names).items() if count > 1]:
        raise ConfigError(f"label_scores: each label names an output, but {repeated[0]!r} comes more than once.")

    def outputs(predictions: Tensors | list[tf.Tensor]) -> dict[str, tf.Tensor]:
        scores = _class_scores(predictions, "label_scores", len(names))
        return dict(zip(names, tf.unstack(scores, len(names), axis=1), strict=True))

    return outputs


def top_k(labels: Iterable[str], k: int) -> Outputs:
    """Makes an `outputs` function that gives each instance's `k` best `labels` and their `scores`, best first.

    Args:
        labels: The classes' names, in the order of the model's scores, which have shape `[batch, classes]`.
        k: How many to give.

    Returns:
        A function from the scores to a dict of tensors, for `export_model(outputs=...)` or a `model_fn`.

    Examples:
        >>> outputs = ee.top_k(["cat", "dog", "fox"], k=2)
        >>> outputs(tf.constant([[0.3, 0.1, 0.6]]))["labels"].numpy().tolist()
        [[b'fox', b'cat']]
    """
    names = _names(labels, "top_k: labels")
    if not is_whole_number(k) or not 1 <= k <= len(names):
        raise ConfigError(f"top_k: k must be from 1 to the number of labels, {len(names)}, got {k!r}.")

    def outputs(predictions: object) -> dict[str, tf.Tensor]:
        scores, classes = tf.math.top_k(_class_scores(predictions, "top_k", len(names)), int(k))
        return {"labels": tf.gather(tf.constant(names), classes), "scores": scores}

    return outputs


def ctc_text(vocabulary: Iterable[str], *, blank: int) -> Outputs:
    """Makes an `outputs` function that gives `text`: the best class at each step, with repeats merged and no blanks.

    Args:
        vocabulary: Class `i` is `vocabulary[i]`. A string counts as its characters. A blank that is the last class
            needs no entry; any other needs one, which is never output.
        blank: The blank's class, or -1 for the last. The model's scores have shape `[batch, steps, classes]`.

    Returns:
        A function from the scores to a dict of tensors, for `export_model(outputs=...)` or a `model_fn`.

    Examples:
        >>> outputs = ee.ctc_text("ab", blank=-1)
        >>> outputs(tf.one_hot([[0, 0, 2, 0, 1]], depth=3))["text"].numpy().tolist()
        [b'aab']
    """
    symbols = _names(list(vocabulary) if isinstance(vocabulary, str) else vocabulary, "ctc_text: vocabulary")
    size = len(symbols)
    if not is_whole_number(blank) or not -1 <= blank <= size:
        raise ConfigError(f"ctc_text: blank must be a class from 0 to {size}, or -1 for the last, got {blank!r}.")
    fitting = [size, size + 1] if blank == -1 else [max(size, blank + 1)]
    expected = f"ctc_text: a vocabulary of {size} with blank={blank} fits {' or '.join(map(str, fitting))} classes"
    fix = "Class i is vocabulary[i], so a blank that is not the last class needs an entry too, such as ''."

    def outputs(predictions: tf.Tensor) -> dict[str, tf.Tensor]:
        scores = _scores(predictions, "ctc_text", ("batch", "steps", "classes"))
        scores = _with_classes(scores, fitting, expected, fix)
        best = tf.argmax(scores, axis=2, output_type=tf.int32)
        previous = tf.pad(best, [[0, 0], [1, 0]], constant_values=-1)[:, :-1]
        blank_class = tf.shape(scores)[2] - 1 if blank == -1 else int(blank)
        kept = tf.not_equal(best, previous) & tf.not_equal(best, blank_class)
        pieces = tf.gather(tf.constant([*symbols, ""]), tf.where(kept, best, size))
        return {"text": tf.strings.reduce_join(pieces, axis=1)}

    return outputs


def _names(labels: object, location: str) -> list[str]:
    if isinstance(labels, Mapping):
        raise ConfigError(
            f"{location} must be a list in the order of the classes, got a dict. "
            "For {name: class}, pass sorted(labels, key=labels.get)."
        )
    if isinstance(labels, str | bytes | Set) or not isinstance(labels, Iterable):
        raise ConfigError(f"{location} must be a list in the order of the classes, got a {type(labels).__name__}.")
    names = []
    for index, label in enumerate(labels):
        if not (isinstance(label, str | bytes) or is_whole_number(label)):
            raise ConfigError(f"{location}[{index}] must be a string, got a {type(label).__name__}.")
        names.append(label.decode() if isinstance(label, bytes) else str(label))
    if not names:
        raise ConfigError(f"{location} is empty.")
    return names


def _class_scores(predictions: object, owner: str, count: int) -> tf.Tensor:
    scores = _scores(predictions, owner, ("batch", "classes"))
    fix = "Give one label for each class."
    if scores.shape.as_list()[-1] == 1 and count == 2:
        fix = f"For one sigmoid unit, write outputs=lambda p: {owner}(labels)(tf.concat([1 - p, p], axis=1))."
    return _with_classes(scores, [count], f"{owner}: {count} labels need {count} scores per instance", fix)


def _scores(predictions: object, owner: str, axes: tuple[str, ...]) -> tf.Tensor:
    """The one tensor in `predictions`, which must have these axes."""
    tensors = tf.nest.flatten(predictions)
    if isinstance(predictions, Mapping) and len(tensors) != 1:
        raise ConfigError(
            f"{owner} needs one tensor of scores, but the model gives {list(predictions)}. "
            f"Choose one: outputs=lambda predictions: {owner}(...)(predictions[NAME])."
        )
    if len(tensors) > 1 and tf.is_tensor(tensors[0]):
        raise ConfigError(
            f"{owner} needs one tensor of scores, but the model gives {len(tensors)}. "
            f"Choose one: outputs=lambda predictions: {owner}(...)(predictions[0])."
        )
    only = isinstance(predictions, Mapping) or (len(tensors) == 1 and tf.is_tensor(tensors[0]))
    scores = tf.convert_to_tensor(tensors[0] if only else predictions)
    if scores.shape.rank not in (None, len(axes)) or not (scores.dtype.is_floating or scores.dtype.is_integer):
        raise ConfigError(
            f"{owner} needs numbers of shape [{', '.join(axes)}], got {scores.dtype.name} of shape {scores.shape}."
        )
    return scores if scores.shape.rank else tf.ensure_shape(scores, [None] * len(axes))


def _with_classes(scores: tf.Tensor, fitting: list[int], expected: str, fix: str) -> tf.Tensor:
    """Refuses scores whose last axis has no fitting length: now if that is known, otherwise when they are computed."""
    known = scores.shape.as_list()[-1]
    if known is None:
        classes = tf.shape(scores)[-1]
        fits = tf.reduce_any(tf.equal(classes, fitting))
        message = tf.strings.join([f"{expected}, but the model gives ", tf.as_string(classes), f". {fix}"])
        with tf.control_dependencies([tf.debugging.Assert(fits, [message])]):
            return tf.identity(scores)
    if known not in fitting:
        raise ConfigError(f"{expected}, but the model gives {known}. {fix}")
    return scores
