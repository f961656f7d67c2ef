"""The hooks of `tf.estimator.experimental`."""
