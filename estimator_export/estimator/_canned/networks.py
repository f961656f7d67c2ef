"""From features to logits: the deep, the linear and the constant network.

A network names its variables `<prefix><layer>/<weight>` inside the current variable scope. The 1.x models open a scope,
which also carries their partitioner; the 2.x models open none and give a prefix.

The name scopes give the tensors the names that they had in tf.estimator, which hooks and `freeze_graph` spell out.
"""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import ClassVar

import tensorflow as tf

from estimator_export._base import tf_private
from estimator_export._base.tensor_types import (
    Activation,
    Feature,
    FeatureColumn,
    Initializer,
    Partitioner,
    TensorLike,
    Tensors,
    WeightColumn,
)
from estimator_export.errors import ConfigError, ConfigTypeError
from estimator_export.estimator._canned import columns
from estimator_export.estimator._common.keras_support import keras2
from estimator_export.estimator._heads.checks import count

v1 = tf.compat.v1
NORM_MOMENTUM = 0.999
NORM_EPSILON = 0.001


@dataclasses.dataclass
class Built:
    """A network in one graph: its logits, its trainable variables, and the ops to run with each training step."""

    logits: tf.Tensor = None
    variables: list[tf.Variable] = dataclasses.field(default_factory=list)
    updates: list[tf.Operation] = dataclasses.field(default_factory=list)

    def weight(self, name: str, shape: Sequence[int], initializer: Initializer) -> tf.Variable:
        """A new trainable variable."""
        variable = v1.get_variable(name, shape, tf.float32, initializer, use_resource=True)
        self.variables += columns.slices(variable)
        return variable


class Deep:
    """Dense layers over dense columns. Each hidden layer is followed by dropout, then by batch normalization."""

    scope: ClassVar[str] = "dnn"

    def __init__(
        self,
        feature_columns: Iterable[FeatureColumn],
        hidden_units: Iterable[int],
        activation_fn: Activation,
        dropout: TensorLike | None,
        batch_norm: bool,
        *,
        role: str = "",
    ) -> None:
        self.columns = columns.checked(feature_columns, f"{role}feature_columns", dense=True)
        if isinstance(hidden_units, str) or not hasattr(hidden_units, "__iter__"):
            raise ConfigTypeError(f"{role}hidden_units must be a list such as [64, 32], got {hidden_units!r}.")
        # Sizes worked out by division, or split from a flag, are not always ints.
        self.sizes = [count(int(size), f"Each of {role}hidden_units", 1) for size in hidden_units]
        if isinstance(dropout, int | float) and not 0 <= dropout < 1:
            raise ConfigError(f"{role}dropout is the share of units to drop, from 0 up to but not 1, got {dropout}.")
        self.activation = keras2().activations.get(activation_fn) if isinstance(activation_fn, str) else activation_fn
        self.dropout = dropout
        self.batch_norm = batch_norm

    def build(
        self,
        features: Tensors,
        units: int,
        training: bool,
        prefix: str = "",
        input_partitioner: Partitioner | None = None,
    ) -> Built:
        """Adds the network to the current graph. `input_partitioner` splits the embeddings."""
        built = Built()
        net = self._inputs(_as_dict(features), training, prefix, input_partitioner, built)
        for index, size in enumerate(self.sizes):
            layer = f"hiddenlayer_{index}"
            with v1.name_scope(layer):
                net = _dense(net, size, f"{prefix}{layer}", built)
                net = self.activation(net) if self.activation else net
            if training and self.dropout is not None:
                net = _dropped(net, self.dropout)
            if self.batch_norm:
                norm = f"{layer}/batchnorm_{index}"
                with v1.name_scope(norm):
                    net = _normalized(net, training, f"{prefix}{norm}", built)
            summarize_layer(net, _path(prefix, layer))
        with v1.name_scope("logits"):
            built.logits = _dense(net, units, f"{prefix}logits", built)
        summarize_layer(built.logits, _path(prefix, "logits"))
        return built

    def _inputs(
        self, features: dict[str, Feature], training: bool, prefix: str, partitioner: Partitioner | None, built: Built
    ) -> tf.Tensor:
        if prefix:  # No variable scope is opened, because a shared embedding would take its name.
            layer = f"{prefix}input_from_feature_columns/input_layer"
            scopes = {column: f"{layer}/{column.name}" for column in self.columns}
            with v1.name_scope("input_from_feature_columns"):
                return self._read(features, training, scopes, built)
        outer = contextlib.nullcontext() if v1.get_default_graph().get_name_scope() else v1.name_scope("dnn/")
        with outer, v1.variable_scope("input_from_feature_columns", partitioner=partitioner):
            if columns.first_old_style(self.columns):
                return v1.feature_column.input_layer(features, self.columns)
            scopes = {column: f"input_layer/{columns.scope_name(column)}" for column in self.columns}
            return self._read(features, training, scopes, built)

    def _read(
        self, features: dict[str, Feature], training: bool, scopes: Mapping[FeatureColumn, str], built: Built
    ) -> tf.Tensor:
        reader = columns.ColumnReader(features, scopes)
        for column in self.columns:
            column.create_state(reader)
        with v1.name_scope("input_layer"):
            net = tf.concat(_for_each(self.columns, lambda column: reader.dense(column, training)), -1)
        built.variables += reader.trainable
        return net


class Linear:
    """A bias plus one weighted sum for each column."""

    scope: ClassVar[str] = "linear"

    def __init__(self, feature_columns: Iterable[FeatureColumn], sparse_combiner: str, *, role: str = "") -> None:
        self.columns = columns.checked(feature_columns, f"{role}feature_columns", dense=False)
        if sparse_combiner not in ("sum", "mean", "sqrtn"):
            raise ConfigError(f"{role}sparse_combiner must be 'sum', 'mean' or 'sqrtn', got {sparse_combiner!r}.")
        self.combiner = sparse_combiner

    def build(
        self,
        features: Tensors,
        units: int,
        training: bool,
        prefix: str = "",
        input_partitioner: Partitioner | None = None,
    ) -> Built:
        """Adds the network to the current graph."""
        features, built = _as_dict(features), Built()
        if columns.first_old_style(self.columns):
            built.logits, made = tf_private.old_linear_model(features, self.columns, units, self.combiner)
            bias = tf.concat(made.pop("bias"), 0)
            weights = [part for own in made.values() for part in own]
        else:
            model = f"{prefix}linear_model"
            reader = columns.ColumnReader(features, {c: f"{model}/{columns.scope_name(c)}" for c in self.columns})
            # The original's model, its layer and that layer's call each opened a scope of this name.
            with v1.name_scope(f"linear_model/{model}/{model}"):
                for column in self.columns:
                    column.create_state(reader)
                terms = _for_each(self.columns, lambda column: reader.weighted_sum(column, units, self.combiner))
                weights, built.variables = reader.trainable, list(reader.trainable)
                bias = tf.convert_to_tensor(built.weight(f"{model}/bias_weights", [units], v1.zeros_initializer()))
                built.logits = tf.nn.bias_add(tf.add_n(terms, name="weighted_sum_no_bias"), bias, name="weighted_sum")
        zeros = tf.add_n([tf.math.count_nonzero(tf.equal(part, 0)) for part in weights])
        with v1.name_scope("") if prefix else contextlib.nullcontext():
            if units > 1:
                v1.summary.histogram("bias", bias)
            else:
                v1.summary.scalar("bias", bias[0])
            v1.summary.scalar("fraction_of_zero_weights", zeros / sum(part.shape.num_elements() for part in weights))
        return built


class Constant:
    """A bias alone. The features only say how many examples there are."""

    scope: ClassVar[str] = "baseline"
    columns: tuple[FeatureColumn, ...] = ()

    def __init__(self, weight_column: WeightColumn = None) -> None:
        self._weight_key = getattr(weight_column, "key", weight_column)

    def build(
        self,
        features: Tensors,
        units: int,
        training: bool,
        prefix: str = "",
        input_partitioner: Partitioner | None = None,
    ) -> Built:
        """Adds the network to the current graph."""
        features, built = _as_dict(features), Built()
        counted = [value for key, value in features.items() if key != self._weight_key] or list(features.values())
        if not counted:
            raise ConfigError("A baseline model counts the examples by their features, but input_fn gave none.")
        rows, *others = (tf.shape(value)[0] for value in counted)
        bias = built.weight(f"{prefix}bias", [units], v1.zeros_initializer())
        message = "Every feature must have one row per example."
        with tf.control_dependencies([v1.assert_equal(rows, other, message=message) for other in others]):
            built.logits = tf.multiply(bias, tf.ones([rows, units]))
        return built


Network = Deep | Linear | Constant


def summarize_layer(values: tf.Tensor, tag: str) -> None:
    """Shows a layer's output in TensorBoard, under tags that start with `tag`."""
    v1.summary.scalar(f"{tag}fraction_of_zero_values", tf.reduce_mean(tf.cast(tf.equal(values, 0), tf.float32)))
    v1.summary.histogram(f"{tag}activation", values)


def _path(prefix: str, layer: str) -> str:
    """A layer's tag in TensorBoard, within the current name scope."""
    return f"{layer}/" if prefix else f"{v1.get_variable_scope().name or 'dnn'}/{layer}/"


def _as_dict(features: Mapping[str, Feature]) -> dict[str, Feature]:
    if not isinstance(features, Mapping):
        raise ConfigError(
            f"A canned model takes its features as a dict by column key, got {type(features).__name__}. "
            'Have input_fn give ({"x": tensor}, labels).'
        )
    return dict(features)


def _for_each(feature_columns: Sequence[FeatureColumn], read: Callable[[FeatureColumn], tf.Tensor]) -> list[tf.Tensor]:
    """What `read` gives for each column, under that column's name."""
    tensors = []
    for column in feature_columns:
        with v1.name_scope(columns.scope_name(column)):
            tensors.append(read(column))
    return tensors


def _dropped(net: tf.Tensor, rate: TensorLike) -> tf.Tensor:
    with v1.name_scope("dropout"):
        dropped = tf.nn.dropout(net, rate)
        return tf.identity(net) if dropped is net else dropped


def _dense(net: tf.Tensor, units: int, layer: str, built: Built) -> tf.Tensor:
    kernel = built.weight(f"{layer}/kernel", [net.shape.as_list()[-1], units], v1.glorot_uniform_initializer())
    bias = built.weight(f"{layer}/bias", [units], v1.zeros_initializer())
    return tf.nn.bias_add(tf.matmul(net, kernel), bias)


def _moving_average(name: str, shape: Sequence[int], initializer: Initializer) -> tf.Variable:
    replicated = {"synchronization": tf.VariableSynchronization.ON_READ, "aggregation": tf.VariableAggregation.MEAN}
    return v1.get_variable(name, shape, tf.float32, initializer, trainable=False, use_resource=True, **replicated)


def _normalized(net: tf.Tensor, training: bool, layer: str, built: Built) -> tf.Tensor:
    shape = net.shape.as_list()[-1:]
    gamma = built.weight(f"{layer}/gamma", shape, v1.ones_initializer())
    beta = built.weight(f"{layer}/beta", shape, v1.zeros_initializer())
    with v1.variable_scope(v1.get_variable_scope(), auxiliary_name_scope=False) as whole:
        whole.set_partitioner(None)
        moving = [
            _moving_average(f"{layer}/moving_mean", shape, v1.zeros_initializer()),
            _moving_average(f"{layer}/moving_variance", shape, v1.ones_initializer()),
        ]
    moments = tf.nn.moments(net, [0]) if training else moving
    if training:
        for average, value in zip(moving, moments, strict=True):
            # An empty batch has no mean, and must not turn the average into NaN.
            change = tf.where(tf.shape(net)[0] > 0, (average - value) * (1 - NORM_MOMENTUM), tf.zeros_like(value))
            built.updates.append(average.assign_sub(change, read_value=False))
    return tf.nn.batch_normalization(
        net, *moments, tf.convert_to_tensor(beta), tf.convert_to_tensor(gamma), NORM_EPSILON
    )
