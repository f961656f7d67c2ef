"""`tf.data` iterators in a signature. A server calls a signature once for each request, and never starts one."""

import shlex
from collections.abc import Collection

from estimator_export._base.graph import candidates
from estimator_export._base.graph.findings import Fault, Finding
from estimator_export._base.graph.graph import Graph, Scope, data_inputs, node_name, walk
from estimator_export._base.wire.messages import NodeDef
from estimator_export._base.wire.signature import Signature

BATCHES = frozenset({"BatchDataset", "BatchDatasetV2", "PaddedBatchDataset", "PaddedBatchDatasetV2"})
_SOURCES = frozenset({"TensorSliceDataset", "TensorDataset"})
_KEEP_ORDER = frozenset(
    {"MapDataset", "ParallelMapDataset", "ParallelMapDatasetV2", "PrefetchDataset", "ZipDataset", "RepeatDataset"}
    | {"OptionsDataset", "OptimizeDataset", "OptimizeDatasetV2", "ModelDataset", "FinalizeDataset"}
    | {"MaxIntraOpParallelismDataset", "PrivateThreadPoolDataset"}
)


def stalled(scope: Scope, signature: Signature, init_ops: Collection[str] = ()) -> list[NodeDef]:
    """The nodes that read an iterator which neither a call nor loading starts."""
    nodes = scope.upstream(*signature.tensors)
    if not (readers := [node for node in nodes.values() if node.op in ("IteratorGetNext", "IteratorGetNextSync")]):
        return []
    running = nodes | scope.upstream(init_ops)
    started = {node_name(node.input[1]) for node in running.values() if node.op == "MakeIterator"}
    return [node for node in readers if node_name(node.input[0]) not in started]


def dataset_of(scope: Scope, reader: NodeDef) -> str | None:
    """The tensor of the one dataset that an iterator was made for."""
    users = scope.readers.get(node_name(reader.input[0]), ())
    datasets = [node.input[0] for node, _ in users if node.op == "MakeIterator"]
    return datasets[0] if len(datasets) == 1 else None


def steps(scope: Scope, reader: NodeDef, signature: Signature) -> list[NodeDef] | None:
    """The steps of an iterator's dataset, if it only maps and batches a request's instances, in their order."""
    if not (dataset := dataset_of(scope, reader)) or not scope.used([dataset], signature.tensors[1]):
        return None

    def earlier(name: str) -> list[str]:
        node = scope.nodes[name]
        count = 0 if node.op in _SOURCES else None if node.op == "ZipDataset" else 1
        return [node_name(scope.source(tensor)) for tensor in data_inputs(node)[:count]]

    found = [scope.nodes[name] for name in walk([node_name(scope.source(dataset))], earlier)]
    return found if all(_keeps_instances(scope, node) for node in found) else None


def _keeps_instances(scope: Scope, node: NodeDef) -> bool:
    if node.op == "RepeatDataset":
        return bool(scope.constant(node.input[1]) == 1)
    if node.op in ("BatchDatasetV2", "PaddedBatchDatasetV2"):
        drops_remainder = scope.constant(data_inputs(node)[-1])
        return drops_remainder is not None and not drops_remainder
    is_sloppy = "sloppy" in node.attr and node.attr["sloppy"].b
    may_reorder = is_sloppy or ("deterministic" in node.attr and node.attr["deterministic"].s == b"false")
    return node.op in _SOURCES | BATCHES | _KEEP_ORDER and not may_reorder


def finding(graph: Graph, signature: Signature, init_ops: Collection[str]) -> Finding | None:
    """The fault of a signature that reads a `stalled` iterator, with the command that repairs it."""
    scope = graph.top
    if not (readers := stalled(scope, signature, init_ops)):
        return None
    command = ["estimator-export", "export", "MODEL", "NEW_DIR"]
    what = "To repair it"
    if not all(steps(scope, reader, signature) for reader in readers):
        what = "To take what the iterator gave as the inputs"
        for number, tensor in enumerate(candidates.inputs(graph, *signature.tensors).pipelines):
            command += ["--feed", f"input_{number}={tensor}"]
    return Finding(
        Fault.DOES_NOT_RUN,
        "It reads a tf.data iterator, which no server starts, so no request gets its answer.",
        (
            "In the serving function, apply the steps to the batch itself, or use dataset.get_single_element().",
            f"{what}: {shlex.join(command)}",
        ),
    )
