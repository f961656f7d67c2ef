"""A user's small TensorFlow function, such as a `normalizer_fn` or an activation, rewritten op by op in `keras.ops`.

A `Lambda` layer would need the user's code wherever the model is loaded. These ops are stored as data.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from estimator_export._base.graph.ops import IDENTITIES, SlicePart, slice_part
from estimator_export.errors import ConfigError

v1 = tf.compat.v1

# TensorFlow's ops, and the functions of `keras.ops` that take the same arguments.
SAME = {
    "Abs": "abs",
    "Add": "add",
    "AddV2": "add",
    "Ceil": "ceil",
    "Cos": "cos",
    "DivNoNan": "divide_no_nan",
    "Elu": "elu",
    "Equal": "equal",
    "Erf": "erf",
    "Exp": "exp",
    "Expm1": "expm1",
    "Floor": "floor",
    "FloorDiv": "floor_divide",
    "FloorMod": "mod",
    "Greater": "greater",
    "GreaterEqual": "greater_equal",
    "IsFinite": "isfinite",
    "IsNan": "isnan",
    "Less": "less",
    "LessEqual": "less_equal",
    "Log": "log",
    "Log1p": "log1p",
    "LogicalAnd": "logical_and",
    "LogicalNot": "logical_not",
    "LogicalOr": "logical_or",
    "Maximum": "maximum",
    "Minimum": "minimum",
    "Mul": "multiply",
    "Neg": "negative",
    "NotEqual": "not_equal",
    "OnesLike": "ones_like",
    "Pow": "power",
    "RealDiv": "divide",
    "Reciprocal": "reciprocal",
    "Relu": "relu",
    "Relu6": "relu6",
    "Round": "round",
    "Rsqrt": "rsqrt",
    "Select": "where",
    "SelectV2": "where",
    "Selu": "selu",
    "Sigmoid": "sigmoid",
    "Sign": "sign",
    "Sin": "sin",
    "Softmax": "softmax",
    "Softplus": "softplus",
    "Softsign": "softsign",
    "Sqrt": "sqrt",
    "Square": "square",
    "Sub": "subtract",
    "Tanh": "tanh",
    "ZerosLike": "zeros_like",
}
_ACTIVATIONS = frozenset({"elu", "relu", "relu6", "selu", "sigmoid", "softplus", "softsign", "tanh"})


@dataclasses.dataclass(frozen=True, eq=False)
class Formula:
    """A function of `keras.ops` by name, and its arguments: other formulas, or constants."""

    function: str
    arguments: tuple[Any, ...] = ()

    def __call__(self, x: object, known: dict["Formula", Any] | None = None) -> Any:
        """The value at `x`. Calls that are given one `known` dict share their common parts."""
        known = {} if known is None else known
        if self is X:
            return x
        if self not in known:
            values = [one(x, known) if isinstance(one, Formula) else one for one in self.arguments]
            known[self] = (_OWN.get(self.function) or getattr(keras.ops, self.function))(*values)
        return known[self]

    def __str__(self) -> str:
        if self is X:
            return "x"
        shown = (str(one.tolist() if isinstance(one, np.ndarray) else one) for one in self.arguments)
        return f"{self.function}({', '.join(shown)})"

    @property
    def activation(self) -> str | None:
        """The name by which a Keras layer knows this function, if there is one."""
        return self.function if self.function in _ACTIVATIONS and self.arguments == (X,) else None


X = Formula("x")
OF_ONE_INPUT: dict[str, Callable[[tf.Operation, Formula], Formula]] = {
    "Cast": lambda op, x: Formula("cast", (x, op.outputs[0].dtype.name)),
    "Erfc": lambda _, x: Formula("subtract", (1.0, Formula("erf", (x,)))),
    "LeakyRelu": lambda op, x: Formula("leaky_relu", (x, op.get_attr("alpha"))),
}
"""The formulas of some ops that are not in `SAME`, given that of their input."""


def translate(function: Callable[[Any], Any] | None, spec: tf.TensorSpec, role: str) -> Formula:
    """The formula of a function from a tensor to a tensor. `None` is the identity."""
    return translate_each(lambda x: {"": function(x)}, spec, role)[""] if function else X


def translate_each(function: Callable[[Any], Mapping[str, Any]], spec: tf.TensorSpec, role: str) -> dict[str, Formula]:
    """The formulas of a function that gives a dict. An error calls it `role`."""
    with tf.Graph().as_default():
        x = v1.placeholder(spec.dtype, spec.shape)
        results = function(x)
        reader = _Reader(x, role)
        formulas = {key: reader.read(result) for key, result in results.items()}
    if not all(isinstance(formula, Formula) for formula in formulas.values()):
        raise ConfigError(f"{role} gives a constant, which stock Keras layers cannot reproduce.")
    return formulas


class _Reader:
    def __init__(self, x: tf.Tensor, role: str) -> None:
        self._read: dict[str, Any] = {x.name: X}
        self._role = role

    def read(self, tensor: tf.Tensor) -> Any:
        """A tensor's formula, or its value if it does not depend on the input."""
        if tensor.name not in self._read:
            self._read[tensor.name] = self._translate(tensor)
        return self._read[tensor.name]

    def _translate(self, tensor: tf.Tensor) -> Any:
        op = tensor.op
        if op.type in IDENTITIES:
            return self.read(op.inputs[tensor.value_index])
        if op.op_def.is_stateful:
            raise self._refusal(op)
        inputs = [self.read(one) for one in op.inputs]
        if not any(isinstance(one, Formula) for one in inputs):
            return _constant(tensor)
        if op.type in SAME:
            return Formula(SAME[op.type], tuple(inputs))
        if op.type in OF_ONE_INPUT:
            return OF_ONE_INPUT[op.type](op, inputs[0])
        if op.type == "ExpandDims":
            return Formula("expand_dims", tuple(inputs))
        if op.type == "ConcatV2" and _is_last_axis(inputs[-1], tensor):
            return Formula("hstack", tuple(inputs[:-1]))
        if op.type == "ArgMax" and _is_last_axis(inputs[1], op.inputs[0]):
            return Formula("first_largest", (inputs[0],))
        if op.type == "StridedSlice" and _cuts_last_axis(op, inputs[3]):
            return Formula("columns", (inputs[0], int(inputs[1][1]), int(inputs[2][1])))
        raise self._refusal(op)

    def _refusal(self, op: tf.Operation) -> ConfigError:
        return ConfigError(
            f"{self._role} uses the op {op.type}, which to_keras cannot write in stock Keras layers. It can write "
            "arithmetic, comparisons and the usual activations, with constants."
        )


def _constant(tensor: tf.Tensor) -> Any:
    value = tf.get_static_value(tensor)
    if value is None:
        with v1.Session() as session:
            value = session.run(tensor)
    return value.item() if np.ndim(value) == 0 else value


def _is_last_axis(axis: int, matrix: tf.Tensor) -> bool:
    return matrix.shape.rank == 2 and axis in (1, -1)


def _cuts_last_axis(op: tf.Operation, strides: np.ndarray) -> bool:
    """Whether the op is `x[..., a:b]`."""
    parts = [slice_part(op.node_def, at) for at in (0, 1)]
    return parts == [SlicePart("ellipsis"), SlicePart("range")] and list(strides) == [1, 1]


def first_largest(x: object, axis: int = -1) -> Any:
    """`argmax`. Keras's own reads the sign bits of floats, which ONNX cannot do, so it is given integers."""
    ops = keras.ops
    is_largest = ops.cast(ops.equal(x, ops.max(x, axis=axis, keepdims=True)), "int32")
    return ops.cast(ops.argmax(is_largest, axis=axis), "int64")


def boundaries_above(x: object, boundaries: Sequence[float]) -> Any:
    """How many boundaries lie above each value. That gives its bucket, since ONNX has no op like `Discretization`'s."""
    ops = keras.ops
    is_above = ops.less(ops.expand_dims(x, -1), np.array(boundaries, np.float32))
    return ops.sum(ops.cast(is_above, "int32"), axis=-1)


_OWN: dict[str, Callable[..., Any]] = {
    "columns": lambda x, start, end: x[:, start:end],
    "first_largest": first_largest,
    "hstack": lambda *parts: keras.ops.concatenate(list(parts), axis=-1),
}
