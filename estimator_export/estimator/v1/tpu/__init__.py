"""What `tf.compat.v1.estimator.tpu` was, for running TPU programs on CPU and GPU with `use_tpu=False`."""

from estimator_export.estimator._specs.tpu_spec import TPUEstimatorSpec
from estimator_export.estimator._tpu.config import InputPipelineConfig, RunConfig, TPUConfig
from estimator_export.estimator._tpu.estimator import TPUEstimator
from estimator_export.estimator.v1.tpu import experimental

__all__ = ["InputPipelineConfig", "RunConfig", "TPUConfig", "TPUEstimator", "TPUEstimatorSpec", "experimental"]
