"""`verify`: runs every side, compares each target with the reference, and looks for the cause of a difference."""

import contextlib
import math
import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from estimator_export._base.checks import compare
from estimator_export._base.checks.answers import vary
from estimator_export._base.checks.compare import Answers
from estimator_export._base.models.options import ModelOptions
from estimator_export._base.runtime import locate
from estimator_export._base.wire.signature import TensorInfo, show_names
from estimator_export._tools.verify import cases as case_forms
from estimator_export._tools.verify.caller import Caller, Context
from estimator_export._tools.verify.cases import Case
from estimator_export._tools.verify.causes import identity, interface, loading, numbers, training, variables
from estimator_export._tools.verify.comparison import Comparison
from estimator_export._tools.verify.loader import UserLoader
from estimator_export._tools.verify.report import Difference, Identity, Report
from estimator_export._tools.verify.sides.base import Export, Server, Side
from estimator_export._tools.verify.sides.choosing import Opener
from estimator_export.errors import ConfigError, Error, RequestError


def verify(
    reference: object,
    *targets: object,
    instances: Iterable[object] | None = None,
    serving_input_fn: Any = None,
    outputs: Any = None,
    loader: Any = None,
    signature_name: str | None = None,
    only: Iterable[str] = (),
    tolerance: float = compare.TOLERANCE,
    output_layer: str | None = None,
    weights: locate.PathLike | None = None,
    allow_code: bool = False,
    allow_outside_files: bool = False,
    moving_averages: bool | None = None,
    feeds: Mapping[str, str] | Iterable[str] | None = None,
    fetches: Mapping[str, str] | Iterable[str] | None = None,
    constants: Mapping[str, object] | None = None,
    picture: locate.PathLike | None = None,
) -> Report:
    """Compares each target's answers with the reference's, and names the cause of a difference.

    Args:
        reference: A model as `export_model` takes it, an Estimator, a checkpoint folder, an export, or an address:
            `http://HOST:PORT/v1/models/NAME` or `grpc://HOST:PORT/NAME`. `#NAME` after an export or an address
            chooses its signature.
        targets: One or more of the same, except a checkpoint.
        instances: Real inputs, as a request has them. A `pathlib.Path` stands for an image file or a folder of them.
            Only a checkpoint as the reference needs none.
        serving_input_fn: What turns the instances into the features of a model in this process.
        outputs: The function of its predictions that such a model was exported with.
        loader: The function that read one image in training, from its path, or an `Image`.
        signature_name: The signature of every export and server.
        only: The reference's outputs to compare. By default all.
        tolerance: How far a float may be from the reference's, as a share of that value where it exceeds 1.
        output_layer: As in `export_model`, for the reference.
        weights: As in `export_model`, for the reference.
        allow_code: As in `export_model`.
        allow_outside_files: As in `export_model`.
        moving_averages: As in `export_model`, for the reference.
        feeds: As in `export_model`, for the reference.
        fetches: As in `export_model`, for the reference. With them, a checkpoint that has its `.meta` gives answers.
        constants: As in `export_model`, for the reference.
        picture: A PNG file to write if a side makes other pixels than the loader: both, and their difference.

    Returns:
        A `Report`, which is true if all agree. A difference raises nothing, so write `assert ee.verify(...)`.

    Raises:
        Error: A side cannot be opened, or the reference cannot answer the instances.

    Examples:
        >>> model = lambda km: {"fare": 2 * km}
        >>> serving_input_fn = ee.build_serving_input_fn({"km": ee.Tensor()})
        >>> folder = ee.export_model(model, "export", serving_input_fn)
        >>> ee.verify(model, folder, instances=[{"km": 1.5}], serving_input_fn=serving_input_fn)
        Reference: ...
        OK: the answers to 1 instance(s) agree within ...
    """
    if not targets:
        raise ConfigError("verify needs a reference and at least one target, as in verify(model, export_dir, ...).")
    if not 0 <= tolerance < math.inf:
        raise ConfigError(f"tolerance must be a finite number that is not negative, got {tolerance!r}.")
    if picture is not None and not os.fsdecode(picture).lower().endswith(".png"):
        raise ConfigError(f"The picture is a PNG file, so its name must end in .png, got {os.fsdecode(picture)!r}.")
    cases = [] if instances is None else case_forms.from_instances(instances)
    if loader is not None and not (cases and cases[0].file is not None):
        raise ConfigError("A loader reads image files, so each instance must hold exactly one (--images).")
    opener = Opener(ModelOptions.among(locals()), serving_input_fn, outputs, bool(cases))
    with contextlib.ExitStack() as stack:
        sides: list[Side] = []
        for model in (reference, *targets):
            side = opener.open(model, is_reference=not sides)
            stack.callback(side.restore)
            side.name += f" ({len(sides) + 1})" if any(other.name == side.name for other in sides) else ""
            sides.append(side)
        _check_sides(sides, bool(cases), opener)
        context = _context(sides, loader, opener.input_fn, picture)
        run = _Run(sides, cases, context, [only] if isinstance(only, str) else only)
        return run.report(tolerance)


class _Run:
    def __init__(self, sides: list[Side], cases: list[Case], context: Context, only: Iterable[str]) -> None:
        self.sides, self.cases, self.only = sides, cases, list(only)
        self.callers = {side: Caller(side, cases, context) for side in sides if cases and side.answers}
        self.context = context
        self.answers: dict[Side, Answers] = {}
        self.unsteady: set[Side] = set()

    def report(self, tolerance: float) -> Report:
        reference, *targets = self.sides
        report = Report(len(self.cases) if reference.answers else 0, tolerance)
        for side in self.sides:
            self._examine(side, report)
        comparisons: list[Comparison] = []
        for target in targets:
            if not reference.answers:
                variables.against_checkpoint(report, reference, target)
            elif target in self.answers:
                answers = self.answers[reference], self.answers[target]
                comparison = Comparison(
                    report, self.callers[reference], self.callers[target], self.cases, *answers, self.only
                )
                report.differences += _differences(comparison)
                comparisons.append(comparison)
        for index, comparison in enumerate(comparisons):
            self._diagnose(comparison, comparisons[:index])
        if self.context.loader and report.image is None:
            from estimator_export._tools.verify.causes import images

            images.describe_loader(report, self.context.loader, self.cases)
        if self.context.loader and not any(caller.loads for caller in self.callers.values()):
            report.note("Every side decodes the files itself, so none was compared with the loader. Add the model.")
        if self.context.picture and not report.picture and not report.ok:
            report.note("No picture was written. It needs different pixels, and a model that takes them with a loader.")
        return report

    def _examine(self, side: Side, report: Report) -> None:
        """Gets one side's answers, and finds the faults that it has whatever the others say."""
        if isinstance(side, Export):
            loading.check(report, side, is_reference=side is self.sides[0])
        caller = self.callers.get(side)
        try:
            answers = caller.answers(self.cases) if caller else None
        except Error as error:
            answers = None
            if isinstance(error, ConfigError) or side is self.sides[0]:
                causes = (cause.summary for cause in report.causes if cause.side == side.name)
                error.args = (" ".join([f"{side.name}: {error}", *causes]),)
                raise
            report.differences.append(Difference(side.name, "(no answer)", math.inf, False, str(error)))
            if not loading.lost_state(report, side, error):
                interface.refusal(report, self.sides[0], side, error)
        report.sides.append(Identity(side.name, side.identity(), _fed(caller) if caller else ""))
        if caller and answers is not None:
            self.answers[side] = answers
            if side is self.sides[0]:
                self._check_reference(answers, report)
            if caller.only_apart:
                report.note(f"{side.name} refuses these instances in one batch, so they were sent apart.")
            if training.check(report, caller, self.cases):
                self.unsteady.add(side)

    def _check_reference(self, answers: Answers, report: Report) -> None:
        if unknown := [name for name in self.only if name not in answers]:
            raise ConfigError(f"The reference has no output {show_names(unknown)}. It has: {show_names(answers)}.")
        telling = [rows for name, rows in answers.items() if name in (self.only or answers.keys() - self.context.keys)]
        telling = telling or list(answers.values())
        if not any(row.size for rows in telling for row in rows):
            raise RequestError("The reference's answers to these instances are empty, so nothing can be compared.")
        if len(self.cases) > 1 and not any(vary(rows, report.tolerance) for rows in telling):
            report.note("The reference gives every instance the same answer, so agreement shows little. Vary them.")

    def _diagnose(self, whole: Comparison, earlier: Sequence[Comparison]) -> None:
        reference, target, report = whole.reference.side, whole.target.side, whole.report
        blamed = {cause.side for cause in report.causes if cause.kind == "weights"} & {reference.name, target.name}
        if whole.outcome.ok:
            _check_agreement(whole, compare_weights=not blamed)
            return
        report.ruled_out[target.name] = []
        comparison = whole.narrowed()
        if blamed or self.unsteady & {reference, target}:  # No experiment can be repeated on such a side.
            interface.check(whole)
            if not blamed:
                variables.check(comparison)
            return
        comparison.rule_out("training mode", "each side repeats its answers, alone and in a batch")
        if identity.other_signature(comparison) or identity.other_version(comparison, self.sides):
            return
        other_interface = interface.check(whole)
        if variables.check(comparison) or numbers.not_numbers(comparison):
            return
        only_missing = whole.outcome.pairs and all(pair.gap.ok for pair in whole.outcome.pairs)
        if only_missing or not all(pair.gap.comparable for pair in comparison.outcome.pairs):
            return
        if (
            _same_as_earlier(whole, earlier)
            or numbers.short_digits(whole)
            or _experiment(comparison)
            or other_interface
        ):
            return
        if not (identity.other_number(comparison, self.sides) or interface.unpaired(comparison)):
            numbers.rounding(whole)


def _check_agreement(comparison: Comparison, *, compare_weights: bool) -> None:
    """Looks for what equal answers can hide."""
    interface.check(comparison)
    identity.note_version(comparison)
    numbers.short_digits(comparison)
    sides = comparison.reference.side, comparison.target.side
    if not compare_weights or any(isinstance(side, Server) for side in sides):
        return
    if all(isinstance(side, Export) for side in sides):
        variables.note_unreached(comparison)
    else:
        variables.check(comparison)


def _experiment(comparison: Comparison) -> bool:
    """Changes what the target is fed until it agrees."""
    if not comparison.outcome.pairs:
        return False
    if numbers.input_order(comparison):
        return True
    if comparison.target.takes_files or comparison.reference.takes_files:
        from estimator_export._tools.verify.causes import images

        return images.check(comparison)
    return numbers.input_range(comparison)


def _same_as_earlier(comparison: Comparison, earlier: Sequence[Comparison]) -> bool:
    """A server's weights cannot be read, but those of an export that answers just like it were."""
    for other in earlier:
        causes = [
            cause for cause in comparison.report.causes if cause.side == other.target.name and cause.kind == "weights"
        ]
        if causes and comparison.compare(other.got, comparison.got).ok:
            return comparison.blame("weights", f"It answers as {other.target.name} does, whose weights differ.")
    return False


def _differences(comparison: Comparison) -> list[Difference]:
    name, found = comparison.target.name, []
    for pair in comparison.outcome.pairs:
        gap, detail = pair.gap, ""
        if not gap.ok:
            count = np.count_nonzero(gap.excess > 1)
            worst = comparison.cases[int(gap.excess.argmax())]
            detail = f"{worst.location}: {gap.words} ({count} of {len(comparison.cases)} differ)"
        found.append(Difference(name, pair.label, gap.largest, gap.ok, detail))
    return found + [Difference(name, output, math.inf, False, "missing") for output in comparison.outcome.missing]


def _fed(caller: Caller) -> str:
    ranges = {name: f"{low:.3g}..{high:.3g}" for name, (low, high) in caller.ranges.items()}
    inputs = [f"{name} ({ranges.pop(name, info.dtype)})" for name, info in caller.signature.inputs.items()]
    return ", ".join([*inputs, *(f"{name} ({text})" for name, text in ranges.items())])


def _check_sides(sides: Sequence[Side], has_cases: bool, opener: Opener) -> None:
    reference, *targets = sides
    if checkpoint := next((target for target in targets if not target.answers), None):
        raise ConfigError(f"{checkpoint.name} is a checkpoint, which can only be the reference. Put it first.")
    if not reference.answers and not all(isinstance(target, Export) for target in targets):
        raise ConfigError(f"{reference.name} is a checkpoint, so it can be compared only with the weights of exports.")
    if not has_cases and reference.answers:
        raise RequestError("Give a few real instances to compare on (--json-instances, --images, or instances=).")
    if isinstance(reference, Export | Server) and (opener.options.output_layer or opener.options.weights):
        raise ConfigError("An output layer and a weights file go with a Keras model or file as the reference.")
    if isinstance(reference, Server) and opener.options.cuts:
        raise ConfigError("Feeds, fetches and constants cut the reference's graph, and a server shows none.")
    if opener.outputs is not None and all(isinstance(side, Export | Server) for side in sides):
        raise ConfigError("An outputs function goes with a model in this process. To choose outputs, use only=.")


def _context(sides: Collection[Side], loader: object, input_fn: object, picture: locate.PathLike | None) -> Context:
    known: dict[str, TensorInfo] = {}
    for side in sides:
        known = known | {name: info for name, info in side.signature.inputs.items() if name not in known}
    keys = {name for side in sides for name in side.signature.inputs if name in side.signature.outputs}
    keys |= set(getattr(input_fn, "passthrough", ()))
    images = [input for input in getattr(input_fn, "features", {}).values() if hasattr(input, "like")]
    described = UserLoader(images[0]) if len(images) == 1 else None
    return Context(known, frozenset(keys), None if loader is None else UserLoader(loader), described, picture)
