"""A side in training mode: its answers change between calls, or with their batch mates."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from estimator_export.errors import Error
from estimator_export.parity.caller import Caller
from estimator_export.parity.cases import Case
from estimator_export.parity.pairing import Answers
from estimator_export.parity.report import Report
from estimator_export.runtime import compare
from estimator_export.runtime.analysis.description import is_random, samples, uses_batch_statistics, writes_state
from estimator_export.wire import sample_requests
from estimator_export.wire.instances import Feeds, to_feeds

_CASES = 4
_REPEATS = 2
_ROUNDING = 2e-5
"""How far floats may move with the batch size, as a share of the output's largest value."""
_STATISTICS = re.compile(r"moments/(mean|variance)$|AssignMovingAvg")
_MODE = re.compile(r"dropout|norm|learning_phase|training", re.IGNORECASE)
_FIX = "Export it in inference mode: no training=True, and no is_training that is true for PREDICT."


def check(report: Report, caller: Caller, cases: Sequence[Case]) -> bool:
    """Calls one side again, and with other batch mates. Its graph, if at hand, names the op."""
    cases = [cases[index] for index in sorted(set(np.linspace(0, len(cases) - 1, _CASES).astype(int)))]
    nodes = caller.side.nodes()
    random = _named(filter(samples, nodes))
    statistics = _named(node for node in nodes if uses_batch_statistics(node) or _STATISTICS.search(node.name))

    def blame(summary: str, *evidence: str) -> bool:
        report.blame("training mode", caller.name, summary, *evidence, _FIX)
        return True

    first = caller.answers(cases)
    for _ in range(_REPEATS):
        if change := _change(first, caller.answers(cases), report.tolerance):
            writer = _named(node for node in nodes if writes_state(node))
            op = f"{random} draws random numbers, as dropout does." if random else writer and f"{writer} keeps state."
            return blame("Its answers change from one call to the next.", change, op)
    mixes = _other_mixes(caller, cases)
    for before, after in mixes:
        if change := _change(before, after, report.tolerance):
            op = f"{statistics} normalises by the batch." if statistics else random and f"{random} draws by position."
            return blame("An instance's answer depends on the others in its batch.", change, op)
    # Layer normalisation uses the fused op too, on each row alone.
    fused = _named(node for node in nodes if uses_batch_statistics(node) and "layer_norm" not in node.name.lower())
    dropout = _named(node for node in nodes if is_random(node) and "dropout" in node.name.lower())
    # A class can hide what a float would show. Then the graph decides, unless something in it can turn the op off.
    floats = any(compare.is_float(rows[0]) for rows in first.values())
    hidden = ("" if floats else dropout) or ("" if floats and mixes else fused)
    if hidden and not any(map(_picks_mode, nodes)):
        return blame("Its graph is in training mode, though these answers hide it.", f"{hidden} always runs.")
    if suspect := dropout or fused or random:
        report.note(f"{caller.name} has an op of training mode, {suspect[5:]}, which did not change these answers.")
    if not mixes and caller.signature.fixed_batch != 1:
        report.note(f"{caller.name} was not tried with other batch mates. Give two or more instances of one shape.")
    return False


def _picks_mode(node: Any) -> bool:
    """Whether a node may be a `keep_prob` with a default, or a branch on the learning phase."""
    if node.op == "PlaceholderWithDefault":
        return not node.attr["shape"].shape.dim
    return node.op in ("Switch", "If", "StatelessIf") and bool(_MODE.search(" ".join([node.name, *node.input])))


def _other_mixes(caller: Caller, cases: Sequence[Case]) -> list[tuple[Answers, Answers]]:
    """Pairs of answers that the same instances got in different company."""
    if caller.signature.fixed_batch == 1:
        return []
    mixes: list[tuple[Answers, Answers]] = []
    together = caller.answers(cases)
    if len(cases) > 1 and caller.signature.fixed_batch is None:
        mixes.append((together, caller.answers(cases, size=1)))
    distinct = any(not compare.measure([rows[0]] * len(rows), rows, 0).ok for rows in together.values())
    if mixes and distinct:
        return mixes
    try:  # Copies of one instance have that instance's statistics, so one copy is made into a stranger.
        twice = [cases[0], cases[0]]
        answers = [caller.answers(twice), caller.answers(twice, edit=lambda feeds: _with_stranger(feeds, caller))]
    except Error:
        return []
    before, after = ({name: rows[:1] for name, rows in each.items()} for each in answers)
    return [*mixes, (before, after)]


def _with_stranger(feeds: Feeds, caller: Caller) -> Feeds:
    """The feeds with another second row."""
    made = sample_requests.instance(caller.signature) or {}
    changed = {}
    for name, array in feeds.items():
        changed[name] = array = array.copy()
        if array.dtype.kind == "f":
            array[1:2] = array[1:2] * 0.5 + 0.25
        elif name in made and array[1:2].size:
            array[1:2] = to_feeds(caller.signature, [made])[name]
    return changed


def _change(first: Answers, second: Answers, tolerance: float) -> str | None:
    for name, rows in first.items():
        # An output that is padded to the batch's longest row has another shape alone, which is no fault.
        alike = [(_numbers(a), _numbers(b)) for a, b in zip(rows, second[name], strict=True) if a.shape == b.shape]
        if not alike:
            continue
        before, after = zip(*alike, strict=True)
        gap = compare.measure(before, after, tolerance)
        rounding = 0.02 if "16" in rows[0].dtype.name else _ROUNDING
        if not gap.ok and (not compare.is_float(rows[0]) or gap.largest > rounding * compare.magnitude(before)):
            return f"For the same instance, output {name!r} became {gap.words}."
    return None


def _numbers(row: np.ndarray) -> np.ndarray:
    """NaN that stays NaN is another fault than this one."""
    return np.where(np.isnan(row), np.zeros_like(row), row) if compare.is_float(row) else row


def _named(nodes: Iterable[Any]) -> str:
    node = next(iter(nodes), None)
    return f"Node {node.name!r} ({node.op})" if node else ""
