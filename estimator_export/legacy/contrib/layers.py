"""The layers of tf.contrib.layers that Estimator programs use most, with the variable names of their checkpoints."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from estimator_export._base.tensor_types import Activation, Collections, Initializer, Reuse, TensorLike, VariableScope
from estimator_export.errors import ConfigError
from estimator_export.legacy.contrib.weights import xavier_initializer

v1 = tf.compat.v1
_XAVIER = xavier_initializer()
_ZEROS = v1.zeros_initializer()


def fully_connected(
    inputs: TensorLike,
    num_outputs: int,
    activation_fn: Activation = tf.nn.relu,
    normalizer_fn: Callable[..., object] | None = None,
    normalizer_params: Mapping[str, object] | None = None,
    weights_initializer: Initializer = _XAVIER,
    weights_regularizer: Callable[..., object] | None = None,
    biases_initializer: Initializer = _ZEROS,
    biases_regularizer: Callable[..., object] | None = None,
    reuse: Reuse = None,
    variables_collections: Collections = None,
    outputs_collections: Collections = None,
    trainable: bool = True,
    scope: VariableScope = None,
) -> tf.Tensor:
    """A dense layer over the last axis, with ReLU unless told otherwise. A normalizer takes the biases' place."""
    with v1.variable_scope(scope, "fully_connected", reuse=reuse):
        inputs = tf.convert_to_tensor(inputs)
        shared = {"collections": variables_collections, "dtype": inputs.dtype.base_dtype, "trainable": trainable}
        shape = [inputs.shape[-1], num_outputs]
        weights = _variable("weights", shape, weights_initializer, weights_regularizer, **shared)
        outputs = tf.matmul(inputs, weights) if inputs.shape.rank == 2 else tf.tensordot(inputs, weights, 1)
        if normalizer_fn:
            outputs = normalizer_fn(outputs, **(normalizer_params or {}))
        elif biases_initializer:
            biases = _variable("biases", [num_outputs], biases_initializer, biases_regularizer, **shared)
            outputs = tf.nn.bias_add(outputs, biases)
        return _finished(outputs, outputs_collections, activation_fn)


def layer_norm(
    inputs: TensorLike,
    center: bool = True,
    scale: bool = True,
    activation_fn: Activation = None,
    reuse: Reuse = None,
    variables_collections: Collections = None,
    outputs_collections: Collections = None,
    trainable: bool = True,
    begin_norm_axis: int = 1,
    begin_params_axis: int = -1,
    scope: VariableScope = None,
) -> tf.Tensor:
    """Normalizes over the axes from `begin_norm_axis`, then scales and shifts over those from `begin_params_axis`."""
    with v1.variable_scope(scope, "LayerNorm", reuse=reuse):
        inputs = tf.convert_to_tensor(inputs)
        rank = inputs.shape.rank
        if rank is None or max(begin_norm_axis, begin_params_axis) >= rank:
            raise ConfigError(f"layer_norm needs axes {begin_norm_axis} and {begin_params_axis}, got {inputs.shape}.")
        shared = {"collections": variables_collections, "dtype": inputs.dtype.base_dtype, "trainable": trainable}
        shape = inputs.shape[begin_params_axis:]
        beta = _variable("beta", shape, _ZEROS, None, **shared) if center else None
        gamma = _variable("gamma", shape, v1.ones_initializer(), None, **shared) if scale else None
        mean, variance = tf.nn.moments(inputs, list(range(rank))[begin_norm_axis:], keepdims=True)
        epsilon = 1e-3 if inputs.dtype == tf.float16 else 1e-12
        outputs = tf.nn.batch_normalization(inputs, mean, variance, beta, gamma, epsilon)
        outputs.set_shape(inputs.shape)
        return _finished(outputs, outputs_collections, activation_fn)


def embed_sequence(
    ids: TensorLike,
    vocab_size: int | None = None,
    embed_dim: int | None = None,
    unique: bool = False,
    initializer: Initializer = None,
    regularizer: Callable[..., object] | None = None,
    trainable: bool = True,
    scope: VariableScope = None,
    reuse: Reuse = None,
) -> tf.Tensor:
    """The embedding of each id. `unique` never changed the result, and has no effect."""
    shape = [vocab_size, embed_dim] if vocab_size and embed_dim else None
    if not (shape or reuse):
        raise ConfigError(f"embed_sequence needs vocab_size and embed_dim, got {vocab_size} and {embed_dim}.")
    with v1.variable_scope(scope, "EmbedSequence", reuse=reuse):
        return v1.nn.embedding_lookup(
            _variable("embeddings", shape, initializer, regularizer, trainable=trainable), ids
        )


def dropout(
    inputs: TensorLike,
    keep_prob: TensorLike = 0.5,
    noise_shape: TensorLike | None = None,
    is_training: bool | tf.Tensor = True,
    outputs_collections: Collections = None,
    scope: VariableScope = None,
    seed: int | None = None,
) -> tf.Tensor:
    """Dropout, which is on unless `is_training` is false."""
    with v1.variable_scope(scope, "Dropout"):
        return _finished(v1.layers.dropout(inputs, 1 - keep_prob, noise_shape, seed, is_training), outputs_collections)


def flatten(inputs: TensorLike, outputs_collections: Collections = None, scope: VariableScope = None) -> tf.Tensor:
    """Each example as a vector."""
    with v1.name_scope(scope, "Flatten"):
        return _finished(v1.layers.flatten(tf.convert_to_tensor(inputs)), outputs_collections)


def stack(
    inputs: TensorLike, layer: Callable[..., object], stack_args: Sequence[object], **kwargs: object
) -> tf.Tensor:
    """Applies `layer` once for each item of `stack_args`: an argument, or a list of them."""
    return _chain(
        "Stack", inputs, layer, [args if isinstance(args, list | tuple) else [args] for args in stack_args], kwargs
    )


def repeat(
    inputs: TensorLike, repetitions: int, layer: Callable[..., object], *args: object, **kwargs: object
) -> tf.Tensor:
    """Applies `layer` several times with the same arguments, and new variables each time."""
    return _chain("Repeat", inputs, layer, [args] * repetitions, kwargs)


def _chain(
    kind: str,
    inputs: TensorLike,
    layer: Callable[..., object],
    calls: Sequence[Sequence[object]],
    options: dict[str, object],
) -> tf.Tensor:
    scope = options.pop("scope", None)
    prefix = scope or getattr(getattr(layer, "func", layer), "__name__", kind.lower())
    with v1.variable_scope(scope, kind):
        outputs = tf.convert_to_tensor(inputs)
        for number, args in enumerate(calls, 1):
            outputs = layer(outputs, *args, scope=f"{prefix}_{number}", **options)
        return outputs


def _variable(
    name: str,
    shape: Sequence[int] | None,
    initializer: Initializer,
    regularizer: Callable[..., object] | None,
    collections: Collections = None,
    **options: object,
) -> tf.Variable:
    extra = collections.get(name) if isinstance(collections, dict) else collections
    keys = [v1.GraphKeys.GLOBAL_VARIABLES, v1.GraphKeys.MODEL_VARIABLES, *(extra or [])]
    return v1.get_variable(name, shape, initializer=initializer, regularizer=regularizer, collections=keys, **options)


def _finished(outputs: tf.Tensor, collections: Collections, activation_fn: Any = None) -> tf.Tensor:
    outputs = activation_fn(outputs) if activation_fn else outputs
    v1.add_to_collections(collections or [], outputs)
    return outputs
