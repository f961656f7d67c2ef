"""Instances in, rows out."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from estimator_export.errors import Instance, RequestError, located
from estimator_export.runtime import faults, locate
from estimator_export.runtime.model import Model
from estimator_export.wire import arrays, rows
from estimator_export.wire.files.instance_files import Record, batches
from estimator_export.wire.instances import Feeds, filled, group, holds_series, to_feeds, without_batch_axes
from estimator_export.wire.signature import Signature, check_callable, choose

Row = dict[str, Any]


class Predictor:
    """A loaded export that answers as `gcloud ai-platform local predict` does. Threads may share one.

    Args:
        model_dir: a SavedModel folder, or an export base folder, of which the newest version is used.
        signature_name: by default the only signature, or else `serving_default`.

    Examples:
        >>> serving_input_fn = ee.build_serving_input_fn({"km": ee.Tensor()})
        >>> folder = ee.export_model(lambda km: {"fare": 2 * km}, "export", serving_input_fn)
        >>> ee.Predictor("export").predict([{"km": 1.5}])
        [{'fare': 3.0}]
    """

    def __init__(self, model_dir: locate.PathLike, signature_name: str | None = None) -> None:
        self._model = Model(model_dir)
        self._signature = choose(self._model.signatures, signature_name)
        check_callable(self._signature)

    def predict(self, instances: Iterable[Any]) -> list[Row]:
        """Gives one row per instance, each a dict of JSON values keyed by output name.

        Args:
            instances: JSON values, in which raw `bytes` and NumPy arrays may stand too. They run as one batch.
                For a signature that parses `tf.Example` records, an instance may name the features.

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
        if hasattr(instances, "columns"):  # Iterating over a table gives its columns' names.
            raise RequestError('Expected a list of instances, got a table. Pass frame.to_dict("records").')
        if isinstance(instances, str | bytes | Mapping) or not isinstance(instances, Iterable):
            raise RequestError(
                f"Expected a list of instances, got {arrays.describe(instances)}. Write [instance] for one."
            )
        return list(predict(self._model, self._signature, list(instances)))

    def __repr__(self) -> str:
        return f"Predictor({str(self._model.folder)!r}, {self._signature.key!r})"


def local_predict(
    model_dir: locate.PathLike, instances: Iterable[Any], signature_name: str | None = None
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


def predict(model: Model, signature: Signature, instances: Sequence[Any]) -> Iterator[Row]:
    """The rows for some instances, in their order, in as few calls as the signature allows."""
    answers_for: dict[int, Iterator[Row]] = {}  # Each batch's rows are converted to JSON only as they are asked for.
    for indexes in group(signature, instances):
        batch = filled(signature, instances, indexes)
        with located([Instance(index) for index in batch].__getitem__):
            feeds = to_feeds(signature, [instances[index] for index in batch])
            if len(batch) > 1:
                outputs = model.run_rows(signature, without_batch_axes(signature, feeds), len(batch))
            else:
                outputs = _run_one(model, signature, feeds, holds_series(signature, instances[batch[0]]))
        answers = rows.from_outputs(outputs)
        answers_for |= dict.fromkeys(indexes, answers)
    return (next(answers_for[index]) for index in range(len(instances)))


def predict_records(model: Model, signature: Signature, records: Iterable[Record], batch_size: int) -> Iterator[Row]:
    """The rows for a stream of any length. An error names the record's own location."""
    for batch in batches(records, signature.fixed_batch or batch_size):
        with located([record.location for record in batch].__getitem__):
            answers = predict(model, signature, [record.instance for record in batch])
        yield from answers


def _run_one(model: Model, signature: Signature, feeds: Feeds, is_series: bool) -> Feeds:
    """Runs one instance. An input of shape `()` takes its value bare, and an output need not have a batch axis."""
    try:
        outputs = model.run(signature, without_batch_axes(signature, feeds))
    except faults.RejectedError as error:
        model.blame(error, signature, feeds, 1)
        raise
    unbatched = set(signature.unbatched)
    if is_series:  # An open first axis is then time too, except in a key.
        keys = feeds.keys() - signature.series
        unbatched = {name for name, info in signature.outputs.items() if (info.shape or ())[:1] != (1,)} - keys
    whole = {name: array[np.newaxis] for name, array in outputs.items() if array.ndim == 0 or name in unbatched}
    rows.check(signature, {name: array for name, array in outputs.items() if name not in whole}, 1)
    return outputs | whole
