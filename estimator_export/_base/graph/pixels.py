"""What a graph shows of its pixels: the `Image` that made them, and whether the model scales them itself."""

import contextlib
import json
import re
from collections.abc import Callable, Collection, Iterable

import numpy as np

from estimator_export._base.graph.flow import Frame
from estimator_export._base.graph.ops import ELEMENTWISE_ARITHMETIC
from estimator_export._base.wire.messages import NodeDef

DESCRIPTION_ATTRIBUTE = "_estimator_export_image"
"""Of the node that gives an `Image`'s pixels: JSON with `version`, the stated `options`, and `has_then`."""
DESCRIPTION_VERSION = 1
SCALED_TWICE = (
    "The model scales its pixels itself, from 0..255, but the Image has the default scale, 0..1, so each picture would "
    "look black to it. Pass Image(scale='0..255'), or Image(scale='0..1') if training scaled them twice too."
)

_DIVISORS = (127, 127.5, 128, 255, 256)
_LEAST_MEAN, _GREATEST_MEAN = 90, 170
_KEEPS_RANGE = re.compile(
    r"Identity|Cast|Reshape|Squeeze|ExpandDims|EnsureShape|Transpose|ReverseV2|(Strided)?Slice|SplitV?|ConcatV2|Pack"
    r"|Unpack|Tile|(Mirror)?Pad(V2)?|Resize.*|ScaleAndTranslate|Maximum|Minimum|ClipByValue|Add(V2)?|Sub|BiasAdd"
    r"|TensorList.*|Switch|Merge"
)


def is_rescaled(frame: Frame, outputs: Iterable[str], gives_pixels: Callable[[Frame, NodeDef], bool]) -> bool:
    """Whether some pixels, on their way to `outputs`, first meet a step that is made for values from 0 to 255.

    Args:
        gives_pixels: Picks the nodes that give the pixels.
    """
    for inner, node in frame.sources(outputs):
        if operand := _rescaled_operand(inner, node):
            sources = inner.sources([operand], stop=lambda source: not _KEEPS_RANGE.fullmatch(source.op))
            if any(gives_pixels(*source) for source in sources):
                return True
    return False


def stored_options(node: NodeDef) -> dict[str, object] | None:
    """The options of the `Image` whose pixels a node gives, without `then`. `scale` is there only if it was stated."""
    if DESCRIPTION_ATTRIBUTE in node.attr:
        with contextlib.suppress(ValueError, LookupError, TypeError):
            stored = json.loads(node.attr[DESCRIPTION_ATTRIBUTE].s)
            if stored["version"] == DESCRIPTION_VERSION:
                return dict(stored["options"])
    return None


def is_scaled_twice(frame: Frame, outputs: Collection[str]) -> bool:
    """Whether the pixels of an `Image` with the default scale, 0..1, go to a model that expects 0..255."""

    def has_default_scale(node: NodeDef) -> bool:
        options = stored_options(node)
        return options is not None and "scale" not in options

    if not any(map(has_default_scale, frame.graph.path(outputs))):
        return False
    return is_rescaled(frame, outputs, lambda _, node: has_default_scale(node))


def _rescaled_operand(frame: Frame, node: NodeDef) -> str | None:
    """The tensor that a node divides by 255 or the like, or that it takes the mean of such pixels from."""
    if node.op not in ELEMENTWISE_ARITHMETIC:
        return None
    first, second = node.input[:2]
    pairs = [(first, second)] if node.op in ("RealDiv", "Sub") else [(first, second), (second, first)]
    for operand, other in pairs:
        value = frame.constant(other)
        if value is None or value.dtype.kind not in "fiu" or not value.all():
            continue
        numbers = value.astype(float).reshape(-1, 1)
        if node.op in ("Mul", "RealDiv"):
            divisors = 1 / numbers if node.op == "Mul" else numbers
            is_for_pixels = np.isclose(divisors, _DIVISORS, rtol=0.006).any(axis=1)
        else:
            means = numbers if node.op == "Sub" else -numbers
            is_for_pixels = (means > _LEAST_MEAN) & (means < _GREATEST_MEAN)
        if is_for_pixels.all():
            return operand
    return None
