"""From whatever the user gave as a side to a `Side`."""

import dataclasses
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from estimator_export.errors import ConfigError
from estimator_export.parity.models.base import Export, Server, Side
from estimator_export.runtime import locate, remote
from estimator_export.runtime.model import Model
from estimator_export.runtime.predictor import Predictor
from estimator_export.wire.signature import DEFAULT_SIGNATURE, show_names


@dataclasses.dataclass(frozen=True)
class Opener:
    """The arguments of `verify` that say how to call a side."""

    signature_name: str | None
    serving_input_fn: Any
    outputs: Any
    output_layer: str | None
    weights: locate.PathLike | None
    allow_code: bool

    @property
    def input_fn(self) -> Any:
        if not isinstance(self.serving_input_fn, Mapping):
            return self.serving_input_fn
        if (key := self.signature_name or DEFAULT_SIGNATURE) not in self.serving_input_fn:
            raise ConfigError(f"serving_input_fn has no {key!r}. It has: {show_names(self.serving_input_fn)}.")
        return self.serving_input_fn[key]

    def open(self, model: Any, *, is_reference: bool) -> Side:
        if isinstance(model, Predictor):
            return Export(str(model._model.folder), model._model, model._signature.key)
        if not isinstance(model, str | bytes | os.PathLike):
            return self._in_process(model, _name_of(model), is_reference)
        name = text = os.fsdecode(model)
        key = self.signature_name
        if "#" in text and not Path(text).exists():
            text, _, key = text.rpartition("#")
        if remote.is_address(text):
            return Server(name, text, key)
        path = locate.local(text)
        prefix = re.sub(r"\.index$", "", str(path))
        if Path(f"{prefix}.index").is_file() or ((path / "checkpoint").is_file() and not locate.holds_model(path)):
            from estimator_export.parity.models.checkpoints import Checkpoint

            return Checkpoint(name, prefix)
        if path.is_file() and path.name not in locate.GRAPH_FILES:
            return self._in_process(path, name, is_reference)
        loaded = Model(path)
        return Export(name, loaded, key, newest=loaded.folder.parent == path)

    def _in_process(self, model: Any, name: str, is_reference: bool) -> Side:
        from estimator_export.export.models.loading import load_model
        from estimator_export.parity.models.live import Live, Trained

        if hasattr(model, "model_fn") and hasattr(model, "model_dir"):
            return Trained(name, model, self.input_fn, self.signature_name)
        own: dict[str, Any] = {"weights": self.weights, "output_layer": self.output_layer} if is_reference else {}
        return Live(name, load_model(model, allow_code=self.allow_code, **own), self.input_fn, self.outputs)


def _name_of(model: Any) -> str:
    name = getattr(model, "name", None) or getattr(model, "__name__", None)
    return name if isinstance(name, str) else type(model).__name__
