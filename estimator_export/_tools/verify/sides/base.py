"""The things that can be compared. Exports and servers, which are here, need no TensorFlow."""

import abc
import copy
import functools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from estimator_export._base.graph import state
from estimator_export._base.graph.training_mode import TrainingModeFindings
from estimator_export._base.runtime import locate, remote, variables
from estimator_export._base.runtime.forms import Form
from estimator_export._base.runtime.model import Model
from estimator_export._base.wire.instances import Feeds
from estimator_export._base.wire.signature import Signature, UnknownSignatureError, check_callable, choose
from estimator_export.errors import Error

Weights = dict[str, np.ndarray]


class Side(abc.ABC):
    """A model that answers one signature.

    Attributes:
        signature: What it takes. A Python callable that does not say has no inputs here.
        signatures: All that it could be called by.
        decodes: Whether it runs a `serving_input_fn` whose image can be replaced by a loader's.
        answers: Whether it can be called at all.
        wants_keys: Whether, if it declares no inputs, it is also given those that other sides only pass through.
    """

    name: str
    signature: Signature
    signatures: Mapping[str, Signature] = {}
    version: int | None = None
    decodes = False
    answers = True
    wants_keys = False

    @abc.abstractmethod
    def identity(self) -> str:
        """Which model this is, in a line."""

    @abc.abstractmethod
    def run(self, feeds: Feeds) -> Feeds:
        """Calls the signature once."""

    def run_with_pixels(self, feeds: Feeds, pixels: np.ndarray) -> Feeds:
        """The same for a side that `decodes`, with other pixels than it makes itself."""
        raise NotImplementedError

    def weights(self) -> Weights | None:
        """The variables as they were before any call, or `None` if they cannot be read."""
        return None

    def training_mode(self) -> TrainingModeFindings | None:
        """What the graph shows of training mode, if it is at hand."""
        return None

    def is_generated_name(self, name: str) -> bool:
        """Whether a library, and not the user, chose an input's or output's name."""
        return bool(re.fullmatch(r"(inputs?|outputs?|args|keras_tensor|input_layer)(_\d+)*|.*_input", name))

    def restore(self) -> None:  # noqa: B027
        """Undoes what calls did to the user's objects."""

    def switched(self, key: str) -> "Side":
        """The same model, called by another of its signatures."""
        other = copy.copy(self)
        other.signature = self.signatures[key]
        return other

    def _choose(self, key: str | None) -> None:
        try:
            self.signature = choose(self.signatures, key)
        except UnknownSignatureError as error:
            raise UnknownSignatureError(f"{self.name}: {error} For this side alone, write {self.name}#NAME.") from None
        check_callable(self.signature)


class Export(Side):
    """A SavedModel, loaded as TF Serving loads it."""

    def __init__(self, name: str, model: Model, key: str | None, *, newest: bool = False) -> None:
        self.name, self.model, self.signatures = name, model, model.signatures
        self.folder = model.folder.resolve()
        self.version = locate.version_number(self.folder.name)
        self.newest = newest
        """Whether the user named the base folder, and so no version."""
        self._choose(key)

    def identity(self) -> str:
        return f"export {self.model.folder}, signature {self.signature.key!r}, files {locate.digest(self.folder)[:8]}"

    def run(self, feeds: Feeds) -> Feeds:
        return self.model.run(self.signature, feeds)

    def training_mode(self) -> TrainingModeFindings:
        return TrainingModeFindings.of(self.model.description, self.signature)

    def weights(self) -> Weights | None:
        return self._weights

    @functools.cached_property
    def _weights(self) -> Weights | None:
        if not (names := state.variables(self.model.description, self.signature)):
            return {}
        try:
            model = Model(self.folder) if self.training_mode().written else self.model
            return dict(variables.loaded(model, names))
        except Error:
            return None

    def siblings(self) -> dict[int, Path]:
        """The other versions beside this one."""
        found = {} if self.version is None else locate.versions(self.folder.parent)
        return {number: path for number, path in found.items() if number != self.version and locate.holds_model(path)}


class StagedExport(Export):
    """A frozen graph, a checkpoint or a SavedModel that had to be cut or fixed before it could be loaded."""

    def __init__(self, name: str, form: Form, staged: Any) -> None:
        super().__init__(name, staged.load(), staged.signature_name)
        self._form, self._staged = form, staged

    def identity(self) -> str:
        fixed = "".join(f"; it {repair.value}" for repair in self._staged.repairs)
        return f"{self._form.kind.value}, {self._form.path}, signature {self.signature.key!r}{fixed}"


class Server(Side):
    """A model behind TF Serving's REST or gRPC API."""

    def __init__(self, name: str, address: str, key: str | None) -> None:
        self.name, self.model = name, remote.connect(address)
        self.signatures, self.version = self.model.signatures, self.model.metadata.version
        self.is_rest = isinstance(self.model, remote.RestModel)
        self._choose(key)

    def identity(self) -> str:
        version = "" if self.version is None else f", version {self.version}"
        protocol = "REST" if self.is_rest else "gRPC"
        return f"{protocol} server, model {self.model.metadata.name!r}{version}, signature {self.signature.key!r}"

    def run(self, feeds: Feeds) -> Feeds:
        return self.model.run(self.signature, feeds)
