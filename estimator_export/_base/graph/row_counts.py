"""Finds outputs whose number of rows is chosen by the values, as that of `tf.boolean_mask` is.

A probe can miss these: its instances may each happen to give one row.
"""

from estimator_export._base.graph.flow import Frame
from estimator_export._base.graph.graph import data_inputs, tensor_name, walk
from estimator_export._base.wire.signature import Signature

_CHOOSE_ROWS = (
    *("Where", "Unique", "ListDiff", "DynamicPartition", "NonMaxSuppression", "RaggedRange", "RaggedGather"),
    *("StringSplit", "StringNGrams", "UnicodeDecode", "DenseToDenseSetOperation"),
)
# For each op, the inputs whose rows become its own.
_KEEP_ROWS = {
    name: inputs
    for names, inputs in {
        "Reshape ExpandDims EnsureShape StopGradient StridedSlice MatMul BiasAdd Softmax Sigmoid Tanh Relu": (0,),
        "Abs Neg Exp Log Sqrt Square Round Floor ClipByValue Sum Mean Max Min ArgMax TopKV2 OneHot": (0,),
        "AsString StringToNumber StringToHashBucketFast StringLength StringLower StringUpper StringStrip": (0,),
        "Add AddV2 Sub Mul RealDiv Pow Maximum Minimum Greater Less Equal Pack ConcatV2": (0, 1),
        "Gather GatherV2 GatherNd ResourceGather LookupTableFindV2": (1,),
    }.items()
    for name in names.split()
}


def chooser(frame: Frame, signature: Signature) -> tuple[str, str] | None:
    """An output and the op that chooses its rows, if the graph plainly shows one."""
    fed = {tensor_name(info.name) for info in signature.inputs.values()}

    def onward(place: tuple[Frame, str]) -> list[tuple[Frame, str]]:
        within, node = place[0].origin(place[1])
        kept = [tensor for at, tensor in enumerate(data_inputs(node)) if at in _KEEP_ROWS.get(node.op, ())]
        return [(within, tensor) for tensor in kept if not (within is frame and tensor_name(tensor) in fed)]

    for output, info in signature.outputs.items():
        starts = [(frame, info.name)] if info.name and tensor_name(info.name) not in fed else []
        for within, tensor in walk(starts, onward):
            if (op := within.origin(tensor)[1].op).startswith(_CHOOSE_ROWS):
                return output, op
    return None
