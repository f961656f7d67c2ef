"""Finds the string inputs whose instance is not one value on a batch axis: one file for a whole call, or a clip."""

from estimator_export._base.graph import ops
from estimator_export._base.graph.flow import Frame
from estimator_export._base.graph.graph import Graph, Scope, node_name
from estimator_export._base.wire.messages import NodeDef
from estimator_export._base.wire.signature import Signature, TensorInfo

_NEED_A_SCALAR = frozenset(
    {*ops.IMAGE_DECODERS, "ExtractJpegShape", "DecodeWav", "ReadFile", "ParseTensor"}
    | {"ParseSingleExample", "ParseSingleSequenceExample"}
)
_KEEP_THE_SHAPE = ops.FORWARDING | ops.SWITCHES | {"DecodeBase64", "DecodeCompressed", "StopGradient"}
_TAKE_APART = ops.LOOPS | {*ops.LIST_MAKERS, "Unpack", "Enter"}
_REDUCTIONS = frozenset({"Mean", "Sum", "Max", "Min"})


def is_one_value(graph: Graph, tensor: str) -> bool:
    """Whether an input of unknown rank goes, as it is, to an op that takes only a scalar."""
    uses = graph.uses(tensor, lambda node, position: position == 0 and node.op in _KEEP_THE_SHAPE)
    return any(position == 0 and node.op in _NEED_A_SCALAR for _, node, position in uses)


def is_clip(graph: Graph, signature: Signature, info: TensorInfo) -> bool:
    """Whether an input's only axis is that of frames, which are each decoded and together give one answer."""
    if info.content.kind != "image" or len(info.shape or ()) != 1 or info.shape == (1,):
        return False
    if any(one.shape is None or one.shape[:1] in ((None,), info.shape) for one in signature.outputs.values()):
        return False
    later = list(graph.downstream([node_name(info.name)]))
    places = {(scope, node.name) for scope, node in later}
    return any(node.op in _TAKE_APART for _, node in later) and any(
        (frame.scope, node.name) in places and not frame.in_loop(node) and _joins_rows(frame.scope, node)
        for frame, node in Frame(graph, graph.top).running(*signature.tensors)
    )


def _joins_rows(scope: Scope, node: NodeDef) -> bool:
    """Whether a node puts a new axis before the first, or sums that one up."""
    if node.op == "StridedSlice":
        return ops.slice_part(node, 0).kind == "new"
    if node.op not in (*_REDUCTIONS, "ExpandDims", "Reshape"):
        return False
    if (given := scope.constant(node.input[1])) is None:
        return False
    numbers = given.ravel().tolist()
    if node.op == "Reshape":
        return numbers[:1] == [1] and (len(numbers) == 5 or (len(numbers) > 2 and numbers[1] == -1))
    return 0 in numbers
