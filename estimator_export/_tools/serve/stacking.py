"""Runs the rows of several requests in one call, and gives each request its own again."""

import bisect
import itertools
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from estimator_export._base.runtime.model import Model
from estimator_export._base.wire import instances, mismatch, rows
from estimator_export._base.wire.dialects import Dialect
from estimator_export._base.wire.instances import Feeds, joined
from estimator_export._base.wire.signature import Signature
from estimator_export._tools.serve.budget import SMALL_BYTES, size_of
from estimator_export._tools.serve.merging import Decision
from estimator_export._tools.serve.scheduler import Part
from estimator_export.errors import Instance, RequestError, located


def has_one_row_shape(signature: Signature) -> bool:
    """Whether all the instances that fit a signature can be stacked."""
    inputs = signature.inputs.values()
    return not signature.series and all(
        info.shape and None not in info.shape[1:] and not info.optional for info in inputs
    )


def has_declared_ranks(signature: Signature, instance: object) -> bool:
    """Whether an instance's values nest as deeply as its inputs say. Any other would fail the call that it joined."""
    for name, value in mismatch.named(signature, instance).items():
        rank = 1
        while isinstance(value, list) and value:
            rank, value = rank + 1, value[0]
        if (info := signature.inputs.get(name)) and rank != len(info.shape or ()):
            return False
    return True


def run_feeds(model: Model, signature: Signature, parts: Sequence[Part]) -> list[Feeds]:
    """The outputs of requests that hold their feeds."""
    feeds = joined([part.content for part in parts])
    bounds = _bounds(parts)
    with _by_request(bounds):
        outputs = model.run(signature, feeds)
    rows.check(signature, outputs, bounds[-1])
    return _split(outputs, bounds)


def run_instances(
    model: Model, signature: Signature, decision: Decision, dialect: Dialect, parts: Sequence[Part]
) -> list[list[Any]] | list[Feeds]:
    """The rows, as JSON values, of requests that hold their instances. Large outputs stay arrays.

    To convert a few values takes about as long as to convert one, so the requests share that work too.
    """
    bounds = _bounds(parts)
    with _by_request(bounds):
        feeds = instances.to_feeds(signature, [one for part in parts for one in part.content], dialect)
        if not decision.allows(signature, feeds):
            raise RequestError("The instances do not have the declared shapes, so each request runs alone.")
        outputs = model.run(signature, feeds)
    rows.check(signature, outputs, bounds[-1])
    if size_of(outputs.values()) > SMALL_BYTES:
        return _split(outputs, bounds)
    answers = list(rows.from_outputs(outputs, dialect))
    return [answers[start:stop] for start, stop in itertools.pairwise(bounds)]


def _bounds(parts: Sequence[Part]) -> list[int]:
    return [0, *itertools.accumulate(part.rows for part in parts)]


def _by_request(bounds: list[int]) -> AbstractContextManager[None]:
    """Makes an error that names a row name the request that holds it."""
    return located(lambda row: Instance(bisect.bisect(bounds, row) - 1))


def _split(outputs: Feeds, bounds: list[int]) -> list[Feeds]:
    return [instances.take(outputs, start, stop) for start, stop in itertools.pairwise(bounds)]
