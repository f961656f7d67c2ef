"""`TPUEstimator`, on CPU and GPU."""

import enum
import weakref
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from estimator_export._base.runtime.locate import PathLike
from estimator_export._base.tensor_types import Tensors
from estimator_export.errors import ConfigError
from estimator_export.estimator._common import arguments
from estimator_export.estimator._estimator import Estimator
from estimator_export.estimator._saving.warm_start import WarmStart
from estimator_export.estimator._specs.estimator_spec import ModeKeys
from estimator_export.estimator._specs.tpu_spec import TPUEstimatorSpec
from estimator_export.estimator._tpu.config import RunConfig

v1 = tf.compat.v1


class ExportSavedModelApiVersion(enum.Enum):
    """The forms of a TPU's serving graph, which is never written here."""

    V1 = 1
    V2 = 2


class TPUEstimator(Estimator):
    """An Estimator for a program that was written for TPUs. It runs on CPU and GPU, and exports the CPU graph alone.

    Args:
        model_fn: as for `Estimator`, but it must take `params`, and may return a `TPUEstimatorSpec`.
        model_dir: as for `Estimator`, like `warm_start_from`.
        config: a `tpu.RunConfig`.
        params: hyperparameters. `model_fn` also finds `params["use_tpu"]`.
        use_tpu: must be set to false.
        train_batch_size: what `input_fn` and `model_fn` find in `params["batch_size"]` in training.
        eval_batch_size: the same in evaluation.
        predict_batch_size: the same in prediction. An export has none.
        export_to_cpu: must stay true.
        embedding_config_spec: must stay `None`.
        batch_axis: has no effect, like `eval_on_tpu`, `export_to_tpu` and `export_saved_model_api_version`.

    Examples:
        >>> tpu = ee.estimator.v1.tpu
        >>> def model_fn(features, mode, params):
        ...     return tpu.TPUEstimatorSpec(mode, predictions={"fare": 2 * features})
        >>> def input_fn(params):
        ...     return tf.data.Dataset.range(3).batch(params["batch_size"])
        >>> model = tpu.TPUEstimator(model_fn, "model", tpu.RunConfig(), use_tpu=False, predict_batch_size=2)
        >>> [int(row["fare"]) for row in model.predict(input_fn)]
        [0, 2, 4]
    """

    def __init__(
        self,
        model_fn: Any = None,
        model_dir: PathLike | None = None,
        config: RunConfig | None = None,
        params: Any = None,
        use_tpu: bool = True,
        train_batch_size: int | None = None,
        eval_batch_size: int | None = None,
        predict_batch_size: int | None = None,
        batch_axis: object = None,
        eval_on_tpu: bool = True,
        export_to_tpu: bool = True,
        export_to_cpu: bool = True,
        warm_start_from: WarmStart = None,
        embedding_config_spec: None = None,
        export_saved_model_api_version: ExportSavedModelApiVersion = ExportSavedModelApiVersion.V1,
    ) -> None:
        for needs_tpu, given, fix in [
            (use_tpu, "use_tpu=True, the default", "use_tpu=False"),
            (not export_to_cpu, "export_to_cpu=False", "export_to_cpu=True"),
            (embedding_config_spec is not None, "embedding_config_spec", "embedding_config_spec=None"),
        ]:
            if needs_tpu:
                raise ConfigError(f"Real TPUs are not supported, but TPUEstimator got {given}. Pass {fix}.")
        if not isinstance(config, RunConfig):
            raise ConfigError(f"TPUEstimator needs an estimator.v1.tpu.RunConfig as config, got {type(config)}.")
        if reserved := [key for key in ("batch_size", "context") if key in (params or {})]:
            raise ConfigError(f"params cannot hold {reserved[0]!r}, which TPUEstimator keeps for itself.")
        arguments.check_function(
            model_fn, "model_fn", required=["features", "params"], optional=["labels", "mode", "config"]
        )
        super().__init__(model_fn, model_dir, config, params, warm_start_from)
        self._tpu_model_fn, self._model_fn = model_fn, self._on_cpu
        self._batch_sizes = {
            ModeKeys.TRAIN: train_batch_size,
            ModeKeys.EVAL: eval_batch_size,
            ModeKeys.PREDICT: predict_batch_size,
        }
        self._fed_graphs: weakref.WeakSet[tf.Graph] = weakref.WeakSet()  # Any other graph is an export.

    def _call_input_fn(
        self, input_fn: Callable[..., object], mode: str, input_context: tf.distribute.InputContext | None = None
    ) -> tf.data.Dataset:
        arguments.check_callable(input_fn, "input_fn")
        if "params" not in arguments.argument_names(input_fn):
            raise ConfigError("A TPUEstimator's input_fn must have a parameter named 'params', for the batch size.")
        self._fed_graphs.add(v1.get_default_graph())

        def with_batch_size(params: object, config: RunConfig) -> tf.data.Dataset:
            _put(params, batch_size=self._batch_sizes[mode])
            return arguments.call_with_named(
                input_fn, mode=mode, params=params, config=config, input_context=input_context
            )

        return super()._call_input_fn(with_batch_size, mode)

    def _on_cpu(
        self, features: Tensors, labels: tf.Tensor | None, mode: str, params: object, config: RunConfig
    ) -> object:
        fed = v1.get_default_graph() in self._fed_graphs
        _put(params, use_tpu=False, batch_size=self._batch_sizes[mode] if fed else None)
        spec = arguments.call_model_fn(self._tpu_model_fn, features, labels, mode, params, config)
        return spec.as_estimator_spec() if isinstance(spec, TPUEstimatorSpec) else spec


def _put(params: Any, **values: object) -> None:
    """Sets the values that are not `None` in a dict or an `HParams`."""
    for name, value in values.items():
        if value is None:
            continue
        if not hasattr(params, "set_hparam"):
            params[name] = value
        elif name in params:
            params.set_hparam(name, value)
        else:
            params.add_hparam(name, value)
