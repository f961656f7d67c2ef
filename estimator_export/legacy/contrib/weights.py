"""The initializers and regularizers of tf.contrib.layers. Their successors scale differently, so they are not used."""

import math
import numbers
from collections.abc import Callable, Iterable, Sequence

import tensorflow as tf

from estimator_export._base.tensor_types import TensorLike
from estimator_export.errors import ConfigError, ConfigTypeError

v1 = tf.compat.v1
_Regularizer = Callable[[tf.Tensor], tf.Tensor | None]


def variance_scaling_initializer(
    factor: float = 2.0,
    mode: str = "FAN_IN",
    uniform: bool = False,
    seed: int | None = None,
    dtype: tf.DType = tf.float32,
) -> Callable[..., tf.Tensor]:
    """Draws weights with a variance of `factor` over the number of inputs, of outputs, or their mean."""
    share_of_inputs = {"FAN_IN": 1, "FAN_OUT": 0, "FAN_AVG": 0.5}.get(mode)
    if share_of_inputs is None:
        raise ConfigTypeError(f"mode must be 'FAN_IN', 'FAN_OUT' or 'FAN_AVG', got {mode!r}.")

    def initializer(shape: Sequence[int], dtype: tf.DType = dtype, partition_info: object = None) -> tf.Tensor:
        sizes = [int(size) for size in shape] or [1]
        outputs = sizes[-1]
        inputs = sizes[-2] if len(sizes) > 1 else outputs
        variance = factor / (math.prod(sizes[:-2]) * (share_of_inputs * inputs + (1 - share_of_inputs) * outputs))
        if uniform:
            return tf.random.uniform(shape, -math.sqrt(3 * variance), math.sqrt(3 * variance), dtype, seed)
        return tf.random.truncated_normal(shape, 0, math.sqrt(1.3 * variance), dtype, seed)  # 1.3 offsets the cut.

    return initializer


def xavier_initializer(
    uniform: bool = True, seed: int | None = None, dtype: tf.DType = tf.float32
) -> Callable[..., tf.Tensor]:
    """Glorot and Bengio's initializer."""
    return variance_scaling_initializer(1.0, "FAN_AVG", uniform, seed, dtype)


def l1_regularizer(scale: TensorLike, scope: str | None = None) -> _Regularizer:
    """`scale` times the sum of the absolute weights."""
    return _regularizer(scale, scope or "l1_regularizer", lambda weights: tf.reduce_sum(tf.abs(weights)))


def l2_regularizer(scale: TensorLike, scope: str | None = None) -> _Regularizer:
    """`scale` times half the sum of the squared weights. Keras's does not halve it."""
    return _regularizer(scale, scope or "l2_regularizer", tf.nn.l2_loss)


def l1_l2_regularizer(
    scale_l1: TensorLike = 1.0, scale_l2: TensorLike = 1.0, scope: str | None = None
) -> _Regularizer | None:
    """Both of them."""
    return sum_regularizer([l1_regularizer(scale_l1), l2_regularizer(scale_l2)], scope or "l1_l2_regularizer")


def sum_regularizer(regularizer_list: Iterable[_Regularizer | None], scope: str | None = None) -> _Regularizer | None:
    """The sum of several regularizers."""
    regularizers = [regularizer for regularizer in regularizer_list if regularizer]

    def total(weights: TensorLike) -> tf.Tensor:
        with v1.name_scope(scope, "sum_regularizer"):
            terms = [term for regularizer in regularizers if (term := regularizer(weights)) is not None]
            return tf.add_n(terms) if terms else None

    return total if regularizers else None


def apply_regularization(regularizer: _Regularizer, weights_list: Sequence[tf.Variable] | None = None) -> tf.Tensor:
    """The penalty of some weights, by default the `WEIGHTS` collection. It joins the regularization losses."""
    weights_list = weights_list or v1.get_collection(v1.GraphKeys.WEIGHTS)
    if not weights_list:
        raise ConfigError("apply_regularization has no weights. Pass weights_list, such as tf.trainable_variables().")
    terms = [term for weights in weights_list if (term := regularizer(weights)) is not None]
    penalty = tf.add_n(terms or [tf.zeros([])], "get_regularization_penalty")
    v1.add_to_collection(v1.GraphKeys.REGULARIZATION_LOSSES, penalty)
    return penalty


def _regularizer(scale: TensorLike, name: str, size: _Regularizer) -> _Regularizer:
    if isinstance(scale, numbers.Real) and float(scale) < 0:
        raise ConfigError(f"A regularizer's scale must be 0 or more, got {scale}.")
    if isinstance(scale, numbers.Real) and scale == 0:
        return lambda weights: None
    return lambda weights: tf.multiply(tf.convert_to_tensor(scale, weights.dtype.base_dtype), size(weights), name)
