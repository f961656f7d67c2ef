"""Finds the inputs that have no batch axis although their declared shape allows one: switches and time series."""

import math

from estimator_export._base.graph import ops
from estimator_export._base.graph.flow import Frame
from estimator_export._base.graph.graph import Graph, Scope, node_name
from estimator_export._base.graph.ops import BRANCHES
from estimator_export._base.wire.messages import NodeDef
from estimator_export._base.wire.signature import Signature, TensorInfo

_ELEMENTWISE = frozenset(
    {"Identity", "Cast", "EnsureShape", "StopGradient", "LogicalNot", "Abs", "Neg", "Square", "Sqrt", "Exp", "Log"}
    | {*ops.ADDS, "Sub", "Mul", "RealDiv", "Pow", "Maximum", "Minimum", "Tanh", "Relu", "ClipByValue"}
)
_ALONG_THE_AXIS = frozenset(
    {"Mean", "Sum", "Max", "Min", "Prod", "ArgMax", "ArgMin", "Softmax", "TopKV2", "Cumsum", "Cumprod", "ReverseV2"}
    | {"Pad", "PadV2", "MirrorPad", "Slice", "Roll"}
)
_AUDIO = frozenset({"RFFT", "FFT", "AudioSpectrogram"})
_WINDOWED = frozenset({*_AUDIO, "Conv2D", "MaxPool", "AvgPool", "Range"})  # `tf.signal.frame` gathers at a range.
_ONE_SECOND = 16_000
_SHORT = 16


def is_switch(graph: Graph, tensor: str) -> bool:
    """Whether an input of unknown rank picks a branch, as `phase_train` does, or is a rate of dropout."""
    for scope, node, position in graph.uses(tensor, _keeps_shape):
        if (node.op in BRANCHES and position == 0) or (node.op in ops.SWITCHES and position == 1):
            return True
        if node.op in ops.ORDERINGS and _is_noise(scope, node.input[1 - position]):
            return True
        if node.op in ops.ADDS and _is_noise(scope, node.input[1 - position]) and _is_floored(scope, node):
            return True
    return False


def series_lengths(frame: Frame, signature: Signature) -> dict[str, int]:
    """The inputs whose only axis is time, each with a length that the graph is likely to take."""
    numeric = {name: info for name, info in signature.needed.items() if info.dtype != "string" and info.shape != ()}
    if not numeric or signature.why_not_callable or any(len(info.shape or ()) != 1 for info in numeric.values()):
        return {}
    used = {node.op for node in frame.graph.path(*signature.tensors)}
    lengths = {}
    for name, info in numeric.items():
        assert info.shape
        unit = _unit(frame, signature, info)
        loses_axis = all(one.shape is not None and one.shape[:1] != info.shape for one in signature.outputs.values())
        if not (unit or used & _AUDIO or (loses_axis and info.shape == (None,))):
            return {}
        wanted = _ONE_SECOND if used & _WINDOWED else _SHORT
        lengths[name] = info.shape[0] or math.ceil(wanted / (unit or 1)) * (unit or 1)
    return lengths


def _unit(frame: Frame, signature: Signature, info: TensorInfo) -> int | None:
    """If an answer comes from an op that works along an input's axis: the number that its length is a multiple of."""
    units = {}
    for scope, node, position in frame.graph.uses(info.name, _keeps_shape):
        if position == 0 and (unit := _unit_of(scope, node)):
            units[scope, node.name] = unit
    if not units:
        return None
    sources = ((source.scope, node.name) for source, node in frame.sources(*signature.tensors))
    return max((units[source] for source in sources if source in units), default=None)


def _unit_of(scope: Scope, node: NodeDef) -> int | None:
    if node.op == "StridedSlice":  # Any but `x[:, None]` and `x[..., None]`.
        return None if ops.slice_part(node, 1).kind == "new" else 1
    if node.op in ("ExpandDims", "Reshape") and (given := scope.constant(node.input[1])) is not None:
        first, *others = given.ravel().tolist() or [1]
        if node.op == "ExpandDims":
            return 1 if first == 0 else None
        unit = abs(math.prod(others))
        return unit if others and (first == 1 or unit > 1) else None
    return 1 if node.op in _ALONG_THE_AXIS else None


def _keeps_shape(node: NodeDef, position: int) -> bool:
    """TensorFlow 1's `cond` squeezes a condition of unknown rank, and hands values to its branches."""
    return node.op in _ELEMENTWISE or (position == 0 and node.op in ("Squeeze", "Switch"))


def _is_noise(scope: Scope, tensor: str) -> bool:
    """Whether a tensor is what `random_uniform` gives: random numbers, scaled and shifted."""
    node = scope.nodes.get(node_name(scope.source(tensor, ops.ADDS | {"Mul"})))
    return node is not None and ops.is_random(node)


def _is_floored(scope: Scope, node: NodeDef) -> bool:
    return any(reader.op == "Floor" for reader, _ in scope.readers_of(node.name))
