"""Which kind of `Side` each of the user's models is. The base loads it."""

import contextlib
import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from estimator_export._base.files.paths import without_file_scheme
from estimator_export._base.models import repairs
from estimator_export._base.models.options import ModelOptions
from estimator_export._base.models.predictor import Predictor
from estimator_export._base.models.repairs import Repair
from estimator_export._base.runtime import locate, remote
from estimator_export._base.runtime.forms import Form, Kind
from estimator_export._base.runtime.model import Model
from estimator_export._base.wire.signature import DEFAULT_SIGNATURE, show_names
from estimator_export._tools.verify.sides.base import Export, Server, Side, StagedExport
from estimator_export.errors import ConfigError, ModelError


@dataclasses.dataclass(frozen=True)
class Opener:
    """The arguments of `verify` that say how to call a side."""

    options: ModelOptions
    serving_input_fn: Any
    outputs: Any
    has_instances: bool

    @property
    def input_fn(self) -> Any:
        if not isinstance(self.serving_input_fn, Mapping):
            return self.serving_input_fn
        if (key := self.options.signature_name or DEFAULT_SIGNATURE) not in self.serving_input_fn:
            raise ConfigError(f"serving_input_fn has no {key!r}. It has: {show_names(self.serving_input_fn)}.")
        return self.serving_input_fn[key]

    def open(self, model: object, *, is_reference: bool) -> Side:
        if isinstance(model, Predictor) and is_reference and self.options.cuts:
            model = f"{model._model.folder}#{model._signature.key}"
        if isinstance(model, Predictor):
            return Export(str(model._model.folder), model._model, model._signature.key)
        if not isinstance(model, str | bytes | os.PathLike):
            return self._in_process(model, _name_of(model), is_reference)
        name = text = os.fsdecode(model)
        key = self.options.signature_name
        if "#" in text and not Path(text).exists():
            text, _, key = text.rpartition("#")
        if remote.is_address(text):
            return Server(name, text, key)
        path = locate.local(without_file_scheme(text))
        form = locate.find_any(path)
        if form.kind is Kind.KERAS_FILE:
            return self._in_process(path, name, is_reference)
        options = self._options_for(is_reference, key if form.kind is Kind.SAVED_MODEL else None)
        options.check_for(form.kind)
        if form.kind is Kind.CHECKPOINT and not options.cuts:
            return self._checkpoint(form, path, name)
        if form.kind is Kind.SAVED_MODEL and not options.cuts:
            # A target is judged as TF Serving would run it, while a reference is there to show the right answers.
            wanted = set(Repair) if is_reference else repairs.FOR_A_SIGNATURE
            if not wanted.intersection(repairs.needed(form.path)):
                return Export(name, Model(form.path), key, newest=form.path.parent == path)
        return self._staged(form, name, options, is_reference)

    def _options_for(self, is_reference: bool, key: str | None) -> ModelOptions:
        """A target gets only the permissions."""
        permissions = ModelOptions(
            allow_code=self.options.allow_code, allow_outside_files=self.options.allow_outside_files
        )
        return dataclasses.replace(self.options if is_reference else permissions, signature_name=key)

    def _checkpoint(self, form: Form, path: Path, name: str) -> Side:
        """One that answers, if there are instances and its graph is plain. Otherwise only its weights count."""
        from estimator_export._tools.verify.sides.checkpoints import Checkpoint

        if self.has_instances:
            with contextlib.suppress(ModelError):
                return self._staged(form, name, self._options_for(True, None), True)
        is_listed = path.is_dir() and (path / "checkpoint").is_file()
        return Checkpoint(name, str(path) if is_listed else form.prefix, form.prefix, self.options.moving_averages)

    def _staged(self, form: Form, name: str, options: ModelOptions, is_reference: bool) -> Side:
        from estimator_export._base.models.opening import open_graph
        from estimator_export._base.models.sources.staging import Staged
        from estimator_export._tools.verify.sides.live import Live

        if is_reference and (self.serving_input_fn or self.outputs):
            return Live(name, open_graph(form, name, options), self.input_fn, self.outputs)
        return StagedExport(name, form, Staged(form, name, options))

    def _in_process(self, model: object, name: str, is_reference: bool) -> Side:
        from estimator_export._base.models.kinds import is_estimator
        from estimator_export._base.models.opening import open_model
        from estimator_export._tools.verify.sides.live import Live, Trained

        if is_estimator(model):
            if is_reference and self.options.cuts:
                raise ConfigError("Feeds, fetches and constants cut a stored graph. Give the Estimator's model_dir.")
            return Trained(name, model, self.input_fn, self.options.signature_name)
        return Live(name, open_model(model, self._options_for(is_reference, None)), self.input_fn, self.outputs)


def _name_of(model: object) -> str:
    name = getattr(model, "name", None) or getattr(model, "__name__", None)
    return name if isinstance(name, str) else type(model).__name__
