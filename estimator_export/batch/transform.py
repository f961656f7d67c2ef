"""`Predict`, the Beam transform, and the `ModelHandler` through which `RunInference` calls an export."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import apache_beam as beam
from apache_beam.ml.inference.base import ModelHandler, RunInference
from google.protobuf.message import Message

from estimator_export._base.runtime.locate import PathLike
from estimator_export.batch.scorer import BATCH_SIZE, PinnedModel, Scorer, pin
from estimator_export.errors import ConfigError, RequestError


class Failure(NamedTuple):
    """An element that has no prediction."""

    element: Any
    """As it came, with its key if it had one."""
    reason: str


class Predict(beam.PTransform):
    """Turns instances into rows, and `(key, instance)` tuples into `(key, row)`, as `Predictor.predict` would.

    An instance may also be a `tf.train.Example`, a `beam.Row` or a named tuple. Each worker process loads the model
    once. An instance that the model refuses fails the pipeline, unless `with_exception_handling` is used.

    Args:
        model_dir: a SavedModel folder, or an export base folder, whose newest version is chosen here and now.
        signature_name: by default the only signature, or else `serving_default`.
        batch_size: the most instances in one call of the model.
        imports: modules that register the model's ops, such as `tensorflow_text`, for each worker to import.
        enable_batching: lets instances share calls although the graph does not prove them independent.

    Examples:
        >>> import apache_beam as beam
        >>> serving_input_fn = ee.build_serving_input_fn({"km": ee.Tensor()})
        >>> folder = ee.export_model(lambda km: {"fare": 2 * km}, "export", serving_input_fn)
        >>> with beam.Pipeline("FnApiRunner") as pipeline:
        ...     rows = pipeline | beam.Create([("a", {"km": 1.5})]) | ee.batch.Predict(folder) | beam.Map(print)
        ('a', {'fare': 3.0})
    """

    def __init__(
        self,
        model_dir: PathLike,
        signature_name: str | None = None,
        *,
        batch_size: int = BATCH_SIZE,
        imports: Iterable[str] = (),
        enable_batching: bool = False,
    ) -> None:
        super().__init__()
        if not isinstance(batch_size, int) or batch_size < 1:
            raise ConfigError(f"Predict's batch_size must be a whole number above 0, got {batch_size!r}.")
        modules = [imports] if isinstance(imports, str) else imports
        self._model = pin(model_dir, signature_name, modules, enable_batching=enable_batching)
        self._batch_size = batch_size
        self._dead_letters = False

    def with_exception_handling(self) -> "Predict":
        """A transform that gives two collections: the rows, and an `(element, reason)` for each bad element.

        A bad element fails alone. A fault of the model itself still fails the pipeline.
        """
        transform = copy.copy(self)
        transform._dead_letters = True
        return transform

    def expand(self, elements: beam.PCollection) -> beam.PCollection | tuple[beam.PCollection, beam.PCollection]:
        answers = elements | RunInference(_ElementHandler(self._model, self._batch_size))
        if not self._dead_letters:
            return answers | "Rows" >> beam.Map(_row_or_raise)
        split = answers | "Split" >> beam.FlatMap(_tagged).with_output_types(Any).with_outputs("failures", main="rows")
        return split.rows, split.failures


class Handler(ModelHandler):
    """Loads a pinned model. `RunInference` shares it among the threads of a worker process."""

    def __init__(self, model: PinnedModel) -> None:
        super().__init__()
        self._model = model

    def load_model(self) -> Scorer:
        return Scorer(self._model)

    def get_metrics_namespace(self) -> str:
        return "estimator_export"


class _ElementHandler(Handler):
    def __init__(self, model: PinnedModel, batch_size: int) -> None:
        super().__init__(model)
        self._batch_size = batch_size

    def batch_elements_kwargs(self) -> dict[str, int]:
        return {"min_batch_size": self._batch_size, "max_batch_size": self._batch_size}

    def run_inference(self, batch: Sequence[Any], model: Scorer, inference_args: object = None) -> list[object]:
        answers = model.score([_instance(element[1] if _is_keyed(element) else element) for element in batch])
        return [_outcome(element, answer) for element, answer in zip(batch, answers, strict=True)]


def _outcome(element: Any, answer: object) -> object:
    if isinstance(answer, str):
        return Failure(element, answer)
    return (element[0], answer) if _is_keyed(element) else answer


def _is_keyed(element: object) -> bool:
    return type(element) is tuple and len(element) == 2


def _instance(value: object) -> object:
    if isinstance(value, Message):
        return value.SerializeToString()
    return value._asdict() if hasattr(value, "_asdict") else value


def _row_or_raise(answer: object) -> object:
    if isinstance(answer, Failure):
        which = f"The element with the key {answer.element[0]!r:.200}" if _is_keyed(answer.element) else "An element"
        raise RequestError(
            f"{which} failed: {answer.reason} To set such elements aside, use Predict(...).with_exception_handling()."
        )
    return answer


def _tagged(answer: object) -> Iterator[object]:
    yield beam.pvalue.TaggedOutput("failures", answer) if isinstance(answer, Failure) else answer
