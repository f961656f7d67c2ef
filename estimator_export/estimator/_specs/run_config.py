"""`RunConfig`: where and how often to save, and this process's place in a cluster."""

import copy
import inspect
import numbers
import os
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from estimator_export._base.runtime.locate import PathLike
from estimator_export.errors import ConfigError
from estimator_export.estimator._common.arguments import argument_names
from estimator_export.estimator._specs import cluster, strategy_kinds

_UNSET: Any = object()

_Rule = tuple[str, Callable[[object], bool]]
_NOT_NEGATIVE: _Rule = ("a number from 0", lambda value: isinstance(value, numbers.Real) and float(value) >= 0)
_POSITIVE: _Rule = ("a number above 0", lambda value: isinstance(value, numbers.Real) and float(value) > 0)
_WHOLE: _Rule = ("a whole number", lambda value: isinstance(value, numbers.Integral))
_RULES: dict[str, _Rule] = {
    "model_dir": ("a path", bool),
    "tf_random_seed": _WHOLE,
    "save_summary_steps": _NOT_NEGATIVE,
    "save_checkpoints_steps": _NOT_NEGATIVE,
    "save_checkpoints_secs": _NOT_NEGATIVE,
    "session_config": ("a tf.compat.v1.ConfigProto", lambda value: isinstance(value, tf.compat.v1.ConfigProto)),
    "keep_checkpoint_max": _NOT_NEGATIVE,
    "keep_checkpoint_every_n_hours": _POSITIVE,
    "log_step_count_steps": _POSITIVE,
    "device_fn": ("a function of one argument, op", lambda fn: callable(fn) and argument_names(fn) == ["op"]),
    "protocol": ("'grpc' or 'grpc+verbs'", lambda value: value in ("grpc", "grpc+verbs")),
    "experimental_max_worker_delay_secs": _WHOLE,
    "session_creation_timeout_secs": _POSITIVE,
}


class _Setting(property):
    """A read-only view of `_<name>`, the attribute that old subclasses and scripts write to."""

    def __set_name__(self, owner: type, name: str) -> None:
        super().__init__(lambda config: getattr(config, f"_{name}"))


class RunConfig:
    """How an Estimator runs. The cluster's properties come from the `TF_CONFIG` environment variable.

    Args:
        model_dir: the folder for checkpoints, events and exports.
        tf_random_seed: the seed of each new graph. Without it, runs differ.
        save_summary_steps: steps between summaries; 0 or `None` for none.
        save_checkpoints_steps: steps between checkpoints. Give this or `save_checkpoints_secs`.
        save_checkpoints_secs: seconds between checkpoints; 600 if neither is given. With both `None`, none is saved.
        session_config: a `tf.compat.v1.ConfigProto`.
        keep_checkpoint_max: how many recent checkpoints to keep; 0 or `None` keeps all.
        keep_checkpoint_every_n_hours: also keeps one checkpoint for each such period.
        log_step_count_steps: steps between reports of the loss and the speed.
        train_distribute: a `MirroredStrategy` or a `OneDeviceStrategy` for training; in a cluster, a
            `MultiWorkerMirroredStrategy` or the 1.x `ParameterServerStrategy`.
        device_fn: places each op of the training graph, instead of the parameter servers' round robin.
        protocol: the protocol of the cluster's servers.
        eval_distribute: a strategy for evaluation.
        experimental_distribute: not supported; anything but `None` is refused.
        experimental_max_worker_delay_secs: the cap on a worker's start delay, which is 5 s times its rank, up to 60.
        session_creation_timeout_secs: how long a worker waits for the chief to initialise the model.
        checkpoint_save_graph_def: whether to write `graph.pbtxt` and each checkpoint's `.meta`.

    Examples:
        >>> config = ee.estimator.RunConfig(model_dir="model", tf_random_seed=1, save_checkpoints_steps=500)
        >>> ee.estimator.BaselineRegressor(config=config.replace(keep_checkpoint_max=2)).model_dir
        'model'
    """

    model_dir = _Setting()
    tf_random_seed = _Setting()
    save_summary_steps = _Setting()
    save_checkpoints_steps = _Setting()
    save_checkpoints_secs = _Setting()
    session_config = _Setting()
    keep_checkpoint_max = _Setting()
    keep_checkpoint_every_n_hours = _Setting()
    log_step_count_steps = _Setting()
    train_distribute = _Setting()
    device_fn = _Setting()
    protocol = _Setting()
    eval_distribute = _Setting()
    experimental_max_worker_delay_secs = _Setting()
    session_creation_timeout_secs = _Setting()
    checkpoint_save_graph_def = _Setting()

    cluster_spec = _Setting()
    task_type = _Setting()
    task_id = _Setting()
    global_id_in_cluster = _Setting()
    is_chief = _Setting()
    master = _Setting()
    evaluation_master = _Setting()
    num_ps_replicas = _Setting()
    num_worker_replicas = _Setting()
    service = _Setting()

    _filters_devices = True  # Whether a task's default session sees only the tasks that it needs.

    def __init__(
        self,
        model_dir: PathLike | None = None,
        tf_random_seed: int | None = None,
        save_summary_steps: int | None = 100,
        save_checkpoints_steps: int | None = _UNSET,
        save_checkpoints_secs: float | None = _UNSET,
        session_config: tf.compat.v1.ConfigProto | None = None,
        keep_checkpoint_max: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000,
        log_step_count_steps: int | None = 100,
        train_distribute: tf.distribute.Strategy | None = None,
        device_fn: Callable[..., object] | None = None,
        protocol: str | None = None,
        eval_distribute: tf.distribute.Strategy | None = None,
        experimental_distribute: None = None,
        experimental_max_worker_delay_secs: int | None = None,
        session_creation_timeout_secs: float = 7200,
        checkpoint_save_graph_def: bool = True,
    ) -> None:
        given = locals()
        settings = {name: given[name] for name in _SETTINGS}
        if save_checkpoints_secs is _UNSET:
            settings["save_checkpoints_secs"] = 600 if save_checkpoints_steps is _UNSET else None
        if save_checkpoints_steps is _UNSET:
            settings["save_checkpoints_steps"] = None

        tf_config = cluster.read_tf_config()
        task = cluster.task_of(tf_config, worker_may_lead=strategy_kinds.spans_machines(train_distribute))
        vars(self).update({f"_{name}": value for name, value in vars(task).items()}, _service=tf_config.get("service"))
        settings["model_dir"] = agreed_model_dir(model_dir, tf_config.get("model_dir"), "TF_CONFIG")
        if session_config is None and self._filters_devices and (filters := cluster.device_filters(task)):
            settings["session_config"] = default_session_config(filters)
        _apply(self, settings)

    def replace(self, **kwargs: object) -> "RunConfig":
        """A copy with some of the constructor's settings changed."""
        if unknown := [name for name in kwargs if name not in _SETTINGS]:
            raise ConfigError(f"RunConfig.replace cannot change {unknown}. It can change {_SETTINGS}.")
        config = copy.deepcopy(self)
        _apply(config, kwargs)
        return config

    def __deepcopy__(self, memo: dict[int, object]) -> "RunConfig":
        """Copies share a cluster's strategy, which numbers this process's exchanges with the other tasks."""
        for value in vars(self).values():
            if strategy_kinds.spans_machines(value):
                memo[id(value)] = value
        config = memo[id(self)] = copy.copy(self)
        vars(config).update(copy.deepcopy(vars(self), memo))
        return config


_SETTINGS = list(inspect.signature(RunConfig).parameters)


def default_session_config(device_filters: Sequence[str] = ()) -> tf.compat.v1.ConfigProto:
    """Soft placement, and one pass of graph optimisation."""
    config = tf.compat.v1.ConfigProto(allow_soft_placement=True, device_filters=device_filters)
    rewrites = config.graph_options.rewrite_options
    rewrites.meta_optimizer_iterations = rewrites.ONE
    return config


def agreed_model_dir(model_dir: PathLike | None, other: str | None, source: str) -> str | None:
    """Whichever of two model folders is given, as text. Refuses two that differ."""
    if model_dir is None:
        return other
    model_dir = os.fsdecode(model_dir)
    if other is not None and other != model_dir:
        raise ConfigError(f"model_dir is {model_dir!r}, but {source} says {other!r}. Give it in one place.")
    return model_dir


def _apply(config: RunConfig, settings: dict[str, Any]) -> None:
    if settings.get("model_dir") is not None:
        settings["model_dir"] = os.fsdecode(settings["model_dir"])
    for name, (expected, holds) in _RULES.items():
        if settings.get(name) is not None and not holds(settings[name]):
            raise ConfigError(f"RunConfig.{name} must be {expected}, got {settings[name]!r}.")
    intervals = {name: settings.get(name) for name in ("save_checkpoints_steps", "save_checkpoints_secs")}
    if None not in intervals.values():
        raise ConfigError("RunConfig takes save_checkpoints_steps or save_checkpoints_secs, got both.")
    if any(interval is not None for interval in intervals.values()):
        settings.update(intervals)
    if settings.get("experimental_distribute") is not None:
        raise ConfigError("RunConfig.experimental_distribute is not supported. Use train_distribute or TF_CONFIG.")
    vars(config).update({f"_{name}": value for name, value in settings.items()})
    if "train_distribute" in settings or "eval_distribute" in settings:
        strategy_kinds.check(config)
