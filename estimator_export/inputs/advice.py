"""Explanations of the mistakes that people make in a hand-written `serving_input_fn`."""

import re
from collections.abc import Mapping

_RECIPE = """Write:

    serving_input_fn = estimator_export.build_serving_input_fn(
        {{"FEATURE": estimator_export.Image(size=(HEIGHT, WIDTH), field="{field}")}}
    )

or, by hand:

    def serving_input_fn():
        files = tf.compat.v1.placeholder(tf.string, shape=[None])
        images = tf.map_fn(decode_one_image, files, fn_output_signature=tf.float32)
        return ServingInputReceiver({{"FEATURE": images}}, {{"{field}": files}})"""

_BATCH = (
    "The function runs once, to build a graph, and its placeholder stands for a whole batch whose size is not known "
    "until a request arrives. tf.map_fn applies a function to each instance."
)

# What TensorFlow or Python says, and what the author did.
_SYMPTOMS = {
    r"Iterating over a symbolic|iterating over `tf.Tensor`|Tensor objects are only iterable"
    r"|len is not well defined for a? ?symbolic|Tensor' object cannot be interpreted as an integer"
    r"|Cannot infer argument `num` from shape": f"has a Python loop over the batch. {_BATCH}",
    r"'NoneType' object cannot be interpreted as an integer": (
        f"uses None as a number, as a Python loop over range(batch.shape[0]) does. {_BATCH}"
    ),
    r"Shape must be rank 0 but is rank 1 for .*op: 'Decode|Shape must be rank 0 but is rank 1 for .*= Decode": (
        f"gives the whole batch to a decoder that takes one file. {_BATCH}"
    ),
}


def kind(value: object) -> str:
    """Names a value's type for an error, without its content."""
    if value is None:
        return "None"
    if isinstance(value, Mapping):
        return f"a dict with keys {list(value)}"
    return f"a value of type {type(value).__name__}"


def b64_is_json_only(field: str = "image_bytes") -> str:
    return (
        f'"b64" exists only in the JSON of a request: the server turns {{"{field}": {{"b64": "..."}}}} into raw bytes '
        "before the graph runs, so the graph receives a whole batch of raw bytes in one flat string tensor. "
        + _RECIPE.format(field=field)
    )


def explain(error: Exception) -> str | None:
    """Says what a `serving_input_fn` that raised `error` did wrong, if it is a known mistake."""
    for symptom, mistake in _SYMPTOMS.items():
        if re.search(symptom, str(error)):
            return f"The serving_input_fn {mistake} {_RECIPE.format(field='image_bytes')}"
    # The receivers of the real tf.estimator refuse a nested dict in these words.
    if nested := re.match(r"(?:feature|receiver_tensor) (\S+) must be a Tensor, SparseTensor, or", str(error)):
        return f"{nested[1]!r} is not a tensor. If it is a nested dict: {b64_is_json_only(nested[1])}"
    return None
