"""What `tf.estimator.experimental` was."""

from estimator_export.estimator.supervised import build_raw_supervised_input_receiver_fn

__all__ = ["build_raw_supervised_input_receiver_fn"]
