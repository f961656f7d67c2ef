"""The distribution strategies that a `RunConfig` takes."""

from typing import Any

import tensorflow as tf

from estimator_export.errors import ConfigError
from estimator_export.estimator._specs.cluster import TaskType

v1 = tf.compat.v1

_ONE_MACHINE = (
    tf.distribute.MirroredStrategy,
    tf.distribute.OneDeviceStrategy,
    v1.distribute.MirroredStrategy,
    v1.distribute.OneDeviceStrategy,
)
_LOCKSTEP = (tf.distribute.MultiWorkerMirroredStrategy, v1.distribute.experimental.MultiWorkerMirroredStrategy)


def is_lockstep(strategy: tf.distribute.Strategy | None) -> bool:
    """Whether every worker holds the whole model, and takes each step together with the others."""
    return isinstance(strategy, _LOCKSTEP)


def spans_machines(strategy: tf.distribute.Strategy | None) -> bool:
    """Whether the strategy is one for a cluster."""
    return is_lockstep(strategy) or isinstance(strategy, v1.distribute.experimental.ParameterServerStrategy)


def check(config: Any) -> None:
    """Refuses a strategy in the `RunConfig` that would not be honoured."""
    for setting in ("train_distribute", "eval_distribute"):
        strategy = getattr(config, setting)
        if strategy is None or spans_machines(strategy):
            continue
        if not isinstance(strategy, _ONE_MACHINE):
            raise ConfigError(
                f"RunConfig.{setting} supports MirroredStrategy and OneDeviceStrategy, and for several machines "
                "MultiWorkerMirroredStrategy and tf.compat.v1.distribute.experimental.ParameterServerStrategy, "
                f"got {type(strategy).__name__}."
            )
        if config.cluster_spec and config.master and not spans_machines(config.train_distribute):
            raise ConfigError(
                f"RunConfig.{setting} works on one machine, but TF_CONFIG describes a cluster. Leave one of them out, "
                "or train with MultiWorkerMirroredStrategy."
            )
    if spans_machines(config.train_distribute) and TaskType.MASTER in config.cluster_spec.jobs:
        raise ConfigError(
            f"TF_CONFIG has a master, which {type(config.train_distribute).__name__} does not know. Call that job "
            "'chief', and add an evaluator. `local train` does so with --evaluator-count 1."
        )
