"""Calls a signature again and again, with instances alone and together, to see what its answers depend on."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from estimator_export._base.checks import answers, compare, edge_values, sample_requests, ties
from estimator_export._base.checks.compare import Answers
from estimator_export._base.graph import ops
from estimator_export._base.graph.findings import Finding
from estimator_export._base.graph.training_mode import Change, TrainingModeFindings
from estimator_export._base.runtime.isolation import isolate
from estimator_export._base.runtime.model import Model
from estimator_export._base.wire import binary, rows
from estimator_export._base.wire.instances import Feeds, count_of, group, joined, take, to_feeds, without_batch_axes
from estimator_export._base.wire.signature import Signature
from estimator_export.errors import Error, RequestError

ROWS = 4
"""The size of a synthetic batch."""
_MOST_ROWS = 100
TIMEOUT_MS = 30_000
EDGE_TOLERANCE = 0.01
"""For the edge cases' own answers: values far outside a model's range magnify its rounding."""


def largest_batch(signature: Signature, instances: Sequence[object]) -> Feeds:
    """The feeds of the largest call that some instances make."""
    calls = group(signature, instances, by_length=signature.has_open_axis)
    batch = [instances[index] for index in max(calls, key=len)]
    return without_batch_axes(signature, to_feeds(signature, batch))


def text_length(value: Any) -> int:
    """How much text an instance holds, at any depth. In a batch, the one with the least gets the most padding."""
    if binary.is_wrapper(value):
        return len(value["b64"]) * 3 // 4
    if isinstance(value, str | bytes):
        return len(value)
    if isinstance(value, np.ndarray):
        return sum(map(text_length, value.flat)) if value.dtype.kind in "OSU" else 0
    items = value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else ()
    return sum(map(text_length, items))


def synthetic_batches(signature: Signature) -> Iterator[Feeds]:
    """Batches made from what the graph shows of the inputs, to try in turn. The model may refuse them all."""
    inputs = {}
    for name, info in signature.inputs.items():
        if info.is_switch or (info.optional and info.shape is None):  # That may be one too.
            continue
        is_bare_text = info.shape is None and info.dtype == "string"
        inputs[name] = dataclasses.replace(info, shape=(None,)) if is_bare_text else info
    signature = dataclasses.replace(signature, inputs=inputs)
    with contextlib.suppress(RequestError):
        if instances := sample_requests.distinct_instances(signature, signature.fixed_batch or ROWS):
            feeds = largest_batch(signature, instances)
            yield feeds
            if any(array.dtype == object for array in feeds.values()):
                yield edge_values.with_digits(signature, feeds)


class _Row(NamedTuple):
    """One instance, and what the model gives when it is sent alone."""

    feeds: Feeds
    outputs: Feeds
    is_edge_case: bool


class Probe:
    """A signature, and a batch that it accepts.

    Raises:
        Error: The model does not answer the batch.
    """

    def __init__(
        self,
        model: Model,
        signature: Signature,
        feeds: Feeds,
        training_mode: TrainingModeFindings,
        timeout_ms: int = TIMEOUT_MS,
    ) -> None:
        self.signature, self.feeds, self.training_mode = signature, feeds, training_mode
        self._run = functools.partial(model.run, signature, timeout_ms=TIMEOUT_MS)
        self._run_batch = functools.partial(model.run, signature, feeds, timeout_ms)
        self._has_ids = any(ops.embeds(node) or ops.trusts_a_length(node) for node in model.description.path(signature))
        self.count = count_of(feeds)
        self.outputs = self._run_batch()
        self.answers = self.split(self.outputs, self.count)

    def split(self, outputs: Feeds, count: int) -> Answers:
        """Each output's rows, or its whole value once if it has none."""
        return {
            name: compare.as_rows(array) if self.has_rows(name, array, count) else [array]
            for name, array in outputs.items()
        }

    def against_sharing(self, *, shapes_count: bool = True) -> Finding | str | None:
        """What speaks against instances sharing a call: a fault, or the output whose shape changes with the batch."""
        return self.diagnose(compare.TOLERANCE) or (self.reshaped_output() if shapes_count else None)

    def diagnose(self, tolerance: float, shaken: ties.Shaken | None = None) -> Finding | None:
        """Finds training mode, padding, state and other dependences on more than the instance."""

        def differ(before: Answers, after: Answers, limit: float) -> Change | None:
            steady = {name: values for name, values in before.items() if name not in self.training_mode.sampled}
            return answers.change(steady, after, limit, half=self.training_mode.half_precision, shaken=shaken)

        repeated = mixed = None
        if self.training_mode.random or self.training_mode.changed:
            repeated = _first(differ(self.answers, self._again(), tolerance) for _ in range(2))
        if not repeated:
            mixed = _first(
                differ(alone, together, max(tolerance, EDGE_TOLERANCE) if is_edge_case else tolerance)
                for alone, together, is_edge_case in self._mixes
            )
        is_conclusive = not repeated and not self.training_mode.sampled and self._is_conclusive()
        return self.training_mode.diagnose(repeated, mixed, is_conclusive=is_conclusive)

    def reshaped_output(self) -> str | None:
        """An output whose shape for one instance depends on the batch that the instance is in."""
        for row in self._rows:
            for name, array in row.outputs.items():
                if not self.has_rows(name, array, 1):
                    return name
        for alone, together, _ in self._mixes:
            for name in self.signature.outputs:
                if name not in together or [row.shape for row in alone[name]] != [row.shape for row in together[name]]:
                    return name
        return None

    def edge_batches(self) -> Iterator[Feeds]:
        """Each edge case that the model answers, alone and, where the shapes allow, after an ordinary one."""
        ordinary = [row.feeds for row in self._rows if not row.is_edge_case][:1]
        for edge_case in (row.feeds for row in self._rows if row.is_edge_case):
            yield edge_case
            with contextlib.suppress(ValueError):
                yield joined([*ordinary, edge_case])

    def is_always_nan(self, output: str) -> bool:
        """Whether all of an output is NaN for every instance that was tried, the edge cases too."""
        values = [*self.answers[output], *(row.outputs[output] for row in self._rows)]
        return all(np.isnan(value).all() for value in values)

    def _is_conclusive(self) -> bool:
        """Whether the first batch that was tried holds instances with different float outputs."""
        alone = self._mixes[0][0] if self._mixes else {}
        return any(compare.is_float(rows[0]) and answers.vary(rows, compare.TOLERANCE) for rows in alone.values())

    def has_rows(self, name: str, array: np.ndarray, count: int) -> bool:
        """Whether an output holds a row for each of `count` instances."""
        return rows.is_per_row(self.signature, name, array, count)

    def _again(self) -> Answers:
        return self.split(self._run_batch(), self.count)

    @functools.cached_property
    def _rows(self) -> list[_Row]:
        """The batch's instances and extreme versions of the first, without those that the model refuses."""
        if self.signature.fixed_batch or not self.feeds or any(not array.ndim for array in self.feeds.values()):
            return []
        ordinary = [take(self.feeds, index, index + 1) for index in range(min(self.count, _MOST_ROWS))]
        edge_cases = edge_values.of(self.signature, ordinary[0], has_ids=self._has_ids)
        found = []
        for is_edge_case, batches in ((False, ordinary), (True, edge_cases)):
            for feeds in batches:
                with contextlib.suppress(Error):
                    found.append(_Row(feeds, self._run(feeds), is_edge_case))
        return found

    @functools.cached_property
    def _mixes(self) -> list[tuple[Answers, Answers, bool]]:
        """Instances' answers alone and in a batch, and whether those instances are edge cases."""
        ordinary = [row for row in self._rows if not row.is_edge_case]
        edge_cases = [row for row in self._rows if row.is_edge_case]
        # One edge case could hide the effect of another, so each stands in a batch of its own, between ordinary ones.
        batches = [[*ordinary, *ordinary[:1]], *([*ordinary[:1], row, *ordinary[-1:]] for row in edge_cases)]
        mixes: list[tuple[Answers, Answers, bool]] = []
        for batch in filter(None, batches):
            for part, outputs in isolate(batch, self._run_together, Error):
                if len(part) > 1 and not isinstance(outputs, Exception):
                    mixes += self._pairs(part, outputs)
        return mixes

    def _run_together(self, batch: Sequence[_Row]) -> Feeds:
        return self._run(joined([row.feeds for row in batch]))

    def _pairs(self, batch: Sequence[_Row], outputs: Feeds) -> Iterator[tuple[Answers, Answers, bool]]:
        outputs = {name: array for name, array in outputs.items() if self.has_rows(name, array, len(batch))}
        for is_edge_case in (False, True):
            if indexes := [index for index, row in enumerate(batch) if row.is_edge_case == is_edge_case]:
                singles = [self.split(batch[index].outputs, 1) for index in indexes]
                alone = {name: [single[name][0] for single in singles] for name in outputs}
                together = {name: [array[index, ...] for index in indexes] for name, array in outputs.items()}
                yield alone, together, is_edge_case


def _first(changes: Iterable[Change | None]) -> Change | None:
    return next(filter(None, changes), None)
