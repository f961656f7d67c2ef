"""One loaded version of a model."""

import contextlib
import functools
from pathlib import Path

from google.protobuf import message

from estimator_export.errors import Error, ModelError
from estimator_export.runtime import independence
from estimator_export.runtime.engines.base import Code
from estimator_export.runtime.faults import RunError
from estimator_export.runtime.locate import WARMUP_FILE
from estimator_export.runtime.model import Model
from estimator_export.runtime.predictor import predict
from estimator_export.server.scheduler import Mergeable, Scheduler
from estimator_export.wire import sample_requests, serving_protos, tensor_protos
from estimator_export.wire.files import tfrecord
from estimator_export.wire.instances import Feeds
from estimator_export.wire.signature import DEFAULT_SIGNATURE, Signature, choose


class Servable:
    """A version that has loaded and been warmed up. A request keeps it in memory until it has its answer."""

    def __init__(self, name: str, version: int, folder: Path, scheduler: Scheduler, batching: bool | None) -> None:
        self.name, self.version, self.scheduler = name, version, scheduler
        self.model = Model(folder)
        description = self.model.description
        if not description.signatures:
            raise ModelError(f"{folder} has no signatures.")
        certified = independence.certified(description)
        self.merged = frozenset(
            key
            for key, signature in description.signatures.items()
            if (key in certified if batching is None else batching) and independence.could_merge(description, signature)
        )
        self._warm_up()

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

    def _warm_up(self) -> None:
        """Makes the first calls, which are slow, and which show a version that loads but cannot run."""
        for signature in self.model.signatures.values():
            if signature.key not in self.model.description.stateful and (
                instance := sample_requests.instance(signature)
            ):
                try:
                    list(predict(self.model, signature, [instance] * (signature.fixed_batch or 1)))
                except RunError as error:
                    if signature.key == DEFAULT_SIGNATURE and error.code in (Code.FAILED_PRECONDITION, Code.NOT_FOUND):
                        raise
                except Error:
                    pass  # The model may well refuse synthetic values.
        path = self.model.folder / "assets.extra" / WARMUP_FILE
        with contextlib.suppress(FileNotFoundError), path.open("rb") as stream:
            for number, record in enumerate(tfrecord.read(stream), 1):
                try:
                    self._replay(record)
                except (Error, KeyError, message.DecodeError) as error:
                    raise ModelError(f"Warm-up request {number} in {path} fails: {error}") from error

    def _replay(self, record: bytes | Error) -> None:
        if isinstance(record, Error):
            raise record
        log = serving_protos.PredictionLog.FromString(record)
        if log.HasField("predict_log"):
            request = log.predict_log.request
            feeds = {name: tensor_protos.to_array(tensor) for name, tensor in request.inputs.items()}
            self.model.run(self.signature(request.model_spec.signature_name), feeds)
