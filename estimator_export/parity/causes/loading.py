"""State that an export loses as it loads."""

from collections.abc import Collection

import numpy as np

from estimator_export.errors import Error
from estimator_export.parity.models.base import Export, Side
from estimator_export.parity.report import Report
from estimator_export.runtime.analysis.description import init_ops
from estimator_export.runtime.analysis.graph import Graph, Scope
from estimator_export.runtime.faults import Symptom
from estimator_export.wire.signature import show_names


def reinitialised(report: Report, export: Export) -> None:
    """Blames an init op that overwrites variables that the loader has just restored."""
    description = export.model.description
    graph, meta_graph = description.graph, description.meta_graph
    init = init_ops(meta_graph)
    at_load, restored = graph.top.upstream(init), graph.top.upstream([meta_graph.saver_def.restore_op_name])
    suspects = [name for name in export.variables() if name in restored and _assigns(graph, graph.top, name, at_load)]
    if not suspects or not (loaded := export.weights()):
        return
    from estimator_export.parity.models.checkpoints import read_checkpoint

    saved = read_checkpoint(str(export.folder / "variables" / "variables"))
    reset = [
        name
        for name in suspects
        if not any(
            np.array_equal(loaded[name], value) for value in ([saved[name]] if name in saved else saved.values())
        )
    ]
    if reset:
        report.blame(
            "weights",
            export.name,
            "Its variables are initialised again on each load, after the trained values were restored.",
            f"The init op {init[0]!r} assigns {show_names(reset)}, which then differ from variables/.",
            "Export it with a main_op that initialises only tables and local variables.",
        )


def lost_state(report: Report, side: Side, error: Error) -> bool:
    """Whether a call failed for want of a variable or a table."""
    if lost := getattr(error, "symptom", None) is Symptom.LOST_STATE:
        report.blame(
            "weights",
            side.name,
            "A variable or table that it uses was not saved, or is never restored.",
            str(error),
            "The saved object did not track it. ee.export_model tracks all that the model uses.",
        )
    return lost


def _assigns(graph: Graph, scope: Scope, variable: str, among: Collection[str] | None = None) -> bool:
    for node, position in scope.readers.get(variable, ()):
        if among is not None and node.name not in among:
            continue
        if node.op in ("Assign", "AssignVariableOp") and position == 0:
            return True
        for function in graph.callees(node):
            offset = len(function.arguments) - sum(not name.startswith("^") for name in node.input)
            if position + offset >= 0 and _assigns(graph, function, function.arguments[position + offset]):
                return True
    return False
