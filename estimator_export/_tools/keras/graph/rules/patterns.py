"""Finds a formula among a graph's ops.

A pattern is a name, which stands for any tensor and for the same one each time; or a tuple of an op and a pattern for
each of its first inputs; or a list of patterns to try in turn.
"""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import tensorflow as tf

from estimator_export._base.graph.ops import ADDS
from estimator_export._tools.keras.graph.contents import Contents

Pattern: TypeAlias = str | tuple[Any, ...] | list[Any]
Bound: TypeAlias = dict[str, tf.Tensor]

_SPELLINGS = {"Add": (*ADDS, "BiasAdd")}
_COMMUTATIVE = ("Add", "Mul", "SquaredDifference")


def matches(contents: Contents, pattern: Pattern, tensor: tf.Tensor, bound: Bound | None = None) -> Iterator[Bound]:
    """Each way in which a tensor fits a pattern, as the tensors that the names stand for."""
    bound, tensor = bound or {}, contents.source(tensor)
    if isinstance(pattern, str):
        if bound.get(pattern, tensor) is tensor:
            yield {**bound, pattern: tensor}
    elif isinstance(pattern, list):
        for choice in pattern:
            yield from matches(contents, choice, tensor, bound)
    elif op := contents.made_by(tensor, *_SPELLINGS.get(pattern[0], pattern[:1])):
        inputs = list(op.inputs)
        for order in (inputs, inputs[::-1]) if pattern[0] in _COMMUTATIVE else (inputs,):
            yield from _all_match(contents, pattern[1:], order, bound)


def _all_match(
    contents: Contents, patterns: Sequence[Pattern], tensors: Sequence[tf.Tensor], bound: Bound
) -> Iterator[Bound]:
    if not patterns:
        yield bound
        return
    for more in matches(contents, patterns[0], tensors[0], bound):
        yield from _all_match(contents, patterns[1:], tensors[1:], more)
