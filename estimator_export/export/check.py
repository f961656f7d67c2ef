"""The one check behind every export: the new folder, loaded afresh by the C++ loader, is read and probed."""

import dataclasses
import functools
import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from estimator_export._base.checks import answers, compare, hazards, stock_ops, ties, weights
from estimator_export._base.checks.probe import (
    ROWS,
    TIMEOUT_MS,
    Probe,
    largest_batch,
    synthetic_batches,
)
from estimator_export._base.graph import files, pixels
from estimator_export._base.graph.description import Description
from estimator_export._base.graph.findings import Fault, Finding
from estimator_export._base.graph.training_mode import TrainingModeFindings
from estimator_export._base.runtime.engines.base import Code
from estimator_export._base.runtime.faults import Symptom
from estimator_export._base.runtime.model import Model
from estimator_export._base.wire.instances import Feeds
from estimator_export._base.wire.signature import Signature, show_names
from estimator_export.errors import Error, ExportError, RequestError
from estimator_export.inputs.builder import ServingInputFn

TRAINING_MODE_SWITCH = "ESTIMATOR_EXPORT_ALLOW_TRAINING_MODE"
"""The environment variable that says that dropout and batch statistics are on by design, as in pix2pix."""
TRAINING_MODE = (Fault.RANDOM, Fault.BATCH_STATISTICS)
BATCH_DEPENDENCE = (Fault.PADDING, Fault.DEPENDENT_ROWS, Fault.CHANGING_STATE)
ON_PURPOSE = f"If the mode is on purpose, set the environment variable {TRAINING_MODE_SWITCH}=1."

# A training job exports one graph again and again, and these do not depend on the weights.
_proved: dict[tuple[bytes, str], TrainingModeFindings] = {}
_hazards: dict[tuple[bytes, str], list[Finding]] = {}

_ROUNDING = 1e-6
"""A smaller difference may be the rounding of a value such as `1 - p`, so it refuses nothing."""
_TRACING = (
    "The model computes something else when it is traced, as Python state or NumPy randomness would. If this is only "
    "rounding, raise the tolerance."
)


def training_mode_is_meant() -> bool:
    """Whether the user has set `TRAINING_MODE_SWITCH`."""
    return os.environ.get(TRAINING_MODE_SWITCH, "").strip().lower() in ("1", "true", "yes", "on")


class LiveModel(Protocol):
    """The model that an export was traced from. An Estimator has none, since its export is the very graph."""

    def wrong_variables(self, model: Model) -> Finding | None: ...

    def answers(self, model: Model, signature: Signature, feeds: Feeds) -> Feeds: ...

    def shaken_answers(self, model: Model, signature: Signature, feeds: Feeds) -> list[Feeds]: ...


@dataclasses.dataclass
class Check:
    """Finds the faults of an export that is not yet published. The caller decides which of them refuse it.

    Attributes:
        input_fns: Each signature's `serving_input_fn`. One from our builders describes a batch to probe with.
        instances: The user's own instances for some signatures.
        tolerance: `None` leaves out the comparison with the live model.
        allow_sampling: Whether random numbers other than those of training mode are part of the model.
        findings: Each fault, with the signatures that have it.
        accepted: The batch that each signature answered.
    """

    folder: Path
    input_fns: Mapping[str, Any]
    instances: Mapping[str, Sequence[Any]] = dataclasses.field(default_factory=dict)
    tolerance: float | None = compare.TOLERANCE
    live: LiveModel | None = None
    allow_sampling: bool = True
    findings: dict[Finding, list[str]] = dataclasses.field(default_factory=dict)
    accepted: dict[str, Feeds] = dataclasses.field(default_factory=dict)

    def run(self) -> None:
        try:
            description = Description(self.folder, name="The export")
            graph = hashlib.sha256(description.meta_graph.graph_def.SerializeToString(deterministic=True)).digest()
            self._keys = {key: (graph, repr(signature)) for key, signature in description.signatures.items()}
            self._read(description)
            model = Model(self.folder, description)
        except Error as error:
            self._add(Finding(Fault.DOES_NOT_RUN, str(error)))
            return
        if self.live and (wrong := self.live.wrong_variables(model)):
            self._add(wrong)
        callable_ones = [signature for signature in model.signatures.values() if not signature.why_not_callable]
        broken = set()
        for signature in callable_ones:
            for finding in weights.after_loading(model, signature):
                self._add(finding, signature)
                broken.add(signature.key)
        if nan_weights := weights.holding(model, callable_ones, np.isnan):
            self._add(weights.nan_finding(nan_weights))
            return
        is_spent = False
        for signature in (signature for signature in callable_ones if signature.key not in broken):
            if is_spent:  # Each signature is tried on the state that was saved.
                del model
                model = Model(self.folder, description)
            for finding in self._probe(model, signature):
                self._add(finding, signature)
            is_spent = signature.key in model.stateful

    @functools.cached_property
    def model(self) -> Model:
        """The export, loaded once more."""
        return Model(self.folder)

    def probe(self, key: str, feeds: Feeds) -> Probe:
        """A signature's answers to a batch."""
        signature = self.model.signatures[key]
        return Probe(
            self.model, signature, feeds, TrainingModeFindings.of(self.model.description, signature), timeout_ms=0
        )

    def difference(self, probe: Probe, wanted: Feeds, got: Feeds) -> str | None:
        """How a copy of the export in another format answers otherwise, if it does.

        Args:
            wanted: What the copy should answer to the probe's batch.
        """
        found = _first_difference(probe, wanted, got, self.tolerance or 0)
        return found[0] if found else None

    def sentence(self, finding: Finding) -> str:
        keys = self.findings[finding]
        return f"Signature {show_names(keys)}: {finding}" if keys else str(finding)

    def rejection(self, finding: Finding) -> str | None:
        """Why a finding keeps a finished model from being served, if it does.

        Answers that depend on the batch do not, since an Estimator's own `predict` treats a batch in the same way.
        """
        if not finding.certain or finding.fault in BATCH_DEPENDENCE:
            return None
        if finding.fault in TRAINING_MODE:
            return None if training_mode_is_meant() else f"{self.sentence(finding)} {ON_PURPOSE}"
        return self.sentence(finding)

    def _add(self, finding: Finding, signature: Signature | None = None) -> None:
        self.findings.setdefault(finding, []).extend([signature.key] if signature else [])

    def _read(self, description: Description) -> None:
        for words in (*hazards.of_model(description.signatures), *hazards.of_devices(description)):
            can_be_called = bool(description.signatures)
            fault = Fault.AWKWARD_INTERFACE if can_be_called else Fault.DOES_NOT_RUN
            self._add(Finding(fault, words, certain=not can_be_called))
        if custom := stock_ops.hazard(description):
            self._add(Finding(Fault.CUSTOM_OP, custom, certain=False))
        if outside := files.outside(description):
            self._add(outside)
        for signature in description.signatures.values():
            key = self._keys[signature.key]
            if key not in _hazards:
                _hazards[key] = list(_hazards_of(description, signature))
            for finding in _hazards[key]:
                self._add(finding, signature)
            if not signature.why_not_callable and (outside := files.outside(description, signature)):
                self._add(outside, signature)

    def _probe(self, model: Model, signature: Signature) -> Iterator[Finding]:
        training_mode = self._training_mode(model.description, signature)
        probe = self._first_answered(model, signature, training_mode)
        if isinstance(probe, Probe):
            self.accepted[signature.key] = probe.feeds
            yield from self._judge(model, probe, training_mode)
            return
        if not probe.certain:
            yield from training_mode.findings()
        if self.tolerance is not None or probe.fault is not Fault.NOT_PROBED:
            yield probe

    def _training_mode(self, description: Description, signature: Signature) -> TrainingModeFindings:
        key = self._keys[signature.key]
        found = _proved.get(key) or TrainingModeFindings.of(description, signature, allow_sampling=self.allow_sampling)
        if found.is_proved:
            _proved[key] = found
        return found

    def _first_answered(
        self, model: Model, signature: Signature, training_mode: TrainingModeFindings
    ) -> Probe | Finding:
        """A probe on the first batch that the export answers, or why there is none."""
        reason = "No synthetic batch can be made for it."
        try:
            for feeds in self._batches(signature):
                try:
                    return Probe(
                        model, signature, feeds, training_mode, 0 if signature.key in self.instances else TIMEOUT_MS
                    )
                except Error as error:
                    if failure := self._failure(error, model, signature, feeds):
                        return failure
                    if signature.key in self.instances:
                        raise
                    reason = f"It refuses a synthetic batch. {error}"
        except RequestError as error:
            raise ExportError(f"The probe does not fit signature {signature.key!r}. {error}") from error
        return Finding(
            Fault.NOT_PROBED, "It was checked by its variables only, and its graph.", (reason,), certain=False
        )

    def _batches(self, signature: Signature) -> Iterator[Feeds]:
        if instances := self.instances.get(signature.key):
            yield largest_batch(signature, instances)
            return
        input_fn = self.input_fns.get(signature.key)
        sample = input_fn.sample(ROWS) if isinstance(input_fn, ServingInputFn) else None
        if sample and len(sample) == len(signature.inputs) == 1:  # Classify and regress rename their input.
            yield dict(zip(signature.inputs, sample.values(), strict=True))
        elif sample and sample.keys() == signature.inputs.keys():
            yield sample
        yield from synthetic_batches(signature)

    def _failure(self, error: Error, model: Model, signature: Signature, feeds: Feeds) -> Finding | None:
        """The fault behind a failed call, unless the batch is to blame."""
        if getattr(error, "symptom", None) is Symptom.LOST_STATE:
            return Finding(Fault.WRONG_STATE, "Nothing initialises or restores a table or variable.", (str(error),))
        reads_files = any(node.op == "ReadFile" for node in model.description.path(signature))
        is_slow = getattr(error, "code", None) is Code.DEADLINE_EXCEEDED
        if is_slow or (reads_files and signature.key not in self.instances):
            return None
        if isinstance(error, RequestError) and self._live_answers(model, signature, feeds) is None:
            return None
        # The lengths of open axes are guessed, and not every op calls a wrong one an invalid argument.
        certain = bool(self.live) or not signature.has_open_axis
        return Finding(Fault.DOES_NOT_RUN, "The export fails on the probe batch.", (str(error),), certain)

    def _live_answers(self, model: Model, signature: Signature, feeds: Feeds) -> Feeds | None:
        try:
            return self.live.answers(model, signature, feeds) if self.live and self.tolerance is not None else None
        except RequestError:
            return None

    def _nan(self, model: Model, probe: Probe) -> Finding | None:
        """Synthetic values may lie outside a valid model's range, as for `log(year - 1900)`, so they prove nothing."""
        floats = [rows for rows in probe.answers.values() if compare.is_float(rows[0])]
        # A mask may hold infinite values on purpose, so such a weight counts only if some output has no finite one.
        is_ruined = any(all(row.size and not np.isfinite(row).any() for row in rows) for rows in floats)
        if is_ruined and (infinite := weights.holding(model, [probe.signature], np.isinf)):
            return weights.nan_finding(infinite, "inf")
        if not (found := answers.nan_rows(probe.answers)):
            return None
        output = max(found, key=probe.is_always_nan)
        is_given = probe.signature.key in self.instances
        certain = probe.is_always_nan(output) and bool(
            is_given
            or hazards.nan_constant(model.description, probe.signature)
            or weights.give_nan(model, probe.signature)
        )
        which = f"{len(found[output])} of the {probe.count} {'given' if is_given else 'synthetic'} instances"
        return answers.nan_finding(output, which, certain=certain)

    def _judge(self, model: Model, probe: Probe, training_mode: TrainingModeFindings) -> Iterator[Finding]:
        signature = probe.signature

        @functools.cache
        def shaken() -> list[compare.Answers]:
            outcomes = self.live.shaken_answers(model, signature, probe.feeds) if self.live else []
            return [probe.split(outputs, probe.count) for outputs in outcomes]

        unsteady = None if training_mode.is_proved else probe.diagnose(self.tolerance or 0, shaken)
        if (
            unsteady
            and unsteady.fault in TRAINING_MODE
            and not self.live
            and _client_sets_mode(signature, training_mode)
        ):
            yield dataclasses.replace(unsteady, certain=False)
        elif unsteady:
            yield unsteady
        elif training_mode.changed:
            yield training_mode.state_finding()
        if nan := self._nan(model, probe):
            yield nan
        if not self.live or self.tolerance is None or (unsteady and unsteady.fault is Fault.RANDOM):
            return
        if (live := self._live_answers(model, signature, probe.feeds)) is None:
            if signature.key in self.instances:
                raise ExportError(f"The probe does not fit signature {signature.key!r}. The live model refuses it.")
            yield Finding(
                Fault.NOT_PROBED, "The live model refuses a synthetic batch, so it was not compared.", certain=False
            )
            return
        steady = {name: values for name, values in live.items() if name not in training_mode.sampled}
        if found := _first_difference(probe, steady, probe.outputs, self.tolerance, shaken):
            words, gap = found
            summary = f"It does not answer as the live model does: {words}"
            yield Finding(Fault.DIFFERENT_ANSWERS, summary, (_TRACING,), certain=gap.largest > _ROUNDING)


def _hazards_of(description: Description, signature: Signature) -> Iterator[Finding]:
    """What the graph alone shows of a signature."""
    for words in (*hazards.of_signature(signature), *hazards.of_graph(description, signature)):
        yield Finding(Fault.AWKWARD_INTERFACE, words, certain=False)
    if signature.why_not_callable:
        return
    if unfed := hazards.unfed(description, signature):
        yield unfed
    if pixels.is_scaled_twice(description.frame, signature.tensors[0]):
        yield Finding(Fault.SCALED_TWICE, pixels.SCALED_TWICE)


def _client_sets_mode(signature: Signature, training_mode: TrainingModeFindings) -> bool:
    """Whether it may be only the synthetic value of an input such as `keep_prob` that turns training mode on."""
    if any(suspect.certain for suspect in (training_mode.random, training_mode.statistics) if suspect):
        return False
    return any(info.shape == () and info.dtype != "string" and not info.optional for info in signature.inputs.values())


def _first_difference(
    probe: Probe, expected: Feeds, got: Feeds, tolerance: float, shaken: ties.Shaken | None = None
) -> tuple[str, compare.Gap] | None:
    """The first output in which two answers to a probe's batch differ."""
    has_rows = functools.partial(probe.has_rows, count=probe.count)
    half = probe.training_mode.half_precision
    if not (found := answers.of_batches(expected, got, tolerance, has_rows=has_rows, half=half, shaken=shaken)):
        return None
    name, gap = found
    how = f"differs in {np.count_nonzero(gap.excess > 1)} of {len(gap.excess)} instances"
    if compare.is_float(expected[name]):
        how = f"differs by up to {gap.largest:.3g}"
    return f"output {name!r} {how} ({gap.words}).", gap
