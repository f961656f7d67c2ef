"""A model that runs inside the loop over a request's files, as an export of a graph for one file does, taken out."""

import dataclasses

import tensorflow as tf

from estimator_export._base.graph import ops, weights
from estimator_export._base.graph.building import cutting
from estimator_export._base.graph.graph import Scope, node_name
from estimator_export._base.models.inlined.working_graph import WorkingGraph
from estimator_export._base.models.sources.inlining import inline_calls
from estimator_export._base.wire.messages import GraphDef, NodeDef

v1 = tf.compat.v1


def unrolled(flat: WorkingGraph) -> WorkingGraph | None:
    """The graph for a request of one instance, with the loop's body in place of the loop, if there is such a loop."""
    outputs = flat.signature.tensors[0]
    loops = [node.name for node in flat.scope.upstream(outputs).values() if _runs_the_model(flat, node)]
    if not loops or flat.signature.series:
        return None

    def edit(graph_def: GraphDef) -> None:
        for node in (node for node in graph_def.node if node.name in loops):
            types = node.attr["T"]
            attributes = {"f": node.attr["body"], "Tin": types, "Tout": types}
            node.CopyFrom(v1.NodeDef(name=node.name, op="StatefulPartitionedCall", input=node.input, attr=attributes))
        inline_calls(graph_def, outputs)
        _remove_lists(graph_def, tuple(f"{name}/" for name in loops))

    inputs = {
        name: dataclasses.replace(info, shape=(1, *info.shape[1:])) if info.shape else info
        for name, info in flat.signature.inputs.items()
    }
    return flat.edited(edit, dataclasses.replace(flat.signature, inputs=inputs))


def _runs_the_model(flat: WorkingGraph, node: NodeDef) -> bool:
    """Whether a node is a loop that takes a request's strings one by one, and computes with weights."""
    if node.op not in ops.LOOPS:
        return False
    strings = {info.name for info in flat.signature.inputs.values() if info.dtype == "string"}
    given = (flat.scope.nodes[node_name(flat.source(tensor.name))] for tensor in flat.op(node.name).inputs)
    if not any(one.op == "TensorListFromTensor" and flat.source(one.input[0]) in strings for one in given):
        return False
    return weights.are_used_in(flat.graph, node)


def _remove_lists(graph_def: GraphDef, bodies: tuple[str, ...]) -> None:
    """Reads and writes the one item of each list as a tensor."""
    scope = Scope(graph_def.node)
    zero = v1.NodeDef(name=f"{bodies[0]}only_instance", op="Const")
    zero.attr["dtype"].type = tf.int32.as_datatype_enum
    zero.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(0, tf.int32))
    for node in scope.nodes.values():
        if node.op not in ("TensorListGetItem", "TensorListStack"):
            continue
        items = scope.nodes[node_name(scope.source(node.input[0]))]
        element = node.attr["element_dtype"]
        if items.op == "TensorListFromTensor" and node.op == "TensorListGetItem" and node.name.startswith(bodies):
            attributes = {"Tparams": element, "Tindices": zero.attr["dtype"], "Taxis": zero.attr["dtype"]}
            inputs = [items.input[0], zero.name, zero.name]
            node.CopyFrom(v1.NodeDef(name=node.name, op="GatherV2", input=inputs, attr=attributes))
        elif items.op == "TensorListSetItem" and node.op == "TensorListStack" and items.name.startswith(bodies):
            inputs = [items.input[2], zero.name]
            node.CopyFrom(v1.NodeDef(name=node.name, op="ExpandDims", input=inputs, attr={"T": element}))
        cutting.unpin(node)
    graph_def.node.append(zero)
