"""The values of a loaded model's variables."""

from collections.abc import Iterable

import numpy as np

from estimator_export.errors import ExportError
from estimator_export.runtime.model import Model


def read_variables(model: Model, names: Iterable[str]) -> dict[str, np.ndarray]:
    """The values that some variable nodes have in a loaded model."""
    scope = model.description.graph.top
    readable = {}
    for name in names:
        readers = (node.name for node, _ in scope.readers.get(name, ()) if node.op == "ReadVariableOp")
        plain = (reader for reader in readers if len(scope.nodes[reader].input) == 1)
        if (reader := next(plain, None) if scope.nodes[name].op == "VarHandleOp" else name) is None:
            raise ExportError(f"{model.folder}: the graph has no node that reads the variable {name!r}.")
        readable[name] = f"{reader}:0"
    return dict(zip(readable, model.engine.run({}, list(readable.values())), strict=True)) if readable else {}
