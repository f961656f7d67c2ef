"""Reading `TF_CONFIG`: which cluster this process is in, and its part there."""

import dataclasses
import json
import os
from typing import Any

import tensorflow as tf

from estimator_export.errors import ConfigError, ConfigTypeError


class TaskType:
    """The jobs of a cluster. A master is a chief that also evaluates."""

    CHIEF = "chief"
    MASTER = "master"
    WORKER = "worker"
    PS = "ps"
    EVALUATOR = "evaluator"


@dataclasses.dataclass(frozen=True)
class Task:
    """One process's place in its cluster. The defaults describe a process on its own."""

    cluster_spec: tf.train.ClusterSpec = dataclasses.field(default_factory=lambda: tf.train.ClusterSpec({}))
    task_type: str = TaskType.WORKER
    task_id: int = 0
    global_id_in_cluster: int | None = 0
    is_chief: bool = True
    master: str = ""
    evaluation_master: str = ""
    num_ps_replicas: int = 0
    num_worker_replicas: int = 1


def read_tf_config() -> dict[str, Any]:
    """The `TF_CONFIG` environment variable, or `{}`."""
    try:
        tf_config = json.loads(os.environ.get("TF_CONFIG", "").strip() or "{}")
    except json.JSONDecodeError as error:
        raise ConfigError(f"TF_CONFIG must be JSON: {error}.") from error
    if not isinstance(tf_config, dict):
        raise ConfigError(f"TF_CONFIG must be a JSON object, got {type(tf_config).__name__}.")
    for key in ("cluster", "task", "service"):
        if not isinstance(tf_config.get(key), dict | None):
            raise ConfigTypeError(f"TF_CONFIG: {key!r} must be an object, got {type(tf_config[key]).__name__}.")
    return tf_config


def task_of(tf_config: dict[str, Any], *, worker_may_lead: bool = False) -> Task:
    """Checks the cluster and the task that `tf_config` describes. Under a strategy, worker 0 may stand for a chief."""
    for job, addresses in (tf_config.get("cluster") or {}).items():
        if not isinstance(addresses, list | dict):
            raise ConfigError(f'TF_CONFIG: job {job!r} must be a list such as ["host:2222"], got {addresses!r}.')
    cluster = tf.train.ClusterSpec(tf_config.get("cluster") or {})
    task = tf_config.get("task") or {}
    evaluation_master = tf_config.get("eval_session_master", "")
    if not cluster:
        if (task.get("type", TaskType.WORKER), _index(task.get("index", 0))) != (TaskType.WORKER, 0):
            raise ConfigError(f"TF_CONFIG has no cluster, so its task can only be worker 0, got {task}.")
        return Task(master=tf_config.get("session_master", ""), evaluation_master=evaluation_master)

    sizes = {job: cluster.num_tasks(job) for job in cluster.jobs}
    leaders = [job for job in (TaskType.CHIEF, TaskType.MASTER) if job in sizes]
    if worker_may_lead and not leaders and sizes.get(TaskType.WORKER):
        leaders = [TaskType.WORKER]
    elif [sizes[job] for job in leaders] != [1]:
        raise ConfigError(f"TF_CONFIG: the cluster needs exactly one chief or one master, got these tasks: {sizes}.")
    if not task.get("type") or task.get("index") is None:
        raise ConfigError(f'TF_CONFIG has a cluster, so it needs "task": {{"type": ..., "index": ...}}, got {task}.')
    leader, kind, index = leaders[0], task["type"], _index(task["index"])

    if kind == TaskType.EVALUATOR:
        if leader == TaskType.MASTER:
            raise ConfigError("TF_CONFIG: a master evaluates by itself. To have an evaluator, call that job 'chief'.")
        # It only reads checkpoints, so it stays outside the training cluster.
        return Task(
            task_type=kind,
            task_id=index,
            global_id_in_cluster=None,
            is_chief=False,
            evaluation_master=evaluation_master,
            num_worker_replicas=0,
        )
    if index >= sizes.get(kind, 0):
        raise ConfigError(f"TF_CONFIG: there is no {kind} {index} in a cluster with these tasks: {sizes}.")

    order = sorted(sizes, key=lambda job: (job != leader, job == TaskType.PS, job))
    address = "" if sum(sizes.values()) == 1 else f"grpc://{cluster.job_tasks(kind)[index]}"
    return Task(
        cluster_spec=cluster,
        task_type=kind,
        task_id=index,
        global_id_in_cluster=sum(sizes[job] for job in order[: order.index(kind)]) + index,
        is_chief=(kind, index) == (leader, 0),
        master=tf_config.get("session_master", address),
        num_ps_replicas=sizes.get(TaskType.PS, 0),
        num_worker_replicas=sum(sizes.get(job, 0) for job in {leader, TaskType.WORKER}),
    )


def device_filters(task: Task) -> list[str]:
    """The jobs that a task talks to. Workers do not see one another, so one can die without stalling the rest."""
    own = {
        TaskType.CHIEF: ["/job:chief"],
        TaskType.MASTER: ["/job:master"],
        TaskType.WORKER: [f"/job:worker/task:{task.task_id}"],
        TaskType.PS: ["/job:worker", "/job:chief", "/job:master"],
    }
    return ["/job:ps", *own[task.task_type]] if task.cluster_spec and task.task_type in own else []


def _index(value: int | str) -> int:
    if not str(value).isdecimal():
        raise ConfigError(f"TF_CONFIG: the task's index must be a whole number from 0, got {value!r}.")
    return int(value)
