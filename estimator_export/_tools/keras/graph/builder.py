"""Builds the Keras counterpart of a graph's tensor, and of all that it needs, by rules that it is given."""

import contextlib
import dataclasses
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import keras
import numpy as np
import tensorflow as tf

from estimator_export._base.graph import ops
from estimator_export._base.graph.graph import inputs_first, walk
from estimator_export._base.tensor_types import KerasLayer
from estimator_export._tools.feature_columns.columns import plain_name
from estimator_export._tools.keras.graph import sizes
from estimator_export._tools.keras.graph.contents import Contents, Weight, evaluated
from estimator_export._tools.keras.graph.dropouts import Dropout
from estimator_export._tools.keras.graph.sizes import Sizes
from estimator_export._tools.keras.graph.training import LAYOUT_OPS, Training
from estimator_export._tools.keras.keras3 import Symbolic
from estimator_export._tools.keras.weights import spelling
from estimator_export.errors import first_line

Value: TypeAlias = Symbolic | np.ndarray | Sizes

_LARGEST_LISTED = 4096
"""A constant is listed in the model's JSON. One with more floats than this is stored as a weight."""


class Unsupported(Exception):
    """Why stock layers cannot compute an op. The builder adds the op."""

    def __init__(self, reason: str = "", op: tf.Operation | None = None) -> None:
        self.reason, self.op = reason, op


@dataclasses.dataclass(frozen=True)
class Step:
    """How to get one tensor: `build` is given the values of `inputs`. It may stand for several ops."""

    inputs: Sequence[tf.Tensor]
    build: Callable[..., Value]


Rule: TypeAlias = Callable[["Builder", tf.Tensor], Step | None]


def plain(function: Callable[..., Value]) -> Rule:
    """The rule for one op, from a function of the builder, the op's result, and its inputs as tensors or arrays."""

    def rule(builder: Builder, tensor: tf.Tensor) -> Step:
        return Step(tensor.op.inputs, lambda *values: applied(function, builder, tensor, values))

    return rule


def applied(function: Callable[..., Value], builder: "Builder", tensor: tf.Tensor, values: Sequence[Value]) -> Value:
    """See `plain`. An op whose inputs turn out to be constants is computed here and now."""
    if all(isinstance(value, np.ndarray) for value in values):
        return evaluated(tensor, values)
    given = zip(values, tensor.op.inputs, strict=True)
    return function(builder, tensor, *(as_tensor(value, one) for value, one in given))


def as_tensor(value: Value, tensor: tf.Tensor) -> Symbolic | np.ndarray:
    return value.tensor(tensor.dtype.name) if isinstance(value, Sizes) else value


def fixed(value: Value, what: str) -> Any:
    """An argument that Keras takes only as a constant, as Python numbers."""
    if not isinstance(value, np.ndarray):
        raise Unsupported(f"its {what} depends on the request")
    return value.tolist()


def operand(value: Symbolic | np.ndarray) -> Symbolic | np.ndarray | float:
    """A value as `keras.ops` best take it, and store it."""
    return value.item() if isinstance(value, np.ndarray) and not value.ndim else value


class Builder:
    """One attempt at a model.

    Args:
        inputs: The symbolic tensor for each of the graph's tensors that holds a feature.
        tied: The weights that are used in several ways, so that no `Dense` or other such layer may own them.

    Attributes:
        values: What has been built, by the name of the graph's tensor.
        layer_outputs: The names among those that a layer with weights gave.
        conflicts: The weights that two different layers have taken. They must be `tied` in the next attempt.
        shared: What a rule has built for several tensors at once, by a key of the rule's choice.
        placed: The dropouts that the model has.
    """

    def __init__(
        self,
        contents: Contents,
        training: Training,
        rules: Callable[[tf.Tensor], Iterable[Rule]],
        inputs: Mapping[str, Symbolic],
        tied: Collection[str],
    ) -> None:
        self.contents, self.training, self.inputs = contents, training, inputs
        self._rules, self._tied = rules, tied
        self.values: dict[str, Value] = {name: one for name, one in inputs.items() if not one.sparse}
        self.layer_outputs: list[str] = []
        self.conflicts: set[str] = set()
        self.shared: dict[Hashable, Any] = {}
        self.placed: set[Dropout] = set()
        self._names = {one.name for one in inputs.values()}
        self._layers: dict[Hashable, KerasLayer] = {}
        self._owners: dict[str, Hashable] = {}
        self._layer_calls = 0

    def value(self, tensor: tf.Tensor) -> Value:
        """Raises `Unsupported` for the first op on the way back that no rule covers."""
        flat, source, steps = self.contents.flat, self.contents.source, {}

        def inputs(name: str) -> list[str]:
            if name in self.values:
                return []
            with _blaming(flat.tensor(name).op):
                steps[name] = self._step(flat.tensor(name))
            return [source(one).name for one in list(steps[name].inputs)[::-1]]

        for name in inputs_first([source(tensor).name], inputs):
            if name not in self.values:
                with _blaming(flat.tensor(name).op):
                    self.values[name] = self._built(flat.tensor(name), steps[name])
        return self.values[source(tensor).name]

    def symbolic(self, value: Value, dtype: tf.DType) -> Symbolic:
        """Any value as a symbolic tensor, which is what a layer takes."""
        if isinstance(value, Sizes):
            return value.tensor(dtype.name)
        if sizes.is_symbolic(value):
            return value
        carrier = "int32" if dtype == tf.bool else dtype.name
        total = keras.ops.add(sizes.cast(self.zero, carrier), operand(value.astype(carrier)))
        return sizes.cast(total, dtype.name)

    @property
    def zero(self) -> Symbolic:
        """A symbolic 0. Everything in a functional model must descend from an input."""
        if "zero" not in self.shared:
            self.shared["zero"] = keras.ops.sum(sizes.zeros_like(next(iter(self.inputs.values()))))
        return self.shared["zero"]

    def weight(self, tensor: tf.Tensor) -> Weight | None:
        """The weight that a tensor holds, if a layer may own it."""
        weight = self.contents.weight(tensor)
        return None if weight is None or weight.name in self._tied else weight

    def call(
        self,
        kind: type,
        config: Mapping[str, object],
        weights: Sequence[Weight],
        values: Sequence[np.ndarray],
        x: Symbolic,
        **arguments: object,
    ) -> Symbolic:
        """Calls the layer that holds some of the graph's weights, as `values`. The first call makes it."""
        key = (kind, repr(config), *(weight.name for weight in weights))
        is_new = key not in self._layers
        if is_new:
            options = {"trainable": any(weight.trainable for weight in weights), **config}
            self._layers[key] = kind(
                **options, **_precision(weights[0].stored.dtype.name), name=self._name_for(weights[0])
            )
            for weight in weights:
                if self._owners.setdefault(weight.name, key) != key:
                    self.conflicts.add(weight.name)
        result = self._layers[key](x, **arguments)
        if is_new:
            self._layers[key].set_weights(values)
        self._layer_calls += 1
        return result

    def looked_up(self, table: Weight, ids: Symbolic) -> Symbolic:
        """Some rows of a matrix."""
        rows, width = table.shape
        config = {"input_dim": rows, "output_dim": width}
        return self.call(keras.layers.Embedding, config, [table], [table.value], ids)

    def held(self, weight: Weight) -> Symbolic:
        """A weight as a tensor, for arithmetic that no layer does. The nearest stock layer is `Embedding`."""
        ops = keras.ops
        if weight.name not in self.shared:
            stored = weight.stored
            table = dataclasses.replace(weight, shape=stored.shape if stored.ndim == 2 else (1, stored.size))
            ids = ops.subtract(ops.cumsum(ops.broadcast_to(ops.add(self.zero, 1), table.shape[:1]), axis=0), 1)
            self.shared[weight.name] = self.looked_up(table, ids)
            self._layer_calls -= 1
        whole = self.shared[weight.name]
        return whole if tuple(whole.shape) == weight.shape else ops.reshape(whole, weight.shape)

    def stock(self, kind: type, x: Symbolic, *arguments: object, **config: object) -> Symbolic:
        """Calls a new layer that has no weights."""
        return kind(*arguments, **config, **_precision(tf.nest.flatten(x)[0].dtype))(x)

    def dropped(self, x: Symbolic, dropouts: Iterable[Dropout]) -> Symbolic:
        """A tensor after some dropouts. All that read it share one mask, as they did."""
        for dropout in filter(self.training.rate, dropouts):
            key = (dropout, id(x))
            if key not in self.shared:
                noise_shape = dropout.noise_shape if len(dropout.noise_shape or ()) == len(x.shape) else None
                self.shared[key] = self.stock(
                    keras.layers.Dropout, x, self.training.rate(dropout), noise_shape, name=self.name(dropout.name)
                )
                self.placed.add(dropout)
            x = self.shared[key]
        return x

    def transposed(self, x: Symbolic, order: Sequence[int]) -> Symbolic:
        """Two transpositions that cancel are left out, as around a time-major loop."""
        earlier, first = self.shared.get(("transposed", id(x)), (x, range(len(order))))[:2]
        whole = [first[axis] for axis in order]
        if whole == sorted(whole):
            return earlier
        result = keras.ops.transpose(earlier, whole)
        self.shared["transposed", id(result)] = earlier, whole, result
        return result

    def name(self, wanted: str) -> str:
        """A name that no input and no other layer has."""
        name, number = plain_name(wanted), 0
        while name in self._names:
            number += 1
            name = f"{plain_name(wanted)}_{number}"
        self._names.add(name)
        return name

    def _name_for(self, weight: Weight) -> str:
        """A layer goes by its scope, unless its weight has a name of the author's choice."""
        scope, _, last = weight.name.rpartition("/")
        return self.name(scope.removesuffix("/gates") if scope and spelling.role(last) else weight.name)

    def _step(self, tensor: tf.Tensor) -> Step:
        weight = self.contents.weight(tensor)
        if weight and (not weight.is_constant or weight.stored.size > _LARGEST_LISTED):
            held = dataclasses.replace(weight, trainable=False) if weight.is_constant else weight
            return Step((), lambda: self.held(held))
        if (constant := self.contents.constant(tensor)) is not None:
            return Step((), lambda: constant)
        for rule in self._rules(tensor):
            if step := rule(self, tensor):
                return step
        raise Unsupported

    def _built(self, tensor: tf.Tensor, step: Step) -> Value:
        sources = [self.contents.source(one) for one in step.inputs]
        dropouts = self._dropouts(tensor, sources)
        given = [self.values[one.name] for one in sources]
        given = [self.dropped(value, dropouts.get(one.name, ())) for value, one in zip(given, sources, strict=True)]
        calls = self._layer_calls
        result = step.build(*given)
        if self._layer_calls > calls:
            self.layer_outputs.append(tensor.name)
        if isinstance(result, np.ndarray):
            return result.astype(tensor.dtype.as_numpy_dtype)
        return sizes.cast(result, tensor.dtype.base_dtype.name) if sizes.is_symbolic(result) else result

    def _dropouts(self, tensor: tf.Tensor, inputs: Sequence[tf.Tensor]) -> dict[str, tuple[Dropout, ...]]:
        """The dropouts that training had between some of a step's inputs and the ops that it stands for."""
        if not self.training.edges or not inputs:
            return {}
        source, names = self.contents.source, {one.name for one in inputs}

        def earlier(op: tf.Operation) -> list[tf.Operation]:
            read = [one for one in op.inputs if one.dtype.is_floating or one.dtype == tf.variant]
            return [one.op for one in read if one.name not in names and one.op.type not in ops.SHAPE_READERS]

        found = {}
        for op in walk([tensor.op], earlier):
            for position, read in enumerate(op.inputs):
                if dropouts := self.training.edges.get((op.name, position)):
                    while (read := source(read)).name not in names and read.op.type in LAYOUT_OPS:
                        read = read.op.inputs[0]
                    found[read.name] = dropouts
        return found


def _precision(dtype: str) -> dict[str, str]:
    """A layer computes in float32 unless it is told otherwise."""
    return {"dtype": dtype} if dtype in ("float64", "float16", "bfloat16") else {}


@contextlib.contextmanager
def _blaming(op: tf.Operation) -> Iterator[None]:
    try:
        yield
    except Unsupported as error:
        raise Unsupported(error.reason, error.op or op) from error
    except (ValueError, TypeError) as error:
        raise Unsupported(f"Keras refuses it ({first_line(error).rstrip('.')})", op) from error
