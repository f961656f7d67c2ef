"""Running programs that were written for tf.estimator, or for TensorFlow 1.x, without editing them."""

from estimator_export.legacy.activation import install

__all__ = ["install"]
