"""tf.contrib.learn's `RunConfig`, as a subclass of the tf.estimator one that is in force."""

import contextlib
import json
import os
from collections.abc import Collection, Iterator

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base.runtime.locate import PathLike
from estimator_export.estimator._specs.cluster import TaskType, read_tf_config, task_of

_FREE_TO_DIFFER = (
    "keep_checkpoint_every_n_hours keep_checkpoint_max log_step_count_steps save_checkpoints_secs "
    "save_checkpoints_steps save_summary_steps session_config tf_random_seed"
)


class Environment:
    """The values of `environment` in `TF_CONFIG`."""

    CLOUD = "cloud"
    GOOGLE = "google"
    LOCAL = "local"


class RunConfig(v1.estimator.RunConfig):
    """Takes tf.contrib.learn's arguments in their order, and tf.estimator's other settings by name.

    As in 1.15, `num_cores`, `log_device_placement` and `gpu_memory_fraction` only fill in `tf_config`. An Estimator's
    sessions follow `session_config`.
    """

    def __init__(
        self,
        master: str | None = None,
        num_cores: int = 0,
        log_device_placement: bool = False,
        gpu_memory_fraction: float = 1,
        tf_random_seed: int | None = None,
        save_summary_steps: int | None = 100,
        save_checkpoints_secs: float | None = 0,
        save_checkpoints_steps: int | None = None,
        keep_checkpoint_max: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000,
        log_step_count_steps: int | None = 100,
        protocol: str | None = None,
        evaluation_master: str = "",
        model_dir: PathLike | None = None,
        session_config: tf.compat.v1.ConfigProto | None = None,
        session_creation_timeout_secs: float = 7200,
        **settings: object,
    ) -> None:
        if save_checkpoints_secs == 0:  # It stands for the default.
            save_checkpoints_secs = 600 if save_checkpoints_steps is None else None
        with self._letting_worker_0_lead():
            super().__init__(
                model_dir=model_dir,
                tf_random_seed=tf_random_seed,
                save_summary_steps=save_summary_steps,
                save_checkpoints_steps=save_checkpoints_steps,
                save_checkpoints_secs=save_checkpoints_secs,
                session_config=session_config,
                keep_checkpoint_max=keep_checkpoint_max,
                keep_checkpoint_every_n_hours=keep_checkpoint_every_n_hours,
                log_step_count_steps=log_step_count_steps,
                protocol=protocol,
                session_creation_timeout_secs=session_creation_timeout_secs,
                **settings,
            )
        if master is not None:
            self._master = master
        if evaluation_master:
            self._evaluation_master = evaluation_master
        self.environment = read_tf_config().get("environment", Environment.LOCAL)
        self.tf_config = v1.ConfigProto(
            log_device_placement=log_device_placement,
            inter_op_parallelism_threads=num_cores,
            intra_op_parallelism_threads=num_cores,
            gpu_options=v1.GPUOptions(per_process_gpu_memory_fraction=gpu_memory_fraction),
        )

    @contextlib.contextmanager
    def _letting_worker_0_lead(self) -> Iterator[None]:
        """tf.estimator's constructor refuses a cluster with no chief or master, so it is not shown one."""
        tf_config = read_tf_config()
        jobs = tf_config.get("cluster") or {}
        if not jobs or TaskType.CHIEF in jobs or TaskType.MASTER in jobs:
            yield
            return
        task = task_of(tf_config, worker_may_lead=True)
        whole = os.environ["TF_CONFIG"]
        os.environ["TF_CONFIG"] = json.dumps({**tf_config, "cluster": {}, "task": {}})
        try:
            yield
        finally:
            os.environ["TF_CONFIG"] = whole
        self.__dict__.update({f"_{name}": value for name, value in vars(task).items()})

    @staticmethod
    def get_task_id() -> int:
        """This task's index in `TF_CONFIG`, or 0."""
        return int((read_tf_config().get("task") or {}).get("index") or 0)

    def uid(self, whitelist: Collection[str] | None = None) -> str:
        """Text that is equal for two configurations that differ only in the settings of `whitelist`."""
        ignored = _FREE_TO_DIFFER.split() if whitelist is None else whitelist
        settings = {name.lstrip("_"): value for name, value in vars(self).items()}
        return ", ".join(f"{name}={settings[name]!r}" for name in sorted(settings) if name not in ignored)
