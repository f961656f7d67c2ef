"""Function calls replaced by their bodies. Grappler does that too, but not for a body with a TensorFlow 1 loop."""

from collections.abc import Iterable, Iterator

import tensorflow as tf

from estimator_export._base import tf_private
from estimator_export._base.graph.building.cutting import identity, rewire, unpin
from estimator_export._base.graph.graph import Scope, functions_of, tensor_name
from estimator_export._base.graph.ops import PLAIN_CALLS
from estimator_export._base.wire.messages import FunctionDef, GraphDef, NodeDef

v1 = tf.compat.v1


def inline_calls(graph_def: GraphDef, outputs: Iterable[str]) -> dict[str, str]:
    """Changes a graph so that no plain call lies on the way to some outputs. Gives those outputs' new names.

    A body's nodes are named `call/node`. Branches and loops stay single nodes.
    """
    functions = functions_of(graph_def)
    renamed = {output: tensor_name(output) for output in outputs}
    with tf.Graph().as_default():
        tf.graph_util.import_graph_def(v1.GraphDef(library=graph_def.library))  # An old call is an op of that name.
        while calls := [
            node for node in Scope(graph_def.node).upstream(renamed.values()).values() if _callee(node) in functions
        ]:
            results: dict[str, str] = {}
            for call in calls:
                graph_def.node.extend(list(_body(call, functions[_callee(call)], results)))
            rewire(graph_def.node, results)
            renamed = {output: results.get(tensor, tensor) for output, tensor in renamed.items()}
    return renamed


def _callee(node: NodeDef) -> str:
    return node.attr["f"].func.name if node.op in PLAIN_CALLS else node.op


def _body(call: NodeDef, function: FunctionDef, results: dict[str, str]) -> Iterator[NodeDef]:
    """The nodes that replace a call, which becomes a `NoOp` that waits for their effects. Adds to `results`."""
    body, tensors = tf_private.as_graph_def(function)

    def inner(reference: str) -> str:
        return f"^{call.name}/{reference[1:]}" if reference.startswith("^") else f"{call.name}/{reference}"

    controls = [reference for reference in call.input if reference.startswith("^")]
    arguments = function.signature.input_arg
    for argument, given in zip(arguments, call.input, strict=False):
        yield identity(inner(argument.name), [given, *controls], argument.type)
    for node in body.node[len(arguments) :]:
        node.name, node.input[:] = inner(node.name), [inner(reference) for reference in node.input]
        unpin(node)
        if "frame_name" in node.attr:
            node.attr["frame_name"].s = inner(node.attr["frame_name"].s.decode()).encode()
        yield node
    for at, result in enumerate(function.signature.output_arg):
        name = inner(f"result.{at}")
        results[f"{call.name}:{at}"] = f"{name}:0"
        yield identity(name, [inner(tensors[function.ret[result.name]])], result.type)
    effects = [inner(f"^{name}") for name in function.control_ret.values()]
    call.CopyFrom(v1.NodeDef(name=call.name, op="NoOp", input=[*controls, *effects]))
