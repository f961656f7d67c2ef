"""A graph's numeric part as a functional model, or a refusal that says how to cut off what cannot be one."""

import collections
import contextlib
import dataclasses
import functools
import re
import shlex
from collections.abc import Mapping, Sequence

import keras
import tensorflow as tf

from estimator_export._base.graph import ops
from estimator_export._base.graph.building.tensors import value_readers
from estimator_export._base.graph.graph import node_name, walk
from estimator_export._base.models.inlined import feature_places
from estimator_export._base.models.inlined.feature_places import Place
from estimator_export._base.tensor_types import KerasModel
from estimator_export._tools.feature_columns import graph_columns, graph_ids, op_patterns
from estimator_export._tools.feature_columns.columns import plain_name
from estimator_export._tools.keras import keras3
from estimator_export._tools.keras.canned.preparation import of_any_width
from estimator_export._tools.keras.graph.builder import Builder, Rule, Step, Unsupported, Value
from estimator_export._tools.keras.graph.contents import Contents
from estimator_export._tools.keras.graph.rules import (
    arithmetic,
    arrangement,
    categories,
    linear,
    normalization,
    recurrent,
    shapes,
    windows,
)
from estimator_export._tools.keras.graph.source import Source
from estimator_export._tools.keras.graph.training import Training
from estimator_export._tools.keras.keras3 import Symbolic
from estimator_export.errors import ConfigError

_MOST_ADVISED = 3
_ATTEMPTS = 3


def _on_sizes_too(rule: Rule) -> Rule:
    """A rule that first tries whether the op only works on a shape."""

    def wrapped(builder: Builder, tensor: tf.Tensor) -> Step | None:
        step = rule(builder, tensor)
        if step is None or not tensor.dtype.is_integer:
            return step

        def build(*values: Value) -> Value:
            result = shapes.followed(tensor, values)
            return step.build(*values) if result is None else result

        return Step(step.inputs, build)

    return wrapped


def _rules_by_op() -> dict[str, list[Rule]]:
    """Whole layers come before single ops."""
    rules = collections.defaultdict(list)
    for module in (normalization, linear, recurrent, windows, categories, shapes, arithmetic, arrangement):
        for kinds, rule in module.RULES:
            for kind in kinds:
                is_on_sizes = kind in shapes.OPS and module in (arithmetic, arrangement)
                rules[kind].append(_on_sizes_too(rule) if is_on_sizes else rule)
    return dict(rules)


_RULES = _rules_by_op()


@dataclasses.dataclass(frozen=True)
class Translated:
    """A model, its inputs by the features' names, and the builder that knows its inner tensors."""

    model: KerasModel
    inputs: dict[str, Symbolic]
    builder: Builder


class Translation:
    """Makes Keras models of a source."""

    def __init__(self, source: Source, dropout_rates: Mapping[str, float]) -> None:
        self._source, flat = source, source.flat
        outputs = list(source.outputs.values())
        self._features = {name: place for place in source.places for name in _names_of(source, place)}
        self._contents = Contents(flat, outputs, [*feature_places.fed(source.places), *self._features])
        self._training = Training(source.training_graph, self._contents, dropout_rates)
        found = graph_columns.find(flat, outputs)
        self._columns = {one.result.name: categories.column_rule(one) for one in found}

    def model(self, batch_size: int | None) -> Translated:
        """Raises `ConfigError` for an op that stock layers cannot compute."""
        tied: set[str] = set()
        clashes = 0
        while True:
            inputs = _inputs(self._source, batch_size)
            given = {name: inputs[place.name] for name, place in self._features.items()}
            builder = Builder(self._contents, self._training, self._rules, given, tied)
            outputs = {key: self._output(builder, key) for key in self._source.outputs}
            if not builder.conflicts <= tied:
                tied |= builder.conflicts
                continue
            try:
                return Translated(
                    keras3.functional(self._source.packed(of_any_width(inputs)), outputs), inputs, builder
                )
            except RecursionError:
                raise ConfigError(
                    "The model is deeper than Keras can follow within Python's recursion limit. Call "
                    "sys.setrecursionlimit(10_000) first, and also before you load the model."
                ) from None
            except ValueError:
                # Keras names its own ops, and one may have got a scope's name, such as `add`. Their numbers move on.
                clashes += 1
                if clashes == _ATTEMPTS:
                    raise

    def _rules(self, tensor: tf.Tensor) -> Sequence[Rule]:
        if tensor.name in self._contents.fed:
            raise Unsupported("it gives a sparse feature, which only feature columns and embeddings can read in Keras")
        return [self._columns[tensor.name]] if tensor.name in self._columns else _RULES.get(tensor.op.type, ())

    def _output(self, builder: Builder, key: str) -> Symbolic:
        tensor = self._source.flat.tensor(self._source.outputs[key])
        try:
            if tensor.dtype == tf.string:
                raise Unsupported(
                    "it gives text, and the model has no numeric output", self._contents.source(tensor).op
                )
            result = builder.symbolic(builder.value(tensor), tensor.dtype)
            result = builder.dropped(result, self._training.after_last_layer(tensor.name))
        except Unsupported as error:
            raise self._refusal(builder, error) from None
        return builder.stock(keras.layers.Identity, result, name=builder.name(key))

    def _refusal(self, builder: Builder, error: Unsupported) -> ConfigError:
        flat, op = self._source.flat, error.op
        assert op is not None
        reason = error.reason or "no stock layer and no function of keras.ops computes it"
        if ops.draws(op.node_def):
            reason = "it draws random numbers, as in training. If a tensor switches that, pin it with --set"
        words = f"to_keras cannot convert the op {flat.shown(op.name).removesuffix(':0')!r} ({op.type}): {reason}."
        weighted = feature_places.weighted_nodes(flat, self._source.outputs.values(), self._source.places)
        cuts = {"fetch": self._fetches(builder, op)} if op.name in weighted else {}
        if not cuts.get("fetch"):
            cuts = {"feed": self._feeds(op)}
        [(flag, tensors)] = cuts.items()
        if not tensors:
            return ConfigError(f"{words} Write the model in Keras, and fill it with load_checkpoint.")
        shown = {name: flat.shown(tensor) for name, tensor in tensors.items()}
        flags = shlex.join(word for name, tensor in shown.items() for word in (f"--{flag}", f"{name}={tensor}"))
        where, argument = (
            ("End the model before it", "fetches") if flag == "fetch" else ("Start the model after it", "feeds")
        )
        return ConfigError(f"{words}\n{where}: {flags} (in Python: {argument}={shown}).")

    def _fetches(self, builder: Builder, refused: tf.Operation) -> dict[str, str]:
        """The outputs that can be built and, for the others, the last layers before the op."""
        flat, contents = self._source.flat, self._contents
        kept = {}
        for key, name in self._source.outputs.items():
            with contextlib.suppress(Unsupported):
                if flat.tensor(name).dtype != tf.string and builder.value(flat.tensor(name)) is not None:
                    kept[key] = name
        earlier = flat.scope.upstream([refused.name], contents.fed)
        reached = [
            flat.tensor(name)
            for name in earlier
            if name not in flat.scope.inside_control_flow and flat.op(name).outputs
        ]
        for tensor in (one for one in reached if one.dtype.is_floating and one.shape.rank != 0):
            with contextlib.suppress(Unsupported):
                builder.value(tensor)
        built = [name for name in builder.layer_outputs if node_name(name) in earlier]
        behind = flat.scope.upstream(one for name in built for one in flat.scope.nodes[node_name(name)].input)
        biased = {one.name for name in built for one in flat.tensor(name).op.inputs}
        last = [name for name in built if node_name(name) not in behind and name not in biased]
        return kept | _named([name for name in last if name not in kept.values()][:_MOST_ADVISED], "output")

    def _feeds(self, refused: tf.Operation) -> dict[str, str]:
        """The first tensors after an op that hold a batch of numbers."""
        path, inside = self._contents.path, self._source.flat.scope.inside_control_flow

        readers = functools.partial(value_readers, within=path)

        def can_be_fed(tensor: tf.Tensor) -> bool:
            op = tensor.op
            is_number = tensor.dtype.is_floating or tensor.dtype.is_integer
            is_batch = tensor.shape.rank and tensor.shape[1:].is_fully_defined() and tensor.shape[0] in (None, 1)
            is_sparse = ops.is_sparse(op.type) or op.type.startswith("StringSplit")
            return bool(readers(tensor) and is_number and is_batch and op.name not in inside and not is_sparse)

        reached = walk([refused], lambda op: [one for out in op.outputs if not can_be_fed(out) for one in readers(out)])
        found = [tensor.name for op in reached for tensor in op.outputs if can_be_fed(tensor)]
        return _named(found[:_MOST_ADVISED], "input")


def _named(tensors: Sequence[str], role: str) -> dict[str, str]:
    return {role if len(tensors) == 1 else f"{role}_{at}": tensor for at, tensor in enumerate(tensors)}


def _names_of(source: Source, place: Place) -> list[str]:
    """The tensor of a feature's values, and the one that `graph_columns` sees behind it."""
    values = source.flat.tensor(place.values)
    behind = graph_ids.feature_behind(values) if place.is_sparse else op_patterns.origin(values)
    others = {other.values for other in source.places}
    return [place.values] if behind.name in others else [place.values, behind.name]


def _inputs(source: Source, batch_size: int | None) -> dict[str, Symbolic]:
    inputs: dict[str, Symbolic] = {}
    for place in source.places:
        name, shape, dtype = re.sub("/", "_", place.name), place.spec.shape, place.spec.dtype.name
        while any(name == other.name for other in inputs.values()):
            name = f"{plain_name(name)}_"
        if place.is_sparse:
            inputs[place.name] = keras.Input((1,), dtype=dtype, sparse=True, name=name)
        else:
            inputs[place.name] = keras.Input(batch_shape=(batch_size, *shape.as_list()[1:]), dtype=dtype, name=name)
    return inputs
