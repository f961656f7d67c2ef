"""The values of a model's variables, loaded or stored. Few are read at once, since all may not fit twice."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from estimator_export._base.runtime import faults
from estimator_export._base.runtime.engines import c_api, c_engine
from estimator_export._base.runtime.engines.base import EngineError
from estimator_export._base.runtime.isolation import isolate
from estimator_export._base.runtime.locate import WEIGHTS
from estimator_export._base.runtime.model import Model
from estimator_export._base.wire.signature import shape_from_proto
from estimator_export.errors import Error, ExportError

Digest = tuple[tuple[int, ...], bytes]

_VALUES_AT_ONCE = 2**23


def loaded(model: Model, names: Iterable[str], *, skip_faults: bool = False) -> Iterator[tuple[str, np.ndarray]]:
    """The values of some variable nodes. Each new call makes TensorFlow copy the graph, so small ones share a call.

    Args:
        skip_faults: Whether to leave out a variable that cannot be read, such as one that has no value yet.
    """

    def read(group: Sequence[str]) -> list[np.ndarray]:
        try:
            return model.engine.run({}, [_value_tensor(model, name) for name in group])
        except EngineError as error:
            raise faults.on_load(error, model.folder) from error

    for group in _groups(model, names):
        for part, outcome in isolate(group, read, Error):
            if not isinstance(outcome, Exception):
                yield from zip(part, outcome, strict=True)
            elif not skip_faults:
                raise outcome


def _groups(model: Model, names: Iterable[str]) -> Iterator[list[str]]:
    group: list[str] = []
    values = 0
    for name in names:
        shape = shape_from_proto(model.description.graph.top.nodes[name].attr["shape"].shape)
        size = _VALUES_AT_ONCE if shape is None else math.prod(_VALUES_AT_ONCE if one is None else one for one in shape)
        if group and values + size > _VALUES_AT_ONCE:
            yield group
            group, values = [], 0
        group.append(name)
        values += size
    if group:
        yield group


def _value_tensor(model: Model, name: str) -> str:
    scope = model.description.graph.top
    if scope.nodes[name].op != "VarHandleOp":
        return f"{name}:0"
    readers = (node for node, _ in scope.readers.get(name, ()) if node.op == "ReadVariableOp")
    if not (reader := next((node for node in readers if len(node.input) == 1), None)):
        raise ExportError(f"{model.folder}: the graph has no node that reads the variable {name!r}.")
    return f"{reader.name}:0"


def stored(folder: Path) -> Iterator[tuple[str, np.ndarray]]:
    """The numeric variables in a SavedModel's `variables/`, by their keys there. It takes TensorFlow's C library."""
    if c_api.find_library() and (folder / "variables" / "variables.index").exists():
        try:
            yield from c_engine.stored_numbers(folder / WEIGHTS)
        except EngineError as error:
            raise faults.on_load(error, folder) from error


def digest(value: np.ndarray | bytes) -> Digest:
    """What is equal for equal values. Numbers are not copied to make it."""
    array = np.asarray(value, object if isinstance(value, bytes) else None)
    data = repr(array.tolist()).encode() if array.dtype == object else array.reshape(-1).view(np.uint8).data
    return array.shape, hashlib.sha256(data).digest()
