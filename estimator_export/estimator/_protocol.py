"""What training, evaluation, prediction and export need from an Estimator, so that none of them imports the class."""

from collections.abc import Callable
from typing import Any, Protocol

import tensorflow as tf

from estimator_export._base.tensor_types import Tensors
from estimator_export.estimator._specs.estimator_spec import EstimatorSpec
from estimator_export.estimator._specs.run_config import RunConfig


class EstimatorLike(Protocol):
    """The names with an underscore are tf.estimator's, which old subclasses override."""

    _config: RunConfig
    _warm_start_settings: Any

    @property
    def config(self) -> RunConfig: ...

    @property
    def model_dir(self) -> str: ...

    def eval_dir(self, name: str | None = None) -> str: ...

    def _create_and_assert_global_step(self, graph: tf.Graph) -> tf.Variable: ...

    def _validate_features_in_predict_input(self, result: object) -> None: ...

    def _call_input_fn(
        self, input_fn: Callable[..., object], mode: str, input_context: tf.distribute.InputContext | None = None
    ) -> object: ...

    def _call_model_fn(self, features: Tensors, labels: Tensors, mode: str, config: RunConfig) -> EstimatorSpec: ...
