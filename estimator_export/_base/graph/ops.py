"""The one table of facts about ops.

A name that is added here must never widen a proof. So the rules of `independence/` list their own ops, and a test pins
the lists of branches, loops and calls that the proof does share.
"""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from estimator_export._base.wire import dtypes
from estimator_export._base.wire.messages import NodeDef

PLACEHOLDERS = frozenset({"Placeholder", "PlaceholderV2"})
BRANCHES = frozenset({"If", "StatelessIf", "Case", "StatelessCase"})
LOOPS = frozenset({"While", "StatelessWhile"})
PLAIN_CALLS = frozenset({"PartitionedCall", "StatefulPartitionedCall"})
SWITCHES = frozenset({"Switch", "RefSwitch"})
ENTERS = frozenset({"Enter", "RefEnter"})
IDENTITIES = frozenset({"Identity", "IdentityN", "EnsureShape"})
"""Each output is the input at the same position."""
COPIES = IDENTITIES | {"Snapshot", "StopGradient", "CheckNumerics"}
"""The same, with ops that matter only to training or to a check."""
FORWARDING = ENTERS | {"Identity", "EnsureShape"}
"""The only output is the first input, perhaps within a TensorFlow 1 loop."""
RESHAPES = frozenset({"Reshape", "ExpandDims", "Squeeze"})
"""The only output has the values of the first input, in their order."""
SHAPE_READERS = frozenset({"Shape", "ShapeN", "Size", "Rank"})
STATIC_TABLES = frozenset({"HashTable", "HashTableV2"})
MUTABLE_TABLES = frozenset({"MutableHashTableV2", "MutableHashTableOfTensorsV2", "MutableDenseHashTableV2"})
TABLE_FILLERS = ("InitializeTable", "LookupTableImport")
"""How the names of these ops start."""
VARIABLE_OPS = frozenset({"VarHandleOp", "VariableV2", "Variable"})
PRODUCTS = frozenset({"MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3"})
CONVOLUTIONS = frozenset({"Conv2D", "Conv3D", "DepthwiseConv2dNative"})
TRANSPOSED_CONVOLUTIONS = frozenset({"Conv2DBackpropInput", "Conv3DBackpropInputV2"})
FUSED_BATCH_NORMS = ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
WEIGHTED_OPS = PRODUCTS | CONVOLUTIONS | {"Einsum"}

ADDS = frozenset({"Add", "AddV2"})
ELEMENTWISE_ARITHMETIC = ADDS | {"Sub", "Mul", "RealDiv", "BiasAdd"}
ARITHMETIC = WEIGHTED_OPS | ELEMENTWISE_ARITHMETIC
SELECTS = frozenset({"Select", "SelectV2"})
GATHERS = frozenset({"Gather", "GatherV2", "ResourceGather"})
LIST_MAKERS = {"TensorArrayScatterV3": 2, "TensorListFromTensor": 0}
"""They take a tensor apart for the steps of a loop. The number says which of their inputs that is."""
LIST_WRITES = frozenset({"TensorArrayWriteV3", "TensorListSetItem"})
LIST_STACKS = {"TensorArrayGatherV3": 2, "TensorListStack": 0}
"""They give what the steps of a loop have written, as one tensor. The number says which input comes from the loop."""
ASSIGNMENTS = frozenset({"Assign", "AssignVariableOp"})
SUBTRACTING_ASSIGNMENTS = frozenset({"AssignSub", "AssignSubVariableOp"})
IMAGE_DECODERS = frozenset(
    {"DecodeImage", "DecodeJpeg", "DecodeAndCropJpeg", "DecodePng", "DecodeGif", "DecodeBmp", "DecodeWebP"}
)
RESIZES = ("Resize", "ScaleAndTranslate")
"""How the names of these ops start."""
ORDERINGS = frozenset({"GreaterEqual", "Greater", "Less", "LessEqual"})
RESTORES = frozenset({"RestoreV2", "RestoreSlice"})
KEEP_BOOKS = ("FusedBatchNorm", "Merge")
"""Only the first output is a result. This is how the names of these ops start."""
READ_IDS = ("AsString", "LookupTableFind", "OneHot", "SparseCross")
"""How the names start of the ops by which feature columns take integers as ids."""
TAKE_A_BATCH = ("IteratorGetNext", "QueueDequeue")
"""How the names start of the ops that use up a dataset or a queue."""
ONE_FILE_READERS = frozenset({"ReadFile", "InitializeTableFromTextFile", "InitializeTableFromTextFileV2"})

_FILE_READERS = (
    *("ReadFile", "MatchingFiles", "Restore", "LoadAndRemapMatrix", "TextLineDataset", "TFRecordDataset"),
    *("FixedLengthRecordDataset", "CSVDataset"),
)

_RANDOM_OPS = ("Random", "TruncatedNormal", "ParameterizedTruncatedNormal", "Multinomial", "Stateful", "Rng")

_WRITING_OPS = (
    *("Assign", "Apply", "ResourceApply", "ResourceSparseApply", "SparseApply", "ResourceScatter", "ScatterUpdate"),
    *("ScatterAdd", "ScatterSub", "ScatterMul", "ScatterDiv", "ScatterMin", "ScatterMax", "ScatterNdUpdate"),
    *("ScatterNdAdd", "ScatterNdSub", "StridedSliceAssign", "ResourceStridedSliceAssign", "CountUpTo"),
    *("ResourceCountUpTo", "LookupTableInsert", "LookupTableRemove", "LookupTableImport", "Queue", "IteratorGetNext"),
    *("InitializeTable", "WriteFile"),
)

_GRADIENTS = re.compile(r"(^|/)(gradients|gradient_tape)(_\d+)?/")
_MOMENTS = re.compile(r"moments(_\d+)?/")
_HALF_PRECISION = (dtypes.DTYPES["float16"].number, dtypes.DTYPES["bfloat16"].number)


def placeholders_among(nodes: Iterable[NodeDef]) -> list[str]:
    """The names of the nodes that must be fed, sorted."""
    return sorted(node.name for node in nodes if node.op in PLACEHOLDERS)


def is_feedable(node: NodeDef) -> bool:
    """Whether a node is a placeholder, with or without a default."""
    return node.op in PLACEHOLDERS or node.op == "PlaceholderWithDefault"


def is_float_variable(node: NodeDef) -> bool:
    return node.op in VARIABLE_OPS and "float" in dtypes.from_number(node.attr["dtype"].type)


def is_channels_first(node: NodeDef) -> bool:
    """Whether a node expects the channels right after the batch axis."""
    return "data_format" in node.attr and node.attr["data_format"].s.startswith(b"NC")


def is_sparse(op: str) -> bool:
    """Whether an op works on the parts of sparse tensors, other than to make them dense."""
    return op.startswith("Sparse") and op != "SparseToDense"


class SlicePart(NamedTuple):
    """One part of an index: `...`, `None`, `start` or `start:stop:step`, whose ends may be left open."""

    kind: Literal["ellipsis", "new", "pick", "range"]
    from_start: bool = False
    to_end: bool = False


def slice_part(node: NodeDef, position: int) -> SlicePart:
    """What the masks of a `StridedSlice` say of one part of its index."""

    def has(name: str) -> bool:
        return f"{name}_mask" in node.attr and bool(node.attr[f"{name}_mask"].i >> position & 1)

    if has("ellipsis") or has("new_axis"):
        return SlicePart("ellipsis" if has("ellipsis") else "new")
    return SlicePart("pick" if has("shrink_axis") else "range", has("begin"), has("end"))


def is_gradient(name: str) -> bool:
    """Whether a node lies in the scope of a backward pass."""
    return bool(_GRADIENTS.search(name))


def is_in_moments(name: str) -> bool:
    """Whether a node lies in the scope of a `tf.nn.moments`."""
    return bool(_MOMENTS.search(name))


def shared_name(node: NodeDef) -> str:
    """The name under which several nodes may stand for one resource."""
    return node.attr["shared_name"].s.decode(errors="replace") if "shared_name" in node.attr else ""


def resource_name(node: NodeDef) -> str:
    """What is the same for all the nodes that stand for one resource."""
    return shared_name(node) or node.name


def calls_python(node: NodeDef) -> bool:
    """Whether a node is a `py_func` of any kind."""
    return node.op in ("PyFunc", "PyFuncStateless", "EagerPyFunc")


def is_random(node: NodeDef) -> bool:
    """Whether a node draws new random numbers on each call."""
    return node.op.startswith(_RANDOM_OPS) and node.op != "StatefulPartitionedCall"


def is_seeded_random(node: NodeDef) -> bool:
    """Whether a node draws random numbers from a seed that it is given, as Keras 3's dropout does."""
    return (
        node.op.startswith(("StatelessRandom", "StatelessTruncated", "StatelessMultinomial")) and "Get" not in node.op
    )


def draws(node: NodeDef) -> bool:
    """Whether a node draws random numbers in either way."""
    return is_random(node) or is_seeded_random(node)


def writes_state(node: NodeDef) -> bool:
    """Whether a node changes something that outlives the call."""
    return node.op.startswith(_WRITING_OPS)


def file_inputs(node: NodeDef) -> list[str]:
    """The inputs of a node that are paths of files which it reads."""
    if node.op.startswith("InitializeTableFromTextFile"):
        return node.input[1:2]
    if node.op == "GenerateVocabRemapping":
        return node.input[:2]
    return node.input[:1] if node.op.startswith(_FILE_READERS) else []


def batch_tensors(node: NodeDef) -> list[str]:
    """The outputs of a placeholder, or of a node that takes a batch from a dataset or a queue."""
    counts = (len(node.attr[key].list.type) for key in ("output_types", "component_types") if key in node.attr)
    return [f"{node.name}:{index}" for index in range(next(counts, 1))]


def pads(node: NodeDef) -> bool:
    """Whether a node makes sparse or ragged rows as long as the longest."""
    return node.op in ("RaggedTensorToTensor", "SparseToDense")


def embeds(node: NodeDef) -> bool:
    """Whether a node looks up rows of a weight by id."""
    return node.op == "ResourceGather" or "embedding_lookup" in node.name


def trusts_a_length(node: NodeDef) -> bool:
    """Whether a node ends the process when a length is out of range, as these do on TensorFlow 2.15."""
    return node.op in ("BlockLSTM", "BlockLSTMV2")


def in_half_precision(nodes: Iterable[NodeDef]) -> bool:
    """Whether any of some nodes computes in 16-bit floats."""
    return any("T" in node.attr and node.attr["T"].type in _HALF_PRECISION for node in nodes)


def named(node: NodeDef) -> str:
    """A node, for a message."""
    return f"{node.name!r} ({node.op})"
