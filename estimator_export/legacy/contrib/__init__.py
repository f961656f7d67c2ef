"""The parts of tf.contrib that Estimator programs use most. `names` says where each one is."""
