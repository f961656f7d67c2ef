"""Weights that differ between two sides."""

import collections
import dataclasses
import math

import numpy as np

from estimator_export._base.checks import compare
from estimator_export._base.graph import moving_averages, variable_names
from estimator_export._base.runtime.variables import digest
from estimator_export._base.wire.signature import show_names
from estimator_export._tools.verify.comparison import Comparison
from estimator_export._tools.verify.report import Difference, Report
from estimator_export._tools.verify.sides.base import Side, Weights
from estimator_export.errors import ModelError

_SHOWN = 8
_SAME = 1e-6


@dataclasses.dataclass(frozen=True)
class Match:
    """The target's float variables, against the reference's.

    Attributes:
        differing: Each one's name, its name in the reference, and both values.
        alone: Those for which the reference has nothing of the same shape.
        unused: The reference's that nothing stands for.
        averaged: Those that have the value of their moving average in the reference, and not their own.
    """

    count: int
    differing: list[tuple[str, str, np.ndarray, np.ndarray]]
    alone: list[str]
    unused: list[str]
    averaged: list[str]

    @property
    def same(self) -> bool:
        return self.count > 0 and not self.differing and not self.alone


def check(comparison: Comparison) -> bool:
    """Compares the variables of both sides, where they can be read."""
    reference, target, report = comparison.reference.side, comparison.target.side, comparison.report
    got = target.weights()
    expected = None if got is None else reference.weights()
    if expected is None or got is None:
        if not comparison.outcome.ok:
            unread = target if got is None else reference
            report.note(f"The weights of {unread.name} cannot be read, so they are not ruled out.")
        return False
    found = match(expected, got)
    if found.differing or (found.alone and found.unused and not comparison.outcome.ok):
        _blame(report, reference, target, got, found)
        return True
    if comparison.outcome.ok:
        return False
    if found.averaged:
        report.note(
            f"{target.name} has the moving averages of {show_names(found.averaged)}. Unless {reference.name} predicts "
            "with those too, weights are not ruled out."
        )
        return False
    if found.same or not (found.count or found.unused):
        return comparison.rule_out(
            "weights", f"all {found.count} variables are equal" if found.count else "no variables"
        )
    report.note(f"{reference.name} and {target.name} do not have the same variables, so weights are not ruled out.")
    return False


def note_unreached(comparison: Comparison) -> None:
    """Says so when two exports that answer alike have other weights. That may be meant, as after fine-tuning."""
    reference, target = comparison.reference.side, comparison.target.side
    if differing := match(reference.weights() or {}, target.weights() or {}).differing:
        comparison.report.note(
            f"{target.name} agrees on these instances, but has other weights than the reference in "
            f"{show_names(name for name, *_ in differing)}, so it may not agree on others."
        )


def against_checkpoint(report: Report, reference: Side, target: Side) -> None:
    """Requires every variable of an export to have the checkpoint's value."""
    expected, got = reference.weights() or {}, target.weights() or {}
    if not (found := match(expected, got)).count:
        raise ModelError(f"{target.name} has no variables that can be read, so a checkpoint says nothing about it.")
    largest = max((_distance(*values) for _, _, *values in found.differing), default=math.inf if found.alone else 0)
    report.differences.append(Difference(target.name, f"({found.count} variables)", largest, found.same))
    if not found.same and not any(cause.side == target.name and cause.kind == "weights" for cause in report.causes):
        _blame(report, reference, target, got, found)


def match(expected: Weights, got: Weights) -> Match:
    """Pairs variables by name if the names are all there, and otherwise by value first, as exports rename them."""
    expected, got = _floats(expected), _floats(got)
    pairs = {name: name for name in got} if got.keys() <= expected.keys() else {}
    # A saver made from `variables_to_restore()` loads each variable from its moving average.
    averaged = {
        name: average
        for name, average in moving_averages.by_name(expected)
        if name in pairs and not _equal(expected[name], got[name]) and _equal(expected[average], got[name])
    }
    pairs |= averaged
    by_value = collections.defaultdict(list)
    for name, value in ({} if pairs else expected).items():
        by_value[digest(value)].append(name)
    copies = set()
    for name in [name for name in got if name not in pairs]:
        if twins := by_value.get(fingerprint := digest(got[name])):
            pairs[name] = twins.pop(0)
        elif fingerprint in by_value:
            copies.add(name)
    taken = set(pairs.values())
    free = {name: value for name, value in expected.items() if name not in taken}
    alone = []
    for name in [name for name in got if name not in pairs]:
        alike = [other for other, value in free.items() if value.shape == got[name].shape]
        if alike:
            pairs[name] = min(alike, key=lambda other: (-_shared(name, other), _distance(free[other], got[name])))
            del free[pairs[name]]
        elif name not in copies:
            alone.append(name)
    differing = [
        (name, other, expected[other], got[name])
        for name, other in sorted(pairs.items())
        if not _equal(expected[other], got[name])
    ]
    return Match(len(got), differing, alone, list(free), sorted(averaged))


def _blame(report: Report, reference: Side, target: Side, got: Weights, found: Match) -> None:
    if earlier := _earlier_checkpoint(reference, got):
        latest = f"The reference is {reference.checkpoint}."  # type: ignore[attr-defined]
        report.blame("version", target.name, f"It was exported from an earlier checkpoint, {earlier}.", latest)
        return
    lines = [
        f"{name}{'' if name == other else f' ({other} in the reference)'}: differs by up to {_distance(*values):.3g}"
        for name, other, *values in found.differing
    ]
    lines[_SHOWN:] = [f"and {len(lines) - _SHOWN} more"] if len(lines) > _SHOWN else []
    if found.alone:
        lines.append(f"The reference has no variable of the shape of {show_names(found.alone)}.")
    summary = f"{len(found.differing) + len(found.alone)} of its {found.count} variables differ from the reference's."
    for side, position in ((target.name, 1), (reference.name, 0)):
        if fresh := [name for name, _, *values in found.differing if _is_initial(values[position])]:
            lines.append(f"In {side}, {show_names(fresh[:3])} is still all 0 or all 1: it was likely never restored.")
    report.blame("weights", target.name, summary, *lines)


def _earlier_checkpoint(reference: Side, got: Weights) -> str | None:
    for checkpoint in reversed(getattr(reference, "earlier", ())):
        from estimator_export._tools.verify.sides.checkpoints import read_checkpoint

        try:
            if not checkpoint.endswith("-0") and match(read_checkpoint(checkpoint), got).same:  # Step 0 is untrained.
                return checkpoint
        except ModelError:
            continue
    return None


def _floats(weights: Weights) -> Weights:
    """The float variables, with partitioned ones whole, as a checkpoint has them."""
    whole: Weights = {}
    parts: dict[str, dict[int, np.ndarray]] = collections.defaultdict(dict)
    for name, value in weights.items():
        if compare.is_float(value) and value.size:
            if (number := variable_names.part_number(name)) is not None and value.ndim:
                parts[variable_names.whole(name)][number] = value
            else:
                whole[name] = value
    for name, pieces in parts.items():
        shapes = np.array([piece.shape for piece in pieces.values()])
        axis = int(np.ptp(shapes, axis=0).argmax())  # The first, unless the parts' sizes show another.
        whole[name] = np.concatenate([pieces[number] for number in sorted(pieces)], axis)
    return whole


def _shared(first: str, second: str) -> int:
    """How many parts two names have in common."""
    return len(set(first.split("/")) & set(second.split("/")))


def _equal(first: np.ndarray, second: np.ndarray) -> bool:
    if first.shape != second.shape:
        return False
    return digest(first) == digest(second) or compare.measure([first], [second], _SAME).ok


def _distance(first: np.ndarray, second: np.ndarray) -> float:
    return compare.measure([first], [second], _SAME).largest


def _is_initial(value: np.ndarray) -> bool:
    return not value.any() or bool((value == 1).all())
