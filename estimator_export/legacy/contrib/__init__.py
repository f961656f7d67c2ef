"""The parts of tf.contrib that Estimator programs use most. `old_names/contrib_paths.py` says where each one is."""
