"""The steps that training, evaluation, prediction and export share in building a graph."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base.graph import ops
from estimator_export.errors import ConfigError
from estimator_export.estimator._common.reporting import without_our_deprecations
from estimator_export.estimator._protocol import EstimatorLike
from estimator_export.estimator._specs.estimator_spec import EstimatorSpec, ModeKeys
from estimator_export.estimator._specs.run_config import RunConfig
from estimator_export.inputs import compaction
from estimator_export.inputs.call_back import local_datasets
from estimator_export.inputs.receivers import Receiver

_SENDS_A_DATASET = ("RegisterDataset", "DatasetToGraph", "DistributedSave")


class Initializer(v1.train.SessionRunHook):
    """Runs an op in each new session."""

    def __init__(self, op: tf.Operation) -> None:
        self._op = op

    def after_create_session(self, session: v1.Session, coord: tf.train.Coordinator | None) -> None:
        session.run(self._op)


@contextlib.contextmanager
def seeded_graph(estimator: EstimatorLike) -> Iterator[tf.Graph]:
    """Makes a new graph the default one, with the configured seed.

    TensorFlow derives an op's seed from the number of ops before it. To draw the same numbers as tf.estimator, add
    no op of our own until the model has been built.
    """
    with tf.Graph().as_default() as graph, without_our_deprecations():
        v1.set_random_seed(estimator._config.tf_random_seed)
        yield graph


@contextlib.contextmanager
def input_scope(config: RunConfig, mode: str) -> Iterator[None]:
    """Where an `input_fn` is called: on the CPU, and in this process unless the session is a server's."""
    remote = config.master or config.evaluation_master
    scope = contextlib.nullcontext() if remote else local_datasets(long_lived=mode == ModeKeys.TRAIN)
    with v1.device("/cpu:0"), scope:
        yield


def build_input(config: RunConfig, mode: str, input_fn: Callable[[], object]) -> object:
    """What an `input_fn` gives. One whose image decoder calls back from the tf.data service is called again."""
    with input_scope(config, mode):
        result = input_fn()
    graph = v1.get_default_graph()
    if not any(op.type.startswith(_SENDS_A_DATASET) for op in graph.get_operations()):
        return result
    functions = graph.as_graph_def().library.function
    ours = (node for one in functions if one.signature.name.startswith(compaction.PREFIX) for node in one.node_def)
    if not any(map(ops.calls_python, ours)):
        return result
    with v1.device("/cpu:0"):
        return input_fn()


def read_input(result: object) -> tuple[Any, Any, list[Initializer]]:
    """What an `input_fn` returned, as features, labels, and the hooks that start its iterator."""
    if not isinstance(result, tf.data.Dataset):
        return *split_batch(result), []
    iterator = v1.data.make_initializable_iterator(result)
    return *split_batch(iterator.get_next()), [Initializer(iterator.initializer)]


def split_batch(batch: object) -> tuple[Any, Any]:
    """One batch as features and labels, which are `None` if it has none."""
    if not isinstance(batch, list | tuple):
        return batch, None
    if len(batch) != 2:
        raise ConfigError(
            f"input_fn must give features or (features, labels), got {len(batch)} values. "
            "Put the others in the features dict."
        )
    return batch[0], batch[1]


def serving_spec(estimator: Any, receive: Callable[[], Receiver]) -> tuple[Receiver, EstimatorSpec]:
    """Builds an Estimator's predictions in the current graph, by public names only. It may be TensorFlow 2.15's."""
    v1.train.get_or_create_global_step()
    receiver = receive()
    return receiver, estimator.model_fn(receiver.features, None, ModeKeys.PREDICT, estimator.config)
