"""How to open a model: the options that `export`, `convert`, `verify` and `inspect` share."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from estimator_export._base.graph.graph import default_names
from estimator_export._base.runtime.forms import Kind
from estimator_export._base.runtime.locate import PathLike
from estimator_export.errors import ConfigError

Tensors = Mapping[str, str] | Iterable[str] | str
"""Tensors' names in a graph, by their names in a request or a reply, or alone."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """Each is the argument of `export_model` with the same name, except `features`, which is `export --features`."""

    weights: PathLike | None = None
    output_layer: str | None = None
    signature_name: str | None = None
    allow_code: bool = False
    allow_outside_files: bool = False
    moving_averages: bool | None = None
    feeds: Mapping[str, str] = dataclasses.field(default_factory=dict)
    fetches: Mapping[str, str] = dataclasses.field(default_factory=dict)
    constants: Mapping[str, object] = dataclasses.field(default_factory=dict)
    features: bool = False

    def check_for(self, kind: Kind | None) -> None:
        """Refuses a choice of weights that a kind of model does not have. A live model has no kind."""
        if self.moving_averages and kind is not Kind.CHECKPOINT:
            raise ConfigError("Moving averages are taken from a checkpoint with its .meta, and this is not one.")
        if self.weights is not None and kind is not Kind.KERAS_FILE:
            raise ConfigError("A weights file goes with the path of a Keras file, such as architecture.json.")

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "ModelOptions":
        """Takes and checks the options among a function's or a command's arguments, as a user gave them."""
        given = {field.name: arguments[field.name] for field in dataclasses.fields(cls) if field.name in arguments}
        constants = given.get("constants")
        if not isinstance(constants, Mapping | None) or not all(isinstance(name, str) for name in constants or ()):
            raise ConfigError('constants must be a dict from inputs to values, such as {"is_training": False}.')
        given |= {name: _named(given.get(name), name) for name in ("feeds", "fetches")}
        given["constants"] = dict(constants or {})
        return cls(**given)

    @property
    def cuts(self) -> bool:
        """Whether only a part of the model's graph is wanted."""
        return bool(self.feeds or self.fetches or self.constants or self.features)


def _named(tensors: Tensors | None, argument: str) -> dict[str, str]:
    """Tensors by name. One that comes without a name gets its op's."""
    given = [tensors] if isinstance(tensors, str) else tensors or ()
    words = [*given, *given.values()] if isinstance(given, Mapping) else list(given)
    if not all(isinstance(word, str) and word for word in words):
        raise ConfigError(f'{argument} must be names of tensors, such as ["x:0"] or {{"size": "x:0"}}.')
    return dict(given) if isinstance(given, Mapping) else default_names(words)
