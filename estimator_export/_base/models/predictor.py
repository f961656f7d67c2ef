"""Instances in, rows out."""

import contextlib
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

from estimator_export._base.files import uris
from estimator_export._base.models import notebook_values
from estimator_export._base.models.batching import Batcher, Row, predict, whole_calls
from estimator_export._base.models.kinds import is_estimator
from estimator_export._base.runtime import locate
from estimator_export._base.runtime.isolation import isolate
from estimator_export._base.runtime.model import Model
from estimator_export._base.wire.readers.instance_files import Record, batches
from estimator_export._base.wire.signature import check_callable, choose
from estimator_export.errors import ConfigError, located

__all__ = ["Predictor", "Row", "load", "local_predict", "predict", "predict_records"]


class _Exports(Protocol):
    def export_saved_model(self, folder: str, input_fn: Callable[[], object], /, *, checkpoint_path: Any) -> bytes: ...


class Predictor:
    """A loaded export that answers as `gcloud ai-platform local predict` does. Threads may share one.

    Args:
        model_dir: a SavedModel folder, or an export base folder, of which the newest version is used.
        signature_name: by default the only signature, or else `serving_default`.
        enable_batching: lets instances share calls although the graph does not prove them independent.

    Examples:
        >>> serving_input_fn = ee.build_serving_input_fn({"km": ee.Tensor()})
        >>> folder = ee.export_model(lambda km: {"fare": 2 * km}, "export", serving_input_fn)
        >>> ee.Predictor("export").predict([{"km": 1.5}])
        [{'fare': 3.0}]
    """

    def __init__(
        self, model_dir: locate.PathLike, signature_name: str | None = None, *, enable_batching: bool = False
    ) -> None:
        self._model = load(model_dir)
        self._signature = choose(self._model.signatures, signature_name)
        check_callable(self._signature)
        self._batcher = Batcher(self._model, self._signature, is_vouched_for=enable_batching)

    @classmethod
    def from_estimator(
        cls,
        estimator: _Exports,
        serving_input_fn: Callable[[], object],
        *,
        signature_name: str | None = None,
        checkpoint_path: locate.PathLike | None = None,
    ) -> "Predictor":
        """Loads an Estimator once, where `Estimator.predict` builds the graph and restores it on every call.

        The predictor keeps the weights that it was made with, however training goes on.

        Args:
            estimator: a trained Estimator.
            serving_input_fn: what an instance holds, as for `export_saved_model`.
            signature_name: by default `serving_default`. A canned model gives all of its predictions under `predict`.
            checkpoint_path: by default the latest.

        Returns:
            A predictor on a checked export in a temporary folder, which lasts as long as it does.

        Examples:
            >>> model = ee.estimator.LinearRegressor([tf.feature_column.numeric_column("km")], model_dir="model")
            >>> model = model.train(lambda: tf.data.Dataset.from_tensors(({"km": [1.0]}, [3.0])))
            >>> predictor = ee.Predictor.from_estimator(model, ee.build_serving_input_fn({"km": ee.Tensor()}))
            >>> [list(row) for row in predictor.predict([{"km": 1.5}])]
            [['predictions']]
        """
        if not is_estimator(estimator):
            raise ConfigError(
                f"Expected an Estimator, got {type(estimator).__name__}. For an export, use Predictor(folder)."
            )
        with contextlib.ExitStack() as stack:
            scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="estimator-export-"))
            folder = estimator.export_saved_model(scratch, serving_input_fn, checkpoint_path=checkpoint_path)
            predictor = cls(folder, signature_name)
            weakref.finalize(predictor._model, stack.pop_all().close)
        return predictor

    def predict(self, instances: Iterable[object]) -> list[Row]:
        """Gives one row per instance, each a dict of JSON values keyed by output name.

        Each instance gets the answer that it gets alone, whatever the others are.

        Args:
            instances: a pandas DataFrame, or JSON values in which raw `bytes`, NumPy arrays, a `Path` for a file and
                Pillow images may stand too. For a signature that parses records, an instance may name the features.

        Returns:
            The rows, in the order of the instances.

        Raises:
            RequestError: an instance does not fit the signature, or the model refused it.

        Examples:
            >>> serving_input_fn = ee.build_serving_input_fn({"km": ee.Tensor()})
            >>> folder = ee.export_model(lambda km: {"fare": 2 * km}, "export", serving_input_fn)
            >>> ee.Predictor(folder).predict([{"km": 1.5}, {"km": 4}])
            [{'fare': 3.0}, {'fare': 8.0}]
        """
        return list(self._batcher.predict(notebook_values.to_instances(self._signature, instances)))

    def __repr__(self) -> str:
        return f"Predictor({str(self._model.folder)!r}, {self._signature.key!r})"


def local_predict(
    model_dir: locate.PathLike, instances: Iterable[object], signature_name: str | None = None
) -> dict[str, list[Row]]:
    """Loads an export and answers once, as gcloud does. To call a model twice, keep a `Predictor`.

    Args:
        model_dir: a SavedModel folder, or an export base folder, of which the newest version is used.
        instances: JSON values, as for `Predictor.predict`.
        signature_name: by default the only signature, or else `serving_default`.

    Returns:
        `{"predictions": rows}`, with one row for each instance.

    Examples:
        >>> serving_input_fn = ee.build_serving_input_fn({"km": ee.Tensor()})
        >>> folder = ee.export_model(lambda km: {"fare": 2 * km}, "export", serving_input_fn)
        >>> ee.local_predict("export", [{"km": 1.5}])
        {'predictions': [{'fare': 3.0}]}
    """
    return {"predictions": Predictor(model_dir, signature_name).predict(instances)}


def load(model_dir: locate.PathLike) -> Model:
    """Loads a model. The copy of one at a URI is deleted when nothing refers to the model any more."""
    with uris.temporary_copies() as copies:
        model = Model(model_dir)
        weakref.finalize(model, copies.pop_all().close)
    return model


def predict_records(batcher: Batcher, records: Iterable[Record], batch_size: int) -> Iterator[Row]:
    """The rows for a stream of any length. Only a record that fails alone raises, with its own location."""

    def run(batch: Sequence[Record]) -> Iterator[Row]:
        return batcher.predict([record.instance for record in batch])

    for batch in batches(records, whole_calls(batcher.signature, batch_size)):
        for part, outcome in isolate(batch, run):
            if isinstance(outcome, Exception):
                with located([record.location for record in part].__getitem__):
                    raise outcome
            yield from outcome
