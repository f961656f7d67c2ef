"""Saving the position of the input beside the model, which left `tf.data.experimental` along with tf.estimator."""

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base.tensor_types import RunContext, RunValues
from estimator_export._base.tf_private import training as tf_training
from estimator_export.errors import ConfigError
from estimator_export.estimator._protocol import EstimatorLike
from estimator_export.estimator._saving import checkpoints


class CheckpointInputPipelineHook(v1.train.SessionRunHook):
    """Makes training resume its input where it stopped.

    The position is saved as often as the model, in `input.ckpt-<step>`. In a cluster each task has files of its own.

    Args:
        estimator: the Estimator that is trained.
        external_state_policy: what to do about state that cannot be saved, such as a random op's: "fail" (the
            default), "warn" or "ignore".
    """

    resumes_input = True  # So a run may find the input at its end.

    def __init__(
        self,
        estimator: EstimatorLike,
        external_state_policy: str | tf.data.experimental.ExternalStatePolicy | None = None,
    ) -> None:
        policies = [None, "fail", "warn", "ignore", *tf.data.experimental.ExternalStatePolicy]
        if external_state_policy not in policies:
            raise ConfigError(f"external_state_policy must be one of {policies[1:4]}, got {external_state_policy!r}.")
        self._policy = external_state_policy
        self._config = config = estimator.config
        if not (config.save_checkpoints_secs or config.save_checkpoints_steps):
            raise ConfigError("The input is saved as often as the model, but this RunConfig saves no checkpoints.")
        name = f"input_{config.task_type}_{config.task_id}" if config.num_worker_replicas > 1 else "input"
        self._prefix = tf.io.gfile.join(config.model_dir, f"{name}.ckpt")
        self._state_file = f"checkpoint_{name}"

    def begin(self) -> None:
        iterators = tf_training.iterator_saveables(self._policy)
        if not iterators:
            raise ConfigError("CheckpointInputPipelineHook found no input to save. Have input_fn return a dataset.")
        self._saver = checkpoints.saver(self._config, var_list=iterators)
        self._step = v1.train.get_global_step()
        self._timer = v1.train.SecondOrStepTimer(
            self._config.save_checkpoints_secs, self._config.save_checkpoints_steps
        )

    def after_create_session(self, session: v1.Session, coord: tf.train.Coordinator) -> None:
        self._resumed = False  # A later hook may still initialize an iterator.

    def before_run(self, run_context: RunContext) -> v1.train.SessionRunArgs:
        if not self._resumed:
            self._resume(run_context.session)
        return v1.train.SessionRunArgs(self._step)

    def after_run(self, run_context: RunContext, run_values: RunValues) -> None:
        if self._timer.should_trigger_for_step(run_values.results + 1):  # It may have been read before the step.
            step = run_context.session.run(self._step)
            if self._timer.should_trigger_for_step(step):
                self._save(run_context.session, step)

    def end(self, session: v1.Session) -> None:
        step = session.run(self._step)
        if self._resumed and step != self._timer.last_triggered_step():
            self._save(session, step)

    def _resume(self, session: v1.Session) -> None:
        self._resumed = True
        step = session.run(self._step)
        if checkpoint := checkpoints.latest(self._config.model_dir, self._state_file):
            self._saver.restore(session, checkpoint)
            self._timer.update_last_triggered_step(step)
        else:
            self._save(session, step)

    def _save(self, session: v1.Session, step: int) -> None:
        self._saver.save(session, self._prefix, step, self._state_file, write_meta_graph=False)
        self._timer.update_last_triggered_step(step)
