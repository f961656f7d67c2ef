"""Which variables are the moving averages of which weights."""

import re
from collections.abc import Collection, Iterable, Iterator

from estimator_export._base.graph import ops
from estimator_export._base.graph.flow import Frame
from estimator_export._base.graph.graph import without_outer_scopes
from estimator_export._base.wire.messages import GraphDef
from estimator_export._base.wire.signature import show_names
from estimator_export.errors import ConfigError

USUAL_NAME = "ExponentialMovingAverage"
_AVERAGE = re.compile(rf"(.+)/{USUAL_NAME}(_\d+)?(/part_\d+)?")

Pair = tuple[str, str]
"""A weight, and an average of it."""


def named_after(name: str) -> str | None:
    """What a variable is the average of, if it has an average's usual name."""
    match = _AVERAGE.fullmatch(name)
    return match[1] + (match[3] or "") if match else None


def by_name(variables: Collection[str]) -> Iterator[Pair]:
    """The pairs that the usual name shows. An optimizer may put a scope of its own in front."""
    for name in variables:
        if (scoped := named_after(name)) and (weight := without_outer_scopes(scoped, variables)):
            yield weight, name


def in_graph(graph_def: GraphDef) -> Iterator[Pair]:
    """The pairs `by_name`, and those of any name in an update `average -= (average - weight) * rate`."""
    variables = {node.name for node in graph_def.node if node.op in ops.VARIABLE_OPS}
    yield from by_name(variables)
    top = Frame.of(graph_def)
    for frame, update in top.running(top.scope.nodes):
        if update.op not in ops.SUBTRACTING_ASSIGNMENTS:
            continue
        frame_of_step, step = frame.origin(update.input[1])
        for tensor in step.input[:2] if step.op == "Mul" else ():
            inner, difference = frame_of_step.origin(tensor)
            if difference.op == "Sub":
                average, weight = (inner.variable(operand) for operand in difference.input[:2])
                if {average, weight} <= variables and average == frame.variable(update.input[0]):
                    yield weight, average


def one_each(pairs: Iterable[Pair], model: str) -> dict[str, str]:
    """The average of each weight, for a user who has asked for them. Refuses to choose among several."""
    averages: dict[str, str] = {}
    for weight, average in sorted(pairs):
        if averages.setdefault(weight, average) != average:
            raise ConfigError(
                f"moving_averages=True (--moving-averages): {model} holds several averages of one weight, "
                f"{show_names([averages[weight], average])}. Restore those that you want in the model's source, and "
                "export that."
            )
    return averages
