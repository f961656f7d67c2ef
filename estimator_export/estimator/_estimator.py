"""`Estimator`: a facade over the training, evaluation, prediction and exporting modules."""

import contextlib
import copy
import logging
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import tensorflow as tf

from estimator_export._base.runtime.locate import PathLike
from estimator_export._base.tensor_types import Hook, Listener, Tensors
from estimator_export.errors import ConfigError, ConfigTypeError
from estimator_export.estimator import _graphs
from estimator_export.estimator._common import arguments, overrides
from estimator_export.estimator._common.reporting import inform
from estimator_export.estimator._distribute import strategies, task_server
from estimator_export.estimator._modes import evaluation, exporting, prediction
from estimator_export.estimator._saving import checkpoints, damage, warm_start
from estimator_export.estimator._saving.warm_start import WarmStart
from estimator_export.estimator._specs.cluster import TaskType
from estimator_export.estimator._specs.estimator_spec import EstimatorSpec, ModeKeys
from estimator_export.estimator._specs.run_config import RunConfig, agreed_model_dir, default_session_config
from estimator_export.estimator._train import training

_log = logging.getLogger(__name__)


class Estimator:
    """Trains, evaluates, predicts with and exports the model that a `model_fn` builds.

    Every method builds a new graph and restores it from `model_dir`, so the folder is the model's only state.

    Args:
        model_fn: takes `features` and any of `labels`, `mode`, `params` and `config`; returns an `EstimatorSpec`.
        model_dir: the folder for checkpoints, events and exports. By default the config's, or a temporary one.
        config: a `RunConfig`.
        params: hyperparameters. Each `model_fn` or `input_fn` that names `params` gets its own copy.
        warm_start_from: a checkpoint, a SavedModel or `WarmStartSettings`, used while `model_dir` has no checkpoint.

    Examples:
        >>> v1 = tf.compat.v1
        >>> def model_fn(features, labels, mode):
        ...     fare = v1.get_variable("rate", initializer=0.0) * features["km"]
        ...     if mode == ee.estimator.ModeKeys.PREDICT:
        ...         return ee.estimator.EstimatorSpec(mode, {"fare": fare})
        ...     loss = tf.reduce_mean((fare - labels) ** 2)
        ...     step = v1.train.GradientDescentOptimizer(0.1).minimize(loss, v1.train.get_global_step())
        ...     return ee.estimator.EstimatorSpec(mode, loss=loss, train_op=step)
        >>> def input_fn():
        ...     return tf.data.Dataset.from_tensors(({"km": [1.0, 2.0]}, [2.0, 4.0])).repeat()
        >>> model = ee.estimator.Estimator(model_fn, model_dir="model").train(input_fn, steps=20)
        >>> round(float(next(model.predict(input_fn))["fare"]), 2)
        2.0
    """

    def __init__(
        self,
        model_fn: Callable[..., object],
        model_dir: PathLike | None = None,
        config: RunConfig | None = None,
        params: object = None,
        warm_start_from: WarmStart | None = None,
    ) -> None:
        arguments.check_function(
            model_fn, "model_fn", required=["features"], optional=["labels", "mode", "params", "config"]
        )
        if params is not None and "params" not in arguments.argument_names(model_fn):
            raise ConfigError("The Estimator was given params, but model_fn has no parameter named 'params'.")
        self._model_fn = model_fn
        self._params = copy.deepcopy(params or {})
        self._warm_start_settings = warm_start.as_settings(warm_start_from)
        self._config = completed_config(config, model_dir)
        self._model_dir = self._config.model_dir
        self._session_config = self._config.session_config
        task_server.confine_strategys_server(self._config)

    @property
    def model_dir(self) -> str:
        """The folder for checkpoints, events and exports."""
        return self._model_dir

    @property
    def config(self) -> RunConfig:
        """A copy of the configuration."""
        return copy.deepcopy(self._config)

    @property
    def params(self) -> Any:
        """A copy of the hyperparameters."""
        return copy.deepcopy(self._params)

    @property
    def model_fn(self) -> Callable[..., EstimatorSpec]:
        """The `model_fn` with its params bound: a function of `(features, labels, mode, config)`."""
        return lambda features, labels, mode, config: self._call_model_fn(features, labels, mode, config)

    def train(
        self,
        input_fn: Callable[..., object],
        hooks: Iterable[Hook] | None = None,
        steps: int | None = None,
        max_steps: int | None = None,
        saving_listeners: Iterable[Listener] | None = None,
    ) -> "Estimator":
        """Trains from the latest checkpoint until a limit is reached or the input ends, and returns `self`.

        Args:
            input_fn: returns a dataset of `(features, labels)`, or those tensors. It may name `mode`, `params` and
                `config`.
            hooks: `SessionRunHook`s.
            steps: how many steps to add.
            max_steps: the global step to stop at. Give at most one of the two limits.
            saving_listeners: `CheckpointSaverListener`s, called around each save.

        Returns:
            This Estimator. What it learned is in a checkpoint in `model_dir`.

        Examples:
            >>> def input_fn():
            ...     return tf.data.Dataset.from_tensors(({"km": [1.0, 2.0]}, [3.0, 5.0])).repeat()
            >>> model = ee.estimator.LinearRegressor([tf.feature_column.numeric_column("km")], model_dir="model")
            >>> model.train(input_fn, steps=10).latest_checkpoint()
            'model/model.ckpt-10'
        """
        overrides.refuse_uncalled(self, "train")
        if self._config.task_type in (TaskType.EVALUATOR, TaskType.PS):
            raise ConfigError(f"TF_CONFIG makes this process the {self._config.task_type}: use train_and_evaluate.")
        if steps is not None and max_steps is not None:
            raise ConfigError("train() takes steps or max_steps, got both.")
        arguments.check_steps(steps, "steps")
        arguments.check_steps(max_steps, "max_steps")
        hooks, listeners = arguments.checked_hooks(hooks), arguments.checked_listeners(saving_listeners)
        restores = self._config.is_chief or strategies.in_lockstep(self._config)
        with damage.explained(damage.latest(self.model_dir) if restores else None):
            if max_steps is not None and checkpoints.saved_global_step(self.model_dir) >= max_steps:
                inform("Skipping training: %s has already reached step %d.", self.model_dir, max_steps, headline=True)
            else:
                training.train(self, input_fn, hooks, listeners, steps, max_steps)
        return self

    def evaluate(
        self,
        input_fn: Callable[..., object],
        steps: int | None = None,
        hooks: Iterable[Hook] | None = None,
        checkpoint_path: PathLike | None = None,
        name: str | None = None,
    ) -> dict[str, Any]:
        """Returns the model's metrics, `loss` (the mean over batches) and `global_step`, and writes them as events.

        Args:
            input_fn: as for `train`.
            steps: how many batches to read, for each replica of `eval_distribute`. By default, all.
            hooks: `SessionRunHook`s.
            checkpoint_path: the checkpoint to evaluate. By default, the latest.
            name: keeps these results apart, in `eval_<name>`.

        Returns:
            A dict of NumPy values, by the name of the metric.

        Examples:
            >>> def input_fn():
            ...     return tf.data.Dataset.from_tensors(({"km": [1.0, 2.0]}, [3.0, 5.0]))
            >>> model = ee.estimator.LinearRegressor([tf.feature_column.numeric_column("km")], model_dir="model")
            >>> float(model.train(input_fn).evaluate(input_fn)["label/mean"])
            4.0
        """
        arguments.check_steps(steps, "steps")
        overrides.refuse_uncalled(self, "evaluate")
        hooks, folder = arguments.checked_hooks(hooks), self.eval_dir(name)
        with self._restoring(checkpoint_path) as checkpoint:
            return evaluation.evaluate(self, input_fn, steps, hooks, checkpoint, folder, named=bool(checkpoint_path))

    def predict(
        self,
        input_fn: Callable[..., object],
        predict_keys: Iterable[str] | None = None,
        hooks: Iterable[Hook] | None = None,
        checkpoint_path: PathLike | None = None,
        yield_single_examples: bool = True,
    ) -> Iterator[Any]:
        """Yields predictions lazily, until the input ends.

        Each call builds the graph and restores the checkpoint. To predict many times, load the model once with
        `estimator_export.Predictor.from_estimator`.

        Args:
            input_fn: as for `train`; labels are ignored.
            predict_keys: which of a dict of predictions to compute. By default, all.
            hooks: `SessionRunHook`s.
            checkpoint_path: the checkpoint to use. By default, the latest.
            yield_single_examples: false to yield whole batches.

        Yields:
            The `model_fn`'s predictions for one example, as NumPy values.

        Examples:
            >>> def input_fn():
            ...     return tf.data.Dataset.from_tensors(({"km": [1.0, 2.0]}, [3.0, 5.0]))
            >>> model = ee.estimator.LinearRegressor([tf.feature_column.numeric_column("km")], model_dir="model")
            >>> [row["predictions"].shape for row in model.train(input_fn).predict(input_fn)]
            [(1,), (1,)]
        """
        overrides.refuse_uncalled(self, "predict")
        hooks, named = arguments.checked_hooks(hooks), bool(checkpoint_path)
        with self._restoring(checkpoint_path) as checkpoint:
            for batch in prediction.batches(self, input_fn, predict_keys, hooks, checkpoint, named=named):
                yield from prediction.rows(batch) if yield_single_examples else [batch]

    def export_saved_model(
        self,
        export_dir_base: PathLike,
        serving_input_receiver_fn: Callable[[], object],
        assets_extra: Mapping[str, PathLike] | None = None,
        as_text: bool = False,
        checkpoint_path: PathLike | None = None,
        experimental_mode: str = ModeKeys.PREDICT,
    ) -> bytes:
        """Writes a SavedModel to a new version folder under `export_dir_base`, and returns that folder as bytes.

        Args:
            export_dir_base: the folder that holds the versions.
            serving_input_receiver_fn: returns a `ServingInputReceiver`.
            assets_extra: `{name in assets.extra: file to copy}`.
            as_text: writes `saved_model.pbtxt` instead of `saved_model.pb`.
            checkpoint_path: the checkpoint to export. By default, the latest.
            experimental_mode: the mode whose graph is exported.

        Returns:
            The new folder, which is `export_dir_base` and a version number, as bytes.

        Examples:
            >>> def input_fn():
            ...     return tf.data.Dataset.from_tensors(({"km": [1.0, 2.0]}, [3.0, 5.0]))
            >>> model = ee.estimator.LinearRegressor([tf.feature_column.numeric_column("km")], model_dir="model")
            >>> serving_input_fn = ee.build_serving_input_fn({"km": ee.Tensor()})
            >>> folder = model.train(input_fn).export_saved_model("export", serving_input_fn)
            >>> ee.local_predict(folder, [{"km": 1.5}])
            {'predictions': [{'predictions': [...]}]}
        """
        receiver_fns = {experimental_mode: serving_input_receiver_fn}
        return self._export_all_saved_models(export_dir_base, receiver_fns, assets_extra, as_text, checkpoint_path)

    def export_savedmodel(
        self,
        export_dir_base: PathLike,
        serving_input_receiver_fn: Callable[[], object],
        assets_extra: Mapping[str, PathLike] | None = None,
        as_text: bool = False,
        checkpoint_path: PathLike | None = None,
        strip_default_attrs: bool = False,
    ) -> bytes:
        """The 1.x spelling of `export_saved_model`, which keeps ops' default attributes unless told otherwise."""
        receiver_fns = {ModeKeys.PREDICT: serving_input_receiver_fn}
        return self._export_all_saved_models(
            export_dir_base, receiver_fns, assets_extra, as_text, checkpoint_path, strip_default_attrs
        )

    def experimental_export_all_saved_models(
        self,
        export_dir_base: PathLike,
        input_receiver_fn_map: Mapping[str, Callable[[], object]],
        assets_extra: Mapping[str, PathLike] | None = None,
        as_text: bool = False,
        checkpoint_path: PathLike | None = None,
    ) -> bytes:
        """Like `export_saved_model`, with one graph for each mode in `{mode: input receiver function}`."""
        return self._export_all_saved_models(
            export_dir_base, input_receiver_fn_map, assets_extra, as_text, checkpoint_path
        )

    def eval_dir(self, name: str | None = None) -> str:
        """The folder that holds the events of the evaluations called `name`."""
        return tf.io.gfile.join(self.model_dir, f"eval_{name}" if name else "eval")

    def latest_checkpoint(self) -> str | None:
        """The newest checkpoint's path, or `None`."""
        return checkpoints.latest(self.model_dir)

    def get_variable_names(self) -> list[str]:
        """The names of the variables in the latest checkpoint."""
        with self._restoring(self._trained_checkpoint()) as checkpoint:
            return [name for name, _ in tf.train.list_variables(checkpoint)]

    def get_variable_value(self, name: str) -> Any:
        """One variable of the latest checkpoint, as a NumPy value."""
        with self._restoring(self._trained_checkpoint()) as checkpoint:
            return tf.train.load_variable(checkpoint, name)

    @contextlib.contextmanager
    def _restoring(self, checkpoint_path: PathLike | None) -> Iterator[str | None]:
        """Gives the chosen checkpoint, or else the latest, and says so if the block fails on damage to it."""
        checkpoint = os.fsdecode(checkpoint_path) if checkpoint_path else self._checked_latest()
        with damage.explained(checkpoint):
            yield checkpoint

    def _checked_latest(self) -> str | None:
        damage.latest(self.model_dir)
        return self.latest_checkpoint()  # A subclass may choose another.

    def _trained_checkpoint(self) -> str:
        return damage.trained_checkpoint(self)

    # Subclasses written for tf.estimator call or override the methods below, so they keep its names.

    def _create_and_assert_global_step(self, graph: tf.Graph) -> tf.Variable:
        return self._create_global_step(graph)

    def _create_global_step(self, graph: tf.Graph) -> tf.Variable:
        return tf.compat.v1.train.create_global_step(graph)

    def _validate_features_in_predict_input(self, result: object) -> None:
        prediction.warn_if_endless()

    def _call_input_fn(
        self, input_fn: Callable[..., object], mode: str, input_context: tf.distribute.InputContext | None = None
    ) -> object:
        arguments.check_callable(input_fn, "input_fn")
        context = {"input_context": input_context} if input_context else {}
        named = {"mode": mode, "params": self.params, "config": self.config, **context}
        return _graphs.build_input(self._config, mode, lambda: arguments.call_with_named(input_fn, **named))

    def _call_model_fn(self, features: Tensors, labels: Tensors | None, mode: str, config: RunConfig) -> EstimatorSpec:
        spec = arguments.call_model_fn(self._model_fn, features, labels, mode, self.params, config)
        if getattr(spec, "_fields", None) != EstimatorSpec._fields:  # The real tf.estimator's is welcome too.
            raise ConfigError(f"model_fn must return an EstimatorSpec in mode {mode!r}, got {type(spec).__name__}.")
        return spec

    def _export_all_saved_models(
        self,
        export_dir_base: PathLike,
        input_receiver_fn_map: Mapping[str, Callable[[], object]],
        assets_extra: Mapping[str, PathLike] | None = None,
        as_text: bool = False,
        checkpoint_path: PathLike | None = None,
        strip_default_attrs: bool = True,
    ) -> bytes:
        overrides.refuse_uncalled(self, "export_saved_model")
        with self._restoring(checkpoint_path) as checkpoint:
            return exporting.export(
                self,
                export_dir_base,
                input_receiver_fn_map,
                assets_extra,
                as_text,
                checkpoint,
                strip_default_attrs,
                is_chosen=bool(checkpoint_path),
            )


def completed_config(config: RunConfig | None, model_dir: PathLike | None) -> RunConfig:
    """A copy of `config` that has a model folder and a session configuration."""
    config = RunConfig() if config is None else config
    if not isinstance(config, RunConfig):
        kind = type(config)
        raise ConfigTypeError(f"config must be this package's RunConfig, got {kind.__module__}.{kind.__name__}.")
    folder = agreed_model_dir(model_dir or None, config.model_dir, "the RunConfig")
    if folder is None:
        folder = tempfile.mkdtemp()
        _log.warning("No model_dir was given, so the model goes to the temporary folder %s.", folder)
    if re.search(r"\[.+\]|\\", folder.replace(os.sep, "/")):
        raise ConfigError(
            f"model_dir {folder!r} has square brackets or a backslash. TensorFlow reads it as a pattern, and would "
            "never find its checkpoints again. Choose another folder."
        )
    return RunConfig.replace(config, model_dir=folder, session_config=config.session_config or default_session_config())
