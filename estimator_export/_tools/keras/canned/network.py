"""The numeric part: from dense ids and numbers to predictions, with the trained weights. It has dense ops only."""

import functools
from collections.abc import Callable
from typing import Protocol

import keras
import numpy as np

from estimator_export._base.tensor_types import KerasLayer
from estimator_export._tools.feature_columns import columns
from estimator_export._tools.feature_columns.formulas import Formula
from estimator_export._tools.keras.canned.blueprint import LINEAR_SCOPE, Blueprint, Term, width
from estimator_export._tools.keras.canned.preparation import bucket_ids, normalized
from estimator_export._tools.keras.keras3 import Symbolic
from estimator_export.estimator._canned.networks import NORM_EPSILON, NORM_MOMENTUM


class Prepared(Protocol):
    """Where the numeric part's symbolic inputs come from."""

    def numbers(self, column: columns.Numbers) -> Symbolic: ...

    def weights(self, key: str) -> Symbolic: ...

    def ids(self, column: columns.Ids) -> Symbolic: ...


def predictions(blueprint: Blueprint, prepared: Prepared) -> dict[str, Symbolic]:
    """Makes the layers, fills them from the checkpoint, and gives their symbolic outputs."""
    return _Network(blueprint, prepared).predictions()


class Bags:
    """What embeddings and indicators make of each row's ids."""

    def __init__(self, prepared: Prepared) -> None:
        self._prepared = prepared
        self._ids = functools.cache(self._read_ids)

    def counted(self, bag: columns.Bag) -> Symbolic:
        """The sum of each id's weights."""
        ids, weights = self._weighted_ids(bag)
        return _weighted_sum(keras.ops.one_hot(ids, bag.ids.size, dtype="float32"), weights)

    def combined(
        self,
        bag: columns.Bag,
        table: Callable[[Symbolic], Symbolic],
        combiner: str,
        max_norm: float | None = None,
        *,
        safe: bool = True,
    ) -> Symbolic:
        """One vector for each row's ids. A row that has none gives zeros."""
        ops = keras.ops
        ids, weights = self._weighted_ids(bag)
        vectors = table(ids)
        if max_norm is not None:
            squares = ops.sum(ops.square(vectors), axis=-1, keepdims=True)
            vectors = ops.divide(ops.multiply(vectors, max_norm), ops.sqrt(ops.maximum(squares, max_norm**2)))
        if combiner == "sum":
            return _weighted_sum(vectors, weights)
        if safe and bag.weight_key:
            weights = ops.maximum(weights, 0.0)
        if combiner == "mean":
            divisor = ops.sum(weights, axis=1, keepdims=True)
        else:
            divisor = ops.sqrt(ops.sum(ops.square(weights), axis=1, keepdims=True))
        is_empty = ops.cast(ops.equal(divisor, 0.0), "float32")
        total = ops.multiply(_weighted_sum(vectors, weights), ops.subtract(1.0, is_empty))
        return ops.divide(total, ops.add(divisor, is_empty))

    def _weighted_ids(self, bag: columns.Bag) -> tuple[Symbolic, Symbolic]:
        """Ids that can all be looked up, and their weights. A missing id has become id 0, with the weight 0."""
        ops = keras.ops
        ids = self._ids(bag.ids)
        present = ops.greater_equal(ids, 0)
        if bag.weight_key:
            return ops.maximum(ids, 0), ops.where(present, self._prepared.weights(bag.weight_key), 0.0)
        return ops.maximum(ids, 0), ops.cast(present, "float32")

    def _read_ids(self, column: columns.Ids) -> Symbolic:
        if isinstance(column, columns.Buckets):
            return bucket_ids(column, self._prepared.numbers(column.source))
        return self._prepared.ids(column)


class _Network:
    def __init__(self, blueprint: Blueprint, prepared: Prepared) -> None:
        self._blueprint = blueprint
        self._prepared = prepared
        self._shared: dict[str, KerasLayer] = {}
        self._names = {columns.plain_name(key) for key in blueprint.features}
        self._bags = Bags(prepared)

    def predictions(self) -> dict[str, Symbolic]:
        terms = [self._deep()] if self._blueprint.deep else []
        if self._blueprint.linear:
            terms.append(self._linear())
        logits = functools.reduce(keras.ops.add, terms)
        known: dict[Formula, Symbolic] = {}
        return {
            key: keras.layers.Identity(name=self._name(key))(formula(logits, known))
            for key, formula in self._blueprint.head.items()
        }

    def _deep(self) -> Symbolic:
        blueprint, layers = self._blueprint, keras.layers
        deep, activation = blueprint.deep, blueprint.activation
        inputs = [self._dense_column(term, "dnn") for term in blueprint.deep_terms]
        net = layers.Concatenate(name=self._name("input_layer"))(inputs) if len(inputs) > 1 else inputs[0]
        for index, size in enumerate(deep.sizes):
            name = f"hiddenlayer_{index}"
            net = self._stored(layers.Dense(size, activation.activation, name=self._name(name)), net, f"dnn/{name}")
            if not activation.activation:
                net = activation(net)
            if deep.dropout:
                net = layers.Dropout(float(deep.dropout), name=self._name(f"dropout_{index}"))(net)
            if deep.batch_norm:
                norm = f"batchnorm_{index}"
                layer = layers.BatchNormalization(momentum=NORM_MOMENTUM, epsilon=NORM_EPSILON, name=self._name(norm))
                net = self._stored(layer, net, f"dnn/{name}/{norm}")
        return self._stored(layers.Dense(blueprint.units, name=self._name("dnn_logits")), net, "dnn/logits")

    def _linear(self) -> Symbolic:
        blueprint, ops = self._blueprint, keras.ops
        units, terms = blueprint.units, []
        for term in blueprint.linear_terms:
            name = self._name(f"linear_{term.name}")
            if isinstance(term.column, columns.Bag):
                table = _embedding(blueprint.variable(term.scopes, "weights", (term.column.ids.size, units)), name)
                terms.append(self._bags.combined(term.column, table, blueprint.linear.combiner))
            else:
                layer = keras.layers.Dense(units, use_bias=False, name=name)
                terms.append(layer(self._dense_column(term, "linear_table")))
                layer.set_weights([blueprint.variable(term.scopes, "weights", (width(term.column), units))])
        total = functools.reduce(ops.add, terms)
        # No stock layer is a bias alone, so this one weighs a constant 1.
        bias = keras.layers.Dense(units, use_bias=False, name=self._name("linear_bias"))
        total = ops.add(total, bias(ops.ones_like(total[:, :1])))
        bias.set_weights([blueprint.variable((LINEAR_SCOPE,), "bias_weights", (units,))[None]])
        return total

    def _stored(self, layer: KerasLayer, net: Symbolic, scope: str) -> Symbolic:
        """Calls a layer whose weights have the same names in the checkpoint."""
        net = layer(net)
        for weight in layer.weights:
            weight.assign(self._blueprint.variable((scope,), weight.name, tuple(weight.shape)))
        return net

    def _dense_column(self, term: Term, prefix: str) -> Symbolic:
        column = term.column
        if isinstance(column, columns.Numbers):
            return normalized(column, self._prepared.numbers(column))
        if isinstance(column, columns.Indicator):
            return self._bags.counted(column.bag)
        assert isinstance(column, columns.Embedded)
        table = self._table(column, term, prefix)
        return self._bags.combined(column.bag, table, column.combiner, column.max_norm, safe=column.safe)

    def _table(self, column: columns.Embedded, term: Term, prefix: str) -> KerasLayer:
        shape, shared = (column.bag.ids.size, column.dimension), column.shared_name
        if shared is None:
            values = self._blueprint.variable(term.scopes, "embedding_weights", shape)
            return _embedding(values, self._name(f"{prefix}_{term.name}"), column.trainable)
        if shared not in self._shared:
            values = self._blueprint.shared_table(shared, shape)
            self._shared[shared] = _embedding(values, self._name(shared), column.trainable)
        return self._shared[shared]

    def _name(self, wanted: str) -> str:
        """A layer's name that no input and no other layer has."""
        name = columns.plain_name(wanted)
        while name in self._names:
            name += "_"
        self._names.add(name)
        return name


def _embedding(values: np.ndarray, name: str, trainable: bool = True) -> KerasLayer:
    layer = keras.layers.Embedding(*values.shape, embeddings_initializer="zeros", trainable=trainable, name=name)
    layer.build()
    layer.set_weights([values])
    return layer


def _weighted_sum(vectors: Symbolic, weights: Symbolic) -> Symbolic:
    return keras.ops.sum(keras.ops.multiply(vectors, keras.ops.expand_dims(weights, -1)), axis=1)
