"""What is left of a graph without its string work: numeric inputs, ops, and weights as constants."""

import copy
import dataclasses
import re
from collections.abc import Iterable, Mapping

import numpy as np
import tensorflow as tf

from estimator_export._base import tf_private
from estimator_export._base.graph.building import cutting
from estimator_export._base.graph.graph import Scope, node_name
from estimator_export._base.graph.ops import BRANCHES, LOOPS
from estimator_export._base.models.inlined.flat_graph import FlatGraph
from estimator_export._base.models.inlined.working_graph import WorkingGraph
from estimator_export._base.wire.messages import GraphDef, NodeDef
from estimator_export._tools.convert import large_weights, string_work
from estimator_export._tools.convert.outputs import Output
from estimator_export.errors import ConfigError

v1 = tf.compat.v1

_ELEMENT_SHAPE_AT = {"TensorListReserve": 0, "TensorListFromTensor": 1, "TensorListStack": 1}


@dataclasses.dataclass(frozen=True)
class Input:
    """One input of a converted file: the graph's tensors that it stands in for, which are all equal, and its type."""

    tensors: tuple[str, ...]
    spec: tf.TensorSpec

    def with_batch(self, size: int) -> "Input":
        return Input(self.tensors, tf.TensorSpec([size, *self.spec.shape[1:]], self.spec.dtype))


@dataclasses.dataclass(frozen=True)
class Frozen:
    """A graph that needs nothing but its inputs, which go from the file's names to its tensors, as `outputs` do.

    Attributes:
        weights: The values of the placeholders that stand for large weights, by their tensors.
    """

    graph_def: GraphDef
    inputs: Mapping[str, str]
    outputs: Mapping[str, str]
    weights: Mapping[str, np.ndarray]


def find_inputs(flat: WorkingGraph, outputs: Mapping[str, Output], fed: Iterable[str]) -> list[Input]:
    """The numeric tensors at which the outputs' ops begin."""
    fed, fetched = list(fed), [output.tensor for output in outputs.values()]
    work = string_work.nodes(flat, fetched, fed)
    made = [tensor.name for name in work for tensor in flat.op(name).outputs]
    ends = {*fed, *flat.requested, *made}
    equal: dict[str, list[str]] = {}
    for tensor in sorted(flat.scope.used(fetched, ends, by_value=True)):
        equal.setdefault(flat.source(tensor), []).append(tensor)
    return [Input(tuple(tensors), _spec(flat, tensors)) for tensors in equal.values()]


def counts_instances(flat: FlatGraph, input: Input) -> bool:
    """Whether an input is only the shape of a request's vector of strings, which any other input tells too."""
    node = flat.scope.nodes[node_name(input.tensors[0])]
    return node.op == "Shape" and flat.is_request_vector(node.input[0])


def freeze(
    flat: WorkingGraph,
    inputs: Mapping[str, Input],
    outputs: Mapping[str, Output],
    inside: Iterable[Input],
    *,
    weights_apart: bool,
) -> Frozen:
    """The ops between the inputs and the outputs, under their own names.

    Args:
        inside: Inputs that the file computes itself: constants, and those for which `counts_instances` holds.
        weights_apart: Whether to keep the large weights out of the graph.
    """
    given = {tensor: name for name, input in inputs.items() for tensor in input.tensors}
    counted = [tensor for input in inside for tensor in input.tensors]
    fetched = [output.tensor for output in outputs.values()]
    part = cutting.part_of(flat.graph_def, flat.scope.upstream(fetched, [*given, *counted]).values())
    with tf.Graph().as_default() as ends:
        scope = flat.session.graph.unique_name("converted")
        placeholders = {
            name: v1.placeholder(input.spec.dtype, input.spec.shape, f"{scope}/{_node_name(name)}")
            for name, input in inputs.items()
        }
        replaced = {tensor: placeholders[name].name for tensor, name in given.items()}
        for tensor in counted:
            with ends.name_scope(f"{scope}/"):
                if flat.is_constant(tensor):
                    replaced[tensor] = tf.constant(flat.run([tensor], {})[tensor]).name
                else:
                    replaced[tensor] = tf.shape(next(iter(placeholders.values())), flat.tensor(tensor).dtype)[:1].name
    results = {name: f"{scope}/output_{at}/{_node_name(name)}" for at, name in enumerate(outputs)}
    for name, output in outputs.items():
        dtype = flat.tensor(output.tensor).dtype.as_datatype_enum
        part.node.append(cutting.identity(results[name], [output.tensor], dtype))
    cutting.rewire(part.node, replaced)
    for node in part.node:
        _make_convertible(node)
    part.node.extend(ends.as_graph_def().node)
    if weights_apart:
        graph_def, weights = large_weights.frozen_without(flat.session, part, list(results.values()))
    else:
        graph_def, weights = tf_private.with_variables_frozen(flat.session, part, list(results.values())), {}
    return Frozen(
        graph_def,
        {name: placeholder.name for name, placeholder in placeholders.items()},
        {name: f"{result}:0" for name, result in results.items()},
        weights,
    )


def for_one_instance(frozen: Frozen) -> Frozen:
    """A graph whose lists of tensors, in which a recurrent layer collects its steps, hold batches of one."""
    graph_def = copy.deepcopy(frozen.graph_def)
    nodes = Scope(graph_def.node).nodes
    for node in nodes.values():
        if node.op in _ELEMENT_SHAPE_AT:
            shape = nodes[node_name(node.input[_ELEMENT_SHAPE_AT[node.op]])]
            if shape.op == "Const" and (sizes := tf.make_ndarray(shape.attr["value"].tensor)).ndim == 1:
                sizes[:1] = np.abs(sizes[:1])  # An open size is -1.
                shape.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(sizes))
    return dataclasses.replace(frozen, graph_def=graph_def)


def _spec(flat: FlatGraph, tensors: list[str]) -> tf.TensorSpec:
    """The type of some equal tensors."""
    dtype = flat.tensor(tensors[0]).dtype
    if dtype in (tf.string, tf.resource, tf.variant):
        raise ConfigError(f"{flat.shown(tensors[0])} is a {dtype.name} tensor. Only numbers can be fed or fetched.")
    return tf.TensorSpec(flat.declared_shape(tensors), dtype)


def _make_convertible(node: NodeDef) -> None:
    if node.op in LOOPS | BRANCHES:  # These would still give a variable the shape of its handle.
        node.attr.pop("_output_shapes", None)
    if node.op in ("PlaceholderWithDefault", "EnsureShape", "CheckNumerics"):  # Not every converter knows these.
        dtype = node.attr["dtype" if node.op == "PlaceholderWithDefault" else "T"].type
        node.CopyFrom(cutting.identity(node.name, node.input, dtype))


def _node_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.]", "_", name)
