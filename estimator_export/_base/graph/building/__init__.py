"""Cutting graphs and building new ones. Unlike the rest of `graph/`, this imports TensorFlow."""
