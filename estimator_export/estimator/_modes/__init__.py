"""`Estimator.evaluate`, `predict` and `export_saved_model`."""
