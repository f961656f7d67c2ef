"""One signature of an export with its function calls inlined, so that every tensor has a name and can be computed."""

import dataclasses
import functools
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base.graph import ops
from estimator_export._base.graph.building import collections
from estimator_export._base.graph.building.cutting import drop_waits
from estimator_export._base.graph.building.tensors import table_entries
from estimator_export._base.graph.flow import Frame
from estimator_export._base.graph.graph import Graph, Scope, node_name, tensor_name, walk
from estimator_export._base.models.sources import reading, scratch_models
from estimator_export._base.models.sources.inlining import inline_calls
from estimator_export._base.wire.instances import Feeds
from estimator_export._base.wire.messages import GraphDef, NodeDef
from estimator_export._base.wire.signature import Signature, show_names
from estimator_export.errors import ConfigError

_CALLS = re.compile(r"(?:(?:Stateful)?PartitionedCall(?:_\d+)?/)*(?:part/)?")


class FlatGraph:
    """A loaded graph, and a view of it without assertions.

    Args:
        export: The folder of a SavedModel.
        scratch: A new folder for the inlined copy.
        keeps_branches: Whether a branch that a constant picks stays one node.

    Attributes:
        scope: The nodes, with only those control edges that TensorFlow 1's branches and loops need.
        trainable: The nodes of the variables that are trainable.
    """

    def __init__(self, export: Path, signature: Signature, scratch: Path, *, keeps_branches: bool = False) -> None:
        self.meta_graph = reading.serving_graph(export)
        self.graph_def = self.meta_graph.graph_def
        self.trainable = collections.trainable(self.meta_graph)  # Only the calls show that of TensorFlow 2's variables.
        inline = inline_calls if keeps_branches else flatten
        renamed = inline(self.graph_def, signature.tensors[0])
        outputs = {key: dataclasses.replace(info, name=renamed[info.name]) for key, info in signature.outputs.items()}
        self.signature = dataclasses.replace(signature, outputs=outputs)
        scratch.mkdir(parents=True)
        scratch_models.link(export, scratch, tf.saved_model.VARIABLES_DIRECTORY, tf.saved_model.ASSETS_DIRECTORY)
        scratch_models.write_graph(scratch, self.meta_graph)
        self.session = reading.in_session(scratch)
        drop_assertions(self.graph_def)
        self.graph = Graph(self.graph_def)
        self.scope = self.graph.top
        self._tables: dict[str, dict[Any, Any]] = {}

    def tensor(self, name: str) -> tf.Tensor:
        return self.session.graph.get_tensor_by_name(tensor_name(name))

    def op(self, name: str) -> tf.Operation:
        return self.session.graph.get_operation_by_name(name)

    def declared_shape(self, tensors: Iterable[str]) -> tf.TensorShape:
        """The shape of some equal tensors, with all that the ops which hand them on declare of it."""
        shapes = (self.tensor(tensor).shape for tensor in walk(map(tensor_name, tensors), self.scope.copies_of))
        return functools.reduce(tf.TensorShape.merge_with, shapes)

    def varying(self, fed: Iterable[str], also: Callable[[NodeDef], bool] = lambda _: False) -> set[str]:
        """The nodes that depend on some `fed` tensors, on an input, on random numbers or on what `also` picks."""
        nodes = self.scope.nodes.values()
        unsteady = (node.name for node in nodes if node.op in ops.PLACEHOLDERS or ops.is_random(node) or also(node))
        return {*self.scope.after(fed), *self.scope.downstream(unsteady)}

    def is_request_vector(self, tensor: str) -> bool:
        """Whether a tensor is an input with one value for each instance, so that its shape is the batch's size."""
        inputs = (info for info in self.signature.inputs.values() if tensor_name(info.name) == self.source(tensor))
        return any(len(info.shape or ()) == 1 and self.signature.has_batch_axis(info) for info in inputs)

    def table(self, lookup: tf.Operation, handle: tf.Tensor | None = None) -> dict[Any, Any]:
        """The entries of a lookup's table, in the order of their values. A lookup in a function needs its `handle`."""
        own, keys, default = lookup.inputs
        handle = own if handle is None else handle
        name = self.source(handle.name)
        if name not in self._tables:
            entries = table_entries(self.session, handle, keys.dtype, default.dtype)
            pairs = zip(*(part.tolist() for part in entries), strict=True)
            self._tables[name] = dict(sorted(pairs, key=lambda pair: pair[::-1]))
        return self._tables[name]

    def run(self, tensors: Iterable[str], feeds: Feeds, inner: Feeds | None = None) -> dict[str, np.ndarray]:
        """Some tensors' values for a request. `inner` gives the values of other tensors, by their names."""
        given = {self.signature.inputs[name].name: value for name, value in feeds.items()} | (inner or {})
        return {name: np.asarray(value) for name, value in self.session.run({t: t for t in tensors}, given).items()}

    def source(self, tensor: str) -> str:
        """The tensor that reaches `tensor` through ops that only hand it on."""
        return tensor_name(self.scope.source(tensor))

    def find(self, wanted: Mapping[str, str], flag: str) -> dict[str, str]:
        """The tensors that the user names as the signature does, as the model's own graph does, or as `shown` does."""
        own = {**self.signature.outputs, **(self.signature.inputs if flag == "--feed" else {})}
        nodes = self.scope.upstream(self.signature.tensors[0])
        found = {}
        for key, text in wanted.items():
            if text in own:
                found[key] = tensor_name(own[text].name)
                continue
            name, _, index = tensor_name(text).rpartition(":")
            matches = [node for node in nodes if name in (node, without_calls(node))]
            matches = matches or [node for node in nodes if node.endswith(f"/{name}")]
            if len(matches) > 1:
                raise ConfigError(f"{flag} {text}: give the whole name of one of {show_names(matches)}.")
            if not matches or not index.isdigit() or int(index) >= len(self.op(matches[0]).outputs):
                raise ConfigError(f"{flag} {text}: the model's outputs are not computed from a tensor of that name.")
            found[key] = f"{matches[0]}:{int(index)}"
        return found

    def shown(self, tensor: str) -> str:
        """A tensor's name without the calls that led to it, unless another node has that name too."""
        short = without_calls(node_name(tensor))
        is_unique = sum(without_calls(name) == short for name in self.scope.upstream(self.signature.tensors[0])) <= 1
        return without_calls(tensor_name(tensor)) if is_unique else tensor_name(tensor)


def flatten(graph_def: GraphDef, outputs: Iterable[str]) -> dict[str, str]:
    """Inlines the calls on the way to some outputs, and each branch that a constant picks. Gives their new names."""
    renamed = inline_calls(graph_def, outputs)
    while _call_settled_branches(graph_def, renamed.values()):
        again = inline_calls(graph_def, renamed.values())
        renamed = {output: again[tensor] for output, tensor in renamed.items()}
    return renamed


def _call_settled_branches(graph_def: v1.GraphDef, outputs: Iterable[str]) -> bool:
    """Turns each `If` whose condition no request can change into a call. Says whether there was one."""
    frame = Frame.of(graph_def, ops.is_feedable)
    taken = {name: frame.taken_branch(node) for name, node in frame.scope.upstream(outputs).items()}
    settled = {name: branch for name, branch in taken.items() if branch}
    for name, branch in settled.items():
        node = frame.scope.nodes[name]
        attributes = {"f": node.attr[branch], "Tin": node.attr["Tin"], "Tout": node.attr["Tout"]}
        # The branch's nodes get a scope of their own, since the graph may already have a node such as `cond/Identity`.
        call = graph_def.node.add(
            name=f"{name}/{branch}", op="StatefulPartitionedCall", input=node.input[1:], attr=attributes
        )
        results = [f"{call.name}:{at}" for at in range(len(call.attr["Tout"].list.type))]
        kind = {"op": "IdentityN", "attr": {"T": call.attr["Tout"]}} if results else {"op": "NoOp"}
        node.CopyFrom(v1.NodeDef(name=name, input=[*results, f"^{call.name}"], **kind))
    return bool(settled)


def without_calls(name: str) -> str:
    """A node's name without the scopes that inlining has put before it."""
    return _CALLS.sub("", name, count=1)


def is_pivot(nodes: Mapping[str, NodeDef], name: str) -> bool:
    """Whether waiting for a node is what puts another into a TensorFlow 1 branch or loop."""
    node = nodes[name]
    reads = nodes[node_name(node.input[0])].op if node.input else None
    return (node.op, reads) in (("Identity", "Switch"), ("Merge", "Enter"))


def drop_assertions(graph_def: GraphDef) -> None:
    """Removes control edges, except to pivots."""
    nodes = Scope(graph_def.node).nodes
    drop_waits(graph_def.node, lambda name: not is_pivot(nodes, name))
