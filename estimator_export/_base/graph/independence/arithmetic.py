"""Rules for ops that work on each element, or along some axes."""

from estimator_export._base.graph.independence.calls import (
    Call,
    Outputs,
    Rules,
    avoid_rows,
    broadcast,
    common,
    common_shape,
    replaced,
)
from estimator_export._base.graph.independence.labels import (
    Label,
    Length,
    Masked,
    Resource,
    Rows,
    Shape,
    Unproved,
    Verdict,
    Whole,
    is_int,
    row_axis,
)
from estimator_export._base.wire import dtypes

RULES = Rules()


@RULES.of(
    """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Digamma Elu Erf Erfc Exp Expm1 Floor Inv Invert IsFinite IsInf
    IsNan LeakyRelu Lgamma Log Log1p Neg Reciprocal Relu Relu6 Rint Round Rsqrt Selu Sigmoid Sign Sin Sinh Softplus
    Softsign Sqrt Square Tan Tanh Cast ZerosLike OnesLike CheckNumerics Bucketize FakeQuantWithMinMaxArgs
    FakeQuantWithMinMaxVars AsString StringToNumber StringLength StringLower StringUpper StringStrip StringToHashBucket
    StringToHashBucketFast StringToHashBucketStrong StaticRegexReplace StaticRegexFullMatch RegexReplace RegexFullMatch
    DecodeBase64 EncodeBase64 UnicodeTranscode"""
)
def _each_element(call: Call) -> Label:
    """Any input after the first is a scalar."""
    return call.dense(call.shape_or_none(0))


@RULES.of("LogicalNot")
def _not(call: Call) -> Label:
    if isinstance(verdict := call.inputs[0], Verdict):
        return Verdict(not verdict.of_all, verdict.count)
    return _each_element(call)


@RULES.of(
    """Add AddV2 Sub Mul Div RealDiv DivNoNan MulNoNan FloorDiv FloorMod Mod TruncateDiv Pow Maximum Minimum Atan2
    SquaredDifference Xdivy Xlogy Xlog1py Less LessEqual Greater GreaterEqual BitwiseAnd BitwiseOr BitwiseXor LeftShift
    RightShift ClipByValue StringJoin Substr"""
)
def _broadcast(call: Call) -> Label:
    return call.dense(broadcast([call.shape(at) for at in range(len(call.inputs))]))


@RULES.of("SelectV2")
def _where(call: Call) -> Label:
    return _masked(_broadcast(call), call.inputs[0], call.inputs[2])


def _masked(result: Label, mask: Label, otherwise: Label) -> Label:
    """Notes what a choice leaves alone, which a loop over unfinished rows depends on."""
    if isinstance(result, Rows) and isinstance(mask, Rows) and len(mask.shape) == 1:
        return Masked(result.shape, mask, otherwise)
    return result


@RULES.of("LogicalAnd LogicalOr")
def _logical(call: Call) -> Label:
    is_and = call.node.op == "LogicalAnd"
    verdicts = [label for label in call.inputs if isinstance(label, Verdict)]
    if len({verdict.of_all for verdict in verdicts}) != 1:
        return _masked(_broadcast(call), call.inputs[0], call.inputs[0]) if is_and else _broadcast(call)
    if not all(isinstance(label, Verdict) or _is_shared_scalar(label) for label in call.inputs):
        raise Unproved()
    return Verdict(verdicts[0].of_all, any_of=verdicts[0].any_of if is_and and len(verdicts) == 1 else None)


def _is_shared_scalar(label: Label) -> bool:
    return isinstance(label, Whole) and label.shape == () and not label.is_single


@RULES.of("Equal NotEqual")
def _equal(call: Call) -> Label:
    if not call.option("incompatible_shape_error", True):  # Shapes that do not fit then give one scalar.
        for sizes in zip(call.shape(0)[::-1], call.shape(1)[::-1], strict=False):
            is_known = is_int(sizes[0]) or (isinstance(sizes[0], Length) and sizes[0].is_exact)
            if 1 not in sizes and not (is_known and sizes[0] == sizes[1]):
                raise Unproved("compares shapes that may not fit")
    return _broadcast(call)


@RULES.of("AddN")
def _add_all(call: Call) -> Label:
    return call.dense(common_shape([call.shape(at) for at in range(len(call.inputs))]))


@RULES.of("Select")
def _select(call: Call) -> Label:
    """Its condition is a scalar, a vector along the first axis, or of the values' shape."""
    condition, shape = call.shape(0), common_shape([call.shape(1), call.shape(2)])
    if len(condition) == 1:
        return call.dense(replaced(shape, 0, common([condition[0], shape[0]])))
    return call.dense(common_shape([condition, shape]) if condition else shape)


@RULES.of("BiasAdd")
def _bias_add(call: Call) -> Label:
    shape = call.shape(0)
    axis = 1 if call.option("data_format", b"NHWC") == b"NCHW" else -1
    return call.dense(replaced(shape, axis, common([shape[axis], *call.weights(1, 1)])))


@RULES.of("LookupTableFindV2")
def _look_up(call: Call) -> Label:
    if call.take(0, Resource).holds != () or call.weights(2) != ():
        raise Unproved()
    return call.dense(call.shape_or_none(1))


@RULES.of("DecodeRaw DecodePaddedRaw")
def _decode_raw(call: Call) -> Label:
    length = None
    if call.node.op == "DecodePaddedRaw" and call.dtype("out_type") == dtypes.DTYPES["uint8"].number:
        (length,) = call.numbers(1)
    return call.dense((*call.shape(0), length))


def reduced(call: Call, shape: Shape) -> tuple[set[int], Shape]:
    """The axes that a reduction takes away, and the shape that is left."""
    axes = {range(len(shape))[axis] for axis in call.constants(1)}
    if call.option("keep_dims", False):
        return axes, tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    return axes, tuple(size for axis, size in enumerate(shape) if axis not in axes)


@RULES.of("Sum Mean Max Min Prod EuclideanNorm ReduceJoin ArgMax ArgMin")
def _reduce(call: Call) -> Label:
    return call.dense(reduced(call, call.shape(0))[1])


@RULES.of("All Any")
def _all_or_any(call: Call) -> Label:
    values = call.inputs[0]
    if isinstance(values, Verdict) and not call.constants(1):
        return values
    if isinstance(values, Rows) and reduced(call, values.shape)[1] == ():
        return Verdict(of_all=True) if call.node.op == "All" else Verdict(of_all=False, any_of=values)
    return _reduce(call)


@RULES.of("Softmax LogSoftmax LRN RGBToHSV HSVToRGB")
def _along_last_axis(call: Call) -> Label:
    avoid_rows(call.shape(0), -1)
    return call.dense(call.shape(0))


@RULES.of("Cumsum Cumprod CumulativeLogsumexp ReverseV2")
def _along_axes(call: Call) -> Label:
    shape = call.shape_or_none(0)
    if shape is not None and row_axis(shape) is not None:
        avoid_rows(shape, *call.constants(1))
    return call.dense(shape)


@RULES.of("ReverseSequence")
def _reverse_sequence(call: Call) -> Label:
    shape, axis = call.shape(0), call.option("batch_dim", 0)
    avoid_rows(shape, call.option("seq_dim", 0))
    return call.dense(replaced(shape, axis, common([shape[axis], *call.shape(1, 1)])))


@RULES.of("TopKV2")
def _top_k(call: Call) -> Outputs:
    shape = replaced(call.shape(0), -1, *call.numbers(1))
    return {"values": [call.dense(shape)], "indices": [call.dense(shape)]}


@RULES.of("OneHot")
def one_hot(call: Call) -> Label:
    shape = call.shape(0)
    axis = range(len(shape) + 1)[call.option("axis", -1)]
    return call.dense((*shape[:axis], *call.numbers(1), *shape[axis:]))
