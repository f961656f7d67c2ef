"""A loaded SavedModel, called with arrays."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from estimator_export._base.graph import state
from estimator_export._base.graph.description import Description
from estimator_export._base.runtime import deadline, faults, locate
from estimator_export._base.runtime.engines import c_api
from estimator_export._base.runtime.engines.base import Code, Engine, EngineError
from estimator_export._base.runtime.engines.c_engine import CEngine
from estimator_export._base.runtime.isolation import isolate
from estimator_export._base.wire import instances, rows
from estimator_export._base.wire.dialects import GCLOUD, Dialect
from estimator_export._base.wire.instances import Feeds
from estimator_export._base.wire.signature import Signature, check_callable
from estimator_export.errors import Error, Instance


class Model:
    """A SavedModel in memory. It may be run from several threads, and is unloaded when nothing refers to it."""

    def __init__(self, path: locate.PathLike, description: Description | None = None) -> None:
        self.folder = locate.find(path)
        self.description = description or Description(self.folder)
        self.signatures = self.description.signatures
        self.description.check_complete()
        try:
            self.engine = _load_engine(self.folder)
        except EngineError as error:
            raise faults.on_load(error, self.description.name) from error

    @functools.cached_property
    def stateful(self) -> frozenset[str]:
        """The signatures whose second call may differ from the first."""
        return frozenset(key for key, each in self.signatures.items() if state.is_stateful(self.description, each))

    def run(self, signature: Signature, feeds: Mapping[str, np.ndarray], timeout_ms: int = 0) -> Feeds:
        """Calls a signature once with whole tensors, keyed as in the signature. With no timeout, `deadline` rules."""
        check_callable(signature)
        timeout_ms = timeout_ms or deadline.timeout_ms()
        tensors = {signature.inputs[name].name: array for name, array in feeds.items()}
        # An output that is an input's own tensor is answered here. TF Serving refuses it, and the checks say so.
        fetches = list(dict.fromkeys(info.name for info in signature.outputs.values() if info.name not in tensors))
        try:
            if fetches:
                tensors |= zip(fetches, self.engine.run(tensors, fetches, timeout_ms), strict=True)
        except EngineError as error:
            raise self._explained(faults.on_run(error, signature, feeds), signature) from error
        return {name: tensors[info.name] for name, info in signature.outputs.items()}

    def _explained(self, error: Error, signature: Signature) -> Error:
        """Adds the cause and the repair to a failure that comes from how the model was saved."""
        if isinstance(error, faults.RunError) and error.code is Code.FAILED_PRECONDITION:
            causes = " ".join(map(str, state.never_set(self.description, signature)))
            error.args = (f"Signature {signature.key!r} failed. {causes}" if causes else str(error),)
        return error

    def run_rows(self, signature: Signature, feeds: Feeds, count: int, dialect: Dialect = GCLOUD) -> Feeds:
        """Calls a signature with one row per instance, and gives outputs that the dialect can write as rows.

        An error names the instance that the model refused.
        """
        try:
            outputs = self.run(signature, feeds)
        except faults.RejectedError as error:
            self.blame(error, signature, feeds, count)
            raise
        rows.check(signature, outputs, count, dialect)
        return outputs

    def blame(self, error: faults.RejectedError, signature: Signature, feeds: Feeds, count: int) -> None:
        """Points an error at the first instance that fails alone, since TensorFlow's own errors name none."""
        has_rows = signature.fixed_rows in (None, count) and all(array.ndim for array in feeds.values())
        can_split = has_rows and not signature.takes_scalars and signature.key not in self.stateful
        counts_files = error.index is not None and signature.has_several_files
        if (error.index is not None and not counts_files) or (count > 1 and not can_split):
            return

        def run(indexes: Sequence[int]) -> None:
            if len(indexes) == count:  # Which has just been tried.
                raise error
            batch = np.pad(indexes, (0, (signature.fixed_rows or len(indexes)) - len(indexes)), "edge")
            self.run(signature, {name: array[np.minimum(batch, len(array) - 1)] for name, array in feeds.items()})

        for (index, *_), alone in isolate(range(count), run, faults.RejectedError):
            if isinstance(alone, faults.RejectedError):
                if counts_files:  # The decoder took each of the instance's files for an instance.
                    parts = (f"file {one.position}" if isinstance(one, Instance) else one for one in alone.parts)
                    error.reword(Instance(index), ", ", *parts)
                    return
                hints = faults.hints(signature, instances.take(feeds, index, index + 1))
                error.reword(Instance(index), f": {alone}{hints}")
                return
        error.reword(f"{error} The instances fail only together: try them one at a time (--batch-size 1).")


def _load_engine(folder: Path) -> Engine:
    """Loads a SavedModel through TensorFlow's C library or, where the wheel has none, through its Python package."""
    if c_api.find_library():
        return CEngine(folder)
    from estimator_export._base.runtime.engines.session_engine import SessionEngine

    return SessionEngine(folder)
