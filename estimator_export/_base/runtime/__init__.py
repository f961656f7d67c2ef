"""Finds, reads, loads and runs a SavedModel, without TensorFlow's Python package."""
