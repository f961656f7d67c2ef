"""`Estimator.train`."""
