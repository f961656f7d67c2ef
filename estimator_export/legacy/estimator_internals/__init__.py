"""What libraries import from inside tf.estimator, built on our Estimator. `estimator_paths` gives the old names."""
