"""The choice between a checkpoint's weights and their moving averages."""

import re
from collections.abc import Iterator

from estimator_export._base.graph.building import collections
from estimator_export._base.graph.flow import Frame
from estimator_export._base.graph.graph import without_outer_scopes
from estimator_export._base.graph.ops import SUBTRACTING_ASSIGNMENTS, VARIABLE_OPS
from estimator_export._base.models.sources.editor import Editor
from estimator_export._base.wire.signature import show_names
from estimator_export.errors import ConfigError, ModelError

_AVERAGE = re.compile(r"(.+)/ExponentialMovingAverage(_\d+)?(/part_\d+)?")


def choose(editor: Editor, moving_averages: bool | None) -> None:
    """Makes the outputs read the averages in place of their weights, if asked. With no choice, refuses any."""
    if moving_averages is False:
        return
    needed = editor.upstream(editor.signature_outputs())
    saver = editor.meta_graph.saver_def.restore_op_name
    stored = editor.upstream([saver]) if saver else editor.nodes
    pairs = {(weight, average) for weight, average in _pairs(editor) if average in stored}
    unused = sorted((weight, average) for weight, average in pairs if weight in needed and average not in needed)
    if moving_averages is None:
        if unused:
            raise ModelError(
                f"{editor.name} also holds moving averages of its weights, such as {unused[0][1]!r}, and does not say "
                "which it predicts with. Take the averages (moving_averages=True, --moving-averages), as most such "
                "models do, or the last weights (moving_averages=False, --no-moving-averages)."
            )
        return
    if not any(weight in needed or average in needed for weight, average in pairs):
        raise ConfigError(f"--moving-averages: {editor.name} holds no moving average of a weight that the outputs use.")
    averages = dict(unused)
    if others := [average for weight, average in unused if averages[weight] != average]:
        raise ConfigError(
            f"--moving-averages: {editor.name} holds several averages of one weight, {show_names(others[:1])} among "
            "them. Restore those that you want in the model's source, and export that."
        )
    editor.rewire({f"{weight}:0": f"{average}:0" for weight, average in averages.items()}, needed.values())
    trainable = collections.trainable(editor.meta_graph).intersection(averages)
    editor.meta_graph.collection_def[collections.TRAINABLE_NODES].node_list.value.extend(map(averages.get, trainable))


def _pairs(editor: Editor) -> Iterator[tuple[str, str]]:
    """Each weight with an average of it, known by its usual name or by `average -= (average - weight) * rate`."""
    variables = {name for name, node in editor.nodes.items() if node.op in VARIABLE_OPS}
    for name in variables:
        match = _AVERAGE.fullmatch(name)
        if match and (weight := without_outer_scopes(match[1] + (match[3] or ""), variables)):
            yield weight, name
    top = Frame.of(editor.graph_def)
    for frame, update in top.running(editor.nodes):
        if update.op not in SUBTRACTING_ASSIGNMENTS:
            continue
        frame_of_step, step = frame.origin(update.input[1])
        for tensor in step.input[:2] if step.op == "Mul" else ():
            inner, difference = frame_of_step.origin(tensor)
            if difference.op == "Sub":
                average, weight = (inner.variable(operand) for operand in difference.input[:2])
                if {average, weight} <= variables and average == frame.variable(update.input[0]):
                    yield weight, average
