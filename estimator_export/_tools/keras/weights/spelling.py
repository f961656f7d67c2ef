"""How `tf.layers`, slim, Keras and hand-written code spell the same names."""

import re
from collections.abc import Sequence

_ROLES = {
    **dict.fromkeys(("kernel", "weights", "weight", "w"), "kernel"),
    **dict.fromkeys(("bias", "biases", "b"), "bias"),
    **dict.fromkeys(("embeddings", "embedding", "embedding_weights"), "embeddings"),
    **dict.fromkeys(("depthwise_kernel", "depthwise_weights", "depthwise_filter"), "depthwise_kernel"),
    **dict.fromkeys(("pointwise_kernel", "pointwise_weights", "pointwise_filter"), "pointwise_kernel"),
    **dict.fromkeys(("gamma", "scale"), "gamma"),
    **dict.fromkeys(("beta", "offset"), "beta"),
    **{name: name for name in ("moving_mean", "moving_variance", "recurrent_kernel", "alpha")},
}
_CELL = r"(basic_|cudnn_compatible_|multi_|simple_)?(lstm|gru|rnn)(_block)?(_fused)?_cell"
_STOCK_SCOPE = re.compile(rf"({_CELL}|(stack_)?(bidirectional_)?rnn|stacked_rnn_cells)(_\d+)?")


def role(name: str) -> str | None:
    """What Keras calls a weight with this short name, if it is one of the usual ones."""
    return _ROLES.get(name.lower())


def forms(path: Sequence[str]) -> list[str]:
    """The ways to name something by the end of its path, the longest first: `a_b_c`, `b_c` and `c`.

    The scopes that a recurrent cell adds by itself may be left out.
    """
    parts = [_plain(part) for part in path if part]
    own = [part for part in parts if not _STOCK_SCOPE.fullmatch(part)]
    without_cell = [part for part in parts if not re.fullmatch(_CELL, part)]
    found = {"_".join(chosen[start:]) for chosen in (parts, without_cell, own) for start in range(len(chosen))}
    return sorted(found, key=lambda form: (-len(form), form))


def number(name: str, class_name: str) -> int | None:
    """Where Keras has numbered a layer by its class, as in `dense_2`, that number. `dense` has 0."""
    stem, digits = re.fullmatch(r"(.*?)(?:_(\d+))?", name).groups()  # type: ignore[union-attr]
    return int(digits or 0) if stem.replace("_", "").lower() == class_name.lower() else None


def _plain(part: str) -> str:
    part = re.sub(r"[^a-z0-9]+", "_", part.lower())
    part = re.sub(r"(?<![a-z])(batch_?norm(alization)?|bn)(?![a-z])", "batchnorm", part)
    part = re.sub(r"(?<![a-z])layer_?norm(alization)?(?![a-z])", "layernorm", part)
    part = re.sub(r"^(f)orward_.+|^(b)ackward_.+", r"\1\2w", part)  # As `Bidirectional` names its two layers.
    start, separator, last = part.rpartition("_")
    return _ROLES.get(part) or f"{start}{separator}{_ROLES.get(last, last)}"
