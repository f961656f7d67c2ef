"""One loaded version of a model."""

import contextlib
import functools
from pathlib import Path

from google.protobuf import message

from estimator_export.errors import Error, ModelError
from estimator_export.runtime.engines.base import Code
from estimator_export.runtime.faults import RunError
from estimator_export.runtime.locate import WARMUP_FILE
from estimator_export.runtime.model import Model
from estimator_export.runtime.predictor import predict
from estimator_export.server import merging
from estimator_export.server.scheduler import Mergeable, Scheduler
from estimator_export.wire import sample_requests, serving_protos, tensor_protos
from estimator_export.wire.files import tfrecord
from estimator_export.wire.instances import Feeds
from estimator_export.wire.signature import DEFAULT_SIGNATURE, Signature, choose


class Servable:
    """A version that has loaded and been warmed up. A request keeps it in memory until it has its answer."""

    def __init__(self, name: str, version: int, folder: Path, scheduler: Scheduler, batching: bool) -> None:
        self.name, self.version, self.scheduler = name, version, scheduler
        self.model = Model(folder)
        description = self.model.description
        if not description.signatures:
            raise ModelError(f"{folder} has no signatures.")
        requests = self._warm_up()
        self.kept_apart: dict[str, str] = {}
        """Why each of these signatures is not merged, although `batching` is on."""
        for key, signature in description.signatures.items() if batching else ():
            if reason := merging.obstacle(self.model, signature, requests.get(key)):
                self.kept_apart[key] = reason
        self.merged = frozenset(description.signatures.keys() - self.kept_apart.keys() if batching else ())

    def signature(self, name: str | None) -> Signature:
        """The signature that a request names. As in TF Serving, no name means `serving_default` and nothing else."""
        return choose(self.model.signatures, name or DEFAULT_SIGNATURE)

    async def run(self, signature: Signature, feeds: Feeds, count: int | None = None) -> Feeds:
        """Calls a signature. `count` is the number of instances if the request came as rows, and wants rows back."""
        if count is None:
            alone = functools.partial(self.model.run, signature, feeds)
        else:
            alone = functools.partial(self.model.run_rows, signature, feeds, count)
        return await self.scheduler.run(
            alone, Mergeable.of(self.model, signature, feeds) if signature.key in self.merged else None
        )

    def _warm_up(self) -> dict[str, Feeds]:
        """Makes the first calls, which are slow, and which show a version that loads but cannot run.

        Gives the first of the export's own warm-up requests for each signature.
        """
        first: dict[str, Feeds] = {}
        for signature in self.model.signatures.values():
            if signature.key not in self.model.stateful and (instance := sample_requests.instance(signature)):
                try:
                    list(predict(self.model, signature, [instance]))
                except RunError as error:
                    if signature.key == DEFAULT_SIGNATURE and error.code in (Code.FAILED_PRECONDITION, Code.NOT_FOUND):
                        raise
                except Error:
                    pass  # The model may well refuse synthetic values.
        path = self.model.folder / "assets.extra" / WARMUP_FILE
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
