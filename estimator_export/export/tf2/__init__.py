"""The export of a model that is not an Estimator."""
