"""Finds and applies the rule of a node that is no call, branch or loop."""

import collections
from collections.abc import Sequence

from estimator_export._base.graph.independence import arithmetic, layers, layout, lists, ragged, sizes, sparse
from estimator_export._base.graph.independence.calls import Call, Outputs, Rule
from estimator_export._base.graph.independence.labels import Label, Unknown, Unproved, Whole, first_unknown
from estimator_export._base.graph.independence.loops import Stop
from estimator_export._base.wire.messages import NodeDef
from estimator_export.errors import Error

RULES: dict[str, list[Rule]] = collections.defaultdict(list)
"""For each op, the rules to try in turn. The narrower ones come first."""
for _module in (ragged, sparse, sizes, lists, arithmetic, layout, layers):
    for _op, _rule in _module.RULES.items():
        RULES[_op].append(_rule)

SAME_LABELS = frozenset(
    {"Identity", "IdentityN", "RefIdentity", "Snapshot", "StopGradient", "PreventGradient", "PlaceholderWithDefault"}
    | {"NextIteration", "LoopCond", "NoOp"}
)
"""Each output has the label of the input at the same position."""

WITHOUT_RULE = frozenset(
    """AdjustContrastv2 AdjustHue AdjustSaturation AudioSpectrogram BatchToSpaceND Bincount Bitcast BroadcastArgs
    CTCBeamSearchDecoder CTCGreedyDecoder CombinedNonMaxSuppression Complex ComplexAbs CropAndResize DecodeAndCropJpeg
    DecodeBmp DecodeCompressed DecodeGif DecodeImage DecodeJpeg DecodePng DecodeWav DecodeWebP DenseBincount Diag
    DiagPart DynamicPartition DynamicStitch EmptyTensorList EncodeJpeg EncodePng ExtractImagePatches ExtractJpegShape
    FFT Imag InvertPermutation IRFFT L2Loss LinSpace ListDiff LowerBound MatrixBandPart MatrixDiagV3 MatrixInverse Mfcc
    NonMaxSuppressionV3 NonMaxSuppressionV4 NonMaxSuppressionV5 ParallelDynamicStitch ParseSingleExample ParseTensor
    PrintV2 RaggedGather RaggedTensorToSparse RaggedTensorToTensor Real RFFT Roll ScatterNd SpaceToBatchND
    SparseReorder SparseTensorDenseMatMul StatelessRandomGetKeyCounter StatelessRandomNormalV2 StatelessRandomUniformV2
    StringFormat StringNGrams TensorListConcatV2 TensorListGather TensorListLength TensorListPushBack TensorListResize
    TensorListScatterV2 TensorScatterAdd TensorScatterUpdate UnicodeDecode
    UnicodeEncode UniqueWithCounts UpperBound Variable""".split()  # noqa: SIM905
)
"""Other ops whose results follow from their inputs, so that whole inputs give whole results."""

_MALFORMED = (LookupError, ValueError, ZeroDivisionError, Error)


def apply(node: NodeDef, inputs: Sequence[Label]) -> Outputs | Unknown | None:
    """The labels of a node's outputs, one `Unknown` for them all, or `None` if they are whole and of unknown shape.

    Raises:
        Stop: The op may draw random numbers, or read or change something outside the call.
    """
    if node.op in SAME_LABELS:
        return inputs
    if node.op not in RULES and node.op not in WITHOUT_RULE:
        raise Stop(Unknown(node, "is not known to be free of state and of random numbers"))
    outputs = first_unknown(inputs) or _by_rule(node, inputs)
    if isinstance(outputs, Unknown) and node.op.startswith("TensorArray"):  # What it writes, other nodes may read.
        raise Stop(outputs)
    if isinstance(outputs, Unknown) and all(isinstance(lists.as_whole(label), Whole) for label in inputs):
        return None
    return outputs


def _by_rule(node: NodeDef, inputs: Sequence[Label]) -> Outputs:
    try:
        for rule in RULES.get(node.op, ()):
            if (outputs := rule(Call(node, inputs))) is not None:
                return outputs
        raise Unproved() if node.op in RULES else Unproved("has no rule for a batch")
    except Unproved as error:
        return Unknown(node, str(error))
    except _MALFORMED:
        return Unknown(node, str(Unproved()))
