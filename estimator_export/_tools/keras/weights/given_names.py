"""The caller's `names`: which layers and weights are to take which scopes and variables."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Any

from estimator_export._base.tensor_types import KerasLayer, KerasModel
from estimator_export._base.wire.signature import show_names
from estimator_export._tools.keras.weights.layers import Layer
from estimator_export._tools.keras.weights.stored import Stored, Variable
from estimator_export.errors import ConfigError


class GivenNames:
    """`names`, checked against both sides.

    Attributes:
        scopes: The scope within which a layer must find its variables.
        singled_out: The layers that were given a scope alone, and not along with others in a layer that holds them.
        variables: The variable for a layer's weight.
    """

    def __init__(self, names: Mapping[Any, str], model: KerasModel, layers: list[Layer], stored: Stored) -> None:
        if not isinstance(names, Mapping) or not all(isinstance(value, str) for value in names.values()):
            raise ConfigError("names must map Keras layers or weights to the names of scopes or variables.")
        self._model, self._layers = model, layers
        self._stored = stored.by_name
        self.scopes: dict[Layer, str] = {}
        self.singled_out: set[Layer] = set()
        self.variables: dict[tuple[Layer, str], Variable] = {}
        self._depths: dict[Layer, int] = {}
        for key, value in names.items():
            self._add(key, value.removesuffix(":0").strip("/"))

    def _add(self, key: object, name: str) -> None:
        holders = self._holders(key)
        weights = [] if holders else self._weights(key)  # A layer may be called `embeddings`, as its weight is.
        if len({id(self._lineage(layer)[depth]) for layer, depth in holders}) + len(weights) > 1:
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
            if len(holders) == 1:
                self.singled_out.add(holders[0][0])
            for layer, depth in holders:
                if depth >= self._depths.get(layer, 0):  # What is said of an inner layer wins.
                    self.scopes[layer], self._depths[layer] = name, depth

    def _set_weight(self, layer: Layer, weight: str, name: str) -> None:
        if name not in self._stored:
            raise ConfigError(f"names: the checkpoint has no variable {_unknown(name, self._stored)}")
        scope = name.rpartition("/")[0]
        if layer.is_recurrent and self._is_1x_cell(scope, layer):  # Its variables are rearranged together.
            self.scopes[layer] = scope.removesuffix("/gates").removesuffix("/candidate")
            self.singled_out.add(layer)
        else:
            self.variables[layer, weight] = self._stored[name]

    def _is_1x_cell(self, scope: str, layer: Layer) -> bool:
        """Whether a scope has one matrix for both a recurrent layer's input and its state."""
        rows = layer.shape("kernel")[0] + layer.shape("recurrent_kernel")[0]
        inside = (variable for name, variable in self._stored.items() if name.rpartition("/")[0] == scope)
        return any(variable.shape[:-1] == (rows,) for variable in inside)

    def _check_scope(self, scope: str) -> None:
        scopes = {name.rpartition("/")[0] for name in self._stored}
        whole = scope.removesuffix("/depthwise").removesuffix("/pointwise")
        if scope and whole not in scopes and not any(name.startswith(f"{scope}/") for name in self._stored):
            raise ConfigError(
                f"names: the checkpoint has no scope or variable {_unknown(scope, [*scopes, *self._stored])}"
            )

    def _lineage(self, layer: Layer) -> tuple[KerasLayer, ...]:
        return layer.lineage if layer.keras is self._model else (self._model, *layer.lineage)

    def _holders(self, key: object) -> list[tuple[Layer, int]]:
        """The layers with weights that are, or lie within, the one meant, and its position in their `_lineage`."""
        found: dict[tuple[Layer, int], list[str]] = {}
        for layer in self._layers:
            lineage = self._lineage(layer)
            for depth, holder in enumerate(lineage):
                if key is holder:
                    found[layer, depth] = []
                elif isinstance(key, str):
                    path = "/".join(one.name for one in lineage[1 : depth + 1])
                    found[layer, depth] = self._spellings(path, getattr(holder, "path", None))
        return _meant(key, found) if isinstance(key, str) else list(found)

    def _weights(self, key: object) -> list[tuple[Layer, str]]:
        if not isinstance(key, str):
            return []
        found = {}
        for layer in self._layers:
            for weight, variable in layer.weights.items():
                paths = self._spellings(f"{layer.path}/{weight}", getattr(variable, "path", variable.name))
                if layer.is_recurrent:  # `lstm/kernel` is the cell's.
                    paths.append(f"{layer.path.rpartition('/')[0]}/{weight}")
                found[layer, weight] = paths
        return _meant(key, found)

    def _spellings(self, path: str, in_keras: str | None) -> list[str]:
        """A path without the model's name, with it, and as Keras prints it."""
        return [path, f"{self._model.name}/{path}".rstrip("/"), *filter(None, [in_keras])]


def _meant(key: str, spellings: dict[Any, list[str]]) -> list[Any]:
    """The things whose own path is the key, or else another spelling of it, or else the end of one."""
    key = key.removesuffix(":0")
    spellings = {thing: [path.removesuffix(":0") for path in paths] for thing, paths in spellings.items()}
    return (
        [thing for thing, paths in spellings.items() if key == paths[0]]
        or [thing for thing, paths in spellings.items() if key in paths]
        or [thing for thing, paths in spellings.items() if any(path.endswith(f"/{key}") for path in paths)]
    )


def _weight_paths(layer: Layer) -> list[str]:
    return [f"{layer.path}/{weight}" for weight in layer.weights]


def _unknown(name: object, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(str(name), sorted(set(known)), cutoff=0.3)
    return f"named {name!r}." + (f" The nearest: {show_names(close)}." if close else "")
