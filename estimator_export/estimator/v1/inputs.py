"""What `tf.compat.v1.estimator.inputs` was."""

from estimator_export.estimator._array_inputs import numpy_input_fn, pandas_input_fn

__all__ = ["numpy_input_fn", "pandas_input_fn"]
