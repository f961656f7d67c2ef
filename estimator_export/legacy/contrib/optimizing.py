"""`tf.contrib.layers.optimize_loss`, and the other 1.x helpers around optimizers."""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base.tensor_types import Optimizer, TensorLike
from estimator_export._base.tf_private import contrib as tf_contrib
from estimator_export.errors import ConfigError

_Pairs = list[tuple[tf.Tensor | tf.IndexedSlices | None, tf.Variable]]

OPTIMIZER_CLS_NAMES = {
    "Adagrad": v1.train.AdagradOptimizer,
    "Adam": v1.train.AdamOptimizer,
    "Ftrl": v1.train.FtrlOptimizer,
    "Momentum": functools.partial(v1.train.MomentumOptimizer, momentum=0.9),
    "RMSProp": v1.train.RMSPropOptimizer,
    "SGD": v1.train.GradientDescentOptimizer,
}
OPTIMIZER_SUMMARIES = ["learning_rate", "loss", "gradients", "gradient_norm", "global_gradient_norm"]


def optimize_loss(
    loss: tf.Tensor,
    global_step: TensorLike | None,
    learning_rate: TensorLike,
    optimizer: Optimizer,
    gradient_noise_scale: float | None = None,
    gradient_multipliers: Mapping[tf.Variable | str, TensorLike] | None = None,
    clip_gradients: float | Callable[[_Pairs], _Pairs] | None = None,
    learning_rate_decay_fn: Callable[..., object] | None = None,
    update_ops: Iterable[tf.Operation] | None = None,
    variables: Sequence[tf.Variable] | None = None,
    name: str | None = None,
    summaries: Collection[str] | None = None,
    colocate_gradients_with_ops: bool = False,
    increment_global_step: bool = True,
) -> tf.Tensor:
    """One training step, as a tensor whose value is the loss. Its variables have the names that 1.x gave them.

    Args:
        loss: a scalar.
        global_step: the step to advance. `None` means the graph's.
        learning_rate: a scalar tensor, `None`, or a float. A float becomes a variable, so a checkpoint's rate wins.
        optimizer: a name in `OPTIMIZER_CLS_NAMES`, a 1.x optimizer, its class, or a function of the rate.
        gradient_noise_scale: the scale of the truncated normal noise that is added to the gradients.
        gradient_multipliers: a factor for some variables, by variable or by name.
        clip_gradients: the largest global norm, or a function of the `(gradient, variable)` pairs.
        learning_rate_decay_fn: a function of the rate and the step.
        update_ops: ops to run first. By default, the `UPDATE_OPS` collection.
        variables: what to train. By default, every trainable variable.
        name: the variable scope, instead of `OptimizeLoss`.
        summaries: some of `OPTIMIZER_SUMMARIES`.
        colocate_gradients_with_ops: as in `Optimizer.compute_gradients`.
        increment_global_step: false to leave the step to another call.
    """
    loss = tf.convert_to_tensor(loss)
    if loss.shape.rank:
        raise ConfigError(f"optimize_loss needs a scalar loss, got shape {loss.shape}. Reduce it over the batch.")
    summaries = ["loss", "learning_rate", "global_gradient_norm"] if summaries is None else summaries
    if unknown := [summary for summary in summaries if summary not in OPTIMIZER_SUMMARIES]:
        raise ConfigError(f"summaries must be among {OPTIMIZER_SUMMARIES}, got {unknown}.")
    _refuse_unused_rate(optimizer, learning_rate, learning_rate_decay_fn)
    step = v1.train.get_global_step() if global_step is None else global_step

    with v1.variable_scope(name, "OptimizeLoss"):
        loss = _after(v1.get_collection(v1.GraphKeys.UPDATE_OPS) if update_ops is None else update_ops, loss)
        rate = _rate(learning_rate)
        if rate is not None and learning_rate_decay_fn:
            rate = learning_rate_decay_fn(rate, step)
            if "learning_rate" in summaries:
                v1.summary.scalar("learning_rate", rate)
        optimizer = _optimizer(optimizer, rate)
        pairs = optimizer.compute_gradients(loss, variables, colocate_gradients_with_ops=colocate_gradients_with_ops)
        if gradient_noise_scale is not None:
            pairs = [(_noisy(gradient, gradient_noise_scale), variable) for gradient, variable in pairs]
        if gradient_multipliers is not None:
            factors = {getattr(key, "name", key): factor for key, factor in gradient_multipliers.items()}
            pairs = [(_scaled(gradient, factors.get(variable.name)), variable) for gradient, variable in pairs]
        _summarize_norm("gradient_norm", pairs, summaries)
        if clip_gradients is not None:
            pairs = clip_gradients(pairs) if callable(clip_gradients) else _clipped(pairs, clip_gradients)
            _summarize_norm("clipped_gradient_norm", pairs, summaries)
        _summarize(loss, pairs, summaries)
        return _after([optimizer.apply_gradients(pairs, step if increment_global_step else None, "train")], loss)


class clip_gradients_by_norm(v1.train.Optimizer):
    """`optimizer`, with its gradients scaled down to a global norm of at most `clip_norm`."""

    def __init__(self, optimizer: v1.train.Optimizer, clip_norm: TensorLike) -> None:
        super().__init__(False, f"ClipByNorm{optimizer.get_name()}")
        self._optimizer = optimizer
        self._clip_norm = clip_norm

    def compute_gradients(self, *args: object, **kwargs: object) -> _Pairs:
        return self._optimizer.compute_gradients(*args, **kwargs)

    def apply_gradients(
        self, grads_and_vars: _Pairs, global_step: TensorLike | None = None, name: str | None = None
    ) -> tf.Operation:
        return self._optimizer.apply_gradients(_clipped(grads_and_vars, self._clip_norm), global_step, name)

    def get_slot(self, *args: object, **kwargs: object) -> tf.Variable | None:
        return self._optimizer.get_slot(*args, **kwargs)

    def get_slot_names(self) -> list[str]:
        return self._optimizer.get_slot_names()

    def variables(self) -> list[tf.Variable]:
        return self._optimizer.variables()


def _after(ops: Iterable[tf.Operation], tensor: tf.Tensor) -> tf.Tensor:
    with tf.control_dependencies(list(ops)):
        return tf.identity(tensor)


def _refuse_unused_rate(optimizer: Optimizer, rate: TensorLike | None, decay_fn: Callable[..., object] | None) -> None:
    """An optimizer that has already been made keeps its own rate."""
    is_made = isinstance(optimizer, v1.train.Optimizer)
    if decay_fn and (is_made or rate is None):
        raise ConfigError(
            "learning_rate_decay_fn would have no effect. It needs a learning_rate, and an optimizer that is given "
            "as a name, a class or a function of the rate. To train at a constant rate, leave it out."
        )
    own = tf_contrib.learning_rate_of(optimizer) if is_made else None
    if isinstance(own, float) and isinstance(rate, float) and own != rate:
        raise ConfigError(
            f"learning_rate is {rate}, but the optimizer was made with {own}, and would train at that rate. "
            "Give both the same rate."
        )


def _rate(learning_rate: Any) -> tf.Tensor | None:
    if learning_rate is None or (tf.is_tensor(learning_rate) and learning_rate.shape.rank == 0):
        return learning_rate
    if not isinstance(learning_rate, float) or learning_rate < 0:
        raise ConfigError(f"learning_rate must be a float from 0 or a scalar tensor, got {learning_rate!r}.")
    return v1.get_variable("learning_rate", [], initializer=v1.constant_initializer(learning_rate), trainable=False)


def _optimizer(optimizer: Optimizer, rate: tf.Tensor | tf.Variable) -> v1.train.Optimizer:
    if isinstance(optimizer, str | type) and rate is None:
        raise ConfigError(f"The optimizer {optimizer!r} needs a learning_rate, got None.")
    made = OPTIMIZER_CLS_NAMES.get(optimizer) if isinstance(optimizer, str) else optimizer
    if callable(made):
        made = made() if rate is None else made(rate)
    if not isinstance(made, v1.train.Optimizer):
        raise ConfigError(
            f"optimizer must be one of {list(OPTIMIZER_CLS_NAMES)} or give a tf.train optimizer, got {optimizer!r}."
        )
    return made


def _noisy(gradient: TensorLike, scale: float) -> tf.Tensor:
    if gradient is None:
        return None
    dense = tf.convert_to_tensor(gradient)
    return dense + scale * tf.random.truncated_normal(tf.shape(dense), dtype=dense.dtype)


def _scaled(gradient: tf.Tensor | None, factor: TensorLike | None) -> tf.Tensor | None:
    return gradient if gradient is None or factor is None else v1.scalar_mul(tf.cast(factor, gradient.dtype), gradient)


def _clipped(pairs: _Pairs, norm: TensorLike) -> _Pairs:
    gradients, variables = zip(*pairs, strict=True)
    return list(zip(tf.clip_by_global_norm(gradients, norm)[0], variables, strict=True))


def _summarize_norm(name: str, pairs: _Pairs, summaries: Collection[str]) -> None:
    if "global_gradient_norm" in summaries or "gradient_norm" in summaries:
        v1.summary.scalar(f"global_norm/{name}", tf.linalg.global_norm([gradient for gradient, _ in pairs]))


def _summarize(loss: tf.Tensor, pairs: _Pairs, summaries: Collection[str]) -> None:
    if "loss" in summaries:
        v1.summary.scalar("loss", loss)
    for gradient, variable in pairs:
        values = gradient.values if isinstance(gradient, tf.IndexedSlices) else gradient
        name = variable.name.replace(":", "_")
        if values is not None and "gradients" in summaries:
            v1.summary.histogram(f"gradients/{name}", values)
        if values is not None and "gradient_norm" in summaries:
            v1.summary.scalar(f"gradient_norm/{name}", tf.linalg.global_norm([values]))
