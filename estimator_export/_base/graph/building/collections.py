"""What a `MetaGraphDef` records about its variables and files."""

from typing import Any

import tensorflow as tf

from estimator_export._base.graph import ops
from estimator_export._base.graph.graph import data_inputs, node_name
from estimator_export._base.wire import protos
from estimator_export._base.wire.messages import Message, MetaGraphDef

v1 = tf.compat.v1

TRAINABLE_NODES = "estimator_export/trainable"
"""A collection of node names, for a graph that has lost the initialisers which TensorFlow's own collection names."""

_Variable = protos.define(
    "estimator_export_variables",
    {
        "Variable": "variable_name=1:string save_slice_info_def=4:Slice",
        "Slice": "full_name=1:string full_shape=2:*int64 var_offset=3:*int64 var_shape=4:*int64",
    },
)["Variable"]


def asset_files(meta_graph: MetaGraphDef) -> Any:
    """The graph's `asset_file_def`, into which those of an older graph's collection are moved."""
    if tf.saved_model.ASSETS_KEY in meta_graph.collection_def and not meta_graph.asset_file_def:
        for packed in meta_graph.collection_def[tf.saved_model.ASSETS_KEY].any_list.value:
            packed.Unpack(meta_graph.asset_file_def.add())
    return meta_graph.asset_file_def


def trainable(meta_graph: MetaGraphDef) -> set[str]:
    """The nodes of the variables that are trainable."""
    names = {node_name(one.variable_name) for one in _variables(meta_graph, v1.GraphKeys.TRAINABLE_VARIABLES)}
    if TRAINABLE_NODES in meta_graph.collection_def:
        names.update(meta_graph.collection_def[TRAINABLE_NODES].node_list.value)
    objects = meta_graph.object_graph_def
    for node in meta_graph.graph_def.node:  # TensorFlow 2 passes a function its objects after its arguments.
        if node.op in ops.PLAIN_CALLS and (function := objects.concrete_functions.get(node.attr["f"].func.name)):
            bound = zip(reversed(data_inputs(node)), reversed(function.bound_inputs), strict=False)
            names.update(node_name(tensor) for tensor, at in bound if objects.nodes[at].variable.trainable)
    return names


def slices(meta_graph: MetaGraphDef) -> dict[str, tuple[str, str]]:
    """For each part of a partitioned variable, the whole one's key in a checkpoint, and the part's slice."""
    found = {}
    for variable in _variables(meta_graph, v1.GraphKeys.GLOBAL_VARIABLES):
        if (part := variable.save_slice_info_def).full_name:
            extents = ":".join(f"{start},{size}" for start, size in zip(part.var_offset, part.var_shape, strict=True))
            found[node_name(variable.variable_name)] = part.full_name, " ".join([*map(str, part.full_shape), extents])
    return found


def _variables(meta_graph: MetaGraphDef, key: str) -> list[Message]:
    stored = meta_graph.collection_def[key].bytes_list.value if key in meta_graph.collection_def else ()
    return list(map(_Variable.FromString, stored))
