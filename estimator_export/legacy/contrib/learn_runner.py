"""tf.contrib.learn's `learn_runner`: builds an `Experiment` and starts the schedule that suits this task."""

from collections.abc import Callable

from estimator_export._base.runtime.locate import PathLike
from estimator_export.errors import ConfigError, ConfigTypeError
from estimator_export.estimator._common.arguments import check_callable
from estimator_export.estimator._specs.cluster import TaskType
from estimator_export.estimator._specs.run_config import RunConfig
from estimator_export.legacy.contrib.experiment import Experiment

_SCHEDULES_IN_A_CLUSTER = {TaskType.PS: "run_std_server", TaskType.WORKER: "train"}


def run(
    experiment_fn: Callable[..., Experiment],
    output_dir: PathLike | None = None,
    schedule: str | None = None,
    run_config: RunConfig | None = None,
    hparams: object = None,
) -> object:
    """Returns what the schedule does.

    Args:
        experiment_fn: takes `output_dir` if that is given, or else `run_config` and `hparams`.
        schedule: the name of one of the experiment's methods. By default a parameter server serves, a cluster's
            worker trains, and any other task runs `train_and_evaluate`.
    """
    experiment = _build(experiment_fn, output_dir, run_config, hparams)
    config = experiment.estimator.config
    if run_config is not None and config.model_dir != run_config.model_dir:
        raise ConfigError(
            f"run_config's model_dir is {run_config.model_dir!r}, but the Estimator's is {config.model_dir!r}. "
            "In experiment_fn, give the Estimator config=run_config."
        )
    if not schedule and config.cluster_spec:
        schedule = _SCHEDULES_IN_A_CLUSTER.get(config.task_type)
    method = getattr(experiment, schedule or "train_and_evaluate", None)
    if not callable(method):
        known = [name for name in dir(experiment) if not name.startswith("_") and callable(getattr(experiment, name))]
        raise ConfigError(f"schedule must be one of {known}, got {schedule!r}.")
    return method()


def _build(
    experiment_fn: Callable[..., Experiment], output_dir: PathLike | None, run_config: RunConfig | None, hparams: object
) -> Experiment:
    check_callable(experiment_fn, "experiment_fn")
    if bool(output_dir) == (run_config is not None):
        raise ConfigError(
            f"learn_runner.run takes output_dir or run_config, got {'both' if output_dir else 'neither'}."
        )
    if run_config is None:
        if hparams is not None:
            raise ConfigError("learn_runner.run passes hparams on only with run_config, got output_dir.")
        experiment = experiment_fn(output_dir=output_dir)
    elif not run_config.model_dir:
        raise ConfigError("learn_runner.run needs a run_config that has a model_dir.")
    else:
        experiment = experiment_fn(run_config, hparams)
    if not isinstance(experiment, Experiment):
        raise ConfigTypeError(f"experiment_fn must return an Experiment, got {type(experiment).__name__}.")
    return experiment
