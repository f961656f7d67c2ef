"""Finds, reads, loads and runs a SavedModel, without TensorFlow's Python package."""

from estimator_export.runtime.predictor import Predictor, local_predict

__all__ = ["Predictor", "local_predict"]
