"""Runs instances in batches, and gives each the answer that it gets alone."""

import contextlib
import functools
import logging
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from estimator_export._base.checks import answers, compare, probe
from estimator_export._base.graph.independence.proof import Proof, prove
from estimator_export._base.graph.training_mode import TrainingModeFindings
from estimator_export._base.runtime import faults
from estimator_export._base.runtime.model import Model
from estimator_export._base.wire import rows
from estimator_export._base.wire.instances import Feeds, filled, group, holds_series, take, to_feeds, without_batch_axes
from estimator_export._base.wire.signature import Signature
from estimator_export.errors import Error, Instance, RequestError, located

Row = dict[str, Any]

_log = logging.getLogger(__name__)

_FEW = 4
"""Calling the model for each of this many instances costs less than a probe, and leaves no doubt."""
_WORTH_A_HINT = 1000


class _Call(NamedTuple):
    """One call of the model. Row `i` of its arrays belongs to the instance `indexes[i]`."""

    indexes: Sequence[int]
    feeds: Feeds
    outputs: Feeds


class Batcher:
    """A signature whose instances share calls. Threads may share one.

    They share calls where the graph proves that safe. Where only the user vouches for it, they do so until anything
    shows that instances act on each other. Otherwise each instance has a call of its own, unless the model keeps
    a state for each row of a fixed batch.
    """

    def __init__(self, model: Model, signature: Signature, *, is_vouched_for: bool = False) -> None:
        self.model, self.signature = model, signature
        self._is_vouched_for = is_vouched_for
        self._runs_alone = self._is_probed = False
        self._calls_for_want_of_proof = 0

    def predict(self, instances: Sequence[object]) -> Iterator[Row]:
        """The rows for some instances, in their order."""
        if len(instances) > 1 and self.signature.fixed_batch != 1 and not self._runs_alone:
            if calls := self._shared_calls(instances):
                return _rows(calls)
            self._runs_alone = self._is_vouched_for
        return _rows([self._alone(instances, index) for index in range(len(instances))])

    def _shared_calls(self, instances: Sequence[object]) -> list[_Call] | None:
        """The decision: the calls that answer the instances together, or `None` if each must run alone."""
        training_mode = self._training_mode
        # A stateful RNN has a fixed batch size, and keeps each row's state apart. A further call would advance it.
        has_state_per_row = (
            training_mode.changed
            and self.signature.fixed_batch
            and not (training_mode.random or training_mode.statistics)
        )
        if has_state_per_row:
            return _calls(self.model, self.signature, instances)
        if (
            training_mode.random
            or training_mode.statistics
            or training_mode.changed
            or (training_mode.padding and training_mode.padding.certain)
        ):
            return None
        if not (self._proof.holds or self._is_vouched_for):
            self._refuse_outputs_without_rows(instances)
            self._count_slow_calls(len(instances))
            return None
        calls = _calls(self.model, self.signature, instances)
        if all(self._proof.covers(call.feeds) for call in calls):
            return calls
        if not self._is_vouched_for:
            return [one for call in calls for one in self._as_proved(instances, call)]
        shared = [(call, row) for call in calls if len(call.indexes) > 1 for row in range(len(call.indexes))]
        if len(shared) > _FEW:
            if self._probe_finds_dependence(shared[0][0]):
                return None
            shortest = min(shared, key=lambda place: _text_length(*place))  # It gets the most padding.
            shared = [shortest, shared[0] if shortest is shared[-1] else shared[-1]]
        return calls if all(self._is_same_alone(instances, call, row) for call, row in shared) else None

    def _as_proved(self, instances: Sequence[object], call: _Call) -> list[_Call]:
        """A call that the proof covers, or else one for each of its instances, as when they omit some defaults."""
        if len(call.indexes) == 1 or self._proof.covers(call.feeds):
            return [call]
        return [self._alone(instances, index) for index in call.indexes]

    def _refuse_outputs_without_rows(self, instances: Sequence[object]) -> None:
        """Such an output shows only in a call for several instances, so the first two share one."""
        if self._calls_for_want_of_proof:
            return
        try:
            _calls(self.model, self.signature, instances[:2])
        except rows.NoRowsError:
            raise
        except RequestError:  # Each instance's own call tells whether it is at fault.
            pass

    def _count_slow_calls(self, count: int) -> None:
        if self._calls_for_want_of_proof < _WORTH_A_HINT <= self._calls_for_want_of_proof + count:
            _log.warning(
                "Each instance has a call of its own, which is slow. %s If you know that they are, pass "
                "--enable-batching, or enable_batching=True in Python.",
                self._proof,
            )
        self._calls_for_want_of_proof += count

    @functools.cached_property
    def _proof(self) -> Proof:
        return prove(self.model.description.graph, self.signature)

    @functools.cached_property
    def _training_mode(self) -> TrainingModeFindings:
        return TrainingModeFindings.of(self.model.description, self.signature, proof=self._proof)

    def _probe_finds_dependence(self, call: _Call) -> bool:
        """Tries the first batch's instances beside longer, empty and extreme ones, which later batches may hold."""
        if self._is_probed or self.signature.fixed_batch:
            return False
        feeds = call.feeds if self._training_mode.padding else take(call.feeds, 0, probe.ROWS)
        with contextlib.suppress(Error):  # The model refuses a part of the batch, which shows nothing.
            tried = probe.Probe(self.model, self.signature, feeds, self._training_mode)
            if tried.against_sharing(shapes_count=bool(self._training_mode.padding)):
                return True
        self._is_probed = True
        return False

    def _is_same_alone(self, instances: Sequence[object], call: _Call, row: int) -> bool:
        try:
            outputs = self._alone(instances, call.indexes[row]).outputs
        except RequestError:
            return False
        for name, array in outputs.items():
            alone, together = array[0, ...], call.outputs[name][row, ...]
            if alone.shape != together.shape:
                return False
            if not np.array_equal(alone, together) and answers.change(
                {name: [alone]}, {name: [together]}, compare.TOLERANCE, half=self._training_mode.half_precision
            ):
                return False
        return True

    def _alone(self, instances: Sequence[object], index: int) -> _Call:
        """A call for one instance. A model that squeezes away a batch axis of 1 gets the instance twice."""
        try:
            return _call(self.model, self.signature, instances, [index])
        except (faults.RejectedError, rows.NoRowsError):
            if not (self._training_mode.changed or self.signature.fixed_batch or self.signature.series):
                with contextlib.suppress(RequestError):
                    return _call(self.model, self.signature, instances, [index, index])
            raise


def predict(model: Model, signature: Signature, instances: Sequence[object]) -> Iterator[Row]:
    """The rows for some instances as one request gets them: in as few calls as the signature allows."""
    return _rows(_calls(model, signature, instances))


def whole_calls(signature: Signature, batch_size: int) -> int:
    """A number of instances, rounded up to a multiple of the signature's fixed batch size."""
    fixed = signature.fixed_batch or 1
    return math.ceil(batch_size / fixed) * fixed


def _rows(calls: Sequence[_Call]) -> Iterator[Row]:
    answers_for: dict[int, Iterator[Row]] = {}  # Each call's rows are converted to JSON only as they are asked for.
    for call in calls:
        answers_for |= dict.fromkeys(call.indexes, rows.from_outputs(call.outputs))
    return (next(answers_for[index]) for index in range(len(answers_for)))


def _calls(model: Model, signature: Signature, instances: Sequence[object]) -> list[_Call]:
    return [_call(model, signature, instances, indexes) for indexes in group(signature, instances)]


def _call(model: Model, signature: Signature, instances: Sequence[object], indexes: Sequence[int]) -> _Call:
    batch = filled(signature, instances, indexes)
    with located(lambda row: Instance(batch[row])):
        feeds = to_feeds(signature, [instances[index] for index in batch])
        if len(batch) > 1:
            outputs = model.run_rows(signature, without_batch_axes(signature, feeds), len(batch))
        else:
            outputs = _run_one(model, signature, feeds, holds_series(signature, instances[batch[0]]))
    return _Call(indexes, feeds, outputs)


def _run_one(model: Model, signature: Signature, feeds: Feeds, is_series: bool) -> Feeds:
    """Runs one instance. An input of shape `()` takes its value bare, and an output need not have a batch axis."""
    try:
        outputs = model.run(signature, without_batch_axes(signature, feeds))
    except faults.RejectedError as error:
        model.blame(error, signature, feeds, 1)
        raise
    unbatched = signature.unbatched_alone(is_series=is_series)
    whole = {name: array[np.newaxis] for name, array in outputs.items() if array.ndim == 0 or name in unbatched}
    rows.check(signature, {name: array for name, array in outputs.items() if name not in whole}, 1)
    return outputs | whole


def _text_length(call: _Call, row: int) -> int:
    return probe.text_length(take(call.feeds, row, row + 1))
