"""`Estimator.train`: the training graph, its hooks and its session."""

import contextlib
from collections.abc import Callable, Sequence

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base.tensor_types import Hook, Listener, Tensors
from estimator_export._base.tf_private import training as tf_training
from estimator_export.errors import ConfigError
from estimator_export.estimator import _graphs
from estimator_export.estimator._common.reporting import progress_bar
from estimator_export.estimator._distribute import strategies
from estimator_export.estimator._protocol import EstimatorLike
from estimator_export.estimator._saving import checkpoints, warm_start
from estimator_export.estimator._specs.cluster import TaskType
from estimator_export.estimator._specs.estimator_spec import EstimatorSpec, ModeKeys
from estimator_export.estimator._specs.run_config import RunConfig
from estimator_export.estimator._train import builtin_hooks, fast_loop, lockstep, other_writers
from estimator_export.estimator._train.checkpoint_hook import CheckpointHook
from estimator_export.estimator._train.idle_updates import idle_update_hooks
from estimator_export.estimator._train.step_counter import StepCounter


def train(
    estimator: EstimatorLike,
    input_fn: Callable[..., object],
    hooks: Sequence[Hook],
    listeners: Sequence[Listener],
    steps: int | None,
    max_steps: int | None,
) -> None:
    """Builds the training graph and runs it until the limit, the end of input or a hook stops it."""
    config = estimator._config
    if config.model_dir != estimator.model_dir:  # A subclass has moved it.
        config = config.replace(model_dir=estimator.model_dir)
    if strategies.in_lockstep(config):
        config = lockstep.saving_by_steps(config)
    with _graphs.seeded_graph(estimator) as graph, contextlib.ExitStack() as stack:
        target, session_config = strategies.prepare_training(config)
        if strategy := config.train_distribute:
            stack.enter_context(strategies.training_scope(strategy))
            spec, input_hooks = _build_replicated(estimator, strategy, input_fn)
        else:
            stack.enter_context(graph.device(_placement(config)))
            spec, input_hooks = _build(estimator, input_fn)
        fresh = not checkpoints.latest(config.model_dir)
        if estimator._warm_start_settings and fresh:
            warm_start.apply(estimator._warm_start_settings)
        _add_defaults(spec, config)
        own_hooks = [*hooks, *spec.training_hooks, *spec.training_chief_hooks]
        step = _step_of(spec, own_hooks)

        # The order is tf.estimator's, since hooks can see one another's effects.
        saving = _saving(step, config, spec, own_hooks, listeners, stack)
        leads = config.is_chief or strategies.in_lockstep(config)
        if leads:
            checkpoints.forget_other_folders(config.model_dir)
        needs_input = leads and not any(getattr(hook, "resumes_input", False) for hook in own_hooks)
        all_hooks: list[Hook] = [builtin_hooks.EmptyInputHook(step)] if needs_input else []
        if config.is_chief:
            all_hooks += [*saving, *spec.training_chief_hooks]
        else:
            all_hooks += _accompanying(step, config, spec, saving)
        bar = stack.enter_context(progress_bar()) if config.is_chief else None
        all_hooks += [
            *_recording(step, config, spec),
            *input_hooks,
            *hooks,
            builtin_hooks.StepLimitHook(step, steps, max_steps, bar),
            builtin_hooks.LossHook(step, config.log_step_count_steps),
            *spec.training_hooks,
            *idle_update_hooks([step.reached.op, step.loss.op]),
        ]
        if strategies.in_lockstep(config):
            if fresh and (estimator._warm_start_settings or spec.scaffold.init_fn):
                all_hooks.insert(0, lockstep.StartAlikeHook(config))
            all_hooks.append(lockstep.StopTogetherHook(config))
        fast_loop.run(_session_creator(config, spec.scaffold, target, session_config), step, all_hooks)


def _build(estimator: EstimatorLike, input_fn: Callable[..., object]) -> tuple[EstimatorSpec, Sequence[Hook]]:
    estimator._create_and_assert_global_step(v1.get_default_graph())
    v1.train.StopAtStepHook(last_step=0).begin()  # Adds the graph's shared read of the step, where tf.estimator does.
    features, labels, hooks = _graphs.read_input(estimator._call_input_fn(input_fn, ModeKeys.TRAIN))
    return estimator._call_model_fn(features, labels, ModeKeys.TRAIN, estimator.config), hooks


def _build_replicated(
    estimator: EstimatorLike, strategy: tf.distribute.Strategy, input_fn: Callable[..., object]
) -> tuple[EstimatorSpec, Sequence[Hook]]:
    iterator, hooks = strategies.read_input(estimator, strategy, input_fn, ModeKeys.TRAIN)
    global_step = estimator._create_and_assert_global_step(v1.get_default_graph())
    tf_training.share_step_read(strategy.extended.read_var(global_step))

    def build(features: Tensors, labels: Tensors) -> EstimatorSpec:
        return estimator._call_model_fn(features, labels, ModeKeys.TRAIN, estimator.config)

    if not strategies.in_lockstep(estimator._config):
        return strategies.replicate(strategy, iterator.get_next(), build), hooks
    reader = lockstep.ReadTogetherHook(strategy, iterator)
    return strategies.replicate(strategy, reader.batch, build), [*hooks, reader]


def _placement(config: RunConfig) -> Callable[[tf.Operation], str] | None:
    if config.device_fn or not config.num_ps_replicas:
        return config.device_fn
    worker = f"/job:{config.task_type}/task:{config.task_id}"
    return v1.train.replica_device_setter(worker_device=worker, cluster=config.cluster_spec)


def _add_defaults(spec: EstimatorSpec, config: RunConfig) -> None:
    """Adds the loss summary and the saver, unless the model has its own."""
    if not any(summary.op.name == "loss" for summary in v1.get_collection(v1.GraphKeys.SUMMARIES)):
        v1.summary.scalar("loss", spec.loss)
    v1.add_to_collection(v1.GraphKeys.LOSSES, spec.loss)
    if not (spec.scaffold.saver or v1.get_collection(v1.GraphKeys.SAVERS)):
        saver = checkpoints.saver(config, defer_build=True)  # Hooks may still add variables.
        v1.add_to_collection(v1.GraphKeys.SAVERS, saver)


def _step_of(spec: EstimatorSpec, own_hooks: Sequence[v1.train.SessionRunHook]) -> fast_loop.Step:
    variable = v1.train.get_global_step()
    with tf.name_scope("training_loop"), tf.device(variable.device):
        current = variable.read_value()
        with tf.control_dependencies([spec.train_op]):
            reached = variable.read_value()
    counter = StepCounter(spec.train_op, has_hooks=bool(own_hooks))
    return fast_loop.Step(spec.train_op, spec.loss, current, reached, counter)


def _saving(
    step: fast_loop.Step,
    config: RunConfig,
    spec: EstimatorSpec,
    own_hooks: Sequence[Hook],
    listeners: Sequence[Listener],
    stack: contextlib.ExitStack,
) -> list[CheckpointHook]:
    """Our saving hook, unless the user brought a `CheckpointSaverHook`, which then gets the listeners.

    A chief that saves holds the model folder until `stack` is closed.
    """
    own_saver = next((hook for hook in own_hooks if isinstance(hook, v1.train.CheckpointSaverHook)), None)
    if own_saver or config.save_checkpoints_secs or config.save_checkpoints_steps:
        if config.is_chief and not stack.enter_context(other_writers.locked(config.model_dir)):
            listeners = [other_writers.OtherWriterListener(config.model_dir), *listeners]
        if not own_saver:
            return [CheckpointHook(step, config, spec.scaffold, listeners)]
        stack.enter_context(tf_training.extra_listeners(own_saver, listeners))
    elif listeners:
        raise ConfigError(
            "Saving listeners and train_and_evaluate act on checkpoints, but this run saves none. "
            "Set save_checkpoints_steps or save_checkpoints_secs in RunConfig."
        )
    return []


def _accompanying(
    step: fast_loop.Step, config: RunConfig, spec: EstimatorSpec, saving: Sequence[object]
) -> list[fast_loop.StepHook]:
    """What a worker in lockstep does in place of the chief's saving and summaries."""
    found: list[fast_loop.StepHook] = []
    if not strategies.in_lockstep(config):
        return found
    if saving:
        found.append(lockstep.SaveCompanionHook(step, config, spec.scaffold))
    if config.save_summary_steps:
        found.append(builtin_hooks.SummaryHook(step, None, config.save_summary_steps, spec.scaffold))
    return found


def _recording(step: fast_loop.Step, config: RunConfig, spec: EstimatorSpec) -> list[fast_loop.StepHook]:
    """The hooks that write events: the chief's, or the first worker's where a master pauses to evaluate."""
    if {TaskType.MASTER, TaskType.WORKER} <= set(config.cluster_spec.jobs):
        records = (config.task_type, config.task_id) == (TaskType.WORKER, 0)
    else:
        records = config.is_chief
    found: list[fast_loop.StepHook] = []
    if records and config.log_step_count_steps:
        found.append(builtin_hooks.SpeedHook(step, config.model_dir, config.log_step_count_steps))
    if records and config.save_summary_steps:
        found.append(builtin_hooks.SummaryHook(step, config.model_dir, config.save_summary_steps, spec.scaffold))
    return found


def _session_creator(
    config: RunConfig, scaffold: v1.train.Scaffold, target: str, session_config: v1.ConfigProto
) -> v1.train.SessionCreator:
    shared = {"scaffold": scaffold, "master": target, "config": session_config}
    if config.is_chief or strategies.in_lockstep(config):  # There, each worker has variables of its own to restore.
        return v1.train.ChiefSessionCreator(checkpoint_dir=config.model_dir, **shared)
    return v1.train.WorkerSessionCreator(max_wait_secs=config.session_creation_timeout_secs, **shared)
