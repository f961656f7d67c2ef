"""The configuration of a `TPUEstimator`."""

import collections
from typing import Any

import tensorflow as tf

from estimator_export.errors import ConfigError
from estimator_export.estimator._specs import run_config
from estimator_export.estimator._specs.cluster import TaskType, read_tf_config


class InputPipelineConfig:
    """The ways of feeding a TPU. They make no difference on CPU and GPU.

    Examples:
        >>> tpu = ee.estimator.v1.tpu
        >>> tpu.TPUConfig(per_host_input_for_training=tpu.InputPipelineConfig.PER_HOST_V2).per_host_input_for_training
        3
    """

    PER_SHARD_V1 = 1
    PER_HOST_V1 = 2
    PER_HOST_V2 = 3
    BROADCAST = 4
    SLICED = 5


class TPUConfig(
    collections.namedtuple(
        "TPUConfig",
        "iterations_per_loop num_shards num_cores_per_replica per_host_input_for_training tpu_job_name "
        "initial_infeed_sleep_secs input_partition_dims eval_training_input_configuration "
        "experimental_host_call_every_n_steps experimental_allow_per_host_v2_parallel_get_next experimental_feed_hook",
    )
):
    """Settings for a TPU. A program can read them back, and they have no other effect.

    Args:
        per_host_input_for_training: an `InputPipelineConfig`. True becomes `PER_HOST_V1`, false `PER_SHARD_V1`.
        tpu_job_name: by default, the one that `TF_CONFIG` names.
        iterations_per_loop: kept as given, like `num_shards`, `num_cores_per_replica`, `initial_infeed_sleep_secs`,
            `input_partition_dims`, `eval_training_input_configuration`, `experimental_host_call_every_n_steps`,
            `experimental_allow_per_host_v2_parallel_get_next` and `experimental_feed_hook`.

    Examples:
        >>> ee.estimator.v1.tpu.TPUConfig(iterations_per_loop=1000, num_shards=8).num_shards
        8
    """

    def __new__(
        cls,
        iterations_per_loop: int | str = 2,
        num_shards: int | None = None,
        num_cores_per_replica: int | None = None,
        per_host_input_for_training: bool | int = True,
        tpu_job_name: str | None = None,
        initial_infeed_sleep_secs: int | None = None,
        input_partition_dims: object = None,
        eval_training_input_configuration: int = InputPipelineConfig.PER_HOST_V1,
        experimental_host_call_every_n_steps: int = 1,
        experimental_allow_per_host_v2_parallel_get_next: bool = False,
        experimental_feed_hook: object = None,
    ) -> "TPUConfig":
        if per_host_input_for_training is True:
            per_host_input_for_training = InputPipelineConfig.PER_HOST_V1
        elif per_host_input_for_training is False:
            per_host_input_for_training = InputPipelineConfig.PER_SHARD_V1
        if not tpu_job_name:
            tpu_job_name = (read_tf_config().get("service") or {}).get("tpu_worker_job_name")
        given = locals()
        return super().__new__(cls, *(given[name] for name in cls._fields))


class RunConfig(run_config.RunConfig):
    """A `RunConfig` that also holds a `TPUConfig`.

    Args:
        tpu_config: a `TPUConfig`.
        evaluation_master: the server that evaluates. By default the one that `TF_CONFIG` names, or else `master`.
        master: the server that trains. By default, the one that `TF_CONFIG` names, or this process.
        cluster: a cluster resolver, which gives the master instead.
        **kwargs: as for the plain `RunConfig`.

    Examples:
        >>> tpu = ee.estimator.v1.tpu
        >>> tpu.RunConfig(tpu.TPUConfig(iterations_per_loop=1000), model_dir="model").tpu_config.iterations_per_loop
        1000
    """

    _filters_devices = False

    def __init__(
        self,
        tpu_config: TPUConfig | None = None,
        evaluation_master: str | None = None,
        master: str | None = None,
        cluster: tf.distribute.cluster_resolver.ClusterResolver | None = None,
        **kwargs: Any,
    ) -> None:
        if master is not None and cluster is not None:
            raise ConfigError("tpu.RunConfig takes master or cluster, got both.")
        super().__init__(**kwargs)
        self._tpu_config = tpu_config or TPUConfig()
        self._cluster = cluster
        if cluster is not None:
            if cluster.cluster_spec():
                raise ConfigError(
                    "tpu.RunConfig(cluster=...) names other machines. Describe them in TF_CONFIG instead."
                )
            master = cluster.master()
        if master is not None:
            self._master = master
        if evaluation_master is not None:
            self._evaluation_master = evaluation_master
        elif not self.evaluation_master and self.task_type != TaskType.EVALUATOR:
            self._evaluation_master = self.master

    @property
    def tpu_config(self) -> TPUConfig:
        """The `TPUConfig`."""
        return self._tpu_config

    @property
    def cluster(self) -> tf.distribute.cluster_resolver.ClusterResolver | None:
        """The cluster resolver, or `None`."""
        return self._cluster

    def replace(self, **kwargs: object) -> "RunConfig":
        """A copy with `tpu_config`, or some of the plain `RunConfig`'s settings, changed."""
        tpu_config = kwargs.pop("tpu_config", self._tpu_config)
        config: Any = super().replace(**kwargs)
        config._tpu_config = tpu_config
        return config
