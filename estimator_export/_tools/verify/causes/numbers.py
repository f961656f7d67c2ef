"""Causes that show in the numbers: inputs in another order or range, lost digits, rounding and NaN."""

import functools
import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from estimator_export._base.checks import answers, compare
from estimator_export._base.checks.compare import Rows
from estimator_export._base.wire.instances import Feeds
from estimator_export._tools.verify.comparison import Comparison
from estimator_export._tools.verify.sides.base import Server

_MOST_ORDERS = 120
_DIGITS = 6
_FLOAT_ROUNDING = 1e-5


def input_order(comparison: Comparison) -> bool:
    """Whether the target agrees once the values of some inputs change places."""
    inputs = {
        name: info
        for name, info in comparison.target.signature.inputs.items()
        if name not in comparison.target.context.keys
    }
    kinds: dict[str, list[str]] = {}
    for name, info in inputs.items():
        kinds.setdefault(str(info), []).append(name)
    groups = [names for names in kinds.values() if len(names) > 1]
    declared = [name for name in comparison.reference.signature.inputs if name in inputs]
    orders = [dict(zip(declared, sorted(declared), strict=True)), dict(zip(sorted(declared), declared, strict=True))]
    for names in groups:
        orders += [{first: second, second: first} for first, second in itertools.combinations(names, 2)][:_MOST_ORDERS]
        others = itertools.islice(itertools.permutations(names), _MOST_ORDERS) if len(names) > 2 else ()
        orders += [dict(zip(names, order, strict=True)) for order in others]
    for order in orders if groups else ():
        moved = {name: source for name, source in order.items() if name != source}
        alike = all(str(inputs[name]) == str(inputs[source]) for name, source in moved.items())
        if moved and alike and comparison.agrees_after(functools.partial(_moved, moved)):
            swaps = " and ".join(f"{name!r} gets the value of {source!r}" for name, source in moved.items())
            return comparison.blame(
                "input order",
                "Its inputs reach the model in another order.",
                f"It gives the reference's answers when {swaps}.",
                "They were bound by position or in alphabetical order. ee.export_model binds them by name.",
            )
    return bool(groups) and comparison.rule_out("input order", "no exchange of like inputs agrees")


def _moved(moved: Mapping[str, str], feeds: Feeds) -> Feeds:
    return feeds | {name: feeds[source] for name, source in moved.items() if source in feeds}


def input_range(comparison: Comparison) -> bool:
    """Whether the target agrees once an input is rescaled, or its channels are reversed."""
    ranges = {
        name: span for name, span in comparison.target.ranges.items() if name in comparison.target.signature.inputs
    }
    if not ranges:
        return comparison.rule_out("preprocessing", "there is no float input to rescale, and nothing else was tried")
    from estimator_export.inputs.image.color import SCALES

    changes = [
        (None, None, True),
        *((*pair, flip) for flip in (False, True) for pair in itertools.permutations(SCALES, 2)),
    ]
    for name, (low, high) in ranges.items():
        shape = comparison.target.signature.inputs[name].shape
        colored = shape is None or (len(shape) > 2 and shape[-1] in (3, None))
        for old, new, flip in changes:
            plain = not flip and not {old, new} & {"caffe", "torch"}
            edit = functools.partial(_rescaled, name, SCALES.get(old or "0..255"), SCALES.get(new or "0..255"), flip)
            if (colored or plain) and comparison.agrees_after(edit):
                aspects = color_aspects(bool(old), flip)
                words = {
                    "range": f"rescaled from {old} to {new}",
                    "channel order": "reversed in its channels (RGB, BGR)",
                }
                steps = [words[aspect] for aspect in aspects]
                return comparison.blame(
                    "preprocessing",
                    f"It expects another {' and '.join(aspects)}.",
                    f"It gives the reference's answers when input {name!r} is {' and '.join(steps)}.",
                    f"The instances' values span {low:.3g}..{high:.3g}.",
                    "Put that step inside the signature, so that no client has to know it.",
                )
    return comparison.rule_out("preprocessing", "no usual change of range or channel order agrees")


def color_aspects(other_range: bool, other_order: bool) -> list[str]:
    """The names of the ways in which two sides' colors differ."""
    return [name for name, differs in {"range": other_range, "channel order": other_order}.items() if differs]


def _rescaled(name: str, old: Any, new: Any, flip: bool, feeds: Feeds) -> Feeds:
    values = feeds.get(name)
    if values is None or (values.shape[-1:] != (3,) and (np.ndim(old[0]) or np.ndim(new[0]))):
        return feeds
    changed = (values.astype(np.float64) * old[1] + old[0] - new[0]) / new[1]
    return feeds | {name: (changed[..., ::-1] if flip else changed).astype(values.dtype)}


def short_digits(comparison: Comparison) -> bool:
    """Whether a REST server writes numbers with too few digits, so that more than the tolerance is lost."""
    target = comparison.target.side
    if not (isinstance(target, Server) and target.is_rest):
        return False
    cut = []
    for pair in comparison.outcome.pairs:
        if pair.gap.largest > comparison.report.tolerance and compare.is_float(pair.got[0]) and pair.gap.comparable:
            expected, got = _flat(pair.expected), _flat(pair.got)
            shortened = np.array([float(f"{value:.{_DIGITS}g}") for value in got]).astype(pair.got[0].dtype)
            if np.array_equal(shortened, got) and np.allclose(got, expected, rtol=6 * 10.0**-_DIGITS, atol=1e-6):
                at = np.abs(got - expected).argmax()
                cut.append(f"In output {pair.output!r}, {expected[at]:.9g} arrives as {got[at]:.9g}.")
                continue
        if not pair.gap.ok:
            return False
    fix = "Use its gRPC API, or a server whose numbers read back exactly."
    return bool(cut) and comparison.blame("precision", f"It writes numbers with {_DIGITS} digits.", *cut, fix)


def rounding(comparison: Comparison) -> bool:
    """Whether all differences are as small as floating-point arithmetic in another order makes them."""
    failing = [pair for pair in comparison.outcome.pairs if not pair.gap.ok]
    lines = []
    for pair in failing:
        types = {pair.expected[0].dtype.name, pair.got[0].dtype.name}
        share = compare.HALF_PRECISION_ROUNDING if types & {"float16", "bfloat16"} else _FLOAT_ROUNDING
        if not compare.is_float(pair.got[0]) or pair.gap.largest > share * (size := compare.magnitude(pair.expected)):
            return comparison.rule_out("precision", "the difference is more than rounding")
        lines.append(
            f"{pair.output!r} ({', '.join(sorted(types))}) reaches {size:.3g} and is {pair.gap.largest:.3g} off."
        )
    summary = "The difference is as small as rounding. If it does not matter, raise the tolerance."
    return bool(lines) and comparison.blame("precision", summary, *lines)


def not_numbers(comparison: Comparison) -> bool:
    """Whether either side answers NaN, which agrees with nothing."""
    pairs = comparison.outcome.pairs
    for caller, outputs in (
        (comparison.reference, {pair.source: pair.expected for pair in pairs}),
        (comparison.target, {pair.output: pair.got for pair in pairs}),
    ):
        for output, indexes in answers.nan_rows(outputs).items():
            comparison.report.blame_for(caller.name, answers.nan_finding(output, comparison.cases[indexes[0]].location))
            return True
    return False


def _flat(rows: Rows) -> np.ndarray:
    return np.concatenate([row.ravel() for row in rows]).astype(np.float64)
