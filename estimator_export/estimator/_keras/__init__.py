"""Keras 2 models as Estimators."""
