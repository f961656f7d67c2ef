"""Lending the caller's Keras optimizer to one training graph after another.

A Keras optimizer belongs to the first graph that uses it, and every `train()` makes a new graph. A copy will not do,
since the caller's hooks hold the original. So the original starts each graph without variables, and gets its own back.
"""

import copy
import weakref
from typing import Any

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base import keras_private
from estimator_export._base.keras_packages import package_of
from estimator_export._base.tensor_types import Optimizer

_LATEST: "weakref.WeakKeyDictionary[Optimizer, Loan]" = weakref.WeakKeyDictionary()


class Loan(v1.train.SessionRunHook):
    """One optimizer in the current graph. As a hook, it gives the optimizer back when training ends."""

    def __init__(self, optimizer: Optimizer, earlier: "Loan | None") -> None:
        self.graph = weakref.ref(v1.get_default_graph())
        self._optimizer = weakref.proxy(optimizer)
        self._step: tf.Variable | None = None
        self._settings = {name: _plain(optimizer, one) for name, one in keras_private.settings_of(optimizer).items()}
        last = earlier._settings if earlier else self._settings
        self._changed = [name for name, value in self._settings.items() if value != last.get(name)]
        self._before: dict[str, object] | None = keras_private.set_variables_aside(optimizer, dict(self._settings))

    def after_create_session(self, session: v1.Session, coord: tf.train.Coordinator) -> None:
        """A setting that the caller has changed since the last `train()` wins over the checkpoint's."""
        for name in self._changed:
            variable = keras_private.settings_of(self._optimizer)[name]
            if isinstance(variable, tf.Variable):
                for part in tf.distribute.get_strategy().experimental_local_results(variable):
                    session.run(part.initializer, {part.initializer.inputs[1]: self._settings[name]})
        self._changed = []

    def end(self, session: v1.Session) -> None:
        """Leaves the optimizer with settings that can be changed, and with the global step as its `iterations`."""
        step = v1.train.get_global_step(session.graph)
        counts_steps = any(weight is step for weight in self._optimizer.weights)
        self.close()
        if counts_steps:
            self._step = step
            keras_private.swap_iterations(self._optimizer, None, step)

    def close(self) -> None:
        """Takes all that belongs to the graph out of the optimizer."""
        if self._before is not None:
            keras_private.put_variables_back(self._optimizer, self._before, _is_symbolic)
        keras_private.swap_iterations(self._optimizer, self._step, None)
        self._before = self._step = None


def lend(optimizer: Optimizer) -> None:
    """Readies an optimizer, and any that it wraps, for the current graph. Replicas share one loan."""
    for one in _with_wrapped(optimizer):
        earlier = _LATEST.get(one)
        if earlier and earlier.graph() is v1.get_default_graph():
            continue
        if earlier:
            earlier.close()
        _LATEST[one] = Loan(one, earlier)


def hooks_for(optimizer: Optimizer) -> list[Loan]:
    """The loans that `lend` has made of an optimizer for the current graph."""
    loans = [_LATEST.get(one) for one in _with_wrapped(optimizer)]
    return [loan for loan in loans if loan and loan.graph() is v1.get_default_graph()]


def take_back(optimizer: Optimizer) -> None:
    """Frees an optimizer of the last graph that it was lent to, if any."""
    for one in _with_wrapped(optimizer):
        if one in _LATEST:
            _LATEST[one].close()


def twin_of(optimizer: Optimizer) -> Optimizer:
    """An optimizer with a step counter and slots of its own, which follows the settings of a lent one."""
    twin = copy.copy(optimizer)
    keras_private.set_variables_aside(twin, keras_private.settings_of(optimizer))
    return twin


def _with_wrapped(optimizer: Optimizer) -> list[Optimizer]:
    wrapped = [value for value in vars(optimizer).values() if hasattr(type(value), "get_updates")]
    return [optimizer, *(one for inner in wrapped for one in _with_wrapped(inner))]


def _plain(optimizer: Optimizer, setting: object) -> object:
    """A number in place of a variable, which reading a setting makes of it."""
    if not isinstance(setting, tf.Variable) or _is_of_current_graph(setting):
        return setting
    return package_of(type(optimizer)).backend.get_value(setting).item()


def _is_of_current_graph(variable: tf.Variable) -> bool:
    return _is_symbolic(variable) and variable.graph is v1.get_default_graph()


def _is_symbolic(value: Any) -> bool:
    return tf.is_symbolic_tensor(value.handle if hasattr(type(value), "handle") else value)
