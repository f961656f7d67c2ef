"""A converted file, run in its own runtime and compared with the export that it was made from."""

import collections
import functools
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from estimator_export._base.checks import answers, compare
from estimator_export._base.checks.probe import largest_batch
from estimator_export._base.graph.ops import in_half_precision
from estimator_export._base.wire.instances import Feeds, count_of, group, joined, take
from estimator_export._base.wire.signature import show_names
from estimator_export._tools.convert.checks.edge_cases import EdgeCases
from estimator_export._tools.convert.columns.two_parts import TwoParts
from estimator_export._tools.convert.convertible import Convertible
from estimator_export._tools.convert.formats import Format
from estimator_export.errors import Error, ExportError, first_line
from estimator_export.export.check import Check

_OTHER_WAYS = "Try the other format, or cut the op at fault off with --feed or --fetch."
_GIVE_INSTANCES = (
    f"If your inputs hold no such values, show that with real instances (probe=, --json-instances). {_OTHER_WAYS}"
)
_WITHIN_RANGE = f"The given instances span such values. {_OTHER_WAYS}"
_PAIR_STEP = 3


class FileCheck:
    """Each comparison raises `ExportError` if the answers differ.

    Args:
        path: Where the file is to be published.
    """

    def __init__(self, part: Convertible, check: Check, format: Format, file: Path, path: str) -> None:
        self._part, self._check, self._format = part, check, format
        self._signature = check.model.signatures[part.flat.signature.key]
        self._load = functools.cache(functools.partial(format.load, file))
        self._refusal = f"{path} was not written. In {format.title}, it does not answer as the model does"

    def compare(self, given: Sequence[object], tried: Sequence[object]) -> None:
        """Compares on the instances that were given or else on synthetic ones, and on more that each are answered."""
        batches = self._batches(given) or [self._check.accepted[self._signature.key]]
        requests = (request for batch in batches for request in self._part.requests(batch))
        difference = next(filter(None, map(self._difference, requests)), None)
        if difference or (self._part.columns and (difference := self._difference_in_columns(tried))):
            raise ExportError(f"{self._refusal}: {difference}")

    def description(self, real: Sequence[object], tolerance: float) -> dict[str, Any]:
        """Compares on edge cases. Those that differ and lie outside the range of `real` instances are described."""
        part = self._part
        description = part.description()
        requests = self._batches(real)
        if part.flat.signature.fixed_batch:
            requests = [request for batch in requests for request in part.requests(batch)]
        own_inputs = list(map(part.prepared, requests))
        probe = self._check.probe(self._signature.key, part.request)
        cases = EdgeCases(part.flat, part.inputs, part.outputs, probe, self._run, tolerance)
        for edge in cases.differences(part.requests(part.request)[-1], part.images):
            if not (own_inputs and edge.is_beyond(own_inputs)):
                advice = _WITHIN_RANGE if own_inputs else _GIVE_INSTANCES
                raise ExportError(
                    f"{self._refusal} for {edge.kind} values of {show_names(edge.inputs)}. {edge.words} {advice}"
                )
            for name in edge.inputs:
                kinds = description["inputs"][name].setdefault("must_not_be", [])
                if edge.kind not in kinds:
                    kinds.append(edge.kind)
        return description

    def compare_with_estimator(self, parts: TwoParts, tolerance: float) -> None:
        parts.check(self._run_each if self._part.batch else self._run, f"The {self._format.title} file", tolerance)

    def _batches(self, instances: Sequence[object]) -> list[Feeds]:
        signature = self._signature
        calls = ([instances[at] for at in indexes] for indexes in group(signature, instances, by_length=True))
        return [largest_batch(signature, call) for call in calls]

    def _difference(self, request: Feeds) -> str | None:
        probe = self._check.probe(self._signature.key, request)
        return self._check.difference(probe, *self._answers(request, probe.outputs))

    def _answers(self, request: Feeds, served: Feeds) -> tuple[Feeds, Feeds]:
        """What the file should answer to a request, and what it does. `served` is the export's answer."""
        outputs = self._part.outputs
        inner = self._part.flat.run([output.tensor for output in outputs.values() if not output.original], request)
        answered = self._run(self._part.prepared(request))
        wanted, got = {}, {}
        for name, output in outputs.items():
            # An output of the signature is taken from the export as it is served, with nothing inlined.
            wanted[name] = served[output.original] if output.original else inner[output.tensor]
            got[name] = output.as_original(np.asarray(answered[name]))
        return wanted, got

    def _difference_in_columns(self, instances: Sequence[object]) -> str | None:
        """Compares all the answers at once, so that they show each output's scale."""
        wanted: dict[str, list[np.ndarray]] = collections.defaultdict(list)
        got: dict[str, list[np.ndarray]] = collections.defaultdict(list)
        for request, served in self._answered(instances):
            for rows, side in zip((wanted, got), self._answers(request, served), strict=True):
                for name, array in side.items():
                    rows[name] += compare.as_rows(array)
        half = in_half_precision(self._check.model.description.path(self._signature))
        found = answers.difference(wanted, got, self._check.tolerance or 0, half=half)
        return f"output {found[0]!r} is {found[1].words} for some values of its features." if found else None

    def _answered(self, instances: Sequence[object]) -> Iterator[tuple[Feeds, Feeds]]:
        """Requests that the export answers, with those answers: each instance alone, and some that pad each other."""
        alone = [[instance] for instance in instances]
        pairs = (
            []
            if self._part.batch or self._part.flat.signature.fixed_batch
            else list(itertools.pairwise(instances))[::_PAIR_STEP]
        )
        for some in (*alone, *pairs):
            try:
                request = largest_batch(self._signature, some)
                served = self._check.model.run(self._signature, request)
            except Error:
                continue
            yield request, served

    def _run(self, feeds: Feeds) -> Feeds:
        try:
            return self._load()(feeds)
        except Exception as error:  # Each runtime has error types of its own.
            reason = first_line(error)
            raise ExportError(f"The converted model does not run in {self._format.title}: {reason}") from error

    def _run_each(self, feeds: Feeds) -> Feeds:
        rows = [self._run(take(feeds, row, row + 1)) for row in range(count_of(feeds))]
        return joined(rows)
