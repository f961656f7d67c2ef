"""Whether a row's answer depends on the other rows in its batch, and the record of that in an export.

A server may merge requests into one batch only if it does not. That cannot be read from a graph in general, so the
exporter tries it on a probe batch and records the signatures that passed. The record is a collection inside
`saved_model.pb`: it cannot be parted from the graph that it speaks of, and the folder keeps TensorFlow's layout.
"""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from estimator_export.errors import Error
from estimator_export.runtime.analysis.description import Description
from estimator_export.runtime.model import Model
from estimator_export.wire import protos
from estimator_export.wire.instances import Feeds, take
from estimator_export.wire.signature import Signature

COLLECTION = "estimator_export"
FORMAT_VERSION = 1

_PADDING_OPS = {"RaggedTensorToTensor", "SparseToDense"}
_ROUNDING = 2e-5
"""How far floats may move with the batch size, as a share of the output's largest value."""
_TELLING = 20
"""How many times that the probe's rows must differ by, for their agreement to mean anything."""


def could_merge(description: Description, signature: Signature) -> bool:
    """Whether merging can be right at all: any batch size goes in, and no call changes the next."""
    any_size = all(info.shape is None or info.shape[:1] == (None,) for info in signature.inputs.values())
    return any_size and not signature.unbatched and signature.key not in description.stateful


def rows_are_independent(model: Model, signature: Signature, feeds: Feeds) -> bool:
    """Whether every row of a probe batch gets the same answer alone. A probe that shows nothing does not pass."""
    count = min((len(array) for array in feeds.values() if array.ndim), default=0)
    if count < 2 or not could_merge(model.description, signature):
        return False
    # Padding to the longest row, in an output or on the way, is a dependence that a probe may not bring out.
    if any(info.shape is None or None in info.shape[1:] for info in signature.outputs.values()):
        return False
    if any(node.op in _PADDING_OPS for node in model.description.path(signature)):
        return False
    try:
        together = model.run_rows(signature, feeds, count)
        alone = [model.run_rows(signature, take(feeds, row, row + 1), 1) for row in range(count)]
    except Error:
        return False
    telling = False
    for name, batch in together.items():
        singles = np.concatenate([outputs[name] for outputs in alone])
        if not _agree(batch, singles, _ROUNDING):
            return False
        if not any(np.array_equal(batch, fed) for fed in feeds.values()):  # A passed-through key shows nothing.
            telling |= not _agree(batch, np.broadcast_to(batch[:1], batch.shape), _ROUNDING * _TELLING)
    return telling


def _agree(first: np.ndarray, second: np.ndarray, share: float) -> bool:
    if "float" not in first.dtype.name or first.shape != second.shape:
        return np.array_equal(first, second)
    first, second = first.astype(np.float64), second.astype(np.float64)
    scale = np.abs(first[np.isfinite(first)]).max(initial=0)
    return np.allclose(first, second, rtol=0, atol=share * scale, equal_nan=True)


def certify(model: Model, probes: Mapping[str, Feeds]) -> None:
    """Tries each signature on its probe batch, and records those that pass in the model's folder."""
    passed = [key for key, feeds in probes.items() if rows_are_independent(model, model.signatures[key], feeds)]
    if passed:
        _record(model.folder, passed)


def _record(folder: Path, keys: Iterable[str]) -> None:
    addition = protos.MetaGraph()
    record = {"format": FORMAT_VERSION, "independent_rows": sorted(keys)}
    addition.collection_def[COLLECTION].bytes_list.value.append(json.dumps(record).encode())
    path = folder / "saved_model.pb"
    saved_model = protos.UnparsedSavedModel.FromString(path.read_bytes())
    # Messages merge when their bytes are joined, so the graph's own bytes stay as TensorFlow wrote them.
    saved_model.meta_graphs[:] = [graph + addition.SerializeToString() for graph in saved_model.meta_graphs]
    path.write_bytes(saved_model.SerializeToString())


def certified(description: Description) -> frozenset[str]:
    """The signatures whose rows were found independent when the model was exported."""
    collections = description.meta_graph.collection_def
    try:
        record = json.loads(collections[COLLECTION].bytes_list.value[-1]) if COLLECTION in collections else {}
        return frozenset(record.get("independent_rows", ()))
    except (ValueError, IndexError, AttributeError, TypeError):
        return frozenset()
