"""What is known of a graph's tensors before any request: which are copies, which are constants, and which weights."""

import dataclasses
import functools
from collections.abc import Collection, Sequence

import numpy as np
import tensorflow as tf

from estimator_export._base.graph import ops
from estimator_export._base.graph.building import tensors
from estimator_export._base.graph.building.tensors import value_readers
from estimator_export._base.graph.flow import Frame
from estimator_export._base.graph.graph import walk
from estimator_export._base.graph.variable_names import whole as whole_name
from estimator_export._base.models.inlined.flat_graph import FlatGraph
from estimator_export._base.wire.messages import NodeDef
from estimator_export._tools.keras.graph import dropouts
from estimator_export._tools.keras.weights.partitions import in_order_of_ids

_COPIES = (ops.COPIES - {"StopGradient"}) | {"PlaceholderWithDefault"}
"""The Keras model keeps a `StopGradient`, since it trains on."""
_CONTROL_FLOW = {*ops.LOOPS, *ops.BRANCHES, "Enter"}


@dataclasses.dataclass(frozen=True, eq=False)
class Weight:
    """A variable or, in a frozen graph, a constant.

    Attributes:
        nodes: Its node, or those of its parts.
        shape: The shape in which it is read, which may differ from that of `stored`.
    """

    name: str
    nodes: tuple[str, ...]
    stored: np.ndarray
    shape: tuple[int, ...]
    trainable: bool
    is_constant: bool = False

    @property
    def value(self) -> np.ndarray:
        return self.stored.reshape(self.shape)

    @property
    def scope(self) -> str:
        return self.name.rpartition("/")[0]


def joined(parts: Sequence[Weight], axis: int = 0, *, interleaved: bool = False) -> Weight:
    """A partitioned variable as one. With `interleaved`, row `i` of the whole is in part `i % len(parts)`."""
    if len(parts) == 1:
        return parts[0]
    stored = np.concatenate([part.value for part in parts], axis)
    if interleaved:
        stored = in_order_of_ids(stored, len(parts))
    nodes = tuple(node for part in parts for node in part.nodes)
    return dataclasses.replace(parts[0], name=whole_name(parts[0].name), nodes=nodes, stored=stored, shape=stored.shape)


class Contents:
    """The part of a graph that computes some outputs when the tensors in `fed` are given.

    Attributes:
        path: Its nodes.
        variables: The values of its variables, by node.
    """

    def __init__(self, flat: FlatGraph, outputs: Collection[str], fed: Collection[str]) -> None:
        self.flat, self.fed = flat, set(fed)
        self.path = flat.scope.upstream(outputs, fed)
        self.frame = Frame(flat.graph, flat.scope)
        self.variables = self._read_variables()
        self._outputs = set(outputs)
        found = dropouts.in_frame(self.frame).items()
        self._idle_dropouts = {name: site.input for name, site in found if site.dropout.rate == 0}
        self._varying = flat.varying(fed, self._cannot_be_folded)
        self._constant = functools.cache(self._computed)
        self._weight = functools.cache(self._read_weight)

    def source(self, tensor: tf.Tensor) -> tf.Tensor:
        """The tensor whose value this one has: behind copies, settled branches and dropout that drops nothing."""
        while tensor.name not in self.fed and (earlier := self._copied(tensor)) is not None:
            tensor = earlier
        return tensor

    def made_by(self, tensor: tf.Tensor, *kinds: str) -> tf.Operation | None:
        """The op that computes a tensor, if it is of one of some kinds."""
        tensor = self.source(tensor)
        return tensor.op if tensor.op.type in kinds and tensor.name not in self.fed else None

    def constant(self, tensor: tf.Tensor) -> np.ndarray | None:
        """A tensor's value, if neither a request nor a variable goes into it."""
        return self._constant(self.source(tensor).name)

    def number(self, tensor: tf.Tensor) -> float | None:
        """The value of a constant that has just one."""
        value = self.constant(tensor)
        return None if value is None or value.size != 1 else value.item()

    def weight(self, tensor: tf.Tensor) -> Weight | None:
        """The floats that a tensor holds as they are stored, perhaps in another shape."""
        return self._weight(self.source(tensor).name)

    def has_one_reader(self, tensor: tf.Tensor) -> bool:
        """Whether a tensor's values go to a single op, and to no output."""

        def readers(name: str) -> list[tf.Operation]:
            return value_readers(self.flat.tensor(name), self.path)

        def copies(name: str) -> list[str]:
            return [copy.name for op in readers(name) if op.type in _COPIES for copy in op.outputs]

        names = list(walk([self.source(tensor).name], copies))
        uses = [op for name in names for op in readers(name) if op.type not in _COPIES]
        return len(uses) + len(self._outputs.intersection(names)) == 1

    def _copied(self, tensor: tf.Tensor) -> tf.Tensor | None:
        op = tensor.op
        if op.name in self._idle_dropouts:
            return self.flat.tensor(self._idle_dropouts[op.name])
        if op.type in _COPIES or (op.type == "Cast" and op.inputs[0].dtype == tensor.dtype):
            return op.inputs[tensor.value_index]
        if op.type in ops.SWITCHES and self.frame.constant(op.inputs[1].name) is not None:
            return op.inputs[0]
        if op.type == "Merge" and tensor.value_index == 0:
            live = self.frame.live_input(op.node_def)
            return self.flat.tensor(live) if live else None
        if op.type == "Transpose" and (order := self.constant(op.inputs[1])) is not None:
            return op.inputs[0] if list(order) == sorted(order) else None
        return None

    def _cannot_be_folded(self, node: NodeDef) -> bool:
        return node.name in self.path and (node.op in _CONTROL_FLOW or self.flat.op(node.name).op_def.is_stateful)

    def _computed(self, name: str) -> np.ndarray | None:
        tensor = self.flat.tensor(name)
        op = tensor.op
        if op.type == "Const" and name not in self.fed:
            return tf.make_ndarray(op.get_attr("value"))
        if op.name in self._varying or op.name not in self.path or name in self.fed:
            return None
        inputs = [self.constant(one) for one in op.inputs]
        return None if any(value is None for value in inputs) else evaluated(tensor, inputs)

    def _read_weight(self, name: str) -> Weight | None:
        tensor = self.flat.tensor(name)
        op = tensor.op
        if name in self.fed:
            return None
        if op.name in self.variables:
            value = self.variables[op.name]
            is_trainable = op.name in self.flat.trainable or not self.flat.trainable
            plain = op.name.removesuffix("/frozen_value")
            return Weight(plain, (op.name,), value, value.shape, is_trainable) if value.dtype.kind == "f" else None
        if op.type == "Const" and tensor.dtype.is_floating and tensor.shape.rank:
            value = tf.make_ndarray(op.get_attr("value"))
            is_frozen = all(node.endswith("/frozen_value") for node in self.variables)
            return Weight(op.name, (op.name,), value, value.shape, is_frozen, is_constant=True)
        if op.type == "ReadVariableOp":
            return self.weight(op.inputs[0])
        if op.type in ops.RESHAPES and tensor.shape.is_fully_defined() and (whole := self.weight(op.inputs[0])):
            return dataclasses.replace(whole, shape=tuple(tensor.shape))
        if op.type == "ConcatV2" and (first := self.weight(op.inputs[0])) and whole_name(first.name) != first.name:
            parts = [self.weight(part) for part in op.inputs[:-1]]
            own = [part for part in parts if part and part.scope == first.scope]
            return joined(own, int(self.number(op.inputs[-1]) or 0)) if len(own) == len(parts) else None
        return None

    def _read_variables(self) -> dict[str, np.ndarray]:
        names = [name for name, node in self.path.items() if node.op in ops.VARIABLE_OPS]
        reads = {name: tensors.value_of(self.flat.tensor(name)) for name in names}
        return {name: np.asarray(value) for name, value in self.flat.session.run(reads).items()} if reads else {}


def evaluated(tensor: tf.Tensor, inputs: Sequence[object]) -> np.ndarray:
    """The value that a tensor would have if its op had these inputs."""
    op = tensor.op
    given = [tf.constant(value, one.dtype.base_dtype) for value, one in zip(inputs, op.inputs, strict=True)]
    arguments, implied = {}, set()
    for argument in op.op_def.input_arg:
        implied |= {argument.type_attr, argument.number_attr, argument.type_list_attr}
        if argument.number_attr or argument.type_list_attr:
            count = (
                op.get_attr(argument.number_attr) if argument.number_attr else len(op.get_attr(argument.type_list_attr))
            )
            arguments[argument.name], given = given[:count], given[count:]
        else:
            arguments[argument.name] = given.pop(0)
    arguments |= {one.name: op.get_attr(one.name) for one in op.op_def.attr if one.name not in implied}
    results = tf.nest.flatten(getattr(tf.raw_ops, op.type)(**arguments))
    return np.asarray(results[tensor.value_index].numpy(), tensor.dtype.as_numpy_dtype)
