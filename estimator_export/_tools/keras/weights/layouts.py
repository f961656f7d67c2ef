"""Whether some variables fit a layer, and how their values must be rearranged for it."""

import dataclasses
import itertools
from collections.abc import Callable

import numpy as np

from estimator_export._base.tensor_types import KerasLayer
from estimator_export._base.wire.signature import show_names, show_shape
from estimator_export._tools.keras.weights import spelling
from estimator_export._tools.keras.weights.layers import Layer
from estimator_export._tools.keras.weights.sources import StoredLayer
from estimator_export._tools.keras.weights.stored import Variable

_OPTIONS = {"bias": "use_bias", "gamma": "scale", "beta": "center"}
_ALSO_TAKES = {"kernel": ("depthwise_kernel",), "depthwise_kernel": ("kernel",), "embeddings": ("kernel",)}
_GATE_ORDERS = {
    4: [0, 2, 1, 3],  # From input, candidate, forget and output to input, forget, candidate and output.
    3: [1, 0, 2],  # From reset, update and candidate to update, reset and candidate.
    1: [0],
}


@dataclasses.dataclass(frozen=True)
class Transfer:
    """How one weight gets its value: `convert` is given those of `variables`, and `change` says what it does."""

    weight: str
    variables: tuple[Variable, ...]
    convert: Callable[..., np.ndarray] = np.asarray
    change: str = ""


class Misfit(Exception):
    """Why a layer cannot take some variables."""


def fill(layer: Layer, source: StoredLayer, forget_bias: float) -> list[Transfer]:
    """The transfers that use up a scope. The layer may have more weights.

    A layer that left a variable out, such as a bias, would compute something else. So that is a `Misfit` too.
    """
    if layer.is_recurrent and "recurrent_kernel" not in source.variables:
        return _recurrent(layer, source, forget_bias)
    if source.is_half and "pointwise_kernel" in layer.weights:
        raise Misfit("it is half of a separable convolution")
    left, transfers = dict(source.variables), []
    for weight in layer.weights:
        if role := next((role for role in roles_for(weight) if role in left), None):
            transfers.append(one(layer, weight, left.pop(role)))
    if left:
        names = show_names([variable.name for variable in left.values()])
        raise Misfit(f"the layer has no weight for {names}{option_advice(next(iter(left)), wanted=True)}")
    return transfers


def roles_for(weight: str) -> tuple[str, ...]:
    """The roles of the variables that a weight can take, its own first."""
    role = spelling.role(weight) or weight
    return (role, *_ALSO_TAKES.get(role, ()))


def option_advice(role: str, *, wanted: bool) -> str:
    """The end of a sentence that says how to give a layer a weight, or to leave it out."""
    return f" (make the layer with {_OPTIONS[role]}={wanted})" if role in _OPTIONS else ""


def one(layer: Layer, weight: str, variable: Variable) -> Transfer:
    """The transfer of a single variable."""
    shape, stored = layer.shape(weight), variable.shape
    is_depthwise = spelling.role(variable.name.rpartition("/")[2]) == "depthwise_kernel"
    if is_depthwise and weight == "kernel" and "Depthwise" not in _class_names(layer.keras):
        if len(stored) < 3 or getattr(layer.keras, "groups", None) != stored[-2]:
            raise Misfit(f"{variable.name!r} is the kernel of a depthwise convolution")
        stored = (*stored[:-2], 1, stored[-2] * stored[-1])
    if _without_leading_ones(stored) != _without_leading_ones(shape):
        raise Misfit(f"{variable.name!r} has the shape {show_shape(variable.shape)}, not {show_shape(shape)}")
    if variable.shape == shape:
        return Transfer(weight, (variable,))
    return Transfer(weight, (variable,), lambda value: value.reshape(shape), "reshaped")


def _recurrent(layer: Layer, source: StoredLayer, forget_bias: float) -> list[Transfer]:
    """A 1.x cell has one matrix for its input and its state, and its gates in another order."""
    inputs = layer.shape("kernel")[-2]
    *window, units, width = layer.shape("recurrent_kernel")  # A convolutional cell has a window.
    rows = (*window, inputs + units)
    if width == 3 * units:
        shapes = {"gates_kernel": (*rows, 2 * units), "gates_bias": (2 * units,)}
        shapes |= {"candidate_kernel": (*rows, units), "candidate_bias": (units,)}
    else:
        shapes = {"kernel": (*rows, width), "bias": (width,)}
    found = {role: variable.shape for role, variable in source.variables.items()}
    if extra := [variable.name for role, variable in source.variables.items() if role not in shapes]:
        raise Misfit(f"the layer has no weight for {show_names(extra)}")
    if found != shapes:
        raise Misfit(f"a 1.x cell of this size has the variables {shapes}, not {found}")
    if "bias" not in layer.weights:
        raise Misfit(f"a 1.x cell has a bias{option_advice('bias', wanted=True)}")
    if getattr(layer.keras, "reset_after", False):
        raise Misfit("a 1.x GRU resets its state before the matrix (make the layer with reset_after=False)")

    change = "gates reordered" if width > units else ""

    def gates(*values: np.ndarray) -> np.ndarray:
        return in_keras_order(np.concatenate(values, axis=-1), units)

    def input_rows(*values: np.ndarray) -> np.ndarray:
        return gates(*values)[..., :inputs, :]

    def state_rows(*values: np.ndarray) -> np.ndarray:
        return gates(*values)[..., inputs:, :]

    # An LSTM cell adds its forget bias at each step, and does not store it. The cell that matches cuDNN has none.
    added, bias_change = np.zeros(width), change
    if width == 4 * units and "cudnn_compatible" not in source.name:
        added[units : 2 * units] = forget_bias
        bias_change = f"{change}, forget_bias={forget_bias:g} added"
    kernels, biases = (
        tuple(source.variables[role] for role in shapes if role.endswith(end)) for end in ("kernel", "bias")
    )
    return [
        Transfer("kernel", kernels, input_rows, f"input rows, {change}".rstrip(", ")),
        Transfer("recurrent_kernel", kernels, state_rows, f"state rows, {change}".rstrip(", ")),
        Transfer("bias", biases, lambda *values: gates(*values) + added, bias_change),
    ]


def in_keras_order(gates: np.ndarray, units: int) -> np.ndarray:
    """A 1.x cell's kernel or bias, whose last axis holds all the gates, with those in Keras's order."""
    order = _GATE_ORDERS[gates.shape[-1] // units]
    parts = np.split(gates, len(order), axis=-1)
    return np.concatenate([parts[at] for at in order], axis=-1)


def _without_leading_ones(shape: tuple[int, ...]) -> tuple[int, ...]:
    """A 1x1 convolution is a dense layer, and a 1xN one is one-dimensional. The last two axes are the channels."""
    return (*itertools.dropwhile(lambda size: size == 1, shape[:-2]), *shape[-2:])


def _class_names(layer: KerasLayer) -> str:
    return " ".join(kind.__name__ for kind in type(layer).__mro__)
