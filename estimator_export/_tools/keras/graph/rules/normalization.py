"""Batch and layer normalization, as one fused op or spelled out in any of the usual ways."""

from collections.abc import Collection, Iterator, Sequence

import keras
import numpy as np
import tensorflow as tf

from estimator_export._base.graph import ops
from estimator_export._tools.keras.graph.builder import Builder, Rule, Step, Unsupported, applied
from estimator_export._tools.keras.graph.contents import Weight
from estimator_export._tools.keras.graph.rules.patterns import Bound, Pattern, matches
from estimator_export._tools.keras.keras3 import Symbolic

_SPREAD = ("Add", "variance", "epsilon")
_FACTOR = [("Mul", ("Rsqrt", _SPREAD), "gamma"), ("Rsqrt", _SPREAD)]
_NEGATED = ("Mul", ("Neg", "mean"), "factor")
_SHIFT = [("Sub", "beta", ("Mul", "mean", "factor")), ("Add", _NEGATED, "beta"), _NEGATED]
_FOLDED: Pattern = ("Add", ("Mul", "x", "factor"), _SHIFT)
"""`tf.nn.batch_normalization`, where "factor" is a `_FACTOR`."""

_CENTERED = ("Sub", "x", "mean")
_STANDARDIZED = [("Mul", _CENTERED, ("Rsqrt", _SPREAD)), ("RealDiv", _CENTERED, ("Sqrt", _SPREAD))]
_SCALED = [("Mul", _STANDARDIZED, "gamma"), ("RealDiv", ("Mul", "gamma", _CENTERED), ("Sqrt", _SPREAD))]
_TEXTBOOK: Pattern = [("Add", _SCALED, "beta"), *_SCALED]

_ROWS_AS_CHANNELS = ("Reshape", [(kind, ("Reshape", "x"), "ones", "zeros") for kind in ops.FUSED_BATCH_NORMS])
_FUSED_LAYER_NORM: Pattern = ("Add", ("Mul", _ROWS_AS_CHANNELS, "gamma"), "beta")
"""Keras 2's, which hands each row to the fused op as a channel."""


def _spelled_out(builder: Builder, tensor: tf.Tensor) -> Step | None:
    for found in _formulas(builder, tensor):
        epsilon, rank = builder.contents.number(found["epsilon"]), found["x"].shape.rank
        learned = {role: builder.weight(found[role]) for role in ("gamma", "beta") if role in found}
        weights: dict[str, Weight] = {role: weight for role, weight in learned.items() if weight}
        if epsilon is None or not rank or len(weights) < len(learned):
            continue
        mean, variance = builder.weight(found["mean"]), builder.weight(found["variance"])
        if mean and variance:
            axes = {_axes(weight, rank) for weight in (mean, variance, *weights.values())}
            if len(axes) == 1 and len(only := axes.pop()) == 1:
                return _batch_norm(builder, found["x"], only[0], epsilon, weights, (mean, variance))
        elif (reduced := _reduced_axes(builder, found)) and all(
            _axes(one, rank) == reduced for one in weights.values()
        ):
            return _layer_norm(builder, found["x"], reduced, epsilon, weights)
    return None


def _formulas(builder: Builder, tensor: tf.Tensor) -> Iterator[Bound]:
    for found in matches(builder.contents, _FOLDED, tensor):
        yield from matches(builder.contents, _FACTOR, found["factor"], found)
    yield from matches(builder.contents, _TEXTBOOK, tensor)


def _axes(weight: Weight, rank: int) -> tuple[int, ...]:
    """The axes of a tensor along which a weight that is broadcast against it varies."""
    first = rank - len(weight.shape)
    return tuple(first + at for at, size in enumerate(weight.shape) if size > 1) or (rank - 1,)


def _reduced_axes(builder: Builder, found: Bound) -> tuple[int, ...] | None:
    """The axes over which the mean and the variance are those of `x` itself, if the batch is not among them.

    TensorFlow's versions and old code write the two in many ways, so they are known by their values.
    """
    flat, x, moments = builder.contents.flat, found["x"], [found["mean"], found["variance"]]
    between = flat.scope.upstream([one.name for one in moments], [x.name]).values()
    if any(node.op in (*ops.PLACEHOLDERS, *ops.VARIABLE_OPS) for node in between):
        return None
    values = np.random.default_rng(0).normal(1, 2, [size or 3 for size in x.shape.as_list()])
    try:
        mean, variance = flat.session.run(moments, {x: values})
    except tf.errors.OpError:
        return None
    if not mean.ndim == variance.ndim == values.ndim:
        return None
    axes = tuple(axis for axis, size in enumerate(values.shape) if size > mean.shape[axis])
    exact = values.mean(axes, keepdims=True), values.var(axes, keepdims=True)
    pairs = zip((mean, variance), exact, strict=True)
    are_moments = all(got.shape == wanted.shape and np.allclose(got, wanted, 1e-4, 1e-4) for got, wanted in pairs)
    return axes if are_moments and 0 not in axes else None


def _fused(builder: Builder, tensor: tf.Tensor) -> Step | None:
    op = tensor.op
    if op.get_attr("is_training") or tensor.value_index:
        raise Unsupported("it normalizes by the batch, as in training. If a tensor switches that, pin it with --set")
    gamma, beta, mean, variance = map(builder.weight, op.inputs[1:])
    axis = 1 if ops.is_channels_first(op.node_def) else -1
    learned = {"gamma": op.inputs[1], "beta": op.inputs[2]}
    neutral = [role for role, one in learned.items() if _is_neutral(role, builder.contents.constant(one))]
    weights = {role: weight for role, weight in (("gamma", gamma), ("beta", beta)) if weight and role not in neutral}
    if mean and variance and len(weights) + len(neutral) == 2:
        return _batch_norm(builder, op.inputs[0], axis, op.get_attr("epsilon"), weights, (mean, variance))

    def computed(_: Builder, __: tf.Tensor, x: Symbolic, *parameters: Symbolic) -> Symbolic:
        scale, offset, *statistics = (builder.symbolic(one, tensor.dtype) for one in parameters)
        return keras.ops.batch_normalization(x, *statistics, axis, offset, scale, op.get_attr("epsilon"))

    return Step(op.inputs, lambda *values: applied(computed, builder, tensor, values))


def _fused_layer_norm(builder: Builder, tensor: tf.Tensor) -> Step | None:
    contents = builder.contents
    for found in matches(contents, _FUSED_LAYER_NORM, tensor):
        gamma, beta, rank = builder.weight(found["gamma"]), builder.weight(found["beta"]), found["x"].shape.rank
        fused = next(op for op in found["ones"].consumers() if op.type in ops.FUSED_BATCH_NORMS)
        if (
            gamma
            and beta
            and rank
            and fused.get_attr("is_training")
            and contents.made_by(found["ones"], "Fill", "Const")
        ):
            weights = {"gamma": gamma, "beta": beta}
            return _layer_norm(builder, found["x"], _axes(gamma, rank), fused.get_attr("epsilon"), weights)
    return None


def _is_neutral(role: str, value: np.ndarray | None) -> bool:
    """Whether a constant stands in for a weight that the layer was made without."""
    return value is not None and bool((value == (role == "gamma")).all())


def _batch_norm(
    builder: Builder, x: tf.Tensor, axis: int, epsilon: float, learned: dict[str, Weight], statistics: Sequence[Weight]
) -> Step:
    learned = {role: one for role, one in learned.items() if not (one.is_constant and _is_neutral(role, one.value))}
    nodes = [node for weight in statistics for node in weight.nodes]
    config = {
        "axis": -1 if axis + 1 == x.shape.rank else axis,
        "epsilon": _rounded(epsilon),
        "scale": "gamma" in learned,
        "center": "beta" in learned,
    }
    arguments = {}
    if momentum := builder.training.momentum(nodes):
        config |= {"momentum": momentum, "trainable": True}
    elif builder.training.holds_still(nodes):
        arguments["training"] = False
        config["momentum"] = 1.0  # An older Keras overrides that argument in `fit`.
    elif not learned:
        config["trainable"] = True
    weights = [*learned.values(), *statistics]
    values = [weight.value.ravel() for weight in weights]
    return Step(
        [x], lambda given: builder.call(keras.layers.BatchNormalization, config, weights, values, given, **arguments)
    )


def _layer_norm(
    builder: Builder, x: tf.Tensor, axes: Sequence[int], epsilon: float, learned: dict[str, Weight]
) -> Step:
    config = {
        "axis": [axis - x.shape.rank for axis in axes],
        "epsilon": _rounded(epsilon),
        "scale": "gamma" in learned,
        "center": "beta" in learned,
    }
    weights = list(learned.values())

    def build(given: Symbolic) -> Symbolic:
        if not weights:
            return builder.stock(keras.layers.LayerNormalization, given, **config)
        values = [weight.value.reshape([given.shape[axis] for axis in axes]) for weight in weights]
        return builder.call(keras.layers.LayerNormalization, config, weights, values, given)

    return Step([x], build)


def _rounded(number: float) -> float:
    """The number that a float32 was written as."""
    return float(str(np.float32(number)))


RULES: list[tuple[Collection[str], Rule]] = [
    ((*ops.ADDS, "BiasAdd"), _fused_layer_norm),
    ((*ops.ADDS, "BiasAdd", "Mul", "RealDiv"), _spelled_out),
    (ops.FUSED_BATCH_NORMS, _fused),
]
