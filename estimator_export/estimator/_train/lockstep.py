"""The hooks that keep workers together when each holds the whole model and every step needs them all.

An op that combines the workers' values waits for all of them. So whatever one worker runs, the others must run too:
they start from the same values, read what the chief saves, and stop at the same step.
"""

import logging
import math

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base.graph.building.tensors import nodes_behind
from estimator_export._base.tensor_types import RunContext, RunValues, Tensors
from estimator_export._base.tf_private import training as tf_training
from estimator_export.estimator._specs.run_config import RunConfig
from estimator_export.estimator._train.checkpoint_hook import is_saved
from estimator_export.estimator._train.fast_loop import Step, StepHook

_log = logging.getLogger(__name__)
_SAVE_STEPS = 1000
_SUMMABLE = (tf.float16, tf.bfloat16, tf.float32, tf.float64, tf.int32, tf.int64)


def saving_by_steps(config: RunConfig) -> RunConfig:
    """`config` with an interval between saves on which the workers agree, which their clocks do not."""
    if not config.save_checkpoints_secs:
        return config
    _log.warning(
        "Workers in lockstep cannot save by the clock, so they save every %d steps. Set save_checkpoints_steps.",
        _SAVE_STEPS,
    )
    return config.replace(save_checkpoints_steps=_SAVE_STEPS)


class StartAlikeHook(v1.train.SessionRunHook):
    """Gives every worker the chief's values. The strategy does so for initializers, but not for what replaces them."""

    def __init__(self, config: RunConfig) -> None:
        self._config = config

    def begin(self) -> None:
        strategy = self._config.train_distribute
        mirrored = [
            variable
            for variable in v1.global_variables()
            if isinstance(variable, tf.distribute.DistributedValues)
            and variable.synchronization != tf.VariableSynchronization.ON_READ
            and variable.dtype in _SUMMABLE
        ]

        def chiefs_values() -> list[tf.Tensor]:
            replica = tf.distribute.get_replica_context()
            leads = tf.equal(replica.replica_id_in_sync_group, 0)
            # One at a time, since a list is packed into one tensor, whatever its types and sizes.
            return [replica.all_reduce("SUM", tf.where(leads, one, tf.zeros_like(one))) for one in mirrored]

        values = [strategy.experimental_local_results(value)[0] for value in strategy.run(chiefs_values)]
        self._copy = tf.group([variable.assign(value) for variable, value in zip(mirrored, values, strict=True)])

    def after_create_session(self, session: v1.Session, coord: tf.train.Coordinator) -> None:
        session.run(self._copy)


class ReadTogetherHook(v1.train.SessionRunHook):
    """Reads each step's `batch` ahead of the step. The input ends for all workers when it ends for one.

    The end must not come as an error within a run that combines values. TensorFlow gives the id of a failed run to the
    next one, and clears that id's buffers in the background, so the next run would fail now and then.
    """

    def __init__(self, strategy: tf.distribute.Strategy, iterator: tf.data.Iterator) -> None:
        offers = enumerate(tf_training.next_optionals(iterator))  # Replicas take turns, so each gets its own.

        def read() -> tuple[Tensors, tf.Tensor]:
            replica, offer = next(offers)
            [packed] = tf.nest.flatten(offer, expand_composites=True)
            holder = tf.raw_ops.VarHandleOp(dtype=tf.variant, shape=[], shared_name=f"next_batch_{replica}")
            with tf.control_dependencies([tf.raw_ops.AssignVariableOp(resource=holder, value=packed)]):
                lacking = tf.cast(~offer.has_value(), tf.float32)
            held = tf.raw_ops.ReadVariableOp(resource=holder, dtype=tf.variant)
            return tf.nest.pack_sequence_as(offer, [held], expand_composites=True).get_value(), lacking

        self.batch, lacking = strategy.extended.call_for_each_replica(read)
        self._read_and_count_lacking = strategy.reduce("SUM", lacking, axis=None)

    def before_run(self, run_context: RunContext) -> None:
        if run_context.session.run(self._read_and_count_lacking):
            raise tf.errors.OutOfRangeError(None, None, "The input of a worker has ended.")


class StopTogetherHook(v1.train.SessionRunHook):
    """Stops every worker at the step at which a hook or a listener stops one. It must be the last hook."""

    def __init__(self, config: RunConfig) -> None:
        self._config = config

    def begin(self) -> None:
        strategy = self._config.train_distribute
        self._vote = v1.placeholder(tf.float32, [])
        self._votes = strategy.reduce("SUM", strategy.run(lambda: tf.identity(self._vote)), axis=None)

    def after_run(self, run_context: RunContext, run_values: RunValues) -> None:
        if run_context.session.run(self._votes, {self._vote: float(run_context.stop_requested)}):
            run_context.request_stop()

    def end(self, session: v1.Session) -> None:
        """Waits for the chief's last save, or the next `train()` could restore an older checkpoint than the chief's."""
        session.run(self._votes, {self._vote: 1.0})


class SaveCompanionHook(StepHook):
    """Takes part in the chief's saves, which combine the workers' moving averages, and writes nothing."""

    def __init__(self, step: Step, config: RunConfig, scaffold: v1.train.Scaffold) -> None:
        super().__init__(step)
        self._folder = config.model_dir
        self._scaffold = scaffold
        self._timer = v1.train.SecondOrStepTimer(every_steps=config.save_checkpoints_steps)

    def after_create_session(self, session: v1.Session, coord: tf.train.Coordinator) -> None:
        saving = nodes_behind([self._scaffold.saver.saver_def.save_tensor_name])
        self._exchanges = [name for name, node in saving.items() if node.op.startswith("Collective")]
        step = session.run(self._step.current)
        if not is_saved(self._folder, step):
            session.run(self._exchanges)
        self._timer.update_last_triggered_step(step)
        self._unsaved = False

    def after_step(self, session: v1.Session, step: int, loss: float) -> None:
        self._unsaved = not self._timer.should_trigger_for_step(step) or math.isnan(loss)
        if not self._unsaved:
            self._timer.update_last_triggered_step(step)
            session.run(self._exchanges)

    def end(self, session: v1.Session) -> None:
        if self._unsaved or session.run(self._step.current) != self._timer.last_triggered_step():
            session.run(self._exchanges)
