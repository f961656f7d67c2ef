"""`Estimator.predict`."""

import itertools
import logging
import weakref
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base.graph import ops
from estimator_export._base.graph.building.tensors import nodes_behind, tensor_names
from estimator_export._base.tensor_types import Hook, Tensors
from estimator_export.errors import ConfigError
from estimator_export.estimator import _graphs
from estimator_export.estimator._modes import untrained
from estimator_export.estimator._protocol import EstimatorLike
from estimator_export.estimator._specs.estimator_spec import ModeKeys

_log = logging.getLogger(__name__)
_SMALL = 32
_CALLS_BEFORE_HINT = 10
_small_calls: "weakref.WeakKeyDictionary[EstimatorLike, tuple[str | None, int]]" = weakref.WeakKeyDictionary()
"""How many calls in a row have each predicted one small batch from this checkpoint."""
_hinted: "weakref.WeakSet[EstimatorLike]" = weakref.WeakSet()


def batches(
    estimator: EstimatorLike,
    input_fn: Callable[..., object],
    predict_keys: Iterable[str] | None,
    hooks: Sequence[Hook],
    checkpoint_path: str | None,
    *,
    named: bool,
) -> Iterator[Any]:
    """Yields the predictions of each batch. Between batches the caller's own graph, or eager mode, is in force."""
    with _graphs.seeded_graph(estimator) as graph:
        estimator._create_and_assert_global_step(graph)
        features, _, input_hooks = _graphs.read_input(estimator._call_input_fn(input_fn, ModeKeys.PREDICT))
        estimator._validate_features_in_predict_input(features)
        spec = estimator._call_model_fn(features, None, ModeKeys.PREDICT, estimator.config)
        predictions = _chosen(spec.predictions, predict_keys)
        scaffold, all_hooks = spec.scaffold, [*input_hooks, *hooks, *spec.prediction_hooks]
        if not named:
            scaffold, checks = untrained.guard(estimator, scaffold, tf.nest.flatten(predictions), checkpoint_path)
            all_hooks += checks
        config = estimator._config
        creator = v1.train.ChiefSessionCreator(scaffold, config.master, config.session_config, None, checkpoint_path)
        # Predictions that ignore the features, as a baseline's do, must still use the input up.
        readers = [] if _readers_behind(predictions) else _readers_behind(features)
    running = _run(creator, all_hooks, predictions, readers)
    _count_small_call(estimator, checkpoint_path)
    try:
        for number in itertools.count():
            with graph.as_default():
                batch = next(running, None)
            if batch is None:
                return
            if number or any(np.ndim(value) and len(value) > _SMALL for value in tf.nest.flatten(batch)):
                _small_calls.pop(estimator, None)
            yield batch
    finally:
        with graph.as_default():
            running.close()


def _readers_behind(values: object) -> list[str]:
    """The ops that take a batch from a dataset or a queue for some tensors."""
    nodes = nodes_behind(tensor_names(values))
    return [name for name, node in nodes.items() if node.op.startswith(ops.TAKE_A_BATCH)]


def _count_small_call(estimator: EstimatorLike, checkpoint_path: str | None) -> None:
    last, count = _small_calls.get(estimator, (None, 0))
    count = count + 1 if last == checkpoint_path else 1
    _small_calls[estimator] = checkpoint_path, count
    if count == _CALLS_BEFORE_HINT and estimator not in _hinted:
        _hinted.add(estimator)
        _log.warning(
            "predict() builds the graph and restores the checkpoint on every call. To load the model once, use "
            "estimator_export.Predictor.from_estimator(estimator, serving_input_fn)."
        )


def warn_if_endless() -> None:
    """Warns if the current graph has no op that reads an input."""
    nodes = (op.node_def for op in v1.get_default_graph().get_operations())
    if not any(
        node.op.startswith(ops.TAKE_A_BATCH) or node.op in ops.PLACEHOLDERS or ops.calls_python(node) for node in nodes
    ):
        _log.warning("input_fn gives the same tensors for ever, so predict() will not end. Return a dataset.")


def rows(batch: Any) -> Iterator[Any]:
    """Splits one batch of predictions into examples."""
    named = batch if isinstance(batch, dict) else {"predictions": batch}
    lengths = {name: len(value) if np.ndim(value) else None for name, value in named.items()}
    if None in lengths.values() or len(set(lengths.values())) > 1:
        shapes = {name: np.shape(value) for name, value in named.items()}
        raise ConfigError(
            f"Each prediction must have one row per example, got the shapes {shapes}. "
            "Choose some with predict_keys, or pass yield_single_examples=False."
        )
    if not isinstance(batch, dict):
        return iter(batch)
    return (dict(zip(batch, values, strict=True)) for values in zip(*batch.values(), strict=True))


def _run(
    creator: v1.train.SessionCreator, hooks: list[Hook], predictions: Tensors, readers: list[str]
) -> Generator[Any, None, None]:
    with v1.train.MonitoredSession(creator, hooks) as session:
        while not session.should_stop():
            yield session.run([predictions, readers])[0]


def _chosen(predictions: Tensors, keys: Iterable[str] | None) -> Tensors:
    if not keys:
        return predictions
    if not isinstance(predictions, dict):
        raise ConfigError("predict_keys chooses from a dict of predictions, but model_fn gave one tensor.")
    # `in` is tf.estimator's test, so one string also chooses every name that it contains.
    chosen = {name: tensor for name, tensor in predictions.items() if name in keys}
    if not chosen:
        raise ConfigError(f"predict_keys must name some of {list(predictions)}, got {keys!r}.")
    if not isinstance(keys, str) and (unknown := [key for key in keys if key not in predictions]):
        raise ConfigError(
            f"predict_keys must name only some of {list(predictions)}, got {unknown} too. Leave those out."
        )
    return chosen
