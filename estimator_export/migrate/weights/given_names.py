"""The caller's `names`: which layers and weights are to take which scopes and variables."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any

from estimator_export.errors import ConfigError
from estimator_export.migrate.weights.layers import Layer
from estimator_export.migrate.weights.stored import Variable
from estimator_export.wire.signature import show_names


class GivenNames:
    """`names`, checked against both sides.

    Attributes:
        scopes: The scope within which a layer must find its variables.
        variables: The variable for a layer's weight.
    """

    def __init__(self, names: Mapping[Any, str], layers: list[Layer], variables: list[Variable]) -> None:
        if not isinstance(names, Mapping) or not all(isinstance(value, str) for value in names.values()):
            raise ConfigError("names must map Keras layers or weights to the names of scopes or variables.")
        self._layers = layers
        self._stored = {variable.name: variable for variable in variables}
        self.scopes: dict[Layer, str] = {}
        self.variables: dict[tuple[Layer, str], Variable] = {}
        self._depths: dict[Layer, int] = {}
        for key, value in names.items():
            self._add(key, value.removesuffix(":0").strip("/"))

    def _add(self, key: Any, name: str) -> None:
        holders, weights = self._holders(key), self._weights(key)
        if len({id(layer.lineage[depth]) for layer, depth in holders}) + len(weights) > 1:
            paths = [layer.path for layer, _ in holders] or [f"{layer.path}/{weight}" for layer, weight in weights]
            raise ConfigError(f"names: {key!r} could mean any of {show_names(paths)}. Give the whole path.")
        if not holders and not weights:
            paths = [path for layer in self._layers for path in (layer.path, *_weight_paths(layer))]
            shown = getattr(key, "name", key)
            raise ConfigError(f"names: the model has no weight, and no layer with weights, {_unknown(shown, paths)}")
        if weights:
            self._set_weight(*weights[0], name)
        elif name in self._stored:  # A layer's first weight is its main one.
            layer = holders[0][0]
            self._set_weight(layer, next(iter(layer.weights)), name)
        else:
            self._check_scope(name)
            for layer, depth in holders:
                if depth >= self._depths.get(layer, 0):  # What is said of an inner layer wins.
                    self.scopes[layer], self._depths[layer] = name, depth

    def _set_weight(self, layer: Layer, weight: str, name: str) -> None:
        if name not in self._stored:
            raise ConfigError(f"names: the checkpoint has no variable {_unknown(name, self._stored)}")
        scope = name.rpartition("/")[0]
        is_1x_cell = "cell" in scope and f"{scope}/recurrent_kernel" not in self._stored
        if layer.is_recurrent and (is_1x_cell or self._stored[name].shape != layer.shape(weight)):
            # Its variables are rearranged together.
            self.scopes[layer] = scope.removesuffix("/gates").removesuffix("/candidate")
        else:
            self.variables[layer, weight] = self._stored[name]

    def _check_scope(self, scope: str) -> None:
        scopes = {name.rpartition("/")[0] for name in self._stored}
        whole = scope.removesuffix("/depthwise").removesuffix("/pointwise")
        if scope and whole not in scopes and not any(name.startswith(f"{scope}/") for name in self._stored):
            raise ConfigError(
                f"names: the checkpoint has no scope or variable {_unknown(scope, [*scopes, *self._stored])}"
            )

    def _holders(self, key: Any) -> list[tuple[Layer, int]]:
        """The layers with weights that are, or lie within, the one meant, and its position in their lineage."""
        found = [
            (layer, depth, "/".join(one.name for one in layer.lineage[: depth + 1]))
            for layer in self._layers
            for depth in range(len(layer.lineage))
        ]
        exact = [(layer, depth) for layer, depth, path in found if key is layer.lineage[depth] or key == path]
        return exact or [(layer, depth) for layer, depth, path in found if path.endswith(f"/{key}")]

    def _weights(self, key: Any) -> list[tuple[Layer, str]]:
        if not isinstance(key, str):
            return []
        found = [
            (layer, weight, (f"{layer.path}/{weight}", getattr(variable, "path", variable.name)))
            for layer in self._layers
            for weight, variable in layer.weights.items()
        ]
        exact = [(layer, weight) for layer, weight, paths in found if key in paths]
        return exact or [(layer, weight) for layer, weight, paths in found if paths[0].endswith(f"/{key}")]


def _weight_paths(layer: Layer) -> list[str]:
    return [f"{layer.path}/{weight}" for weight in layer.weights]


def _unknown(name: Any, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(str(name), sorted(set(known)), cutoff=0.3)
    return f"named {name!r}." + (f" The nearest: {show_names(close)}." if close else "")
