"""Changes to a `MetaGraphDef`, made on the message itself, so that a graph need not be importable as a whole."""

import itertools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from estimator_export._base.graph.building import cutting
from estimator_export._base.graph.graph import Graph, all_nodes, node_name, upstream
from estimator_export._base.runtime import faults
from estimator_export._base.runtime.engines.base import EngineError
from estimator_export._base.wire.messages import NodeDef
from estimator_export.errors import ModelError

v1 = tf.compat.v1


class Editor:
    """A graph that is being changed.

    Attributes:
        name: The model, for messages.
    """

    def __init__(self, meta_graph: tf.compat.v1.MetaGraphDef, name: str) -> None:
        self.meta_graph, self.graph_def, self.name = meta_graph, meta_graph.graph_def, name
        self.nodes = {node.name: node for node in self.graph_def.node}
        for node in all_nodes(self.graph_def):
            cutting.unpin(node)
        read = (node_name(tensor) for node in self.nodes.values() for tensor in node.input)
        if missing := next((name for name in read if name not in self.nodes), None):
            raise ModelError(f"{name} is damaged or incomplete: its node {missing[:100]!r} is missing. Copy it again.")

    def graph(self) -> Graph:
        """The graph as it is now, for questions."""
        return Graph(self.graph_def)

    def upstream(self, targets: Iterable[str]) -> dict[str, NodeDef]:
        """The nodes that `targets` need, by name."""
        return upstream(self.nodes.get, targets)

    def unused_name(self, name: str) -> str:
        """A name that no node has."""
        names = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(1)))
        return next(one for one in names if one not in self.nodes)

    def add(
        self, name: str, op: str, inputs: Sequence[str] = (), attributes: Mapping[str, object] | None = None
    ) -> str:
        """Adds a node, and gives the name that it got."""
        name = self.unused_name(name)
        self.nodes[name] = self.graph_def.node.add(name=name, op=op, input=inputs, attr=attributes)
        return name

    def build(self, name: str, function: Callable[..., Any], inputs: Mapping[str, tf.TensorSpec] | None = None) -> Any:
        """Adds the nodes that a function of some tensors makes, and gives its results' names in their structure."""
        scope = self.add(f"estimator_export/{name}", "NoOp")
        nodes, results = cutting.traced(function, list((inputs or {}).items()), scope)
        for node in nodes:
            self.add(node.name, node.op, node.input, node.attr)
        return results

    def placeholder(self, spec: tf.TensorSpec) -> str:
        """Adds an input, and gives its tensor."""
        return self.build("input", lambda: v1.placeholder(spec.dtype, spec.shape))

    def rewire(self, replacements: Mapping[str, str], readers: Iterable[NodeDef] | None = None) -> None:
        """Makes the signatures' outputs, and `readers` or else all nodes, read other tensors in place of some."""
        controls = {f"^{node_name(old)}:0": f"^{node_name(new)}" for old, new in replacements.items()}
        cutting.rewire(self.nodes.values() if readers is None else readers, {**replacements, **controls})
        for signature in self.meta_graph.signature_def.values():
            for info in signature.outputs.values():
                if info.name in replacements:
                    info.name = replacements[info.name]

    def specs(self, tensors: Collection[str]) -> dict[str, tf.TensorSpec]:
        """The types and shapes that TensorFlow infers for some tensors."""
        outputs = self.outputs_of({node_name(tensor) for tensor in tensors})
        for tensor in tensors:
            if tensor not in outputs:
                count = sum(node_name(other) == node_name(tensor) for other in outputs)
                raise ModelError(f"{self.name} has no tensor {tensor!r}: that node has {count} output(s).")
        return {tensor: outputs[tensor] for tensor in tensors}

    def outputs_of(self, names: Collection[str]) -> dict[str, tf.TensorSpec]:
        """The type and shape of each output of some nodes."""
        part = cutting.part_of(self.graph_def, self.upstream(names).values())
        with tf.Graph().as_default() as graph:
            try:
                tf.graph_util.import_graph_def(part, name="")
            except (tf.errors.OpError, ValueError) as error:
                raise faults.on_load(EngineError(tf.errors.INVALID_ARGUMENT, str(error)), self.name) from error
        tensors = (tensor for name in names for tensor in graph.get_operation_by_name(name).outputs)
        return {tensor.name: tf.TensorSpec(tensor.shape, tensor.dtype.base_dtype) for tensor in tensors}

    def signature_outputs(self) -> list[str]:
        """The tensors that any signature gives."""
        signatures = self.meta_graph.signature_def.values()
        return [info.name for signature in signatures for info in signature.outputs.values() if info.name]
