"""Finds outputs whose number of rows is chosen by the values, as that of `tf.boolean_mask` is.

A probe can miss these: its instances may each happen to give one row.
"""

from estimator_export._base.graph.flow import Frame
from estimator_export._base.graph.graph import tensor_name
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
    seen = set()
    for output, info in signature.outputs.items():
        pending = [(frame, info.name)] if info.name else []
        while pending:
            within, tensor = pending.pop()
            if within is frame and tensor_name(tensor) in fed:
                continue
            within, node = within.origin(tensor)
            if node.op.startswith(_CHOOSE_ROWS):
                return output, node.op
            if (within, node.name) not in seen:
                seen.add((within, node.name))
                inputs = (node.input[index] for index in _KEEP_ROWS.get(node.op, ()) if index < len(node.input))
                pending += [(within, name) for name in inputs if not name.startswith("^")]
    return None
