"""One loaded version of a model."""

import contextlib
import functools
import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from google.protobuf import message

from estimator_export._base.checks import sample_requests
from estimator_export._base.models.predictor import predict
from estimator_export._base.runtime import deadline, locate
from estimator_export._base.runtime.faults import RunError, Symptom
from estimator_export._base.runtime.model import Model
from estimator_export._base.wire import instances, mismatch, rows, tensor_protos
from estimator_export._base.wire.dialects import GCLOUD, Dialect
from estimator_export._base.wire.instances import Feeds, count_of
from estimator_export._base.wire.long_json import LongList
from estimator_export._base.wire.readers import tfrecord
from estimator_export._base.wire.serving import serving_protos
from estimator_export._base.wire.signature import DEFAULT_SIGNATURE, Signature, choose
from estimator_export._tools.serve import merging, shapes, stacking
from estimator_export._tools.serve.budget import size_of
from estimator_export._tools.serve.scheduler import Part, Scheduler
from estimator_export._tools.serve.settings import Settings
from estimator_export._tools.serve.ticket import Ticket
from estimator_export.errors import Error, ModelError

_log = logging.getLogger(__name__)

_FEW_INSTANCES = 16


class Servable:
    """A version that has loaded and been warmed up. A request keeps it in memory until it has its answer."""

    def __init__(
        self, name: str, version: int, location: str, scheduler: Scheduler, settings: Settings, folder: Path
    ) -> None:
        self.name, self.version, self.location, self.scheduler = name, version, location, scheduler
        if not locate.holds_model(folder):
            raise ModelError(f"{folder} holds no saved_model.pb.")
        self.is_faulty = locate.is_marked_faulty(folder)
        self.model = Model(folder)
        description = self.model.description
        if not description.signatures:
            raise ModelError(f"{folder} has no signatures.")
        requests = {}
        if settings.warms_up:
            self._send_synthetic_requests(settings.limits.transfer_seconds)
            requests = self._send_stored_requests()
        self._decisions = {
            key: merging.decide(self.model, signature, requests.get(key), is_assumed=settings.assumes_independent_rows)
            for key, signature in description.signatures.items()
            if settings.batching
        }
        self.merged = frozenset(key for key, decision in self._decisions.items() if decision.merges)
        self._stackable = {key for key in self.merged if stacking.has_one_row_shape(self.model.signatures[key])}

    def log_merging(self) -> None:
        """Says why each signature's requests are merged or kept apart."""
        for key, decision in self._decisions.items():
            action = (
                "merges the requests for signature %r"
                if decision.merges
                else "keeps the requests for signature %r apart"
            )
            level = logging.WARNING if decision.is_surprise else logging.INFO
            _log.log(level, f"Model %r {action}. %s", self.name, key, decision.reason)

    @property
    def devices(self) -> str:
        """Where the model runs, in words."""
        names = [name.rpartition("device:")[2] for name in self.model.engine.devices()]
        accelerators = [name for name in names if not name.startswith(("CPU", "XLA_"))]
        return f"{' and '.join(accelerators)}, with the CPU for other ops" if accelerators else "the CPU"

    def signature(self, name: str | None) -> Signature:
        """The signature that a request names. As in TF Serving, no name means `serving_default` and nothing else."""
        return choose(self.model.signatures, name or DEFAULT_SIGNATURE)

    async def run(
        self, ticket: Ticket, signature: Signature, feeds: Feeds, count: int | None = None, dialect: Dialect = GCLOUD
    ) -> Feeds:
        """Calls a signature. The request then holds the outputs in place of the feeds, which the caller lets go of.

        Args:
            count: The number of instances, if the request came as rows and wants the dialect's rows back.
        """
        part = self._as_part(signature, feeds)
        alone = self._call(signature, feeds, count, dialect, may_merge=part is not None)
        outputs = await self.scheduler.run(ticket, alone, part)
        ticket.memory.replace(size_of(outputs.values()))
        return outputs

    def takes_instances(self, signature: Signature, given: list[Any] | LongList) -> bool:
        """Whether `run_instances` would be quicker than `run`, for the instances of a small request."""
        is_stackable = signature.key in self._stackable and signature.key in self.merged
        if not (is_stackable and self.scheduler.has_short_calls and isinstance(given, list)):
            return False
        return len(given) <= _FEW_INSTANCES and stacking.has_declared_ranks(signature, given[0])

    async def run_instances(
        self, ticket: Ticket, signature: Signature, given: list[Any], dialect: Dialect
    ) -> list[Any] | Feeds:
        """As `run`, for a small request that is converted together with those that share its call.

        Returns:
            The reply's rows as JSON values, or else the outputs.
        """

        def alone() -> Feeds:
            feeds = instances.to_feeds(signature, given, dialect)
            return self._call(signature, feeds, len(given), dialect, may_merge=self._allows(signature, feeds))()

        kind = self.model, signature.key, dialect, mismatch.is_named(given[0])
        together = functools.partial(
            stacking.run_instances, self.model, signature, self._decisions[signature.key], dialect
        )
        answer = await self.scheduler.run(ticket, alone, Part(kind, len(given), given, together))
        if isinstance(answer, dict):
            ticket.memory.replace(size_of(answer.values()))
        return answer

    def _call(
        self, signature: Signature, feeds: Feeds, count: int | None, dialect: Dialect, *, may_merge: bool
    ) -> Callable[[], Feeds]:
        """What runs one request by itself. A shape that the signature rules out is refused at once."""
        in_rows = count is not None
        changed = {} if may_merge else shapes.reshaped(signature, feeds, in_rows)
        if changed and signature.key in self.model.stateful:  # It cannot be called twice to compare the answers.
            feeds, changed = feeds | changed, {}

        def alone() -> Feeds:
            if count is None:
                outputs = self.model.run(signature, feeds)
            else:
                outputs = self.model.run_rows(signature, feeds, count, dialect)
            if changed:
                shapes.check_answer(self.model, signature, feeds, changed, outputs, in_rows)
            if may_merge and not all(rows.is_per_row(signature, *one, count_of(feeds)) for one in outputs.items()):
                self._stop_merging(signature.key)
            return outputs

        return alone

    def _allows(self, signature: Signature, feeds: Feeds) -> bool:
        return signature.key in self.merged and self._decisions[signature.key].allows(signature, feeds)

    def _as_part(self, signature: Signature, feeds: Feeds) -> Part | None:
        if not self._allows(signature, feeds):
            return None
        row_shapes = frozenset([(name, array.shape[1:]) for name, array in feeds.items()])
        kind = self.model, signature.key, tuple(signature.outputs), row_shapes
        return Part(kind, count_of(feeds), feeds, functools.partial(stacking.run_feeds, self.model, signature))

    def _stop_merging(self, key: str) -> None:
        """Two such replies could add up to one row for each instance, and be split at the wrong place."""
        if key in self.merged:
            self.merged -= {key}
            _log.warning(
                "Model %r now keeps the requests for signature %r apart. A reply did not have one row per instance.",
                *(self.name, key),
            )

    def _send_synthetic_requests(self, seconds: float) -> None:
        """Makes the first calls, which are slow. A model may well refuse synthetic values, as it would a file name."""
        for signature in self.model.signatures.values():
            if signature.key not in self.model.stateful and (instance := sample_requests.instance(signature)):
                try:
                    with deadline.until(time.monotonic() + seconds):
                        predict(self.model, signature, [instance])
                except RunError as error:
                    if signature.key == DEFAULT_SIGNATURE and error.symptom is Symptom.LOST_STATE:
                        raise  # No request could fix that.
                    _log.warning(
                        "Model %r version %d is served although a synthetic request failed. %s",
                        *(self.name, self.version, error),
                    )
                except Error:
                    pass

    def _send_stored_requests(self) -> dict[str, Feeds]:
        """Sends the export's own warm-up requests, which must succeed. Gives the first for each signature."""
        first: dict[str, Feeds] = {}
        path = self.model.folder / "assets.extra" / locate.WARMUP_FILE
        with contextlib.suppress(FileNotFoundError), path.open("rb") as stream:
            for number, record in enumerate(tfrecord.read(stream), 1):
                try:
                    if request := self._predict_request(record):
                        self.model.run(*request)
                        first.setdefault(request[0].key, request[1])
                except (Error, KeyError, message.DecodeError) as error:
                    raise ModelError(f"Warm-up request {number} in {path} fails: {error}") from error
        return first

    def _predict_request(self, record: bytes | Error) -> tuple[Signature, Feeds] | None:
        if isinstance(record, Error):
            raise record
        log = serving_protos.PredictionLog.FromString(record)
        if not log.HasField("predict_log"):
            return None
        request = log.predict_log.request
        feeds = {name: tensor_protos.to_array(tensor) for name, tensor in request.inputs.items()}
        return self.signature(request.model_spec.signature_name), feeds
