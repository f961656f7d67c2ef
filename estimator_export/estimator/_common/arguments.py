"""Calling the user's functions with the arguments that they name, and checking what the user hands us."""

import functools
import inspect
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeVar

import tensorflow as tf

from estimator_export._base import tf_private
from estimator_export._base.tensor_types import Hook, Listener, Tensors
from estimator_export.errors import ConfigError, ConfigTypeError

T = TypeVar("T")


class MissingKeyError(ConfigError, KeyError):
    """A `ConfigError` in a place where tf.estimator raised `KeyError`."""

    __str__ = ConfigError.__str__  # `KeyError` would put the message in quotes.


def argument_names(fn: Callable[..., object]) -> list[str]:
    """The named positional parameters of `fn` that are still open, which decide what it is given."""
    if isinstance(fn, functools.partial):
        return [name for name in argument_names(fn.func)[len(fn.args) :] if name not in fn.keywords]
    # A wrapper's own parameters count, not those of what it wraps. TensorFlow's decorators forward everything.
    parameters = inspect.signature(fn, follow_wrapped=tf_private.is_decorated(fn)).parameters.values()
    return [parameter.name for parameter in parameters if parameter.kind is parameter.POSITIONAL_OR_KEYWORD]


def takes(fn: Callable[..., object], name: str) -> bool:
    """Whether `fn` can be given this keyword argument."""
    parameters = inspect.signature(fn).parameters
    return name in parameters or any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())


def named_by(fn: Callable[..., object], /, **offered: object) -> dict[str, object]:
    """Those of the offered arguments that `fn` names."""
    return {name: offered[name] for name in argument_names(fn) if name in offered}


def call_with_named(fn: Callable[..., T], **offered: object) -> T:
    """Calls `fn` with those of the offered arguments that it names."""
    return fn(**named_by(fn, **offered))


def call_model_fn(
    model_fn: Callable[..., object],
    features: Tensors,
    labels: Tensors | None,
    mode: str,
    params: object,
    config: object,
) -> Any:
    """Calls a `model_fn` with what it names, and refuses to drop labels."""
    if labels is not None and "labels" not in argument_names(model_fn):
        raise ConfigError("input_fn gives labels, but model_fn has no parameter named 'labels'.")
    return call_with_named(model_fn, features=features, labels=labels, mode=mode, params=params, config=config)


def check_function(
    fn: Callable[..., object], role: str, *, required: Collection[str] = (), optional: Collection[str] = ()
) -> None:
    """Refuses a function that lacks a required parameter, or has one that would never be given."""
    check_callable(fn, role)
    names = argument_names(fn)
    if missing := [name for name in required if name not in names]:
        raise ConfigError(f"{role} must have a parameter named {missing[0]!r}, got ({', '.join(names)}).")
    if unknown := [name for name in names if name not in (*required, *optional, "self")]:
        raise ConfigError(
            f"{role} can take only ({', '.join([*required, *optional])}), but it also asks for {unknown}. "
            "Bind those with functools.partial."
        )


def check_callable(fn: object, role: str) -> None:
    """Refuses the usual slip of passing `fn()` for `fn`."""
    if not callable(fn):
        raise ConfigTypeError(
            f"{role} must be a function, got {type(fn).__name__}. Pass the function itself, or a lambda that calls it."
        )


def check_steps(steps: float | None, role: str) -> None:
    """Refuses a count that is neither `None` nor above zero."""
    if steps is not None and steps <= 0:
        raise ConfigError(f"{role} must be above 0 or None, got {steps}.")


def checked_hooks(hooks: Iterable[Hook] | None, role: str = "hooks") -> tuple[Hook, ...]:
    """`hooks` as a tuple of `SessionRunHook`s."""
    return _instances(hooks, tf.compat.v1.train.SessionRunHook, role)


def checked_listeners(listeners: Iterable[Listener] | None) -> tuple[Listener, ...]:
    """`listeners` as a tuple of `CheckpointSaverListener`s."""
    return _instances(listeners, tf.compat.v1.train.CheckpointSaverListener, "saving_listeners")


def _instances(values: Iterable[Listener | Hook] | None, kind: type, role: str) -> tuple[Listener | Hook, ...]:
    if values and not isinstance(values, Iterable):
        raise ConfigTypeError(f"{role} must be a list of {kind.__name__}s, got one {type(values).__name__}.")
    values = tuple(values or ())
    for index, value in enumerate(values):
        if not isinstance(value, kind):
            raise ConfigTypeError(f"{role}[{index}] must be a {kind.__name__}, got {type(value).__name__}.")
    return values
