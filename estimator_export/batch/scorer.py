"""One fixed version of a model, and calls to it in which a bad instance fails alone."""

import dataclasses
import hashlib
import importlib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from estimator_export.errors import ModelError, RequestError
from estimator_export.runtime import locate
from estimator_export.runtime.analysis.description import Description
from estimator_export.runtime.engines.base import Code
from estimator_export.runtime.faults import RunError
from estimator_export.runtime.model import Model
from estimator_export.runtime.predictor import Row, predict
from estimator_export.wire import arrays, error_location, rows
from estimator_export.wire.files.paths import is_uri
from estimator_export.wire.signature import Signature, check_callable, choose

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


def pin(model_dir: locate.PathLike, signature_name: str | None, imports: Iterable[str] = ()) -> PinnedModel:
    """Chooses the version and the signature, without loading the model."""
    folder = locate.find(model_dir)
    signature = choose(Description(folder).signatures, signature_name)
    check_callable(signature)
    path = os.fsdecode(model_dir).rstrip("/")
    if not is_uri(path):
        path = str(folder.resolve())  # A link such as `latest` may move.
    elif path.rpartition("/")[2] != folder.name:
        path = f"{path}/{folder.name}"
    return PinnedModel(path, _digest(folder), signature, tuple(imports))


def _digest(folder: Path) -> str:
    """Covers the graph, the assets and, through the checksums in their index, the weights."""
    digest = hashlib.sha256()
    for pattern in (*locate.GRAPH_FILES, "variables/variables.index", "assets/**/*"):
        for path in filter(Path.is_file, sorted(folder.glob(pattern))):
            with path.open("rb") as stream:
                while block := stream.read(2**20):
                    digest.update(block)
    return digest.hexdigest()


class Scorer:
    """A pinned model in memory. Threads may share one."""

    def __init__(self, pinned: PinnedModel) -> None:
        for module in pinned.imports:
            importlib.import_module(module)
        self._model = Model(pinned.path)
        if _digest(self._model.folder) != pinned.digest:
            raise ModelError(f"{pinned.path} has changed since the job began. Export to a new version folder instead.")
        self._signature = pinned.signature
        self.stateful = pinned.signature.key in self._model.description.stateful

    def score(self, instances: Sequence[Any]) -> list[Row | str]:
        """For each instance, its row or the reason why it has none.

        An instance fails only if it fails alone, so those that merely cannot share a batch all get their rows.

        Raises:
            ModelError: the fault is not that of any one instance.
        """
        answers: list[Row | str] = []
        failure = None
        # A batch that fails is run again in parts, which a signature that keeps state must not be.
        step = self._signature.fixed_batch or (1 if self.stateful else len(instances)) or 1
        # A stack, with the span that comes first on top. Each has the number of times that it was split.
        spans = [(start, min(start + step, len(instances)), 0) for start in range(0, len(instances), step)][::-1]
        while spans:
            start, stop, splits = spans.pop()
            try:
                answers += self._predict(instances[start:stop])
            except (rows.NoRowsError, arrays.UnsupportedTypeError) as error:
                raise ModelError(str(error)) from error
            except (RequestError, RunError) as error:
                if isinstance(error, RunError) and error.code != Code.RESOURCE_EXHAUSTED:
                    raise  # Such as a missing file. Once that is mended, the job resumes here.
                if stop - start == 1:
                    failure = error if isinstance(error, RunError) else failure
                    answers.append(_reason(error))
                    continue
                cuts = [start + cut for cut in _cuts(stop - start, error_location.culprit(error), splits)]
                spans += [(cuts[end - 1], cuts[end], splits + 1) for end in range(len(cuts) - 1, 0, -1)]
        if failure and all(isinstance(answer, str) for answer in answers):
            raise failure  # Only other records that succeed show that running out of memory is one record's fault.
        return answers

    def _predict(self, instances: Sequence[Any]) -> list[Row]:
        filling = [instances[-1]] * ((self._signature.fixed_batch or 0) - len(instances))
        return list(predict(self._model, self._signature, [*instances, *filling]))[: len(instances)]


def _cuts(count: int, culprit: int | None, splits: int) -> list[int]:
    """Where to split a batch that failed: around its culprit, and in half once that proves not to be enough."""
    if culprit is None or culprit >= count:
        return [0, count // 2, count]
    return sorted({0, culprit, culprit + 1, count // 2 if splits else 0, count})


def _reason(error: Exception) -> str:
    location = error_location.instance(0)
    return str(error).removeprefix(f"{location}: ").replace(location, "The record", 1)
