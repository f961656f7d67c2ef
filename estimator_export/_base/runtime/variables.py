"""The values of a model's variables, loaded or stored. Each is read alone, since all may not fit in memory twice."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from estimator_export._base.runtime import faults
from estimator_export._base.runtime.engines import c_api, c_engine
from estimator_export._base.runtime.engines.base import EngineError
from estimator_export._base.runtime.model import Model
from estimator_export.errors import ExportError

Digest = tuple[tuple[int, ...], bytes]


def loaded(model: Model, name: str) -> np.ndarray:
    """The value of a variable node."""
    scope = model.description.graph.top
    if scope.nodes[name].op == "VarHandleOp":
        readers = (node for node, _ in scope.readers.get(name, ()) if node.op == "ReadVariableOp")
        if not (reader := next((node for node in readers if len(node.input) == 1), None)):
            raise ExportError(f"{model.folder}: the graph has no node that reads the variable {name!r}.")
        name = reader.name
    try:
        return model.engine.run({}, [f"{name}:0"])[0]
    except EngineError as error:
        raise faults.on_load(error, model.folder) from error


def stored(folder: Path) -> Iterator[tuple[str, np.ndarray]]:
    """The numeric variables in a SavedModel's `variables/`, by their keys there. It takes TensorFlow's C library."""
    if c_api.find_library() and (folder / "variables" / "variables.index").exists():
        try:
            yield from c_engine.stored_numbers(folder / "variables" / "variables")
        except EngineError as error:
            raise faults.on_load(error, folder) from error


def digest(value: np.ndarray | bytes) -> Digest:
    """What is equal for equal values. Numbers are not copied to make it."""
    array = np.asarray(value, object if isinstance(value, bytes) else None)
    data = repr(array.tolist()).encode() if array.dtype == object else array.reshape(-1).view(np.uint8).data
    return array.shape, hashlib.sha256(data).digest()
