"""The dropouts in a graph: a random op, a mask made of its numbers, and scaled values that the mask thins out."""

import dataclasses
import re
from typing import NamedTuple

from estimator_export._base.graph import dropout_masks
from estimator_export._base.graph.flow import Frame
from estimator_export._base.graph.graph import data_inputs, node_name
from estimator_export._base.graph.ops import BRANCHES
from estimator_export._base.models.inlined.flat_graph import without_calls
from estimator_export._base.wire.messages import NodeDef

_NESTED_SCOPE = re.compile(r"(dropout[^/]*)/(stateless_)?dropout[^/]*$", re.IGNORECASE)
_UNIFORM = ("RandomUniform", "StatelessRandomUniform", "StatelessRandomUniformV2")


@dataclasses.dataclass(frozen=True)
class Dropout:
    """`rate` is `None` if it was fed at run time. `noise_shape` is Keras's."""

    name: str
    rate: float | None
    noise_shape: tuple[int | None, ...] | None


class Site(NamedTuple):
    """A dropout, and the tensor that goes into it."""

    dropout: Dropout
    input: str


def in_frame(frame: Frame) -> dict[str, Site]:
    """The dropouts among a frame's own nodes, by the node that gives each one's result."""
    found = {}
    for random in (node for node in frame.scope.nodes.values() if node.op in _UNIFORM):
        mask, rate = dropout_masks.made_of(frame, random)
        if mask and (applied := next(dropout_masks.uses(frame, mask, ("Cast", "BroadcastTo")), None)):
            result, scaled = applied.node, applied.kept
            scaling = frame.scope.nodes.get(node_name(scaled))
            if scaling and scaling.op in ("Mul", "RealDiv"):
                name = _NESTED_SCOPE.sub(r"\1", without_calls(result.name).rpartition("/")[0])
                rounded = None if rate is None else round(rate, 6)
                found[result.name] = Site(
                    Dropout(name or "dropout", rounded, _noise_shape(frame, random)), scaling.input[0]
                )
    return found


def with_switched(frame: Frame) -> dict[str, Site]:
    """As `in_frame`, and also the `If` nodes of which one branch is nothing but a dropout."""
    found = in_frame(frame)
    for node in (node for node in frame.scope.nodes.values() if node.op in BRANCHES):
        for branch in frame.callees(node):
            scope = branch.scope
            site = in_frame(branch).get(node_name(scope.source(scope.results[0]))) if scope.results else None
            if site and (argument := scope.source(site.input)) in scope.arguments:
                found[node.name] = Site(site.dropout, branch.passed_as(argument))
    return found


def _noise_shape(frame: Frame, random: NodeDef) -> tuple[int | None, ...] | None:
    """Which axes share one mask."""
    inner, shape = frame.origin(random.input[0])
    sizes: list[object] = []
    if shape.op == "Pack":
        sizes = [inner.constant(size) for size in data_inputs(shape)]
    elif (values := frame.constant(random.input[0])) is not None:
        sizes = [None, *values[1:]]  # The first may only be the size of a training batch.
    shared = tuple(1 if size is not None and size == 1 else None for size in sizes)
    return shared if any(shared) else None
