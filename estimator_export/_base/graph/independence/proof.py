"""Whether a signature's rows are independent, and if that cannot be shown, why not."""

import dataclasses
from collections.abc import Collection, Mapping

import numpy as np

from estimator_export._base.graph import ops
from estimator_export._base.graph.graph import Graph, node_name
from estimator_export._base.graph.independence.labelling import Labelling
from estimator_export._base.graph.independence.labels import BATCH, Padded, Rows, first_unknown
from estimator_export._base.graph.independence.loops import Stop
from estimator_export._base.wire import mismatch
from estimator_export._base.wire.signature import Signature, TensorInfo

_HOLDS = "The graph proves that an instance's answer does not depend on the other instances in its batch."


@dataclasses.dataclass(frozen=True)
class Proof:
    """If it holds, a batch that is answered gives each instance the row that it gets alone, but for rounding.

    Attributes:
        obstacle: What stopped it, or `None` if it holds.
        input_sets: The inputs that a call may give for it to hold: the needed ones, or all that have a batch axis.
    """

    signature: Signature
    obstacle: str | None
    input_sets: frozenset[frozenset[str]] = frozenset()

    @property
    def holds(self) -> bool:
        return self.obstacle is None

    def covers(self, feeds: Mapping[str, np.ndarray]) -> bool:
        """Whether it holds for a call: one with those inputs, in their declared shapes and with equally many rows."""
        return frozenset(feeds) in self.input_sets and mismatch.are_rows(self.signature, feeds)

    def __str__(self) -> str:
        return _HOLDS if self.holds else f"The graph does not prove that instances are independent: {self.obstacle}."


def prove(graph: Graph, signature: Signature) -> Proof:
    """Tries to prove that a signature's rows are independent. It reads no weights and runs nothing."""
    if signature.why_not_callable or not signature.inputs:
        return Proof(signature, "it has no inputs, or inputs or outputs that no request can carry")
    for name, info in signature.needed.items():
        if not _has_open_batch(info):
            return Proof(signature, f"input {name!r} is {info}, and not of any number of rows")
    batched = [name for name, info in signature.inputs.items() if _has_open_batch(info)]
    input_sets = dict.fromkeys([frozenset(signature.needed), frozenset(batched)])
    for names in input_sets:
        if obstacle := _obstacle(graph, signature, names):
            return Proof(signature, obstacle)
    return Proof(signature, None, frozenset(input_sets))


def _has_open_batch(info: TensorInfo) -> bool:
    return info.shape is not None and info.shape[:1] == (None,)


def _obstacle(graph: Graph, signature: Signature, names: Collection[str]) -> str | None:
    fed = {info.name: Rows((BATCH, *(info.shape or ())[1:])) for info in map(signature.inputs.__getitem__, names)}
    if len(fed) < len(names):
        return "two inputs are one tensor"
    labelling = Labelling.of(graph, fed)
    try:
        labels = {name: labelling.label(info.name) for name, info in signature.outputs.items()}
        cause = first_unknown(labels.values())
    except Stop as stop:
        cause = stop.cause
    except (LookupError, ValueError, RecursionError):
        return "the graph is malformed, or its calls nest too deeply"
    if cause:
        return f"it stops at node {ops.named(cause.node)}, which {cause.reason}"
    for name, label in labels.items():
        if not isinstance(label, Rows) or label.shape[0] != BATCH:
            node = graph.top.nodes[node_name(graph.top.source(signature.outputs[name].name))]
            fault = (
                "is padded to the batch's longest row"
                if isinstance(label, Padded)
                else "does not have one row for each instance"
            )
            return f"output {name!r}, from node {ops.named(node)}, {fault}"
    return None
