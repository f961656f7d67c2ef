"""Encoded images, decoded inside the graph with stock ops."""

from estimator_export.inputs.image.description import Image

__all__ = ["Image"]
