"""What keeps a SavedModel out of TF Serving, as far as `export` can fix it."""

import enum
from collections.abc import Sequence
from pathlib import Path

from estimator_export._base.checks import hazards
from estimator_export._base.graph import iterators, ops, state
from estimator_export._base.graph.description import SERVE, Description, init_ops, read_saved_model, serving_meta_graph
from estimator_export._base.wire.messages import MetaGraphDef
from estimator_export._base.wire.signature import signatures_from_proto


class Repair(enum.Enum):
    """A fault and what is done about it, in words that follow the model's name."""

    TAGS = f"has no graph tagged {SERVE!r}, as in a TF Hub 1.x module, so its graph for inference is taken"
    CALL = "has no signature, as in a TF Hub 2.x object, so its __call__ is taken"
    OBJECTS = "has weights or tables that only Python's loader restores, so they are taken from there"
    DEVICES = "has nodes that are pinned to devices, so the devices are removed"
    PIPELINE = "passes its request through a tf.data iterator, so each call runs that dataset"
    TABLES = "has a table that nothing initialises, so its initialiser is run on loading"


FOR_A_SIGNATURE = frozenset({Repair.TAGS, Repair.CALL})
"""Without these, a model has no signature that TF Serving could call."""


def needed(folder: Path) -> list[Repair]:
    """The repairs that a SavedModel needs."""
    meta_graphs = read_saved_model(folder).meta_graphs
    meta_graph = meta_graphs[inference_graph(meta_graphs, folder)]
    if list(meta_graph.meta_info_def.tags) != [SERVE]:
        return [Repair.TAGS]
    has_objects = meta_graph.HasField("object_graph_def")
    if has_objects and not signatures_from_proto(meta_graph.signature_def):
        return [Repair.CALL]
    description = Description(folder, meta_graph)
    found = [Repair.DEVICES] if any(hazards.of_devices(description)) else []
    unset = [node for signature in description.signatures.values() for node in state.unset(description, signature)]
    if unset and has_objects:
        found.append(Repair.OBJECTS)
    elif any(node.op in ops.STATIC_TABLES for node in unset):
        found.append(Repair.TABLES)
    scope = description.graph.top
    for signature in description.signatures.values():
        readers = iterators.stalled(scope, signature, init_ops(meta_graph))
        if any(iterators.steps(scope, reader, signature) for reader in readers):
            return [*found, Repair.PIPELINE]
    return found


def inference_graph(meta_graphs: Sequence[MetaGraphDef], folder: Path) -> int:
    """Which graph is for inference: the one tagged `serve`, one without tags as in TF Hub, or the one for a GPU."""
    tag_sets = [sorted(meta_graph.meta_info_def.tags) for meta_graph in meta_graphs]
    for tags in ([SERVE], [], ["gpu", SERVE]):
        if tags in tag_sets:
            return tag_sets.index(tags)
    return serving_meta_graph(meta_graphs, folder)
