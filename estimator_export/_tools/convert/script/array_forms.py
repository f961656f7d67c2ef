"""The NumPy form of each op that arranges arrays or computes with numbers."""

from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._base.graph.ops import ADDS, slice_part
from estimator_export._tools.convert.script import code
from estimator_export._tools.convert.script.code import Code, call, form, listed
from estimator_export._tools.convert.script.translation import Form, NoFormError, Translation

_ELEMENTWISE = {
    **dict.fromkeys((*ADDS, "BiasAdd"), "{} + {}"),
    **{"Sub": "{} - {}", "Mul": "{} * {}", "RealDiv": "{} / {}", "FloorDiv": "{} // {}", "FloorMod": "{} % {}"},
    **{"Less": "{} < {}", "LessEqual": "{} <= {}", "Greater": "{} > {}", "GreaterEqual": "{} >= {}"},
    **{"Equal": "{} == {}", "NotEqual": "{} != {}", "LogicalAnd": "{} & {}", "LogicalOr": "{} | {}"},
    **{"Neg": "-{}", "Abs": "abs({})", "Pow": "{} ** {}", "Square": "{} ** 2", "SquaredDifference": "({} - {}) ** 2"},
    **{"Rsqrt": "1 / np.sqrt({})", "Reciprocal": "1 / {}", "Relu": "np.maximum({}, 0)", "Rint": "np.rint({})"},
    **{"LogicalNot": "np.logical_not({})", "ClipByValue": "np.clip({}, {}, {})", "SelectV2": "np.where({}, {}, {})"},
    **{"Maximum": "np.maximum({}, {})", "Minimum": "np.minimum({}, {})", "TruncateMod": "np.fmod({}, {})"},
    **{"Shape": "np.array(np.shape({}), 'int64')", "Size": "np.size({})", "Rank": "np.ndim({})"},
    **{"Where": "np.argwhere({})", "OnesLike": "np.ones_like({})", "Range": "np.arange({}, {}, {})"},
    **{"GatherNd": "{}[tuple(np.moveaxis({}, -1, 0))]"},
    **{
        name: f"np.{name.lower()}({{}})"
        for name in (
            *("Sqrt", "Exp", "Expm1", "Log", "Log1p", "Floor", "Ceil", "Round", "Sign", "Sin", "Cos", "Tanh"),
            *("IsNan", "IsInf", "IsFinite"),
        )
    },
}
_REDUCTIONS = {"Sum": "sum", "Mean": "mean", "Prod": "prod", "Max": "max", "Min": "min", "All": "all", "Any": "any"}
_WITH_A_SETTING = {
    "Reshape": "np.reshape",
    "ExpandDims": "np.expand_dims",
    "Transpose": "np.transpose",
    "BroadcastTo": "np.broadcast_to",
    "ReverseV2": "np.flip",
    "ArgMax": "np.argmax",
    "ArgMin": "np.argmin",
}


def dtype_of(tensor: tf.Tensor) -> Code:
    return Code("object") if tensor.dtype == tf.string else code.literal(tensor.dtype.name)


def _array(t: Translation, tensor: tf.Tensor) -> Code:
    """A lone string may be bare bytes, which NumPy would take for an array of characters."""
    if tensor.dtype == tf.string and not tensor.shape.rank:
        return call("np.array", t.of(tensor), Code("object"), hint="text")
    return t.of(tensor)


def _elementwise(t: Translation, tensor: tf.Tensor) -> Code:
    hint = {tf.bool: "condition", tf.string: "texts"}.get(tensor.dtype, "values")
    return form(_ELEMENTWISE[tensor.op.type], *map(t.of, tensor.op.inputs), hint=hint)


def _with_a_setting(t: Translation, tensor: tf.Tensor) -> Code:
    values, setting = tensor.op.inputs
    array = _array(t, values)
    return call(_WITH_A_SETTING[tensor.op.type], array, t.plain(setting), hint=array.hint)


def _reduction(t: Translation, tensor: tf.Tensor) -> Code:
    values, axes = tensor.op.inputs
    options: dict[str, Any] = {"keepdims": True} if tensor.op.get_attr("keep_dims") else {}
    if tensor.op.type in ("Max", "Min") and tensor.dtype.is_integer:  # There may be no values.
        options["initial"] = int(tensor.dtype.min if tensor.op.type == "Max" else tensor.dtype.max)
    if tensor.op.type == "Mean" and tensor.dtype.is_integer:
        raise NoFormError(tensor.op)
    given = t.static(axes)
    axis = call("tuple", call("np.ravel", t.of(axes))) if given is None else tuple(given.ravel().tolist())
    return call(f"np.{_REDUCTIONS[tensor.op.type]}", t.of(values), axis, **options)


def _cast(t: Translation, tensor: tf.Tensor) -> Code:
    values = t.of(tensor.op.inputs[0])
    return form("np.asarray({}).astype({})", values, dtype_of(tensor), hint=values.hint)


def _select(t: Translation, tensor: tf.Tensor) -> Code:
    """The condition of this older op may be a vector that picks whole rows."""
    condition, first, second = tensor.op.inputs
    if condition.shape.rank == 0 or (condition.shape.rank and condition.shape.rank == first.shape.rank):
        return call("np.where", *map(t.of, tensor.op.inputs))
    return form("np.where(np.transpose({}), {}.T, {}.T).T", t.of(condition), t.of(first), t.of(second))


def _squeeze(t: Translation, tensor: tf.Tensor) -> Code:
    values = t.of(tensor.op.inputs[0])
    return call("np.squeeze", values, tuple(tensor.op.get_attr("squeeze_dims")) or None, hint=values.hint)


def _pack(t: Translation, tensor: tf.Tensor) -> Code:
    parts, axis = listed(map(t.of, tensor.op.inputs)), tensor.op.get_attr("axis")
    return (
        call("np.stack", parts, axis) if axis and tensor.shape.rank != 1 else call("np.array", parts, dtype_of(tensor))
    )


def _unpack(t: Translation, tensor: tf.Tensor) -> Code:
    return call("np.take", t.of(tensor.op.inputs[0]), tensor.value_index, tensor.op.get_attr("axis"))


def _concatenate(t: Translation, tensor: tf.Tensor) -> Code:
    *parts, axis = tensor.op.inputs
    return call("np.concatenate", listed(map(t.of, parts)), t.setting(axis), hint=t.of(parts[0]).hint)


def _split(t: Translation, tensor: tf.Tensor) -> Code:
    axis, values = tensor.op.inputs
    return form("{}[{}]", call("np.split", t.of(values), len(tensor.op.outputs), t.setting(axis)), tensor.value_index)


def _gather(t: Translation, tensor: tf.Tensor) -> Code:
    values, indices, *axis = tensor.op.inputs
    if tensor.op.type == "GatherV2" and tensor.op.get_attr("batch_dims"):
        raise NoFormError(tensor.op, " with batch_dims")
    along = t.setting(axis[0]) if axis else 0
    wrapped = t.source(values).op
    if wrapped.type == "ExpandDims" and along == 0 and t.setting(wrapped.inputs[1]) == 0:
        index = t.static(indices)
        if index is not None and index.tolist() == 0:  # This is how a loop of ours copies its result.
            return t.of(wrapped.inputs[0])
    return call("np.take", t.of(values), t.of(indices), along)


def _tile(t: Translation, tensor: tf.Tensor) -> Code:
    values, multiples = tensor.op.inputs
    counts = t.source(multiples).op
    if values.dtype == tf.string and t.static(values) is not None and counts.type == "Pack":
        first, *others = map(t.static, counts.inputs)
        if first is None and all(one is not None and one == 1 for one in others):  # A row of labels for each instance.
            return t.of(values)
    return call("np.tile", t.of(values), t.plain(multiples))


def _fill(t: Translation, tensor: tf.Tensor) -> Code:
    shape, value = tensor.op.inputs
    return call("np.full", t.plain(shape), t.of(value), dtype_of(tensor), hint="filler")


def _zeros_like(t: Translation, tensor: tf.Tensor) -> Code:
    return call("np.full_like", _array(t, tensor.op.inputs[0]), b"" if tensor.dtype == tf.string else 0, hint="filler")


def _pad(t: Translation, tensor: tf.Tensor) -> Code:
    values, margins, *filler = tensor.op.inputs
    value = t.of(filler[0]) if filler else b"" if tensor.dtype == tf.string else 0
    if tensor.dtype == tf.string:
        value = call("np.array", value, Code("object"))
    return call("np.pad", t.of(values), t.plain(margins), constant_values=value)


def _cumulative_sum(t: Translation, tensor: tf.Tensor) -> Code:
    if tensor.op.get_attr("exclusive") or tensor.op.get_attr("reverse"):
        raise NoFormError(tensor.op, " that is exclusive or reversed")
    return call("np.cumsum", t.of(tensor.op.inputs[0]), t.setting(tensor.op.inputs[1]))


def _count(t: Translation, tensor: tf.Tensor) -> Code:
    values, size, weights = tensor.op.inputs
    if np.size(t.setting(weights)):
        raise NoFormError(tensor.op, " with weights")
    return form("np.bincount(np.ravel({}), minlength={})[:{}]", t.of(values), t.of(size), t.of(size), hint="counts")


def _slice(t: Translation, tensor: tf.Tensor) -> Code:
    values, begin, size = tensor.op.inputs
    if not (rank := begin.shape.num_elements()):
        raise NoFormError(tensor.op)
    sizes, parts, bounds = t.static(size), [], []
    for axis in range(rank):
        start = _element(t, begin, axis)
        if sizes is not None and sizes[axis] < 0:
            parts.append("{}:")
            bounds.append(start)
        else:  # A computed size may be -1 too.
            length = _element(t, size, axis)
            parts.append("{}:{} + {}" if sizes is not None else "{}:{} + {} if {} >= 0 else None")
            bounds += [start, start, length] + [length] * (sizes is None)
    return form(f"{{}}[{', '.join(parts)}]", t.of(values), *bounds)


def _strided_slice(t: Translation, tensor: tf.Tensor) -> Code:
    op = tensor.op
    values, begin, end, strides = op.inputs
    if _is_only_row(t, op) or not (steps := t.setting(strides)):
        return t.of(values)
    parts, bounds = [], []
    for axis, stride in enumerate(steps):
        kind, from_start, to_end = slice_part(op.node_def, axis)
        if kind in ("ellipsis", "new"):
            parts.append("..." if kind == "ellipsis" else "None")
        elif kind == "pick":
            parts.append("{}")
            bounds.append(_element(t, begin, axis))
        else:
            parts.append(f"{'' if from_start else '{}'}:{'' if to_end else '{}'}{f':{stride}' if stride != 1 else ''}")
            bounds += [_element(t, one, axis) for one, is_open in ((begin, from_start), (end, to_end)) if not is_open]
    array = _array(t, values)
    return array if parts == ["..."] else form(f"{{}}[{', '.join(parts)}]", array, *bounds, hint=array.hint)


def _is_only_row(t: Translation, op: tf.Operation) -> bool:
    """Whether a slice is `values[splits[:-1][0] : splits[1:][0]]`, where the values come from one string."""

    def splits_behind(bound: tf.Tensor) -> tf.Tensor | None:
        for kind in ("Pack", "StridedSlice", "StridedSlice"):
            if (maker := t.source(bound).op).type != kind:
                return None
            bound = maker.inputs[0]
        return t.source(bound)

    first, last = splits_behind(op.inputs[1]), splits_behind(op.inputs[2])
    makers = ("StringSplit", "StringSplitV2", "StringNGrams", "UnicodeDecode")
    return first is not None and first is last and t.source(op.inputs[0]).op.type in makers


def _element(t: Translation, vector: tf.Tensor, at: int) -> Code:
    if (values := t.static(vector)) is not None:
        return code.literal(values[at])
    packed = t.source(vector).op
    return t.of(packed.inputs[at]) if packed.type == "Pack" else form("{}[{}]", t.of(vector), at)


FORMS: dict[str, Form] = {
    **dict.fromkeys(_ELEMENTWISE, _elementwise),
    **dict.fromkeys(_WITH_A_SETTING, _with_a_setting),
    **dict.fromkeys(_REDUCTIONS, _reduction),
    **dict.fromkeys(("Gather", "GatherV2"), _gather),
    **dict.fromkeys(("Pad", "PadV2"), _pad),
    "Bincount": _count,
    "Cast": _cast,
    "ConcatV2": _concatenate,
    "Cumsum": _cumulative_sum,
    "Fill": _fill,
    "Pack": _pack,
    "Select": _select,
    "Slice": _slice,
    "Split": _split,
    "Squeeze": _squeeze,
    "StridedSlice": _strided_slice,
    "Tile": _tile,
    "Unpack": _unpack,
    "ZerosLike": _zeros_like,
}
