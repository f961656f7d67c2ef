"""Small helpers and constants from tf.estimator's `util`, `model_fn` and `run_config`, and its API decorator."""

import os
from collections.abc import Callable, Sequence
from typing import TypeVar

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base.tensor_types import Tensors
from estimator_export.estimator import Estimator
from estimator_export.estimator._common.arguments import argument_names
from estimator_export.estimator._graphs import Initializer, split_batch
from estimator_export.estimator._saving.checkpoints import saved_global_step

T = TypeVar("T")


def fn_args(fn: Callable[..., object]) -> tuple[str, ...]:
    """The names of the parameters that a caller has left to fill."""
    return tuple(argument_names(fn))


def path_to_str(path: object) -> object:
    """A path object as text. Anything else is returned as it is."""
    return os.fsdecode(path) if isinstance(path, os.PathLike) else path


def load_global_step_from_checkpoint_dir(checkpoint_dir: str) -> int:
    """The global step of the folder's latest checkpoint; 0 if there is none."""
    return saved_global_step(checkpoint_dir)


def parse_iterator_result(result: object) -> tuple[Tensors, Tensors | None]:
    """One batch as features and labels, which are `None` if it has none."""
    return split_batch(result)


def verify_model_fn_args(model_fn: Callable[..., object], params: object) -> None:
    """Refuses a `model_fn` that an Estimator would refuse."""
    Estimator(model_fn, model_dir=os.curdir, params=params)  # It touches no file until it is used.


def estimator_export(*names: str, v1: Sequence[str] | None = None) -> Callable[[T], T]:
    """A decorator that listed a name for TensorFlow's build. It never made the name importable, and does not here."""
    return lambda symbol: symbol


class _UsageGauge:
    """Where an Estimator told Google's monitoring which kind it was. Nothing is counted here."""

    def get_cell(self, *labels: str) -> "_UsageGauge":
        return self

    def set(self, value: object) -> None:
        pass


USAGE_GAUGE = _UsageGauge()


class MultiHostDatasetInitializerHook(Initializer):
    """Runs iterators' initializers in each new session."""

    def __init__(self, dataset_initializers: Sequence[tf.Operation]) -> None:
        super().__init__(dataset_initializers)


class DistributedIteratorInitializerHook(v1.train.SessionRunHook):
    """Starts a strategy's iterator in each new session."""

    def __init__(self, iterator: tf.data.Iterator) -> None:
        self._iterator = iterator

    def begin(self) -> None:
        self._op = self._iterator.initialize()

    def after_create_session(self, session: v1.Session, coord: tf.train.Coordinator) -> None:
        session.run(self._op)
