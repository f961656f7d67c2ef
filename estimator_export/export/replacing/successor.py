"""The new model: its answers, and what its graph shows of how it begins and ends."""

import functools
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from estimator_export._base.graph import ops, weights
from estimator_export._base.graph.building.program import Program
from estimator_export._base.graph.building.snapshot import Snapshot
from estimator_export._base.graph.graph import Graph, Scope, input_tensors, node_name
from estimator_export._base.models.base import ModelAdapter
from estimator_export._base.models.inlined.feature_samples import Value, as_tensors
from estimator_export._base.models.inlined.flat_graph import drop_assertions, flatten
from estimator_export._base.models.named import named_outputs
from estimator_export._base.tensor_types import Feature
from estimator_export._base.wire.messages import NodeDef

LINEAR = "a linear layer"
_LINEAR_OPS = {*ops.WEIGHTED_OPS, *ops.ADDS, "AddN", "BiasAdd"}
_KEEPS_VALUES = {*ops.IDENTITIES, *ops.RESHAPES, "Cast"}


def ending(scope: Scope, tensor: str) -> str:
    """The last op that changed a tensor's values, such as `Softmax`, or `LINEAR`."""
    op = scope.nodes[node_name(scope.source(tensor, _KEEPS_VALUES))].op
    return LINEAR if op in _LINEAR_OPS else op


def first_operands(graph: Graph, path: Mapping[str, NodeDef], weighted: set[str], features: list[str]) -> list[str]:
    """The tensors that are computed from some features without a weight, and then meet one."""
    scope = graph.top
    prepared = weights.prepared(graph, path, weighted, features) - scope.inside_control_flow
    read = (tensor for name in weighted for tensor in input_tensors(scope.nodes[name]))
    return list(dict.fromkeys(tensor for tensor in read if node_name(tensor) in prepared or tensor in features))


class Successor:
    """A model that is tried on features.

    Attributes:
        has_keys: Whether its last answer was a dict, whose names are then its author's word.
    """

    def __init__(self, adapter: ModelAdapter) -> None:
        self.adapter = adapter
        self.has_keys = False
        self._traced = functools.cache(self._trace)

    def __call__(self, features: Mapping[str, Feature]) -> dict[str, tf.Tensor]:
        predictions = self.adapter(dict(features))
        self.has_keys = isinstance(predictions, Mapping)
        return named_outputs(self.adapter.named(predictions), "The model")

    def answers(self, features: Mapping[str, Value]) -> dict[str, np.ndarray]:
        """Its numeric outputs."""
        return {key: np.asarray(value) for key, value in self(as_tensors(features)).items() if value.dtype != tf.string}

    def endings(self, features: Mapping[str, Value]) -> dict[str, str]:
        """The `ending` of each output."""
        trace = self._traced(_specs(features))
        return {key: ending(trace.scope, tensor) for key, tensor in trace.outputs.items()}

    def first_operands(self, features: Mapping[str, Value]) -> list[np.ndarray]:
        """What its first layers are given, after any arithmetic that it does before them."""
        trace = self._traced(_specs(features))
        feeds = zip(trace.inputs, tf.nest.flatten(as_tensors(features), expand_composites=True), strict=True)
        return list(map(np.asarray, trace.program.run(dict(feeds), trace.operands))) if trace.operands else []

    def _trace(self, specs: tuple[tuple[str, tf.TypeSpec], ...]) -> "_Trace":
        return _Trace(tf.function(lambda features: self(features), autograph=False).get_concrete_function(dict(specs)))


def _specs(features: Mapping[str, Value]) -> tuple[tuple[str, tf.TypeSpec], ...]:
    return tuple((name, tf.type_spec_from_value(tensor)) for name, tensor in as_tensors(features).items())


class _Trace:
    def __init__(self, function: tf.types.experimental.ConcreteFunction) -> None:
        graph = function.graph
        graph_def = graph.as_graph_def()
        names = tf.nest.pack_sequence_as(function.structured_outputs, [tensor.name for tensor in graph.outputs])
        renamed = flatten(graph_def, names.values())
        self.outputs = {key: renamed[name] for key, name in names.items()}
        captures = {inner.name: outer for outer, inner in graph.captures}
        self.inputs = [tensor.name for tensor in graph.inputs if tensor.name not in captures]
        # Reading a variable is an effect, which would make every result wait for it.
        drop_assertions(graph_def)
        whole = Graph(graph_def)
        self.scope = whole.top
        path = self.scope.upstream(self.outputs.values())
        self.operands = first_operands(whole, path, weights.dependents(whole, path), self.inputs)
        self.program = Program(Snapshot(graph_def, [], {}), captures)
