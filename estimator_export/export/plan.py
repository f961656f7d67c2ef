"""The signatures of an export, and the steps from them to a version folder that has passed its check."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from estimator_export._base.graph.findings import Fault
from estimator_export._base.models.base import ModelAdapter, Outputs
from estimator_export._base.models.saved_models import PIN_THE_MODE, SavedModelAdapter
from estimator_export._base.runtime.locate import WARMUP_FILE, PathLike
from estimator_export._base.wire import tensor_protos
from estimator_export._base.wire.instances import Feeds
from estimator_export._base.wire.serving import serving_protos
from estimator_export._base.wire.signature import DEFAULT_SIGNATURE, show_names
from estimator_export.errors import ConfigError, ExportError
from estimator_export.export import classify_regress, writer
from estimator_export.export.check import BATCH_DEPENDENCE, ON_PURPOSE, TRAINING_MODE, Check, training_mode_is_meant
from estimator_export.export.live_model import LiveEndpoints
from estimator_export.inputs.builder import ServingInputFn
from estimator_export.inputs.example import build_example_serving_input_fn
from estimator_export.translator import preprocessing, saving
from estimator_export.translator.endpoint import Endpoint
from estimator_export.translator.preprocessing import Preprocessor

InputFn = Callable[[], Any]
Probe = Sequence[Any] | Mapping[str, Sequence[Any]]

_log = logging.getLogger(__name__)
_ADVICE = {
    **dict.fromkeys(TRAINING_MODE, PIN_THE_MODE),
    Fault.NOT_PROBED: "To compare answers too, give real instances (probe=, --json-instances).",
}
_IF_MEANT = {
    **dict.fromkeys(TRAINING_MODE, ON_PURPOSE),
    **dict.fromkeys(BATCH_DEPENDENCE, "If that is meant, pass allow_batch_dependence=True (--allow-batch-dependence)."),
}


class ExportPlan:
    """The signatures of an export that is yet to be written."""

    def __init__(self) -> None:
        self.endpoints: dict[str, Endpoint] = {}
        self.input_fns: dict[str, InputFn | None] = {}

    def put(self, key: str, endpoint: Endpoint, input_fn: InputFn | None = None) -> None:
        if key in self.endpoints:
            raise ConfigError(f"Two signatures would be named {key!r}. Give one of them another name.")
        self.endpoints[key], self.input_fns[key] = endpoint, input_fn

    def add(self, key: str, adapter: ModelAdapter, input_fn: InputFn | None, outputs: Outputs | None) -> None:
        """Adds a predict signature, and one for each alternative, named as an Estimator names them."""
        main, alternatives = (
            (direct_preprocessor(adapter), {}) if input_fn is None else preprocessing.translate(input_fn)
        )
        self.put(key, Endpoint(main, adapter, outputs), input_fn)
        for name, preprocessor in alternatives.items():
            self.put(f"{name}:{key}", Endpoint(preprocessor, adapter, outputs))

    def add_methods(
        self, adapter: ModelAdapter, *, classify: Any, regress: Any, examples: InputFn | None = None
    ) -> None:
        """Adds classify and regress signatures, on an input for `tf.Example` records that exists or is made."""
        wanted = {}
        if classify is not False and classify is not None:
            wanted["classification"] = classify_regress.classification(classify), classify_regress.CLASSIFY
        if regress:
            wanted["regression"] = classify_regress.regression(regress), classify_regress.REGRESS
        if wanted:
            preprocessor, input_fn = self._example_preprocessor(examples)
            for key, (outputs, method) in wanted.items():
                self.put(
                    key, Endpoint(classify_regress.renamed_input(preprocessor), adapter, outputs, method), input_fn
                )

    def _example_preprocessor(self, examples: InputFn | None) -> tuple[Preprocessor, InputFn | None]:
        for key, endpoint in self.endpoints.items():
            if classify_regress.takes_examples(endpoint.preprocessor):
                return endpoint.preprocessor, self.input_fns[key]
        for described in self.input_fns.values():
            if examples is None and isinstance(described, ServingInputFn):
                features = next(iter(described.features.values())) if described.bare else described.features
                examples = build_example_serving_input_fn(features)
        if examples is not None:
            return preprocessing.translate(examples)[0], examples
        raise ExportError(
            "Classify and regress requests carry tf.Example records, so they need a serving_input_fn whose one input "
            "is parsed as those, or one from our builders. Add build_example_serving_input_fn(...) to the mapping."
        )

    def export(
        self,
        export_dir_base: PathLike,
        *,
        probe: Probe | None,
        tolerance: float | None,
        allow_batch_dependence: bool = False,
        warmup: bool,
        assets_extra: Mapping[str, PathLike] | None,
    ) -> str:
        """Writes, checks and publishes a version."""
        self._given_probes(probe)  # Wrong arguments are refused before a folder is made.
        _check_tolerance(tolerance)
        meant: set[Fault] = set(BATCH_DEPENDENCE) if allow_batch_dependence else set()
        if training_mode_is_meant():
            meant.update(TRAINING_MODE)
        if tolerance is None:  # Batch statistics that are written by hand show only as dependent rows.
            meant.update([*TRAINING_MODE, Fault.DEPENDENT_ROWS])
        with writer.new_version(export_dir_base) as version:
            folder = Path(version.staging)
            check = self._checked(folder, probe, tolerance, allow_sampling=True)
            _refuse_or_warn(check, meant, _IF_MEANT)
            writer.copy_extra_assets(str(folder), assets_extra)
            if warmup:
                _write_warmup(folder, check.accepted)
        _log.info("Exported %s", version.path)
        return version.path

    def write(self, folder: Path, *, probe: Probe | None, tolerance: float | None) -> Check:
        """Writes an export that a copy in another format will be compared with, so it must answer steadily."""
        check = self._checked(folder, probe, tolerance, allow_sampling=False)
        # A faithful copy treats a batch as the model does, and no row request goes to it.
        meant = {*BATCH_DEPENDENCE, Fault.AWKWARD_INTERFACE}
        takes_one = all(check.model.signatures[key].fixed_batch == 1 for key in check.accepted)
        if training_mode_is_meant() or (check.accepted and takes_one):  # One instance has only its own statistics.
            meant.add(Fault.BATCH_STATISTICS)
        _refuse_or_warn(check, meant, {Fault.BATCH_STATISTICS: ON_PURPOSE})
        return check

    def _checked(self, folder: Path, probe: Probe | None, tolerance: float | None, *, allow_sampling: bool) -> Check:
        _check_tolerance(tolerance)
        given = self._given_probes(probe)
        live = LiveEndpoints(self.endpoints, saving.save(self.endpoints, folder))
        for endpoint in self.endpoints.values():
            if endpoint.adapter:
                endpoint.adapter.release()
        check = Check(folder, self.input_fns, given, tolerance, live, allow_sampling)
        check.run()
        return check

    def _given_probes(self, probe: Probe | None) -> dict[str, list[Any]]:
        first = DEFAULT_SIGNATURE if DEFAULT_SIGNATURE in self.endpoints else next(iter(self.endpoints))
        given = {} if probe is None else probe if isinstance(probe, Mapping) else {first: probe}
        for key, instances in given.items():
            if key not in self.endpoints or isinstance(instances, str | bytes | Mapping) or not len(instances):
                raise ConfigError(
                    "probe must be a list of instances, as a request has them, or a dict of such lists whose keys are "
                    f"among the signatures {show_names(self.endpoints)}."
                )
        return {key: list(instances) for key, instances in given.items()}


def direct_preprocessor(adapter: ModelAdapter) -> Preprocessor:
    """The preprocessor that hands a model's own inputs straight to it."""
    if not adapter.inputs or not all(isinstance(spec, tf.TensorSpec) for spec in adapter.inputs.values()):
        raise ConfigError("The model does not declare dense inputs, so the export needs a serving_input_fn.")
    specs = {name: tf.TensorSpec(spec.shape, spec.dtype) for name, spec in adapter.inputs.items()}
    if not isinstance(adapter, SavedModelAdapter):
        return Preprocessor(specs)
    contents = [info.content for info in adapter.signature.inputs.values()]
    parses = any(content.kind == "example" and not content.lists for content in contents)
    return Preprocessor(specs, adapter.defaults(), parses_examples=parses)


def _check_tolerance(tolerance: float | None) -> None:
    if tolerance is not None and not tolerance >= 0:
        raise ConfigError(f"tolerance must be a number that is not negative, or None, got {tolerance!r}.")


def _refuse_or_warn(check: Check, meant: Collection[Fault], if_meant: Mapping[Fault, str]) -> None:
    refusals = []
    for finding in (finding for finding in check.findings if finding.fault not in meant):
        sentence = f"{check.sentence(finding)} {_ADVICE.get(finding.fault, '')}".rstrip()
        if finding.certain:
            refusals.append(f"{sentence} {if_meant.get(finding.fault, '')}".rstrip())
        elif finding.fault in (Fault.NAN, Fault.PADDING):
            _log.warning("%s Real instances would settle it (probe=, --json-instances).", sentence)
        else:
            _log.warning("%s", sentence)
    if refusals:
        raise ExportError("\n".join(["The export was not written.", *refusals]))


def _write_warmup(folder: Path, batches: Mapping[str, Feeds]) -> None:
    if not batches:
        raise ExportError("Warm-up requests are made of the probe, and there is none. Give probe= (--json-instances).")
    path = folder / "assets.extra" / WARMUP_FILE
    if path.exists():
        raise ConfigError(f"assets_extra already has {WARMUP_FILE}. Leave that out, or do not ask for warm-up.")
    path.parent.mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(path)) as records:
        for key, feeds in batches.items():
            log = serving_protos.PredictionLog()
            log.predict_log.request.model_spec.signature_name = key
            for name, array in feeds.items():
                tensor_protos.fill(log.predict_log.request.inputs[name], array)
            records.write(log.SerializeToString())
