"""`model_to_estimator`. Keras 2's own function of that name imports a module like this one, and calls it."""

import hashlib
import os
import pickle
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._base import keras_private, tf_private
from estimator_export._base.files import uris
from estimator_export._base.models import opening
from estimator_export._base.runtime import locate
from estimator_export._base.runtime.locate import PathLike
from estimator_export._base.tensor_types import KerasModel, Tensors
from estimator_export._base.tf_private import ExportOutput
from estimator_export._base.wire.signature import DEFAULT_SIGNATURE
from estimator_export.errors import ConfigError, ConfigTypeError, ModelError, first_line
from estimator_export.estimator._common import keras_support
from estimator_export.estimator._common.arguments import MissingKeyError
from estimator_export.estimator._distribute import strategies
from estimator_export.estimator._estimator import Estimator, completed_config
from estimator_export.estimator._keras.rebuilding import Blueprint
from estimator_export.estimator._saving import checkpoints
from estimator_export.estimator._saving.warm_start import WarmStartSettings
from estimator_export.estimator._specs.estimator_spec import EstimatorSpec, MetricOps, ModeKeys, metric_pair
from estimator_export.estimator._specs.run_config import RunConfig

v1 = tf.compat.v1
_CustomObjects = Mapping[str, object] | None
# The methods by which `fit`, `evaluate` and `predict` can be changed. The graph engine calls none of them.
_STEP_METHODS = {
    ModeKeys.TRAIN: ("train_step", "compute_loss"),
    ModeKeys.EVAL: ("test_step", "compute_loss", "compute_metrics"),
    ModeKeys.PREDICT: ("predict_step",),
}
_KERAS_3_ADVICE = (
    f"Build the model with tf_keras, or {keras_support.SWITCH_TO_KERAS_2}. "
    "To serve a Keras 3 model, use estimator_export.export_model."
)


class UnreadableModelError(ModelError, OSError):
    """A `ModelError` in a place where tf.estimator raised `OSError`."""


def model_to_estimator(
    keras_model: Any = None,
    keras_model_path: PathLike | None = None,
    custom_objects: _CustomObjects = None,
    model_dir: PathLike | None = None,
    config: RunConfig | None = None,
    checkpoint_format: str | None = None,
    use_v2_estimator: bool = False,
    metric_names_map: Mapping[str, str] | None = None,
    export_outputs: Mapping[str, type[ExportOutput]] | None = None,
) -> Estimator:
    """The conversion behind both public forms. One `Estimator` class serves both, so `use_v2_estimator` is unused."""
    if (keras_model is None) == (not keras_model_path):
        given = "neither" if keras_model is None else "both"
        raise ConfigError(f"model_to_estimator needs either keras_model or keras_model_path, got {given}.")
    if checkpoint_format not in (None, "checkpoint", "saver"):
        raise ConfigError(f"checkpoint_format must be 'checkpoint' or 'saver', got {checkpoint_format!r}.")
    by_object = checkpoint_format != "saver"
    model = _load(os.fsdecode(keras_model_path), custom_objects) if keras_model_path else keras_model
    _check(model, custom_objects, by_object)
    config = completed_config(config, model_dir)
    weights = _weights(model)
    if not weights and not tf.executing_eagerly():  # Keras has yet to open a session, so it can have the Estimator's.
        backend = keras_private.internal_module(keras_support.package_of(type(model)), ["backend"])
        backend.set_session(v1.Session(config=config.session_config))
    blueprint = Blueprint(model, custom_objects)

    # Only a model that knows its inputs can be built, and so saved, before input_fn is known.
    known_inputs = keras_private.knows_inputs(model)
    initializes = config.is_chief or strategies.in_lockstep(config)
    start = _first_checkpoint(blueprint, weights, config, by_object) if known_inputs and initializes else None
    keras_private.use_current_engine(model)

    def model_fn(features: Tensors, labels: Tensors | None, mode: str, config: RunConfig) -> EstimatorSpec:
        _refuse_own_steps(model, mode)
        if labels is None and mode != ModeKeys.PREDICT and any(tf.nest.flatten(model.loss)):
            raise ConfigError("The Keras model's loss needs labels, got None. input_fn must give (features, labels).")
        clone = blueprint.build(mode, features, labels)
        predictions = dict(zip(clone.output_names, clone.outputs, strict=True))
        return EstimatorSpec(
            mode,
            predictions,
            loss=None if mode == ModeKeys.PREDICT else clone.total_loss,
            train_op=clone.train_function.updates_op if mode == ModeKeys.TRAIN else None,
            eval_metric_ops=None if mode == ModeKeys.PREDICT else _metrics(clone, metric_names_map),
            export_outputs=_signatures(predictions, export_outputs or {}),
            scaffold=v1.train.Scaffold(
                saver=_object_saver(clone, config) if by_object else None,
                init_fn=None if known_inputs or not weights else lambda _, session: _assign(session, clone, weights),
            ),
        )

    return Estimator(model_fn, config=config, warm_start_from=start)


def _public_form(default_format: str) -> Callable[..., Estimator]:
    convert = model_to_estimator

    def public(
        keras_model: KerasModel | None = None,
        keras_model_path: PathLike | None = None,
        custom_objects: Mapping[str, object] | None = None,
        model_dir: PathLike | None = None,
        config: RunConfig | None = None,
        checkpoint_format: str = default_format,
        metric_names_map: Mapping[str, str] | None = None,
        export_outputs: Mapping[str, type[ExportOutput]] | None = None,
    ) -> Estimator:
        """An `Estimator` that starts from a compiled Keras 2 model's weights, and trains it with its optimizer.

        Features and labels are tensors, or dicts by the names of the model's inputs and outputs. To weigh examples,
        give the features as `{"features": ..., "sample_weights": ...}`.

        Args:
            keras_model: a compiled tf_keras model.
            keras_model_path: in its place, a file that `tf_keras.models.load_model` reads.
            custom_objects: the user's own layers, losses and metrics, by name.
            model_dir: as for `Estimator`.
            config: as for `Estimator`.
            checkpoint_format: "saver" stores variables by name, "checkpoint" by their place in the model. The first
                is the default in `estimator.v1`, and the second in `estimator`; the two forms differ in nothing else.
            metric_names_map: a new name for every metric.
            export_outputs: `{output name: ExportOutput class}`, for one more signature each.

        Returns:
            The Estimator. Its predictions are a dict by the names of the model's outputs.

        Examples:
            >>> import tf_keras
            >>> network = tf_keras.Sequential([tf_keras.Input((1,), name="km"), tf_keras.layers.Dense(1, name="fare")])
            >>> network.compile(tf_keras.optimizers.legacy.SGD(), "mse")
            >>> model = ee.estimator.model_to_estimator(network, model_dir="model")
            >>> next(model.predict(lambda: tf.data.Dataset.from_tensors({"km": [[1.5]]})))["fare"].shape
            (1,)
        """
        shared = (keras_model, keras_model_path, custom_objects, model_dir, config, checkpoint_format)
        return convert(*shared, metric_names_map=metric_names_map, export_outputs=export_outputs)

    public.__name__ = public.__qualname__ = convert.__name__
    return public


model_to_estimator_v1 = _public_form("saver")
model_to_estimator_v2 = _public_form("checkpoint")


def _load(path: str, custom_objects: _CustomObjects) -> KerasModel:
    if not tf.io.gfile.exists(path):
        raise UnreadableModelError(f"keras_model_path {path!r} does not exist.")
    with uris.temporary_copies():
        local = path if tf.io.gfile.isdir(path) else uris.local_file(path)  # HDF5 reads local files alone.
        keras = keras_support.keras2()
        try:
            model = keras.models.load_model(local, custom_objects)
        except (OSError, TypeError, ValueError, KeyError) as error:
            kind = UnreadableModelError if isinstance(error, OSError) else ModelError
            raise kind(
                f"Keras 2 cannot load {path!r}: {first_line(error)} "
                "Name your own layers in custom_objects. A model that Keras 3 saved cannot become an Estimator."
            ) from error
        if hasattr(model, "compile"):  # A SavedModel that Keras did not write describes no layers.
            _refuse_namesakes(path, locate.local(local), keras, custom_objects)
        return model


def _refuse_namesakes(name: str, path: Path, keras: ModuleType, custom_objects: _CustomObjects) -> None:
    with keras.utils.custom_object_scope(dict(custom_objects or {})):
        found = opening.namesakes_in_keras_file(path, keras)
    if found:
        raise ModelError(
            f"{name} has a layer of class {found[0]} that may be your own, and Keras's class of that name would take "
            f"its place. Say which it is: custom_objects={{{found[0]!r}: THE_CLASS}}."
        )


def _check(model: object, custom_objects: _CustomObjects, by_object: bool) -> None:
    if keras_support.is_keras3(model):
        raise ConfigTypeError(f"keras_model is a Keras 3 model, which cannot run in an Estimator. {_KERAS_3_ADVICE}")
    keras = keras_support.package_of(type(model))
    if keras is None or not isinstance(model, keras.layers.Layer) or not hasattr(model, "compile"):
        hint = " Give a file as keras_model_path." if isinstance(model, str | os.PathLike) else ""
        raise ConfigTypeError(f"keras_model must be a Keras 2 model, got {type(model).__name__}.{hint}")
    keras_private.use_current_engine(model)
    if not getattr(model, "optimizer", None):
        raise ConfigError("keras_model has not been compiled. Call its compile() with an optimizer and a loss.")
    if keras_private.knows_inputs(model) or isinstance(model, keras.Sequential):
        return
    if by_object:
        raise ConfigError("A subclassed Keras model can only be saved by name. Pass checkpoint_format='saver'.")
    try:
        with keras.utils.custom_object_scope(dict(custom_objects or {})):
            type(model).from_config(model.get_config())
    except (NotImplementedError, TypeError) as error:
        raise ConfigError(
            f"{type(model).__name__} is rebuilt in each graph, so it needs get_config() and from_config()."
        ) from error


def _refuse_own_steps(model: KerasModel, mode: str) -> None:
    own_classes = [kind for kind in type(model).__mro__ if kind.__module__.split(".")[0] not in ("keras", "tf_keras")]
    for name in _STEP_METHODS[mode]:
        if any(name in vars(kind) for kind in own_classes):
            raise ConfigError(
                f"{type(model).__name__} overrides {name}, which an Estimator does not call. "
                "Write a model_fn that does the same, or use the model through Keras and export_model."
            )


def _weights(model: KerasModel) -> list[np.ndarray]:
    """The model's weights; none if it has yet to draw them, which leaves that to `tf_random_seed`."""
    if not model.built:
        return []
    drawn = tf.executing_eagerly() or any(map(keras_private.is_initialized, model.weights))
    return model.get_weights() if drawn else []


def _assign(session: tf.compat.v1.Session, clone: KerasModel, weights: list[np.ndarray]) -> None:
    """Sets the weights through their initialisers, which works in a graph that has been finalised."""
    pairs = list(zip(clone.weights, weights, strict=True))
    feeds = {variable.initializer.inputs[1]: value for variable, value in pairs}
    session.run([variable.initializer for variable, _ in pairs], feeds)


def _first_checkpoint(
    blueprint: Blueprint, weights: list[np.ndarray], config: RunConfig, by_object: bool
) -> WarmStartSettings | None:
    """Saves the weights under `keras/`, and returns the settings that start from there."""
    folder = tf.io.gfile.join(config.model_dir, "keras")
    if not config.is_chief:  # Workers in lockstep must all start in the same way. They then take the chief's values.
        folder = tf.io.gfile.join(folder, f"{config.task_type}_{config.task_id}")
    path = checkpoints.latest(folder)
    name = "keras_model.ckpt"
    if path and not checkpoints.latest(config.model_dir):
        # An earlier conversion stored other weights, perhaps, and its Estimator may still need them.
        digest = hashlib.sha256(pickle.dumps(weights)).hexdigest()
        path, name = None, f"keras_model.{digest[:12]}.ckpt"
    with tf.Graph().as_default():
        v1.set_random_seed(config.tf_random_seed)
        v1.train.create_global_step()
        clone = blueprint.build(ModeKeys.TRAIN)
        if not path:
            saver = _object_saver(clone, config) if by_object else v1.train.Saver(save_relative_paths=True)
            tf.io.gfile.makedirs(folder)
            with v1.Session(config=config.session_config) as session:
                session.run([v1.global_variables_initializer(), v1.tables_initializer()])
                keras_private.initialize_variables(blueprint.keras, session)
                if weights:
                    clone.set_weights(weights)
                path = saver.save(session, tf.io.gfile.join(folder, name), write_meta_graph=False)
        # Named one by one, since the default would leave out frozen layers and moving averages.
        saved = {variable.name for variable in v1.global_variables()}
        names = [f"{re.escape(weight.name)}$" for weight in clone.weights if getattr(weight, "name", None) in saved]
    return WarmStartSettings(path, names) if names else None


def _object_saver(clone: KerasModel, config: RunConfig) -> tf.compat.v1.train.Saver:
    tf_private.track(clone, v1.train.get_or_create_global_step(), "estimator_global_step")
    return checkpoints.saver(config, var_list=tf_private.saveables_of(clone))


def _metrics(clone: KerasModel, new_names: Mapping[str, str] | None) -> MetricOps:
    # With sample weights, a weighted metric is built twice, and its first update knows nothing of them.
    metrics = {one.name: metric_pair(one, one.updates[-1:]) for one in keras_private.compiled_metrics(clone)}
    if not new_names:
        return metrics
    if set(new_names) != set(metrics):
        raise ConfigError(f"metric_names_map must have exactly the keys {list(metrics)}, got {list(new_names)}.")
    return {new_names[name]: metric for name, metric in metrics.items()}


def _signatures(predictions: dict[str, tf.Tensor], extra: Mapping[str, type[ExportOutput]]) -> dict[str, ExportOutput]:
    if not set(extra) <= set(predictions):
        raise MissingKeyError(f"export_outputs' keys must be among the outputs {list(predictions)}, got {list(extra)}.")
    typed = {name: kind(predictions[name]) for name, kind in extra.items()}
    return {DEFAULT_SIGNATURE: tf_private.PredictOutput(predictions), **typed}
