"""One fixed version of a model, and calls to it in which a bad instance fails alone."""

import dataclasses
import importlib
import os
from collections.abc import Iterable, Sequence

from estimator_export._base.files import archives, uris
from estimator_export._base.files.paths import is_uri
from estimator_export._base.graph.description import Description
from estimator_export._base.models.batching import Batcher, Row
from estimator_export._base.models.predictor import load
from estimator_export._base.runtime import locate
from estimator_export._base.runtime.faults import OutOfMemoryError
from estimator_export._base.runtime.isolation import isolate
from estimator_export._base.wire import arrays, rows
from estimator_export._base.wire.readers.instance_files import batches
from estimator_export._base.wire.signature import Signature, check_callable, choose
from estimator_export.errors import Instance, ModelError, RequestError

BATCH_SIZE = 64
"""The default of AI Platform and Vertex AI."""


@dataclasses.dataclass(frozen=True)
class PinnedModel:
    """A signature of one version. Every worker loads the same, whatever is exported while the job runs."""

    path: str
    digest: str
    signature: Signature
    imports: tuple[str, ...]
    """Modules that register the model's ops."""
    enable_batching: bool
    """Whether the user vouches that instances are independent."""


@uris.temporary_copies()
def pin(
    model_dir: locate.PathLike,
    signature_name: str | None,
    imports: Iterable[str] = (),
    *,
    enable_batching: bool = False,
) -> PinnedModel:
    """Chooses the version and the signature, without loading the model."""
    path = os.fsdecode(model_dir).rstrip("/")
    is_archive = archives.is_archive(path)
    if is_uri(path) and not is_archive:
        model_dir = path = locate.folder_at(path)
    folder = locate.find(model_dir)
    signature = choose(Description(folder).signatures, signature_name)
    check_callable(signature)
    if is_archive:  # Each worker unpacks it, and the digest shows if it has changed.
        path = path if is_uri(path) else str(locate.local(path).resolve())
    elif not is_uri(path):
        path = str(folder.resolve())  # A link such as `latest` may move.
    return PinnedModel(path, locate.digest(folder), signature, tuple(imports), enable_batching)


class Scorer:
    """A pinned model in memory. Threads may share one."""

    def __init__(self, pinned: PinnedModel) -> None:
        for module in pinned.imports:
            importlib.import_module(module)
        self._model = load(pinned.path)
        if locate.digest(self._model.folder) != pinned.digest:
            raise ModelError(f"{pinned.path} has changed since the job began. Export to a new version folder instead.")
        self._signature = pinned.signature
        self._batcher = Batcher(self._model, pinned.signature, is_vouched_for=pinned.enable_batching)
        self.stateful = pinned.signature.key in self._model.stateful

    def score(self, instances: Sequence[object]) -> list[Row | str]:
        """For each instance, its row or the reason why it has none.

        An instance fails only if it fails alone, so those that merely cannot share a batch all get their rows.

        Raises:
            ModelError: the fault is not that of any one instance.
        """
        answers: list[Row | str] = []
        out_of_memory = None
        # A batch that fails is run again in parts, which a signature that keeps state must not be.
        size = (self._signature.fixed_batch or 1) if self.stateful else len(instances)
        for batch in batches(instances, size):
            # Any other failure, such as a missing file, stops the job. Once that is fixed, it resumes here.
            for _, outcome in isolate(batch, self._predict, (RequestError, OutOfMemoryError)):
                if isinstance(outcome, OutOfMemoryError):
                    out_of_memory = outcome
                answers += [_reason(outcome)] if isinstance(outcome, Exception) else outcome
        if out_of_memory and all(isinstance(answer, str) for answer in answers):
            raise out_of_memory  # Only other records that succeed show that it is one record's fault.
        return answers

    def _predict(self, instances: Sequence[object]) -> list[Row]:
        try:
            return list(self._batcher.predict(instances))
        except arrays.UnsupportedTypeError as error:
            raise ModelError(str(error)) from error
        except rows.NoRowsError as error:
            if len(instances) > 1:  # Alone, an instance needs no batch axis in its outputs.
                raise
            raise ModelError(str(error)) from error


def _reason(error: Exception) -> str:
    """Why a record failed, for a line that already says which record it is."""
    parts = error.parts if isinstance(error, RequestError) else [error]
    text = "".join("The record" if isinstance(part, Instance) else str(part) for part in parts)
    return text.removeprefix("The record: ")
