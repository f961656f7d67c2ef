"""Which of a signature's outputs a converted file gives, and the labels that their numbers stand for."""

import dataclasses
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import tensorflow as tf

from estimator_export._base.graph.graph import input_tensors, node_name
from estimator_export._base.models.inlined.flat_graph import FlatGraph
from estimator_export._base.models.inlined.working_graph import WorkingGraph
from estimator_export._tools.convert import string_work


@dataclasses.dataclass(frozen=True)
class Output:
    """One output of a converted file.

    Attributes:
        original: The signature's output that it gives or stands for, or `None` for an inner tensor.
        labels: Where the original is a string, the text for each of this output's ids.
    """

    tensor: str
    original: str | None = None
    labels: Sequence[bytes] | None = None

    def as_original(self, values: np.ndarray) -> np.ndarray:
        """What the signature gives where the file gives `values`."""
        if self.labels is None:
            return values
        known = (values >= 0) & (values < len(self.labels))
        return np.array([*self.labels, b""], object)[np.where(known, values, len(self.labels))]


def of_signature(flat: FlatGraph, fed: Collection[str]) -> dict[str, Output]:
    """The numeric outputs, without keys. A string that is picked from a list of labels becomes its position there."""
    return {name: output for name, output in _candidates(flat) if output and _is_computed(flat, output.tensor, fed)}


def class_labels(flat: WorkingGraph) -> dict[str, list[bytes]]:
    """The labels of a classifier's scores and ids, where a string output beside them lists all of its classes."""
    found: dict[str, list[bytes]] = {}
    infos = flat.signature.outputs
    for name, info in infos.items():
        head, slash, last = name.rpartition("/")
        node = flat.scope.nodes[node_name(flat.source(info.name))]
        if last in ("classes", "all_classes") and info.dtype == "string" and node.op == "Tile":
            row = input_tensors(node)[0]
            if flat.is_constant(row):
                labels = flat.run([row], {})[row].ravel().tolist()
                beside = (f"{head}{slash}{one}" for one in ("scores", "probabilities", "class_ids"))
                found |= {one: labels for one in beside if one in infos}
    return found


def _candidates(flat: FlatGraph) -> Iterator[tuple[str, Output | None]]:
    infos = flat.signature.outputs
    for name, info in infos.items():
        if info.dtype != "string":
            yield name, Output(info.name, name)
        elif f"{name}_ids" not in infos and (picked := _picked_from_labels(flat, info.name)):
            yield f"{name}_ids", Output(picked[0], name, picked[1])
        else:
            yield name, None


def _picked_from_labels(flat: FlatGraph, tensor: str) -> tuple[str, list[bytes]] | None:
    """The ids and the labels, if a string tensor is `labels[ids]`."""
    node = flat.scope.nodes[node_name(flat.source(tensor))]
    if node.op in ("Gather", "GatherV2"):
        labels = flat.source(node.input[0])
        if flat.scope.constant(labels) is not None and flat.tensor(labels).shape.rank == 1:
            return input_tensors(node)[1], list(flat.run([labels], {})[labels])
    if node.op == "LookupTableFindV2" and flat.tensor(node.input[1]).dtype != tf.string:
        table = flat.table(flat.op(node.name))
        if table and table.keys() == set(range(len(table))):
            return input_tensors(node)[1], [table[index] for index in range(len(table))]
    return None


def _is_computed(flat: FlatGraph, tensor: str, fed: Collection[str]) -> bool:
    """Whether numeric ops alone lead to a tensor from what a caller can prepare."""
    work = string_work.nodes(flat, [tensor], fed)
    source = flat.source(tensor)
    is_key = node_name(source) in work or source in {info.name for info in flat.signature.inputs.values()}
    return not is_key and not string_work.holds_weights(flat, work, fed)
